"""Compares smelt with ONNX Runtime on seeded random graphs. Every third graph has NaN, infinity and large inputs."""

import argparse
import functools
import os
import shlex
import shutil
import subprocess
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import block_layers
import bounded
import elementwise_layers
import movement_layers
import open_layers
import operator_layers
from graph import Array, Graph, Tensor, by_reference, close, require, session

ROOT = Path(__file__).resolve().parents[2]
LAYERS = [*elementwise_layers.LAYERS, *movement_layers.LAYERS, *operator_layers.LAYERS, *block_layers.LAYERS]
MAX_LAYERS = 8
MAX_MAGNITUDE = 1e15  # beyond it, the order of the arithmetic decides whether a square overflows
OUTCOMES = {0: "passed", 1: "wrong", 2: "refused"}
ABSOLUTE_TOLERANCE = "1e-6"  # for outputs that cancel to zero


@dataclass(frozen=True)
class Verdict:
    outcome: str
    report: str
    operators: set[str]
    precisions: list[str]


def generate(seed: int, max_layers: int, is_open: bool = False) -> tuple[Graph, list[Tensor]]:
    """The graph and its outputs. With fewer layers, it is a beginning of the same graph."""
    g = Graph(seed, extreme=seed % 3 == 2 and not is_open)
    if is_open:
        x = g.data([g.pick(1, 2, 3), *g.pick([5], [13], [29], [4, 5], [9, 7]), g.pick(3, 8, 16)])
    else:
        x = g.data([g.pick(1, 2), *(g.pick(1, 3, 4, 5, 7, 8, 16) for _ in range(g.pick(1, 2, 2, 3, 3)))])
    g.results.append(x)
    for _ in range(min(max_layers, g.between(2, MAX_LAYERS))):
        before = x
        while x is before:
            with g.attempt():
                y = g.pick(*(open_layers.LAYERS if is_open else LAYERS))(g, x if g.chance(0.8) else g.pick(*g.results))
                finite = y.value[np.isfinite(y.value)]
                require(0 < y.rank <= 6 and 3 * finite.size > y.value.size and np.abs(finite).max() < MAX_MAGNITUDE)
                g.results.append(x := y)
    read = {name for node in g.nodes for name in node.input} - {x.name}
    results = [t for t in dict.fromkeys(g.results) if t not in g.inputs and (t.name not in read or g.chance(0.1))]
    return g, results + g.side_outputs


def write_data(folder: Path, kind: str, arrays: dict[str, Array]) -> None:
    for index, (name, array) in enumerate(arrays.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{kind}_{index}.pb")


def verify(options: argparse.Namespace, folder: Path, precision: str, *flags: str) -> tuple[str, str]:
    command = [options.smelt, "verify", str(folder / "model.onnx"), "--data", str(folder), "--precision", precision]
    command += ["--atol", ABSOLUTE_TOLERANCE, *options.smelt_flags, *flags]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "SMELT_CACHE_DIR": str(options.work / "cache")}
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", env=environment, timeout=300)
    except subprocess.TimeoutExpired:
        return "crashed", f"{shlex.join(command)}\nran out of time"
    return OUTCOMES.get(done.returncode, "crashed"), f"{shlex.join(command)}\n{done.stdout}{done.stderr}"


def check_bounded(options: argparse.Namespace, seed: int, max_layers: int) -> Verdict:
    """Refusing a length that ONNX Runtime takes is "declined". A graph that was made for one shape may be "fixed"."""
    is_open = seed % 4 > 0
    g, outputs = generate(seed, max_layers, is_open)
    rank = g.inputs[0].rank
    axes = [*range(g.pick(0, 0, 1), rank - 1)] if is_open else [g.pick(0, *range(rank))]
    opened = bounded.Opened(g, g.model(outputs), axes)
    folder = options.work / str(seed)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, (inputs, expected) in enumerate(opened.runs()):
        (data := folder / f"test_data_set_{number}").mkdir()
        write_data(data, "input", inputs)
        write_data(data, "output", expected)
    onnx.save(opened.model, folder / "model.onnx")
    (folder / "model.txt").write_text(onnx.printer.to_text(opened.model))
    precisions = ["fp32", "fp16"] if is_open and not g.unfit_for_fp16 else ["fp32"]
    for precision in precisions:
        outcome, report = verify(options, folder, precision, *opened.flags)
        if outcome != "passed":
            break
    if outcome == "refused":
        compiles = "does not take these shapes" in report or "\npassed: " in report
        outcome = "declined" if compiles else outcome if is_open else "fixed"
    if outcome in ("passed", "fixed"):
        shutil.rmtree(folder)
    return Verdict(outcome, report, {node.op_type for node in g.nodes}, precisions)


