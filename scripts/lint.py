"""Runs the formatters and linters on every file that git does not ignore: `lint.py BUILD [LINTER...]`."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tidy import tidy

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.prefix) / "bin"
TYPED_TESTS = ("test/bench/", "test/differential/", "test/pipelines/", "test/quantised/", "test/sweep/")


def files(*suffixes: str) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\0")
    return [name for name in names if name.endswith(suffixes) and (ROOT / name).exists()]


def passes(tool: str, *arguments: str) -> bool:
    return subprocess.run([TOOLS / tool, *arguments], cwd=ROOT).returncode == 0


def main() -> int:
    build = Path(sys.argv[1])
    python = files(".py")
    typed = [name for name in python if not name.startswith("test/") or name.startswith(TYPED_TESTS)]
    formatted = files(".c", ".cpp", ".h", ".cu", ".cuh")
    linters: dict[str, Callable[[], bool]] = {
        "clang-format": lambda: passes("clang-format", "--dry-run", "--Werror", *formatted),
        "ruff": lambda: passes("ruff", "check", *python) & passes("ruff", "format", "--check", *python),
        "mypy": lambda: passes("mypy", *typed),
        "clang-tidy": lambda: tidy(ROOT, build, TOOLS, files(".c", ".cpp")),
    }
    chosen = sys.argv[2:] or list(linters)
    if unknown := [name for name in chosen if name not in linters]:
        print(f"dev: there is no linter {unknown[0]}; there are {', '.join(linters)}", file=sys.stderr)
        return 2
    failed = [name for name in chosen if not linters[name]()]
    print(f"lint: {', '.join(failed)} found problems" if failed else f"lint: {', '.join(chosen)} found nothing")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
