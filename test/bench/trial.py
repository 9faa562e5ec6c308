"""Takes one case through smelt: compile, run, time and check."""

import argparse
import filecmp
import json
import shutil
import statistics
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from case import Case
from commands import Commands, StepError
from frames import FORMAT, FramesResult, frames_of, preprocess
from gpu_lock import GpuLock
from measure import TOLERANCES, Check, limit_for, relative_l2
from models import MODELS
from pytorch_jobs import PyTorchJobs


@dataclass
class Result:
    case: str
    problems: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    bench: dict[str, Any] = field(default_factory=dict)  # what `--bench --json` printed
    pytorch: dict[str, Any] = field(default_factory=dict)
    manifest: dict[str, Any] = field(default_factory=dict)  # without its long lists
    compile_seconds: float | None = None
    compiled_alone: bool = False  # and with empty caches; other compile times include waits for the GPU
    same_source_without_gpu: bool | None = None
    frames: FramesResult | None = None


class Trial:
    def __init__(self, case: Case, options: argparse.Namespace, commands: Commands, jobs: PyTorchJobs) -> None:
        self.case = case
        self.options = options
        self.commands = commands
        self.export = jobs.export(case)
        self.pytorch = jobs.pytorch(case)
        self.result = Result(str(case), compiled_alone=case in options.time_compile)
        self.folder: Path = options.work / "smelt" / case.slug
        self.project = self.folder / "project"
        self.outputs = self.folder / "outputs"
        self.log = self.folder / "log.txt"
        self.input_files: dict[str, Path] = {}
        self.profile = self.folder / "profile.txt"
        self.environment = {"SMELT_GPU_LOCK": str(options.gpu_lock), "SMELT_CACHE_DIR": str(options.work / "cache")}
        if self.result.compiled_alone:
            shutil.rmtree(self.folder, ignore_errors=True)
            cache = str(self.folder / "cache")
            self.environment |= {"SMELT_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache + "-cuda", "CCACHE_DISABLE": "1"}
        self.folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(self.outputs, ignore_errors=True)
        self.log.unlink(missing_ok=True)
        self.profile.unlink(missing_ok=True)

    def run(self, compile_slot: AbstractContextManager[Any]) -> None:
        """Fills in `result`. Whatever goes wrong ends up among its problems."""
        steps = [self.verify_on_cpu] if self.options.cpu else [self.compile, self.execute]
        if self.result.compiled_alone:
            steps.append(self.compile_without_gpu)
        if self.options.frames:
            steps.append(self.compare_frames)
        try:
            self.export.future.result()
            with compile_slot:
                for step in steps:
                    step()
        except (StepError, OSError, ValueError, KeyError) as error:
            self.fail(error)
        if failure := self.pytorch.failure():
            self.fail(StepError(failure))
        try:
            self.check()
        except (OSError, ValueError, KeyError) as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        problem = str(error) if isinstance(error, StepError) else repr(error)
        if problem not in self.result.problems:
            self.result.problems.append(problem)
            self.commands.say(f"{self.case}: {problem}")

    def smelt(self, verb: str, flags: Sequence[object], **environment: str) -> None:
        command = [self.options.smelt, verb, self.export.folder / f"{self.case.model}.onnx"]
        command += ["--precision", self.case.precision, "--tuning", self.folder / "tuning.json", *flags]
        command += [*self.options.smelt_flags, *self.case.flags]
        self.commands.run(f"smelt {verb}", command, self.log, self.environment | environment)

    def executable(self, *flags: object) -> str:
        inputs = [word for name, path in self.input_files.items() for word in ("--input", f"{name}={path}")]
        command = [self.project / "bin" / self.case.model, *inputs, *flags]
        return self.commands.run(f"{self.case.model} {flags[0]}", command, self.log, {})

    def verify_on_cpu(self) -> None:
        self.pytorch.future.result()
        data = self.pytorch.folder / "test_data_set_0"
        flags = ["--target", "sm_90", "--data", data, "--output-dir", self.outputs]
        self.smelt("verify", flags, CUDA_VISIBLE_DEVICES="")

    def compile(self) -> None:
        start = time.monotonic()
        self.smelt("compile", ["-o", self.project])
        self.result.compile_seconds = time.monotonic() - start
        manifest = json.loads((self.project / "manifest.json").read_text())
        self.result.manifest = {key: manifest[key] for key in manifest if key not in ("steps", "buffers", "files")}
        for port in manifest["inputs"]:
            name = port["name"]
            self.input_files[name] = self.export.folder / f"{name}.npy"
            if port["type"] == "f16":  # As with --io-type.
                np.save(self.folder / f"{name}.npy", np.load(self.input_files[name]).astype(np.float16))
                self.input_files[name] = self.folder / f"{name}.npy"
        self.commands.say(f"{self.case}: smelt compile took {self.result.compile_seconds:.0f} s")

    def execute(self) -> None:
        lock = GpuLock(self.options.gpu_lock)
        with lock.hold(timing=False):
            self.executable("--output-dir", self.outputs)
        with lock.hold(timing=True):
            self.result.bench = json.loads(self.executable("--bench", "--json"))
            self.commands.say(f"{self.case}: smelt runs in {self.result.bench['median_us']:.0f} us")
            if self.options.profile:
                self.profile.write_text(self.executable("--profile"))

    def compile_without_gpu(self) -> None:
        again = self.folder / "again"
        flags = ["-o", again, "--locked", "--target", self.result.manifest["target"], "--no-build"]
        self.smelt("compile", flags, CUDA_VISIBLE_DEVICES="")
        files = [str(path.relative_to(again)) for path in again.rglob("*") if path.is_file()]
        _, changed, missing = filecmp.cmpfiles(self.project, again, files, shallow=False)
        self.result.same_source_without_gpu = bool(files) and not changed and not missing
        if not self.result.same_source_without_gpu:
            raise StepError(f"without a GPU the source differs: {', '.join(changed + missing) or 'there is none'}")

    def compare_frames(self) -> None:
        """Both share their records, so they differ in the first step alone."""
        folder = self.folder / "frames"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        frames = frames_of(np.load(self.export.folder / "x.npy"))
        projects = {"frames": folder / "project", "floats": self.project}
        flags = {"frames": ["--input-format", FORMAT], "floats": []}
        lock = GpuLock(self.options.gpu_lock)

        def execute(kind: str, *more: object) -> str:
            command = [projects[kind] / "bin" / self.case.model, "--input", f"x={folder / kind}.npy", *more]
            return self.commands.run(f"{self.case.model} on {kind}", command, self.log, {})

        if not self.options.cpu:
            self.smelt("compile", ["-o", projects["frames"], *flags["frames"]])
        for kind, array in (("frames", frames), ("floats", preprocess(frames))):
            np.save(folder / f"{kind}.npy", array)
            if self.options.cpu:
                files = ["--input", f"x={folder / kind}.npy", "--output-dir", folder / kind]
                self.smelt("verify", [*flags[kind], *files], CUDA_VISIBLE_DEVICES="")
            else:
                with lock.hold(timing=False):
                    execute(kind, "--output-dir", folder / kind)
        error = max(relative_l2(np.load(folder / "frames" / y.name), np.load(y)) for y in (folder / "floats").iterdir())
        times = []
        if not self.options.cpu:
            with lock.hold(timing=True):
                rounds = [
                    [json.loads(execute(kind, "--bench", "--json"))["median_us"] for kind in flags] for _ in range(2)
                ]
            times = [statistics.mean(column) for column in zip(*rounds, strict=True)]
        self.result.frames = FramesResult(error, TOLERANCES[self.case.precision], *times)
        if not self.result.frames.passed():
            raise StepError("frames are less exact or slower than float input")

    def check(self) -> None:
        if not (self.pytorch.folder / "pytorch.json").exists():
            return
        facts = self.result.pytorch = json.loads((self.pytorch.folder / "pytorch.json").read_text())
        if self.result.problems and not self.outputs.exists():
            return
        reference = np.load(self.pytorch.folder / "reference.npz")
        files = {output["name"]: output["file"] for output in self.result.manifest.get("outputs", [])}
        for name in MODELS[self.case.model].outputs:
            actual = np.load(self.outputs / (f"{name}.npy" if self.options.cpu else files[name]))
            own_error = facts.get("own_error", {}).get(name)
            limit = limit_for(self.case.precision, own_error)
            check = Check(name, relative_l2(actual, reference[name]), limit, own_error, facts["other_input"][name])
            self.result.checks.append(check)
            if problem := check.problem():
                self.fail(StepError(problem))
            # A baseline that computes something else is no baseline. The margin allows for folding and other kernels.
            for mode in ("graph", "compiled"):
                if (error := facts.get(f"{mode}_error", {}).get(name, 0)) > 3 * limit:
                    self.fail(StepError(f"PyTorch's {mode} baseline is off by {error:.2e} in output {name}"))
