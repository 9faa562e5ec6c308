"""Checks and times text decoders with seeded weights, exported as the chat example does. See docs/benchmark.md."""

import argparse
import multiprocessing
import os
import shlex
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from decoder_baseline import PromptPass, TokenStep, empty_cache
from decoder_shapes import SHAPES, pack_to_four_bits, round_to_four_bits, seeded_decoder, seeded_tokens
from gpu_lock import GpuLock

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "examples" / "chat"), str(ROOT / "python")]

CAPACITY = 1024  # The bound of the cache, and the length of the timed prompt.
CONTEXT = 512
BATCH = 32  # Tokens between two roll-backs. CONTEXT is in their middle.
FILLED = CONTEXT + BATCH // 2
STEPS = 200
LIMIT = 1e-2


def errors(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The relative L2 distance of each row."""
    return np.asarray(np.linalg.norm(found - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1))


class Job:
    """The work on one shape, in a process of its own."""

    def __init__(self, shape: str, options: argparse.Namespace) -> None:
        self.shape, self.options = shape + ("-4-bits" if options.four_bits else ""), options
        self.folder = options.work / self.shape
        self.folder.mkdir(parents=True, exist_ok=True)
        self.device = "cpu" if options.cpu else "cuda"
        self.lock = GpuLock(
            Path(os.environ["SMELT_GPU_LOCK"]), (lambda: None) if options.cpu else torch.cuda.synchronize
        )
        self.failed = False
        self.tokens = seeded_tokens(shape, CAPACITY)
        with self.sharing():
            self.net = seeded_decoder(shape, self.device)
            if options.four_bits:
                round_to_four_bits(self.net)
            self.wanted = self.net(torch.from_numpy(self.tokens).to(self.device)).logits[0].cpu().numpy()

    def sharing(self) -> AbstractContextManager[None]:
        return self.lock.hold(timing=False)

    def say(self, text: str) -> None:
        print(f"{self.shape}: {text}", flush=True)

    def attempt(self, stage: Callable[[], None]) -> bool:
        try:
            stage()
        except Exception as error:  # The later stages may still give figures.
            traceback.print_exc()
            self.say(f"FAILED in {stage.__name__}: {error}")
            self.failed = True
            return False
        return True

    def judge(self, what: str, found: np.ndarray, first: int, limit: float = LIMIT) -> None:
        """Compares rows of logits with those of the positions from `first` on."""
        each = errors(found, self.wanted[first : first + len(found)])
        passed = bool((each <= limit).all())
        self.failed |= not passed
        worst = f"worst error {each.max():.2e} at position {first + each.argmax()}, median {np.median(each):.2e}"
        self.say(f"{what}: {worst}: {'ok' if passed else 'FAILED'}")


class SmeltJob(Job):
    def run(self) -> None:
        if not all(map(self.attempt, (self.export, self.compile, self.load))):
            return
        stages = [self.check_steps]
        if not self.options.cpu:
            stages += [self.time_token]
        if self.options.prompt:
            stages += [self.check_prompt] + ([] if self.options.cpu else [self.time_prompt])
        if not self.options.cpu:
            stages += [self.profile_token] + ([self.profile_prompt] if self.options.prompt else [])
        for stage in stages:
            self.attempt(stage)

    def export(self) -> None:
        from export_chat import export

        start, done = time.monotonic(), self.folder / f"exported-on-{self.device}"
        if not done.exists():
            for other in self.folder.glob("exported-on-*"):  # The seeded weights depend on the device.
                other.unlink()
            with self.sharing():
                self.net.cpu()
            export(self.net, self.folder / "decoder.onnx")
            if self.options.four_bits:
                pack_to_four_bits(self.folder / "decoder.onnx")
            done.touch()
            self.say(f"exported in {time.monotonic() - start:.0f} s")
        del self.net

    def compile(self) -> None:
        self.project = self.folder / "project"
        command = [self.options.smelt, "compile", self.folder / "decoder.onnx", "-o", self.project, "--name", "decoder"]
        command += ["--precision", "fp16", "--cudnn", "none", "--weights", "file", "--state", "past.*=present.*"]
        command += ["--dim", f"seq<=1,{CAPACITY}" if self.options.prompt else "seq=1", "--dim", f"past<={CAPACITY}"]
        start, log = time.monotonic(), self.options.results / f"{self.shape}-compile.txt"
        with log.open("w") as file:
            status = subprocess.run([*command, *shlex.split(self.options.smelt_flags)], stdout=file, stderr=file)
        if status.returncode != 0:
            raise RuntimeError(f"smelt compile ended with {status.returncode}:\n{log.read_text()[-2000:]}")
        self.say(f"compiled in {time.monotonic() - start:.0f} s")

    def load(self) -> None:
        from smelt import CompiledModel

        compiled = CompiledModel(self.project)
        steps = np.bincount([step["variant"] for step in compiled.manifest["steps"]])
        library = (self.project / "lib" / "libdecoder.so").stat().st_size
        weights = compiled.manifest["weight_bytes"]
        self.say(f"library {library / 2**20:.2f} MiB, weights {weights / 2**20:.1f} MiB, steps per variant {steps}")
        self.names = [tensor.name for tensor in compiled.module.states()]
        with self.sharing():
            self.model = compiled.module.Model(weights=self.project / compiled.manifest["weights"]["file"])
            self.instance, self.state = self.model.instance(host_runs=True), self.model.state()

    def feed(self, first: int, end: int) -> np.ndarray:
        return np.asarray(self.instance.run([self.tokens[:, first:end]], self.state)["logits"])

    def fill(self, length: int) -> None:
        self.state.reset()
        step = length if self.options.prompt else 1
        for first in range(0, length, step):
            self.feed(first, first + step)

    def check_steps(self) -> None:
        first = FILLED - STEPS
        if errors(self.wanted[first - 1 : FILLED - 1], self.wanted[first:FILLED]).min() < 10 * LIMIT:
            raise RuntimeError("two positions have such similar logits that the check could not fail")
        with self.sharing():
            self.fill(first)
            found = np.concatenate([self.feed(at, at + 1) for at in range(first, FILLED)])
        self.judge(f"{STEPS} steps", found, first)

    def check_prompt(self) -> None:
        with self.sharing():
            self.state.reset()
            found = self.feed(0, CAPACITY)
        self.judge(f"a prompt of {CAPACITY}", found, CAPACITY - 1)

    def on_device(self, array: np.ndarray) -> Any:
        return torch.from_numpy(array).to(self.device)

    def time_batches(self, what: str, length: int, runs: int, start_run: Callable[[int], None]) -> None:
        """The host's clock over batches of runs, each from a state of that length until the GPU has finished."""
        whole, host = [], []
        with self.lock.hold(timing=True):
            for _ in range(25):
                self.state.roll_back(length)
                self.instance.synchronize()
                start = time.perf_counter()
                for index in range(runs):
                    start_run(index)
                host.append((time.perf_counter() - start) / runs * 1e6)
                self.instance.synchronize()
                whole.append((time.perf_counter() - start) / runs * 1e6)
        median, launching = statistics.median(whole[5:]), statistics.median(host[5:])
        self.say(f"{what}: {median:.1f} us (best {min(whole):.1f}; the host's calls take {launching:.1f})")

    def time_token(self) -> None:
        length = FILLED - BATCH
        with self.sharing():
            self.fill(length)
            tokens = [self.on_device(self.tokens[:, length : length + 1].copy()) for _ in range(2)]
            logits = self.on_device(self.wanted[:1].copy())

        def by_arrays(index: int) -> None:
            self.instance.run_device([tokens[index % 2]], [logits, tokens[1 - index % 2]], state=self.state)

        self.time_batches(f"a token at {CONTEXT}, by run_device", length, BATCH, by_arrays)
        variant, _ = self.instance.prepare([(1, 1)], self.state)
        addresses, logits_address = [token.data_ptr() for token in tokens], logits.data_ptr()

        def by_addresses(index: int) -> None:
            self.instance.run_addresses(variant, [addresses[index % 2]], [logits_address, addresses[1 - index % 2]], 0)

        self.time_batches(f"a token at {CONTEXT}, by run_addresses", length, BATCH, by_addresses)

    def time_prompt(self) -> None:
        with self.sharing():
            self.fill(1)
            prompt = self.on_device(self.tokens)
            outputs = [self.on_device(self.wanted[:1].copy()), self.on_device(self.tokens[:, :1].copy())]

        def from_empty(_: int) -> None:
            self.state.roll_back(0)
            self.instance.run_device([prompt], outputs, state=self.state)

        self.time_batches(f"a prompt of {CAPACITY}", 0, 8, from_empty)

    def profile(self, kind: str, arrays: dict[str, np.ndarray]) -> None:
        command = [self.project / "bin" / "decoder"]
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)
            command += ["--input", f"{name}={self.folder / name}.npy"]
        for flag in ("bench", "profile"):
            path = self.options.results / f"{self.shape}-{kind}-{flag}.txt"
            with self.lock.hold(timing=True), path.open("w") as file:
                status = subprocess.run([*command, f"--{flag}"], stdout=file, stderr=file, timeout=90).returncode
            if status != 0:
                raise RuntimeError(f"--{flag} ended with {status}: {path.read_text()[-2000:]}")
            self.say(f"{kind} --{flag}: {path.read_text().strip() if flag == 'bench' else path}")

    def profile_token(self) -> None:
        with self.sharing():
            self.fill(CONTEXT)
            cache = {name: self.state.read(name) for name in self.names}
        self.profile("token", {"ids": self.tokens[:, :1]} | cache)

    def profile_prompt(self) -> None:
        self.profile("prompt", {"ids": self.tokens})


