"""Checks shape variants on the CRNN, and `smelt refit` on ResNet-50, against PyTorch and the clock."""

import argparse
import filecmp
import hashlib
import json
import math
import os
import shlex
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from case import Case
from commands import Commands, StepError
from gpu_lock import GpuLock
from measure import TOLERANCES, Check, relative_l2

HERE = Path(__file__).resolve().parent
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
MOST_SLOWDOWN = 1.03
MOST_REFIT_SECONDS = 5
MOST_TIMINGS = 3


def manifest_of(project: Path) -> dict[str, Any]:
    return dict(json.loads((project / "manifest.json").read_text()))


def weight_pieces(project: Path) -> Counter[tuple[bytes, int]]:
    """The hash and the size of each stretch of the weights that a step reads."""
    manifest = manifest_of(project)
    block = (project / manifest["weights"]["file"]).read_bytes()[-manifest["weight_bytes"] :]
    starts = sorted({o["offset"] for step in manifest["steps"] for o in step["operands"] if o["space"] == "weights"})
    stretches = zip(starts, [*starts[1:], len(block)], strict=True)
    return Counter((hashlib.sha256(block[start:end]).digest(), end - start) for start, end in stretches)


class Checks:
    """What the two checks share. Each does all that may overlap in `prepare`, and its timing in `measure`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.commands = Commands(options.timeout, math.inf)
        self.pool = ThreadPoolExecutor(32)
        self.folder: Path = options.work / "shapes-and-refit"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.lock = Path(os.environ.get("SMELT_GPU_LOCK") or options.work / "gpu.lock").resolve()
        self.environment = {"SMELT_GPU_LOCK": str(self.lock), "SMELT_CACHE_DIR": str(options.work / "cache")}
        self.problems: list[str] = []

    def expect(self, holds: bool, claim: str) -> None:
        self.commands.say(f"{'ok' if holds else 'FAILED'}: {claim}")
        if not holds:
            self.problems.append(claim)

    def run(self, label: str, command: Sequence[object], **environment: str) -> str:
        return self.commands.run(label, command, self.folder / f"{label}.log", self.environment | environment)

    def pytorch(self, label: str, model: str, *flags: object) -> Future[str]:
        """Starts a worker that writes to the folder `label`."""
        command = [sys.executable, HERE / "shapes_and_refit_worker.py", model, self.folder / label, *flags]
        return self.pool.submit(lambda: self.run(label, command, OMP_NUM_THREADS="4", **NO_GPU))

    def smelt(self, verb: str, label: str, model: Path, *flags: object, **environment: str) -> None:
        common = ["--precision", self.options.precision, *self.options.smelt_flags]
        if self.options.cpu:
            common += ["--target", "sm_90"]
            environment |= NO_GPU
        self.run(label, [self.options.smelt, verb, model, *common, *flags], **environment)

    def compile(self, label: str, model: Path, *flags: object, build: bool = True, **environment: str) -> Path:
        project = self.folder / label
        last = [] if build and not self.options.cpu else ["--no-build"]
        self.smelt("compile", label, model, "-o", project, *flags, *last, **environment)
        self.commands.say(f"{label}: {'written' if last else 'built'}")
        return project

    def execute(self, project: Path, *flags: object) -> str:
        with GpuLock(self.lock).hold(timing="--bench" in flags):
            return self.run(project.name, [project / "bin" / manifest_of(project)["name"], *flags])

    def compare(self, subject: str, outputs: Path, expected: Path, other: Path) -> None:
        """`other` is what PyTorch gives in another case, which must not pass."""
        reference = np.load(expected)
        error = relative_l2(np.load(outputs / "y.npy"), reference)
        check = Check("y", error, TOLERANCES[self.options.precision], None, relative_l2(np.load(other), reference))
        self.expect(not check.problem(), f"{subject}: {check.problem() or f'off by {error:.1e} from PyTorch'}")


class Variants:
    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        options = checks.options
        self.shapes = [(batch, width) for batch in options.batches.split(",") for width in options.widths.split(",")]
        self.labels = [f"{batch}x{width}" for batch, width in self.shapes]
        self.model = checks.folder / "crnn-export/crnn.onnx"
        self.data = checks.folder / "crnn-data"
        self.records = ["--tuning", options.work / "crnn-variants.tuning.json"]
        self.dims = ["--dim", f"batch={options.batches}", "--dim", f"width={options.widths}"]
        self.joint = checks.folder / "crnn"

    def compile_alone(self, index: int, build: bool) -> Path:
        batch, width = self.shapes[index]
        dims = ["--dim", f"batch={batch}", "--dim", f"width={width}"]
        return self.checks.compile(f"crnn-{self.labels[index]}", self.model, *dims, *self.records, build=build)

    def prepare(self) -> None:
        checks = self.checks
        references = checks.pytorch(self.data.name, "crnn", "--shapes", *self.labels)
        checks.pytorch(self.model.parent.name, "crnn", "--export", "--open").result()
        # The variants are tuned side by side, and each is built while the others still tune.
        tuned = [checks.pool.submit(self.compile_alone, index, False) for index in range(len(self.shapes))]

        def build(index: int) -> Path:
            project = tuned[index].result()
            return project if checks.options.cpu else self.compile_alone(index, True)

        built = [checks.pool.submit(build, index) for index in range(len(self.shapes))]
        for future in tuned:
            future.result()
        checks.compile(
            self.joint.name, self.model, *self.dims, *self.records, *([] if checks.options.cpu else ["--locked"])
        )
        self.alone = [future.result() for future in built]
        references.result()

        needed: Counter[tuple[bytes, int]] = Counter()
        for project in self.alone:
            needed |= weight_pieces(project)
        distinct = sum(size * count for (_, size), count in needed.items())
        stored = manifest_of(self.joint)["weight_bytes"]
        apart = [manifest_of(project)["weight_bytes"] for project in self.alone]
        checks.expect(
            stored == distinct,
            f"the variants store {stored} bytes of weights; their distinct arrangements take {distinct}, "
            f"the largest alone {max(apart)}, and all apart {sum(apart)}",
        )

    def measure(self) -> None:
        checks = self.checks
        for label, alone in zip(self.labels, self.alone, strict=True):
            outputs = checks.folder / f"outputs-{label}"
            given = ["--input", f"x={self.data}/x-{label}.npy"]
            if checks.options.cpu:
                checks.smelt("verify", "crnn", self.model, *self.dims, *self.records, *given, "--output-dir", outputs)
            else:
                self.race(label, alone, given, outputs)
            checks.compare(f"variant {label}", outputs, self.data / f"y-{label}.npy", self.data / f"other-{label}.npy")

    def race(self, label: str, alone: Path, given: list[str], outputs: Path) -> None:
        """A miss is timed again, and the best time of each side counts."""

        def time_of(project: Path, *flags: object) -> float:
            return float(json.loads(self.checks.execute(project, *given, "--bench", "--json", *flags))["median_us"])

        pairs: list[tuple[float, float]] = []
        for _ in range(MOST_TIMINGS):
            pairs.append((time_of(self.joint, "--output-dir", outputs), time_of(alone)))
            joint_us, alone_us = (min(times) for times in zip(*pairs, strict=True))
            if joint_us <= MOST_SLOWDOWN * alone_us:
                break
        self.checks.expect(
            joint_us <= MOST_SLOWDOWN * alone_us,
            f"variant {label}: {joint_us:.1f} us, and {alone_us:.1f} us compiled alone "
            f"({joint_us / alone_us - 1:+.1%}; best of {len(pairs)})",
        )


class Refit:
    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        self.old, self.new = checks.folder / "resnet50-old", checks.folder / "resnet50-new"
        # The benchmark's own records, so that nothing is tuned twice.
        slug = Case("resnet50", 1, checks.options.precision).slug
        self.records = ["--tuning", checks.options.work / "smelt" / slug / "tuning.json"]

    def prepare(self) -> None:
        checks = self.checks
        old, new = (
            checks.pytorch(folder.name, "resnet50", "--export", "--shapes", "1x224", "--seed", seed)
            for seed, folder in enumerate((self.old, self.new))
        )
        old.result()
        self.project = checks.compile("resnet50", self.old / "resnet50.onnx", *self.records)
        new.result()
        manifest = manifest_of(self.project)
        locked = [] if checks.options.cpu else ["--locked", "--target", manifest["target"], "--gpu", manifest["gpu"]]
        self.again = checks.compile(
            "resnet50-again", self.new / "resnet50.onnx", *self.records, *locked, build=False, **NO_GPU
        )
        _, changed, missing = filecmp.cmpfiles(self.project, self.again, manifest["files"], shallow=False)
        checks.expect(
            changed + missing == [manifest["weights"]["file"]],
            f"compiling the new weights without a GPU changes only: {', '.join(changed + missing)}",
        )

    def measure(self) -> None:
        checks = self.checks
        weights = checks.folder / "new.weights"
        start = time.monotonic()
        command = [checks.options.smelt, "refit", self.new / "resnet50.onnx", "--built", self.project, "-o", weights]
        checks.run("refit", command, **NO_GPU)
        seconds = time.monotonic() - start
        checks.expect(seconds < MOST_REFIT_SECONDS, f"refitting takes {seconds:.2f} s")
        compiled = self.again / manifest_of(self.again)["weights"]["file"]
        checks.expect(filecmp.cmp(weights, compiled, shallow=False), "it writes the file that a compile does")

        for own, other, flags in ((self.old, self.new, []), (self.new, self.old, ["--weights", str(weights)])):
            given = ["--input", f"x={own}/x-1x224.npy", "--output-dir", own / "outputs"]
            if checks.options.cpu:
                checks.smelt("verify", "resnet50", own / "resnet50.onnx", *self.records, *given)
            else:
                checks.execute(self.project, *given, *flags)
            checks.compare(own.name, own / "outputs", own / "y-1x224.npy", other / "y-1x224.npy")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=["variants", "refit"])
    add("--batches", default="1,8,32", help="the CRNN's")
    add("--widths", default="128,320", help="the CRNN's")
    add("--precision", default="fp16", choices=TOLERANCES)
    add("--cpu", action="store_true", help="use no GPU: build nothing, and take the outputs from `smelt verify`")
    add("--smelt", default=str(HERE.parents[1] / "build/bin/smelt"), metavar="PROGRAM")
    add("--smelt-flags", type=shlex.split, default=[], metavar="FLAGS")
    add("--work", type=Path, default=HERE.parents[1] / "build/bench", metavar="DIR", help="its records are reused")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each command")
    options = parser.parse_args()
    options.work = options.work.resolve()
    return options


def main() -> int:
    options = parse_options()
    checks = Checks(options)
    parts: dict[str, Refit | Variants] = {"refit": Refit(checks), "variants": Variants(checks)}
    chosen = [part for name, part in parts.items() if options.only in (None, name)]

    def succeeds(step: Callable[[], None]) -> bool:
        try:
            step()
        except (StepError, OSError, ValueError, KeyError) as error:
            checks.expect(False, str(error) if isinstance(error, StepError) else repr(error))
            return False
        return True

    prepared = list(checks.pool.map(succeeds, [part.prepare for part in chosen]))
    for part, is_prepared in zip(chosen, prepared, strict=True):
        if is_prepared:
            succeeds(part.measure)
    checks.commands.say(f"{len(checks.problems)} failed; the logs are in {checks.folder}")
    return 1 if checks.problems else 0


if __name__ == "__main__":
    sys.exit(main())
