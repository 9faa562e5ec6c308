"""Exports a small model of each family with seeded weights, compiles it with smelt, and compares it with PyTorch."""

import argparse
import dataclasses
import difflib
import importlib.util
import json
import os
import shlex
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

import forked
from checking import Check, Outcome
from families import FAMILIES, QUICK
from real_sizes import REAL_SIZES
from summary import FAILURES, entry, summary

ROOT = Path(__file__).resolve().parents[2]
EXPORTERS = ("torchscript", "dynamo")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("sweep", description=__doc__, epilog="families: " + ", ".join(FAMILIES))
    add = parser.add_argument
    add("families", nargs="*", metavar="FAMILY", help="default: all that are small")
    add("--quick", action="store_true", help="a few families, each of which must pass")
    add("--real-size", action="store_true", help="thirty families as their checkpoints have them, at batch 1 and 16")
    add("--exporter", choices=(*EXPORTERS, "both"), default="both")
    add("--gpu", action="store_true", help="compile tuned in fp16, and check the executable")
    add("--smelt", default=str(ROOT / "build/bin/smelt"), metavar="PROGRAM")
    add("--smelt-flags", type=shlex.split, default=[], metavar="FLAGS", help="for each compile: --smelt-flags='...'")
    add("--work", type=Path, default=ROOT / "build/sweep", metavar="DIR", help="exports are kept here, and reused")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="exports checked at once")
    add("--timeout", type=float, default=900, metavar="SECONDS", help="for each step of a case, waits included")
    options = parser.parse_intermixed_args()
    for name in options.families:
        if name not in FAMILIES:
            near = difflib.get_close_matches(name, FAMILIES)
            parser.error(f"there is no family {name}; " + (f"try {' or '.join(near)}" if near else "--help lists them"))
    small = [name for name, family in FAMILIES.items() if not family.full_size]
    default = QUICK if options.quick else list(REAL_SIZES) if options.real_size else small
    options.families = list(dict.fromkeys(options.families or default))
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not shutil.which(options.smelt):
        parser.error(f"there is no program {options.smelt}; run ./dev build, or give --smelt")
    if missing := [name for name in forked.PACKAGES if not importlib.util.find_spec(name)]:
        parser.error(f"{sys.executable} lacks {', '.join(missing)}; install them with pip")
    options.work = options.work.resolve()
    options.gpu_lock = Path(os.environ.get("SMELT_GPU_LOCK") or options.work / "gpu.lock").resolve()
    return options


def main() -> int:
    options = parse_options()
    exporters = EXPORTERS if options.exporter == "both" else (options.exporter,)
    checks = [Check(family, exporter, options) for exporter in exporters for family in options.families]
    forked.prepare_fork_server(dynamo="dynamo" in exporters, jobs=min(options.jobs, len(checks)))
    start = time.monotonic()
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for done in as_completed([pool.submit(check.run) for check in checks]):
            print(f"[{time.monotonic() - start:6.1f} s] {entry(done.result())}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)

    results = [check.result for check in checks]
    (options.work / "results.json").write_text(json.dumps([dataclasses.asdict(r) for r in results], indent=1))
    print(f"\n{summary(results)}\nThe exports and logs are in {options.work}")
    if options.quick:
        return 0 if all(result.outcome == Outcome.PASSED for result in results) else 1
    return 1 if any(result.outcome in FAILURES for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
