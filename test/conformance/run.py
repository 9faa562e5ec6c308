#!/usr/bin/env python3
"""Runs `smelt verify` on folders of test cases, by default on those that the onnx package ships.

A case is a folder with model.onnx and test_data_set_0. Of ONNX's cases, each must pass or be refused, and at least
1,000 node tests must pass. Of any other folder, all must pass. Flags after `--` go on to smelt.

    run.py                                      ONNX's tests, on the CPU
    run.py ../shared/cases                      the hazard cases
    run.py --per-operator 4 --export merged     a few tests of each operator, merged into a few models
    run.py --bounded                            each again for each extent of its inputs, as a bounded dimension
    run.py --gpu merged ../shared/cases         compiles each case, and checks the executable
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

ONNX_SETS = ("node", "pytorch-converted", "pytorch-operator", "simple")
LEAST_NODE_TESTS = 1000
OUTCOMES = {0: "passed", 1: "wrong", 2: "refused"}

# This test's expected values were written down to four decimals. The exact result is 1.6e-4 from them, relatively.
ROUNDED_EXPECTATIONS = {"test_averagepool_2d_ceil_last_window_starts_on_pad": ["--atol", "5e-5"]}
# These expect the draws of NumPy's generator, which the operator does not prescribe.
ONE_DRAW = "test_bernoulli"


@dataclass(frozen=True)
class Case:
    folder: Path
    precision: str = "fp32"
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    case: Case
    outcome: str
    output: str


@dataclass(frozen=True)
class Runner:
    smelt: str
    flags: list[str]
    gpu: bool
    jobs: int

    def call(self, *arguments: str | Path) -> tuple[str, str]:
        try:
            done = subprocess.run([self.smelt, *arguments], capture_output=True, errors="replace", timeout=300)
        except subprocess.TimeoutExpired:
            return "crashed", "timed out"
        return OUTCOMES.get(done.returncode, "crashed"), done.stdout + done.stderr

    def run(self, case: Case) -> Result:
        model: list[str | Path] = [case.folder / "model.onnx", "--precision", case.precision, *self.flags]
        model += case.flags
        data: list[str | Path] = ["--data", case.folder, *ROUNDED_EXPECTATIONS.get(case.folder.name.split("-")[0], [])]
        if not self.gpu:
            return Result(case, *self.call("verify", *model, *data))
        with tempfile.TemporaryDirectory() as scratch:
            built = Path(scratch) / "built"
            outcome, output = self.call("compile", *model, "-o", built, "--tuning", Path(scratch) / "tuning.json")
            if outcome != "passed":
                return Result(case, outcome, output)
            return Result(case, *self.call("verify", *model, *data, "--built", built))

    def run_all(self, cases: list[Case]) -> list[Result]:
        with ThreadPoolExecutor(self.jobs) as pool:
            return list(pool.map(self.run, cases))


def cases_in(folder: Path) -> list[Case]:
    """Each case in fp32, and again in fp16 where its row in the folder's README.md asks for that."""
    readme = folder / "README.md"
    marked = re.findall(r"`(\w+)`.*Also run in fp16", readme.read_text()) if readme.exists() else []
    cases = [
        Case(model.parent)
        for model in sorted(folder.glob("*/model.onnx"))
        if not model.parent.name.startswith(ONE_DRAW)
    ]
    if not cases:
        sys.exit(f"{folder} holds no test cases")
    return cases + [Case(folder / name, "fp16") for name in marked]


def packaged_data() -> Path:
    spec = find_spec("onnx")
    if spec is None or spec.origin is None:
        sys.exit("the onnx package is not installed; name its test data with --onnx-data")
    return Path(spec.origin).parent / "backend" / "test" / "data"


