"""interrupt.py KILL_AT|FULL_AT LIBRARY MODEL FLAG...: interrupts a compile into `out` at each of its writes in turn.

The compiles alternate between two batch sizes, so each starts from what the last one left.
"""

import collections
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

variable, library, *arguments = sys.argv[1:]
MINE = {"net.tuning.json": b"mine", "src/notes.txt": b"mine too"}


def compile_into(folder, batch, **settings):
    command = ["smelt", "compile", *arguments, "--name", "net", "--target", "sm_90", "--dim", f"batch={batch}"]
    return subprocess.run([*command, "-o", folder], env=os.environ | settings, capture_output=True, text=True)


def contents(folder):
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if ".smelt-build" not in path.parts}


whole = {}
for batch in (1, 2):
    assert compile_into(f"whole/{batch}", batch).returncode == 0
    whole[batch] = contents(f"whole/{batch}") | MINE
assert whole[1]["include/net.h"] != whole[2]["include/net.h"]
assert compile_into("out", 1).returncode == 0
for name, text in MINE.items():
    Path("out", name).write_bytes(text)

old, outcomes = 1, collections.Counter()
for write in itertools.count(1):
    new = 3 - old
    result = compile_into("out", new, LD_PRELOAD=library, **{variable: str(write)})
    found = contents("out")
    if result.returncode != -signal.SIGKILL:
        assert sorted(os.listdir()) == ["out", "whole"], (write, os.listdir())
        assert found == whole[new if result.returncode == 0 else old], (write, result.stderr)
        if "the disk is full" not in result.stderr:
            assert result.returncode == 0, result.stderr
            break
        assert result.returncode == 0 or (result.returncode == 3 and "No space left" in result.stderr), result.stderr
    outcome = "old" if found == whole[old] else "new" if found == whole[new] else "unfinished"
    outcomes[outcome] += 1
    if outcome == "unfinished":
        found.pop(".smelt-unfinished")
        assert any(found.items() <= files.items() for files in whole.values()), f"write {write} left a mixture"
        refusal = subprocess.run(["smelt", "inspect", "out"], capture_output=True, text=True)
        assert refusal.returncode == 2 and "interrupted" in refusal.stderr
    if outcome != "old" or result.returncode == -signal.SIGKILL:
        assert compile_into("out", new).returncode == 0
        assert contents("out") == whole[new] and sorted(os.listdir()) == ["out", "whole"], write
        old = new
print(", ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("old", "new", "unfinished")))
