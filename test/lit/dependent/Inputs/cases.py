"""cases.py [--build FLAGS] [--only NAME...] -- FLAGS: verifies models whose shapes and branches come from the data.

Each model is compiled once for all its samples. ONNX's own evaluator gives the outputs.
"""

import argparse
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

random = np.random.default_rng(0)


class Gather(OpRun):
    """The evaluator's own loses the shape of an empty result."""

    def _run(self, data, indices, axis):
        return (np.asarray(np.take(data, indices, axis)),)


def floats(*values):
    return np.array(values, np.float32)


def noise(*shape):
    return random.normal(size=shape).astype(np.float32)


def with_positives(count, *shape):
    signs = np.where(random.permutation(np.prod(shape)) < count, 1, -1).reshape(shape)
    return (np.abs(noise(*shape)) * signs).astype(np.float32)


def boxes(count, spread):
    corners = random.uniform(0, spread, (1, count, 2))
    return np.concatenate([corners, corners + random.uniform(5, 6, corners.shape)], axis=2).astype(np.float32)


def scores(classes, count):
    return ((1 + random.permutation(classes * count)) / (classes * count)).reshape(1, classes, count).astype(np.float32)


CASES = {
    "selection": ([], [{"x": with_positives(count, 7, 20)} for count in (0, 1, 33, 140)]),
    "unique": ([], [{"x": x} for x in (np.full(9, 4), np.array([5, -1, 5, 3, 3, 9, -1, 5, 0]), np.arange(9)[::-1])]),
    "suppression": (
        [],
        [
            {"boxes": boxes(150, spread), "scores": scores(2, 150), "least": floats(least)}
            for spread, least in ((30, 1), (30, 0.999), (0.1, 0), (12, 0.3), (5000, 0))
        ],
    ),
    "sizes": (
        ["--bound", "steps=6"],
        [{"x": noise(2, 9), "lengths": np.array(n)} for n in ([0, 0], [1, 0], [2, 4], [3, 3])],
    ),
    "branch": ([], [{"x": with_positives(count, 3, 4)} for count in (0, 1, 2, 12)]),
    "halving": (["--bound", "small=5"], [{"x": floats(0.25, value, -0.5)} for value in (0.5, 1.5, 7, 31)]),
    "rows": ([], [{"x": with_positives(count, 5, 1) * floats(1, 2, 3)} for count in (1, 3, 5)]),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--build", type=shlex.split)
    parser.add_argument("--only", nargs="+", default=CASES)
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    for name in options.only:
        flags, samples = CASES[name]
        model = Path(__file__).with_name(f"{name}.onnxtxt")
        if options.build:
            subprocess.run(["smelt", "compile", model, "-o", name, *flags, *options.build], check=True)
            flags = ["--built", name]
        evaluator = ReferenceEvaluator(onnx.parser.parse_model(model.read_text()), new_ops=[Gather])
        for index, inputs in enumerate(samples):
            outputs = dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))
            print(name, *(f"{key}{list(value.shape)}" for key, value in outputs.items()), flush=True)
            np.savez(data := f"{name}{index}.npz", **inputs, **outputs)
            subprocess.run(["smelt", "verify", model, "--data", data, *flags, *options.flags], check=True)


main()