class BaselineJob(Job):
    def run(self) -> None:
        with self.sharing():
            frequencies = self.net.model.rotary_emb.inv_freq
            self.net.half()
            self.net.model.rotary_emb.inv_freq = frequencies  # As in a checkpoint that is loaded in fp16.
            self.ids = torch.from_numpy(self.tokens).to(self.device)
        for stage in [self.token] + ([self.prompt] if self.options.prompt else []):
            self.attempt(stage)

    def measure(self, what: str, net: torch.nn.Module, inputs: list[torch.Tensor], position: int) -> None:
        if self.options.cpu:
            self.judge(f"PyTorch, {what}", net(*inputs)[0].numpy(), position, 3 * LIMIT)
            return
        from baselines import time_compiled, time_in_graph

        for kind, timer in (("a CUDA graph", time_in_graph), ("torch.compile and a CUDA graph", time_compiled)):
            microseconds, outputs = timer(net, inputs, self.lock)
            label = f"PyTorch with {kind}, {what}: {microseconds:.1f} us"
            self.judge(label, outputs[0].cpu().numpy(), position, 3 * LIMIT)

    def token(self) -> None:
        with self.sharing():
            cache, positions = empty_cache(self.net, FILLED), torch.arange(FILLED, device=self.device)
            step = TokenStep(self.net)
            step(self.ids[:, :CONTEXT], positions[:CONTEXT], *cache)
            inputs = [self.ids[:, CONTEXT : CONTEXT + 1].clone(), positions[CONTEXT : CONTEXT + 1].clone(), *cache]
        self.measure(f"a token at {CONTEXT}", step, inputs, CONTEXT)

    def prompt(self) -> None:
        self.measure(f"a prompt of {CAPACITY}", PromptPass(self.net), [self.ids], CAPACITY - 1)


