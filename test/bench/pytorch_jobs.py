"""Starts the workers that export models and run PyTorch. Cases that differ only in smelt's flags share them."""

import argparse
import hashlib
import shutil
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from case import Case
from commands import Commands, StepError

HERE = Path(__file__).resolve().parent


class Job:
    """A worker, the folder that it fills, and its log."""

    def __init__(self, folder: Path, future: Future[None]) -> None:
        self.folder = folder
        self.log = folder / "log.txt"
        self.future = future

    def failure(self) -> str | None:
        """Waits for the worker."""
        try:
            self.future.result()
        except StepError as error:
            return str(error)
        return None


class PyTorchJobs:
    def __init__(self, options: argparse.Namespace, commands: Commands) -> None:
        self.options = options
        self.commands = commands
        self.pools = {step: ThreadPoolExecutor(options.jobs) for step in ("export", "pytorch")}
        self.jobs: dict[Path, Job] = {}

    def export(self, case: Case) -> Job:
        flags = ["--dynamo"] if self.options.dynamo else []
        return self.start("export", Case(case.model, case.batch, "fp32"), flags, {"CUDA_VISIBLE_DEVICES": ""})

    def pytorch(self, case: Case) -> Job:
        if self.options.cpu:
            return self.start("pytorch", Case(case.model, case.batch, "fp32"), ["--cpu"], {})
        flags = [] if self.options.check_only else ["--baselines", "graph" if self.options.no_torch_compile else "all"]
        narrow_ports = ("--io-type",) if any(flag.startswith("--io-type") for flag in case.flags) else ()
        return self.start("pytorch", Case(case.model, case.batch, case.precision, narrow_ports), flags, {})

    def start(self, step: str, case: Case, flags: list[str], environment: dict[str, str]) -> Job:
        folder = self.options.work / step / case.slug
        if folder not in self.jobs:
            self.jobs[folder] = Job(folder, self.pools[step].submit(self.work, step, case, folder, flags, environment))
        return self.jobs[folder]

    def work(self, step: str, case: Case, folder: Path, flags: list[str], environment: dict[str, str]) -> None:
        sources = sorted(HERE.glob("*.py"))
        if case.model == "resnet18" and self.options.resnet18_weights:
            flags = [*flags, "--weights", str(self.options.resnet18_weights)]
            sources.append(self.options.resnet18_weights)
        recipe = hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + f"{flags}{version('torch')}".encode())
        stamp = folder / f"done-{recipe.hexdigest()}"
        # Times are never taken from an earlier run.
        if stamp.exists() and "--baselines" not in flags:
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        environment = environment | {
            "SMELT_GPU_LOCK": str(self.options.gpu_lock),
            "OMP_NUM_THREADS": str(min(4, self.options.jobs)),
            "TORCHINDUCTOR_COMPILE_THREADS": str(min(4, self.options.jobs)),
            "TORCHINDUCTOR_CACHE_DIR": str(self.options.work / "inductor"),
            "HF_HUB_OFFLINE": "1",
        }
        start = time.monotonic()
        self.commands.run(
            step, [sys.executable, HERE / "worker.py", step, case, folder, *flags], folder / "log.txt", environment
        )
        stamp.touch()
        self.commands.say(f"{case}: {step} took {time.monotonic() - start:.0f} s")
