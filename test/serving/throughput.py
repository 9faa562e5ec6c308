"""Checks and times a compiled model in Triton, beside its executable. See docs/benchmark.md."""

import argparse
import json
import multiprocessing
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from triton_server import TRITON, free_ports, start_server
from tritonclient import grpc
from tritonclient.utils import np_to_triton_dtype

WARM_UP_SECONDS = 1


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Caller:
    """Sends one request again and again, with its tensors in CUDA shared memory."""

    def __init__(self, port, model, number, given, wanted):
        from tritonclient.utils import cuda_shared_memory

        self.memory, self.model, self.wanted = cuda_shared_memory, model, wanted
        self.client = grpc.InferenceServerClient(f"127.0.0.1:{port}")
        self.inputs = [grpc.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)) for name, x in given.items()]
        self.outputs = [grpc.InferRequestedOutput(name) for name in wanted]
        self.regions = {}
        contents = given | {name: np.zeros_like(y) for name, y in wanted.items()}
        for tensor in self.inputs + self.outputs:
            label, array = f"{number}-{tensor.name()}", contents[tensor.name()]
            region = self.regions[tensor.name()] = self.memory.create_shared_memory_region(label, array.nbytes, 0)
            self.memory.set_shared_memory_region(region, [array])
            self.client.register_cuda_shared_memory(label, self.memory.get_raw_handle(region), 0, array.nbytes)
            tensor.set_shared_memory(label, array.nbytes)

    def call_for(self, seconds):
        """Gives the requests per second."""
        count, start = 0, time.monotonic()
        while time.monotonic() < start + seconds:
            self.client.infer(self.model, self.inputs, outputs=self.outputs)
            count += 1
        return count / (time.monotonic() - start)

    def check(self):
        for name, y in self.wanted.items():
            np.testing.assert_array_equal(self.memory.get_contents_as_numpy(self.regions[name], y.dtype, y.shape), y)


def call(port, model, seconds, barrier, number, tensors):
    caller = Caller(port, model, number, *tensors)
    barrier.wait(timeout=60)
    caller.call_for(WARM_UP_SECONDS)
    rate = caller.call_for(seconds)
    barrier.wait(timeout=60)
    caller.check()
    barrier.wait(timeout=60)  # So that no region is freed under the server.
    return rate


def answered(executable, manifest, arrays, folder):
    """The inputs, and the executable's outputs for them."""
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    output_of(executable, *(f"--input={name}={folder / name}.npy" for name in arrays), "--output-dir", folder)
    return arrays, {port["name"]: np.load(folder / port["file"]) for port in manifest["outputs"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("project", type=Path, help="a compiled model with one variant")
    add("inputs", type=Path, nargs="+", metavar="NAME.npy", help="a whole batch for each input")
    add("--clients", type=int, default=4, help="processes, each with one request in flight")
    add("--instances", type=int, default=1, help="of the model, on each GPU")
    add("--seconds", type=float, default=3)
    add("--server", type=Path, default=TRITON, help="default: that of this Python's nvidia-pytriton")
    add("--smelt", default="smelt", help="the compiler")
    add("--work", type=Path, default=Path("build/throughput"))
    options = parser.parse_args()
    manifest = json.loads((options.project / "manifest.json").read_text())
    executable, repository = options.project / "bin" / manifest["name"], options.work.resolve() / "repository"
    shutil.rmtree(repository, ignore_errors=True)
    options.work.mkdir(parents=True, exist_ok=True)
    print(output_of(options.smelt, "bundle", options.project, "--triton", "-o", repository), end="")
    config = repository / manifest["name"] / "config.pbtxt"
    config.write_text(config.read_text().replace("count: 1 ", f"count: {options.instances} "))

    # Each client has its rows in another order, so that it would notice another's answer.
    batches = [{file.stem: np.roll(np.load(file), at, 0) for file in options.inputs} for at in range(options.clients)]
    tensors = [answered(executable, manifest, arrays, options.work / "tensors") for arrays in batches]
    flags = [f"--input={file.stem}={file}" for file in options.inputs]
    alone = 1e6 / json.loads(output_of(executable, *flags, "--bench", "--json"))["median_us"]

    http_port, grpc_port = free_ports(2)
    server, spawn = start_server(repository, http_port, grpc_port, options.server), multiprocessing.get_context("spawn")
    try:
        with spawn.Manager() as manager, ProcessPoolExecutor(options.clients, spawn) as pool:
            work = partial(call, grpc_port, manifest["name"], options.seconds, manager.Barrier(options.clients))
            served = sum(pool.map(work, range(options.clients), tensors))
    finally:
        server.kill()
    print(f"batches a second: {served:.0f} in Triton, {served / alone:.0%} of the executable's {alone:.0f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