def work(kind: type[SmeltJob | BaselineJob], shape: str, options: argparse.Namespace) -> None:
    torch.set_grad_enabled(False)
    job = kind(shape, options)
    job.run()
    sys.exit(int(job.failed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("shapes", nargs="+", choices=SHAPES)
    add("--smelt", default="smelt", help="the compiler")
    add("--smelt-flags", default="", help="more flags for smelt compile, as in --smelt-flags='--locked'")
    add("--work", type=Path, default=Path("build/decoders"), help="keeps the exports for the next run")
    add("--results", type=Path, help="gets the compiler's messages and the profiles; default: the --work folder")
    add("--prompt", action="store_true", help=f"also compile, check and time a prompt of {CAPACITY} tokens")
    add("--four-bits", action="store_true", help="quantise the products' weights, with ONNX Runtime")
    add("--baseline", action="store_true", help="also time PyTorch")
    add("--cpu", action="store_true", help="keep PyTorch on the CPU and time nothing, as for the mock GPU")
    options = parser.parse_args()
    if not options.cpu and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    options.work = options.work.resolve()
    options.results = options.results or options.work
    for folder in (options.work, options.results):
        folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("SMELT_GPU_LOCK", str(options.work / "gpu.lock"))

    spawn = multiprocessing.get_context("spawn")
    jobs = [
        spawn.Process(target=work, args=(kind, shape, options), name=f"{kind.__name__} of {shape}")
        for shape in dict.fromkeys(options.shapes)
        for kind in [SmeltJob] + ([BaselineJob] if options.baseline else [])
    ]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    failures = [f"{job.name} (status {job.exitcode})" for job in jobs if job.exitcode != 0]
    print(f"FAILED: {', '.join(failures)}" if failures else "all passed")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
