"""clashing_names.py FOLDER: the names that could make FOLDER's `zzz.h` clash with the code on stdin."""

import re
import sys
from pathlib import Path

header = Path(sys.argv[1], "include", "zzz.h").read_text()
suffixes = set(re.findall(r"\b(?:zzz|ZZZ)(_\w+)", header))
words = set(re.findall(r"\b[A-Za-z]\w*", sys.stdin.read()))
print(*sorted({word.removesuffix(end) for word in words for end in suffixes if word.endswith(end)}), sep="\n")