def check(options: argparse.Namespace, seed: int, max_layers: int) -> Verdict:
    g, outputs = generate(seed, max_layers)
    model, inputs, names = g.model(outputs), {t.name: t.value for t in g.inputs}, [t.name for t in outputs]
    expected = session(model).run(None, inputs)
    folder = options.work / str(seed)
    shutil.rmtree(folder, ignore_errors=True)
    (data := folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "model.txt").write_text(onnx.printer.to_text(model))
    write_data(data, "input", inputs)
    write_data(data, "output", dict(zip(names, expected, strict=True)))

    # In fp16 a NaN may spread further than in the model (docs/compile.md, "Numerical limits").
    precisions = ["fp32"] if g.extreme or g.unfit_for_fp16 else ["fp32", "fp16"]
    for precision in precisions:
        outcome, report = verify(options, folder, precision)
        if outcome != "passed":
            break
    second = by_reference(model, inputs) if outcome == "wrong" else None
    if second and not all(close(a, b, 1e-4) for a, b in zip(second, expected, strict=True)):
        write_data(data, "output", dict(zip(names, second, strict=True)))
        outcome = "disputed" if verify(options, folder, precision)[0] == "passed" else outcome
        write_data(data, "output", dict(zip(names, expected, strict=True)))
    if outcome == "passed":
        shutil.rmtree(folder)
    return Verdict(outcome, report, {node.op_type for node in g.nodes}, precisions)


def acceptable(options: argparse.Namespace) -> tuple[str, ...]:
    return ("passed", "fixed", "declined") if options.bounded else ("passed",)


def check_and_reduce(options: argparse.Namespace, seed: int) -> Verdict:
    """A graph that fails is cut down to its shortest beginning that does."""
    with warnings.catch_warnings(action="ignore"):  # NumPy's, of NaN and overflow
        checker = check_bounded if options.bounded else check
        whole = checker(options, seed, MAX_LAYERS)
        beginnings = (checker(options, seed, layers) for layers in range(1, MAX_LAYERS + 1))
        if whole.outcome in acceptable(options):
            return whole
        return next((verdict for verdict in beginnings if verdict.outcome == whole.outcome), whole)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("differential", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="that of the first graph")
    add("--graphs", type=int, default=500)
    add("--bounded", action="store_true", help="bound some axes, and run at several lengths")
    add("--smelt", default=str(ROOT / "build/bin/smelt"), metavar="PROGRAM")
    add("--smelt-flags", type=shlex.split, default=[], metavar="FLAGS", help="like --smelt-flags=--host-kernels")
    add("--work", type=Path, default=ROOT / "build/differential", metavar="DIR", help="keeps the graphs that fail")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if options.seed < 0 or options.graphs < 1 or options.jobs < 1:
        parser.error("--seed must be at least 0, and --graphs and --jobs at least 1")
    if not shutil.which(options.smelt):
        parser.error(f"there is no program {options.smelt}; run ./dev build, or give --smelt")
    return options


def main() -> int:
    options = parse_options()
    seeds = range(options.seed, options.seed + options.graphs)
    counts: Counter[str] = Counter()
    operators: set[str] = set()
    in_fp16 = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for seed, verdict in zip(seeds, pool.map(functools.partial(check_and_reduce, options), seeds), strict=True):
            counts[verdict.outcome] += 1
            operators |= verdict.operators
            in_fp16 += "fp16" in verdict.precisions
            if verdict.outcome not in acceptable(options):
                print(f"seed {seed} is {verdict.outcome}: {verdict.report}", flush=True)
    kinds = (*OUTCOMES.values(), "crashed", *(("declined", "fixed") if options.bounded else ("disputed",)))
    totals = ", ".join(f"{counts[outcome]} {outcome}" for outcome in kinds)
    print(f"{len(seeds)} graphs of {len(operators)} operators, {in_fp16} of them also in fp16: {totals}")
    return 0 if counts["passed"] and counts.keys() <= {*acceptable(options), "disputed"} else 1


if __name__ == "__main__":
    sys.exit(main())
