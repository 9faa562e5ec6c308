"""Checks a text encoder with bounded batch and length at random shapes, and times it. See docs/benchmark.md."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from gpu_lock import GpuLock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

BOUNDS = (32, 256)
LIMIT = 5e-3
FACTOR, ALLOWANCE_US = 1.25, 20
Shape = tuple[int, int]


def export_seeded(file: Path) -> None:
    """The shape of all-MiniLM-L6-v2."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    net = transformers.BertModel(config, add_pooling_layer=False).eval()
    inputs = {name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask", "token_type_ids")}
    axes = {name: {0: "batch", 1: "seq"} for name in inputs}
    torch.onnx.export(net, (), file, kwargs=inputs, input_names=list(inputs), dynamic_shapes=axes, external_data=False)


def texts(shape: Shape, random: np.random.Generator) -> dict[str, np.ndarray]:
    """The first text fills its row, and the others are padded."""
    lengths = np.append(shape[1], random.integers(1, shape[1] + 1, shape[0] - 1))
    mask = (np.arange(shape[1]) < lengths[:, None]).astype(np.int64)
    ids = random.integers(1000, 30000, shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(done.args)} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


class Encoder:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.model = options.model or options.work / "encoder.onnx"
        if not options.model and not self.model.exists():
            export_seeded(self.model)
        self.runtime = onnxruntime.InferenceSession(self.model, providers=["CPUExecutionProvider"])
        self.dimensions = self.runtime.get_inputs()[0].shape
        bounds = options.bounds or BOUNDS
        self.bounded = [f"--dim={name}<={bound}" for name, bound in zip(self.dimensions, bounds, strict=True)]

    def folder(self, shape: Shape) -> Path:
        return Path(self.options.work / f"{shape[0]}x{shape[1]}")

    def write_data(self, shape: Shape) -> np.ndarray:
        """Gives ONNX Runtime's first output."""
        given = texts(shape, np.random.default_rng(shape))
        inputs = {port.name: given[port.name] for port in self.runtime.get_inputs()}
        names = [port.name for port in self.runtime.get_outputs()]
        outputs = self.runtime.run(names, inputs)
        self.folder(shape).mkdir(exist_ok=True)
        np.savez(
            self.folder(shape) / "data.npz", allow_pickle=False, **inputs, **dict(zip(names, outputs, strict=True))
        )
        for name, array in inputs.items():
            np.save(self.folder(shape) / f"{name}.npy", array)
        return np.asarray(outputs[0])

    def check_on_cpu(self, shape: Shape) -> None:
        self.write_data(shape)
        data = self.folder(shape) / "data.npz"
        report = output_of(self.options.smelt, "verify", self.model, *self.bounded, "--precision=fp16", "--data", data)
        print(f"{shape[0]:2} x {shape[1]:3}: {report.splitlines()[0]}", flush=True)

    def compile(self, shape: Shape | None) -> Path:
        """For that shape alone, or for the bounds."""
        project = self.folder(shape) / "project" if shape else self.options.work / "bounded"
        fixed = [f"--dim={name}={extent}" for name, extent in zip(self.dimensions, shape or (), strict=False)]
        flags = ["--name=encoder", "--precision=fp16", "--cudnn=none", "--weights=file", *self.options.smelt_flags]
        flags += ["--tuning", f"{project}.json", *(fixed or self.bounded)]
        project.parent.mkdir(exist_ok=True)
        output_of(self.options.smelt, "compile", self.model, "-o", project, *flags)
        return Path(project)

    def execute(self, project: Path, shape: Shape, *flags: object) -> str:
        names = [port.name for port in self.runtime.get_inputs()]
        inputs = [word for name in names for word in ("--input", f"{name}={self.folder(shape) / name}.npy")]
        return output_of(project / "bin/encoder", *inputs, *flags)

    def race(self, shape: Shape, bounded: Path, alone: Path) -> bool:
        """Gives whether the result is right."""
        wanted = self.write_data(shape)
        self.execute(bounded, shape, "--output-dir", self.folder(shape))
        found = np.load(self.folder(shape) / json.loads((bounded / "manifest.json").read_text())["outputs"][0]["file"])
        error = float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))
        with GpuLock(Path(os.environ["SMELT_GPU_LOCK"])).hold(timing=True):
            own, best = (
                json.loads(self.execute(each, shape, "--bench", "--json"))["median_us"] for each in (bounded, alone)
            )
        verdict = "WRONG" if not error <= LIMIT else "ok" if own <= FACTOR * best + ALLOWANCE_US else "slow"
        print(f"{shape[0]:2} x {shape[1]:3}: error {error:.1e}, {own:.1f} us, alone {best:.1f}: {verdict}", flush=True)
        return error <= LIMIT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", type=Path, help="an export of a BERT-like encoder; default: MiniLM's shape with seeded weights")
    add("--shapes", type=int, default=20, help="how many")
    add("--bounds", nargs=2, metavar=("BATCH", "SEQ"), help="several of each, as in 4,32 64,128,256")
    add("--smelt", default="smelt", help="the compiler")
    add("--smelt-flags", type=shlex.split, default=[], help="more flags for smelt compile")
    add("--work", type=Path, default=Path("build/lengths"), help="keeps the export and the tuning records")
    add("--cpu", action="store_true", help="check with smelt verify, and time nothing")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("SMELT_GPU_LOCK", str(options.work.resolve() / "gpu.lock"))

    random = np.random.default_rng(0)
    drawn = [(int(random.integers(BOUNDS[0])) + 1, int(random.integers(BOUNDS[1])) + 1) for _ in range(options.shapes)]
    shapes, encoder = list(dict.fromkeys(drawn)), Encoder(options)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        if options.cpu:
            list(pool.map(encoder.check_on_cpu, shapes))
            return 0
        bounded, *alone = pool.map(encoder.compile, [None, *shapes])
    right = [encoder.race(shape, bounded, project) for shape, project in zip(shapes, alone, strict=True)]
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