def report(folder: Path, results: list[Result], *, may_refuse: bool, verbose: bool) -> bool:
    acceptable = {"passed", "refused"} if may_refuse else {"passed"}
    for result in results:
        if result.outcome not in acceptable or (verbose and result.outcome != "passed"):
            print(f"{result.outcome}: {result.case.folder} in {result.case.precision}\n{result.output}")
    counts = Counter(result.outcome for result in results)
    print(f"{folder.name}: " + ", ".join(f"{counts[key]} {key}" for key in ("passed", "refused", "wrong", "crashed")))
    if may_refuse and folder.name == "node" and counts["passed"] < LEAST_NODE_TESTS:
        print(f"fewer than {LEAST_NODE_TESTS} node tests pass")
        return False
    return set(counts) <= acceptable


def export_merged(arguments: argparse.Namespace, data: Path, destination: Path) -> None:
    import merge  # It needs the onnx package, which running exported cases does not.

    on_cpu = Runner(arguments.smelt, [], False, arguments.jobs)

    def passes(folder: Path) -> bool:
        return folder.name not in ROUNDED_EXPECTATIONS and on_cpu.run(Case(folder)).outcome == "passed"

    folders = [case.folder for name in ONNX_SETS for case in cases_in(data / name)]
    picked = merge.pick(folders, arguments.smelt, arguments.per_operator, passes, arguments.jobs)
    merge.export(picked, arguments.models, arguments.smelt, destination)
    print(f"merged {len(picked)} tests into {destination}")


def run_bounded(runner: Runner, folders: list[Path], scratch: Path, *, verbose: bool) -> bool:
    import bounded  # It needs the onnx package too.

    copies = scratch / "bounded"
    originals = [case for folder in folders for case in cases_in(folder) if "_expanded" not in case.folder.name]
    cases = [
        Case(copy, case.precision, (flag,))
        for case in originals
        for copy, flag in bounded.export(case.folder, copies / case.precision)
    ]
    return report(copies, runner.run_all(cases), may_refuse=True, verbose=verbose)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    built = Path(__file__).resolve().parents[2] / "build" / "bin" / "smelt"
    parser.add_argument("folders", nargs="*", type=Path, help="folders of cases, instead of ONNX's")
    parser.add_argument("--smelt", default=shutil.which("smelt") or str(built))
    parser.add_argument("--onnx-data", type=Path, help="ONNX's backend/test/data, instead of the installed package's")
    parser.add_argument("--gpu", action="store_true", help="compile each case and check the executable")
    parser.add_argument("--bounded", action="store_true", help="bound axes; each case must then pass or be refused")
    parser.add_argument("--precision", action="append", help="run every case in this one; may be repeated")
    parser.add_argument("--per-operator", type=int, metavar="N", help="add N of ONNX's tests per operator, merged")
    parser.add_argument("--models", type=int, default=16, help="how many models those are merged into")
    parser.add_argument("--export", type=Path, metavar="DIR", help="write the merged models there, and run nothing")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("-v", "--verbose", action="store_true", help="print each refusal")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:end])
    if arguments.per_operator is None and (arguments.export or (arguments.gpu and not arguments.folders)):
        arguments.per_operator = 4
    return arguments, words[end + 1 :]


def main() -> int:
    arguments, flags = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        folders = list(arguments.folders)
        if arguments.per_operator:
            folders.insert(0, arguments.export or Path(scratch) / "operators")
            export_merged(arguments, arguments.onnx_data or packaged_data(), folders[0])
            if arguments.export:
                return 0
        may_refuse = not folders
        folders = folders or [(arguments.onnx_data or packaged_data()) / name for name in ONNX_SETS]
        runner = Runner(arguments.smelt, flags, arguments.gpu, arguments.jobs)
        if arguments.bounded:
            return 0 if run_bounded(runner, folders, Path(scratch), verbose=arguments.verbose) else 1
        cases = [case for folder in folders for case in cases_in(folder)]
        if arguments.precision:
            models = dict.fromkeys(case.folder for case in cases)
            cases = [Case(model, precision) for precision in arguments.precision for model in models]
        results = runner.run_all(cases)
        verdicts = [
            report(
                folder,
                [result for result in results if result.case.folder.parent == folder],
                may_refuse=may_refuse,
                verbose=arguments.verbose,
            )
            for folder in folders
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
