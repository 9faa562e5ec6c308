"""The `smelt` command of the wheel: the compiler, with the tools that pip installed beside it."""

import os
import sys

from smelt._command import environment, program


def main() -> None:
    os.execve(program(), ["smelt", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
