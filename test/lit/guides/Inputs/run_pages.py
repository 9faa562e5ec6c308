"""Runs the `sh` blocks of the manual's pages as a reader would: `run_pages.py ROOT FOLDER gpu|no-gpu PAGE...`.

A command with the comment `# refused` must end with status 2, and print the command that the page gives next. Any other
must succeed. Without a GPU, it may instead fail for just that reason; if it then prints a corrected command, that runs.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

root, folder, has_gpu = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "gpu"
# The first is what runs this script, and examples/demo_without_gpu.test runs the second.
ELSEWHERE = (["./dev", "test"], ["./dev", "demo"])


def prepare():
    """A folder like a checkout, in which ./dev takes the programs under test for a kit's."""
    (folder / "tools").mkdir(parents=True, exist_ok=True)
    (folder / "kit.txt").touch()
    shutil.copy(root / "dev", folder)
    shutil.copytree(root / "examples", folder / "examples", dirs_exist_ok=True)
    (folder / "tools/python3").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    (folder / "tools/python3").chmod(0o755)
    os.environ["PATH"] = f"{folder / 'tools'}:{os.environ['PATH']}"


def commands_of(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return "".join(blocks).replace("\\\n", "").splitlines()


def words_of(command):
    return shlex.split(command, comments=True)


def run(command):
    """Gives the status, what was printed, and the corrected command in that."""
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(f"$ {command}\n{done.stdout}", flush=True)
    corrected = re.search(r"this command .*:\n +(smelt .*)", done.stdout, re.DOTALL)
    return done.returncode, done.stdout, corrected and corrected[1]


def check(command, following):
    status, output, corrected = run(command)
    if command.endswith("# refused"):
        return status == 2 and corrected and words_of(corrected) == words_of(following)
    if status == 3 and not has_gpu and "no GPU" in output:
        return not corrected or run(corrected)[0] == 0
    return status == 0


prepare()
for page in sys.argv[4:]:
    commands = [command for command in commands_of(root / page) if words_of(command) not in ELSEWHERE]
    if not commands:
        sys.exit(f"{page} has no commands")
    for command, following in zip(commands, [*commands[1:], ""], strict=True):
        if not check(command, following):
            sys.exit(f"{page}: this did not do what the page says: {command}")
