"""Takes one export of one family through smelt, and says whose fault a difference is."""

import argparse
import math
import os
import re
import shlex
import shutil
import subprocess
import textwrap
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import forked
from commands import StepError
from families import FAMILIES
from gpu_lock import GpuLock
from measure import TOLERANCES, limit_for

DIFFERS, REFUSED, BAD_ENVIRONMENT = 1, 2, 3  # smelt's exit statuses
LEAST_CHANGE = 5 * TOLERANCES["fp16"]  # of an output, for another input


class Outcome(StrEnum):
    PASSED = "passed"
    WRONG = "wrong"
    CRASHED = "crashed"
    UNCHECKED = "unchecked"  # the sweep or its host failed
    REFUSED = "refused"
    NOT_EXPORTED = "not exported"
    MISEXPORTED = "misexported"


class CaseEnded(Exception):
    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


@dataclass
class Result:
    family: str
    exporter: str
    outcome: Outcome = Outcome.PASSED
    reason: str = ""
    errors: dict[str, float] = field(default_factory=dict)  # relative L2 distances from PyTorch's fp32
    fallbacks: list[str] = field(default_factory=list)  # smelt's lines on the heavy steps that have slow kernels


def worst_error(report: str) -> float:
    """Of the outputs that `smelt verify` reports. One that differs in shape or in NaN has no figure."""
    figures = re.findall(r'^output ".*" (?:agrees|DIFFERS): (?:relative L2 error ([\d.e+-]+))?', report, re.MULTILINE)
    return max((float(figure or math.inf) for figure in figures), default=math.inf)


def fallback_steps(report: str) -> list[str]:
    warning = re.search(r"on a slow fallback kernel.*\n((?:[ \t].*\n)*)", report)
    return textwrap.dedent(warning[1]).splitlines() if warning else []


class Check:
    def __init__(self, family: str, exporter: str, options: argparse.Namespace) -> None:
        self.options = options
        self.result = Result(family, exporter)
        self.folder: Path = options.work / family / exporter
        self.project = self.folder / "project"
        self.log = self.folder / "smelt.log"

    def run(self) -> Result:
        try:
            self.export()
            self.log.unlink(missing_ok=True)
            if self.options.gpu:
                self.check_on_gpu()
            else:
                self.check_on_cpu()
        except CaseEnded as end:
            self.result.outcome, self.result.reason = end.outcome, str(end)
        except (StepError, OSError) as error:
            self.result.outcome, self.result.reason = Outcome.UNCHECKED, str(error)
        return self.result

    def ask(self, job: str) -> dict[str, Any]:
        return forked.ask(job, self.result.family, self.folder, self.options.timeout)

    def export(self) -> None:
        forked.clear_if_stale(FAMILIES[self.result.family], self.folder)
        facts = self.ask("export")
        if "failure" in facts:
            raise CaseEnded(Outcome.NOT_EXPORTED, facts["failure"].splitlines()[0])
        if not LEAST_CHANGE <= facts["other_input"] < math.inf:
            raise StepError(f"the check is too weak: another input changes an output by {facts['other_input']:.1e}")

    def check_on_cpu(self) -> None:
        self.compare("fp32")
        self.compare("fp16")
        self.compile("--target", "sm_90", "--no-build")
        shutil.rmtree(self.project)

    def check_on_gpu(self) -> None:
        self.compile("--tuning", self.folder / "tuning.json")
        with GpuLock(self.options.gpu_lock).hold(timing=False):
            self.compare("fp16", "--built", self.project)

    def compile(self, *flags: object) -> None:
        done = self.smelt("compile", "fp16", "-o", self.project, *flags, *self.options.smelt_flags)
        self.result.fallbacks = fallback_steps(done.stdout)

    def compare(self, precision: str, *flags: object) -> None:
        done = self.smelt("verify", precision, "--data", self.folder, *flags)
        error = self.result.errors[precision] = worst_error(done.stdout)
        if done.returncode != DIFFERS:
            if error == math.inf:
                raise StepError(f"smelt verify gave no figure:\n{done.stdout}")
            return
        if precision == "fp16":
            own_error = self.result.errors["autocast"] = self.ask("autocast")["error"]
            if own_error == math.inf:
                raise StepError("PyTorch's autocast overflows too")
            if TOLERANCES[precision] < error <= limit_for(precision, own_error):
                return
        if self.onnx_runtime_error() > TOLERANCES[precision]:
            done = self.smelt("verify", precision, "--data", self.folder / "onnx_runtime", *flags)
            if done.returncode != DIFFERS:
                raise CaseEnded(Outcome.MISEXPORTED, "smelt agrees with ONNX Runtime, and neither with PyTorch")
        raise CaseEnded(Outcome.WRONG, done.stdout[done.stdout.find('output "') :])

    def onnx_runtime_error(self) -> float:
        """NaN where it does not run the file."""
        self.result.errors["onnxruntime"] = self.ask("onnx_runtime").get("error", math.nan)
        return self.result.errors["onnxruntime"]

    def smelt(self, verb: str, precision: str, *flags: object) -> subprocess.CompletedProcess[str]:
        """Ends the case unless smelt did its work, which for `verify` may be to find a difference."""
        words = (self.options.smelt, verb, self.folder / "model.onnx", "--precision", precision, *flags)
        command = [str(word) for word in words]
        environment = {"SMELT_GPU_LOCK": self.options.gpu_lock, "SMELT_CACHE_DIR": self.options.work / "cache"}
        if not self.options.gpu:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        try:
            done = subprocess.run(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | environment,
                text=True,
                errors="replace",
                timeout=self.options.timeout,
            )
        except subprocess.TimeoutExpired as error:
            raise CaseEnded(Outcome.CRASHED, f"smelt {verb} ran out of time in {precision}") from error
        with self.log.open("a") as log:
            log.write(f"$ {shlex.join(command)}\n{done.stdout}")
        if done.returncode == 0 or (verb, done.returncode) == ("verify", DIFFERS):
            return done
        if done.returncode == REFUSED and not self.onnx_runtime_error() <= TOLERANCES["fp16"]:
            raise CaseEnded(Outcome.NOT_EXPORTED, f"ONNX Runtime too fails on the file\n{done.stdout}")
        outcome = {REFUSED: Outcome.REFUSED, BAD_ENVIRONMENT: Outcome.UNCHECKED}.get(done.returncode, Outcome.CRASHED)
        last_lines = "\n".join(done.stdout.splitlines()[-8:])
        raise CaseEnded(outcome, f"smelt {verb} ended with status {done.returncode} in {precision}\n{last_lines}")
