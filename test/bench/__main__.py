"""Exports models, compiles them with smelt, checks them against PyTorch fp32, and times them beside PyTorch."""

import argparse
import importlib.util
import math
import os
import shlex
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import report
from case import parse_cases
from commands import Commands
from models import MODELS
from pytorch_jobs import PyTorchJobs
from trial import Trial

ROOT = Path(__file__).resolve().parents[2]


def parse_options() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser("bench", description=__doc__, epilog="models: " + ", ".join(MODELS))
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="MODEL[:BATCH[:PRECISION[:SMELT FLAGS]]], like resnet50:1,32:fp16")
    add("--check-only", action="store_true", help="time no PyTorch baseline")
    add("--no-torch-compile", action="store_true", help="leave out the torch.compile baseline")
    add("--cpu", action="store_true", help="use no GPU: check each case with `smelt verify`")
    add("--profile", action="store_true", help="save each executable's time per step")
    add("--frames", action="store_true", help="also compile for uint8 BGR frames, and compare with float input")
    add("--time-compile", action="append", default=[], metavar="CASE", help="compile CASE alone, with empty caches")
    add("--dynamo", action="store_true", help="export with torch.export rather than TorchScript")
    add("--resnet18-weights", type=path, metavar="FILE", help="a safetensors file of timm/resnet18.a1_in1k")
    add("--smelt", default=str(ROOT / "build/bin/smelt"), metavar="PROGRAM")
    add("--smelt-flags", type=shlex.split, default=[], metavar="FLAGS", help="for all cases: --smelt-flags='...'")
    add("--work", type=path, default=ROOT / "build/bench", metavar="DIR", help="kept and reused between runs")
    add("--results", type=path, metavar="DIR", help="default: results in the work folder")
    add("--jobs", type=int, default=max(1, len(os.sched_getaffinity(0)) // 2), help="processes of each kind at once")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each step of a case, waits included")
    add("--deadline", type=float, default=math.inf, metavar="SECONDS", help="then stop, and report what is done")
    options = parser.parse_intermixed_args()
    try:
        options.time_compile = [case for text in options.time_compile for case in parse_cases(text)]
        listed = [case for text in options.cases for case in parse_cases(text)]
    except ValueError as error:
        parser.error(str(error))
    options.cases = list(dict.fromkeys(options.time_compile + listed))
    if not options.cases:
        parser.error("name at least one case, like resnet50:1:fp16")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.cpu and (options.time_compile or options.profile):
        parser.error("--time-compile and --profile need a GPU, so they do not go with --cpu")
    if options.resnet18_weights and not options.resnet18_weights.is_file():
        parser.error(f"there is no file {options.resnet18_weights}")
    if not shutil.which(options.smelt):
        parser.error(f"there is no program {options.smelt}; run ./dev build, or give --smelt")
    if missing := [name for name in ("torch", "torchvision", "onnx") if not importlib.util.find_spec(name)]:
        parser.error(f"{sys.executable} lacks {', '.join(missing)}; install them with pip")
    options.results = options.results or options.work / "results"
    options.gpu_lock = path(os.environ.get("SMELT_GPU_LOCK") or str(options.work / "gpu.lock"))
    return options


def main() -> int:
    options = parse_options()
    options.work.mkdir(parents=True, exist_ok=True)
    options.gpu_lock.touch()
    commands = Commands(options.timeout, options.deadline)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: commands.stop())
    jobs = PyTorchJobs(options, commands)
    trials = [Trial(case, options, commands, jobs) for case in options.cases]
    compile_slots = threading.Semaphore(options.jobs)
    reporting = threading.Lock()

    def run(trial: Trial) -> None:
        trial.run(compile_slots)
        with reporting:
            commands.say("  ".join(report.row(trial.result)))
            report.write_results(options.results, trials)

    with ThreadPoolExecutor(len(trials)) as pool:
        list(pool.map(run, [trial for trial in trials if not trial.result.compiled_alone]))
    for job in jobs.jobs.values():
        job.failure()
    for trial in trials:
        if trial.result.compiled_alone:
            run(trial)

    print(f"\n{report.table([trial.result for trial in trials])}\nDetails are in {options.results}")
    return 0 if all(report.passed(trial.result) for trial in trials) else 1


if __name__ == "__main__":
    sys.exit(main())
