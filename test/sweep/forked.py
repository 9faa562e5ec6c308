"""Runs the jobs of `pytorch_side.py`, and remembers their answers in the case's folder."""

import functools
import hashlib
import importlib
import importlib.metadata
import json
import multiprocessing
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from commands import StepError
from family import Family

HERE = Path(__file__).resolve().parent
PACKAGES = ("torch", "torchvision", "timm", "transformers", "onnx", "onnxscript", "onnxruntime")
FORK_SERVER = multiprocessing.get_context("forkserver")


def prepare_fork_server(dynamo: bool, jobs: int) -> None:
    """The server starts with the first job, and pays for the imports once. It never starts where all is cached."""
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    # With more threads than cores in all, they spend their time spinning.
    os.environ["SWEEP_THREADS"] = str(max(1, len(os.sched_getaffinity(0)) // jobs))
    FORK_SERVER.set_forkserver_preload(["pytorch_side", *(["warm_dynamo"] if dynamo else [])])


@functools.cache
def versions() -> list[str]:
    return [importlib.metadata.version(package) for package in PACKAGES]


def fingerprint(family: Family) -> str:
    """Of all that an export depends on."""
    parts = [repr((family, versions())).encode()]
    parts += [array.tobytes() for array in family.inputs(0).values()]
    parts += [(HERE / name).read_bytes() for name in ("building.py", "seeding.py", "pytorch_side.py")]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def clear_if_stale(family: Family, folder: Path) -> None:
    stamp, current = folder / "fingerprint.txt", fingerprint(family)
    if not stamp.exists() or stamp.read_text() != current:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        stamp.write_text(current)


def work(job: str, name: str, folder: Path) -> None:
    with (folder / f"{job}.log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    family = importlib.import_module("families").FAMILIES[name]
    if family.full_size:
        importlib.import_module("torch").set_num_threads(int(os.environ["SWEEP_THREADS"]))
    answer = getattr(importlib.import_module("pytorch_side"), job)(family, folder)
    (folder / f"{job}.json").write_text(json.dumps(answer))


def ask(job: str, name: str, folder: Path, timeout: float) -> dict[str, Any]:
    path, log = folder / f"{job}.json", folder / f"{job}.log"
    if not path.exists():
        process = FORK_SERVER.Process(target=work, args=(job, name, folder), daemon=True)
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise StepError(f"{job} ran out of time")
        if process.exitcode:
            last = log.read_text(errors="replace").splitlines()[-1:] if log.exists() else []
            raise StepError(" ".join([f"{job} ended with status {process.exitcode}:", *last]))
    return dict(json.loads(path.read_text()))
