"""What `./dev pipelines` and `./dev quantised` share: calling smelt and ONNX Runtime, and reporting."""

import argparse
import json
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_lock import GpuLock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

Arrays = dict[str, np.ndarray]


class Failure(Exception):
    pass


def holding_gpu(*, timing: bool) -> AbstractContextManager[None]:
    return GpuLock(Path(os.environ["SMELT_GPU_LOCK"])).hold(timing=timing)


@dataclass
class Case:
    options: argparse.Namespace
    name: str
    flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.folder: Path = self.options.work / self.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model = self.folder / "model.onnx"
        self.built: dict[str, Path] = {}

    def run(self, *words: object, statuses: tuple[int, ...] = (0,)) -> str:
        command = [str(word) for word in words]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode not in statuses:
            raise Failure(f"{shlex.join(command)} ended with status {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def build(self, precision: str) -> Path:
        """Only what is timed is tuned with cuDNN."""
        if precision not in self.built:
            project = self.folder / precision
            flags = ["--precision", precision, "--name", "net", *self.flags, "--tuning", f"{project}-tuning.json"]
            flags += ["--cudnn", "none"] if precision == "fp32" else self.options.smelt_flags
            self.run(self.options.smelt, "compile", self.model, "-o", project, *flags)
            self.built[precision] = project
        return self.built[precision]

    def verify(self, data: Arrays, precision: str, *flags: object, statuses: tuple[int, ...] = (0,)) -> str:
        np.savez(self.folder / "data.npz", allow_pickle=False, **data)
        place = ["--built", self.build(precision)] if self.options.gpu else ["--target", "sm_90"]
        command = [self.options.smelt, "verify", self.model, "--data", self.folder / "data.npz", *self.flags]
        report = self.run(*command, "--precision", precision, *place, *flags, statuses=statuses)
        errors = re.findall(r"L2 error ([\d.]+e.\d+)", report)
        return f"{max(map(float, errors), default=0):.1e}"

    def outputs(self, data: Arrays, precision: str, names: Sequence[str]) -> Arrays:
        """Whether or not they agree with the data's."""
        self.verify(data, precision, "--output-dir", self.folder / "found", statuses=(0, 1))
        return {name: np.load(self.folder / "found" / f"{name}.npy") for name in names}

    def command_for(self, inputs: Arrays) -> list[object]:
        command: list[object] = [self.build("fp16") / "bin/net"]
        for name, array in inputs.items():
            np.save(self.folder / f"{name}.npy", array)
            command += ["--input", f"{name}={self.folder / name}.npy"]
        return command

    def first_output(self, inputs: Arrays) -> np.ndarray:
        """Of the executable that is timed."""
        command = self.command_for(inputs)
        with holding_gpu(timing=False):
            self.run(*command, "--output-dir", self.folder / "found")
        port = json.loads((self.build("fp16") / "manifest.json").read_text())["outputs"][0]
        return np.asarray(np.load(self.folder / "found" / port["file"]))

    def time(self, inputs: Arrays) -> float:
        command = self.command_for(inputs)
        with holding_gpu(timing=True):
            if self.options.profile:
                (self.folder / "profile.txt").write_text(self.run(*command, "--profile"))
            return float(json.loads(self.run(*command, "--bench", "--json"))["median_us"])


def answers(model: Path | bytes, inputs: Arrays, optimises: bool = True) -> Arrays:
    settings = onnxruntime.SessionOptions()
    # Without it, a CPU that lacks VNNI saturates sums of two 8-bit products.
    settings.add_session_config_entry("session.x64quantprecision", "1")
    if not optimises:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    except NoKernel:  # With that setting, for a QGemm of signed inputs.
        settings.add_session_config_entry("session.x64quantprecision", "0")
        session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs), strict=True))


def run_checks(
    parser: argparse.ArgumentParser,
    checks: Mapping[str, Callable[[argparse.Namespace, str], str]],
    usual: Sequence[str],
) -> int:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(checks)}; default: {', '.join(usual)}")
    add("--gpu", action="store_true", help="check the executables, and time them")
    add("--profile", action="store_true", help="leave the time of each step in each timed case's profile.txt")
    add("--smelt-flags", type=shlex.split, default=[], metavar="FLAGS", help="for what is compiled in fp16")
    add("--smelt", default="smelt", metavar="PROGRAM")
    add("--work", type=Path, default=Path("build") / parser.prog, metavar="DIR")
    options = parser.parse_args()
    if unknown := set(options.names) - set(checks):
        parser.error(f"there is no {', '.join(sorted(unknown))}; there are {', '.join(checks)}")
    os.environ.setdefault("SMELT_GPU_LOCK", str(options.work.resolve() / "gpu.lock"))
    onnxruntime.set_default_logger_severity(3)
    status = 0
    for name in options.names or usual:
        try:
            print(f"{name}: {checks[name](options, name)}", flush=True)
        except Failure as failure:
            print(f"{name} FAILED: {failure}", flush=True)
            status = 1
    return status
