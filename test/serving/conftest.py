"""Sample models built for the mock GPU, and one Triton server for all tests, on the loopback address only."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from triton_server import free_ports, start_server
from tritonclient import grpc, http
from tritonclient.utils import np_to_triton_dtype

BUILD = Path(os.environ["SMELT_BUILD"])
# By folder, the arguments of emit-sample. test/unit/emit/samples/samples.h says what they compute.
SAMPLES = {
    "rows": ["batches", "rows"],
    "retrained": ["batches", "rows", "gain=10"],
    "whole": ["cudnn", "whole", f"cudnn={BUILD}/test/mock/cudnn/lib", "weights=file"],
}
# By name, the flags for a file of the folder `models`.
COMPILED = {
    "chat": ["--dim", "seq<=1,4", "--dim", "past<=12", "--state", "past=present"],
    "kept": ["--bound", "positive=5"],
    "stream": ["--state", "total=next_total"],
    "text": ["--dim", "batch<=8", "--dim", "seq<=16"],
}


class Client:
    def __init__(self, protocol, port):
        self.protocol = protocol
        self.triton = protocol.InferenceServerClient(f"127.0.0.1:{port}")

    def infer(self, model, outputs=(), sequence=None, **arrays):
        inputs = []
        for name, array in arrays.items():
            inputs.append(self.protocol.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array)
        wanted = [self.protocol.InferRequestedOutput(name) for name in outputs]
        return self.triton.infer(model, inputs, outputs=wanted or None, **(sequence or {}))


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.repository = folder / "repository"
        self.ports = dict(zip((http, grpc), free_ports(2), strict=True))
        self.clients = {}

    def bundle(self, *samples, output="repository"):
        subprocess.run(["smelt", "bundle", *samples, "--triton", "-o", output], cwd=self.folder, check=True)
        return self.folder / output

    def start(self):
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        self.process = start_server(self.repository, self.ports[http], self.ports[grpc], environment=environment)

    def client(self, protocol):
        """One for the main thread."""
        if protocol not in self.clients:
            self.clients[protocol] = self.connect(protocol)
        return self.clients[protocol]

    def connect(self, protocol):
        return Client(protocol, self.ports[protocol])

    def at_once(self, protocol, count, work):
        """Runs `work(client, random)` on so many threads."""
        barrier = threading.Barrier(count)

        def start(seed):
            client = self.connect(protocol)
            with client.triton:
                barrier.wait()
                return work(client, np.random.default_rng(seed))

        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(start, range(count)))

    def stop(self):
        for client in self.clients.values():  # Triton waits for open connections.
            client.triton.close()
        self.process.terminate()
        assert self.process.wait(timeout=120) == 0


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    on_mock = os.environ | {"CUDAToolkit_ROOT": f"{BUILD}/test/mock/cuda", "CMAKE_BUILD_TYPE": "Unoptimised"}

    def emit(sample):
        kind, name, *settings = SAMPLES[sample]
        command = [BUILD / "test/bin/emit-sample", kind, name, sample, "build=yes", *settings]
        subprocess.run(command, cwd=server.folder, env=on_mock, check=True)

    def compile_model(name):
        command = ["smelt", "compile", Path(__file__).parent / f"models/{name}.onnxtxt", "-o", name, *COMPILED[name]]
        command += ["--target", "sm_90", "--precision", "fp32", "--cudnn", "none"]
        subprocess.run(command, cwd=server.folder, env=on_mock | {"CUDA_VISIBLE_DEVICES": ""}, check=True)

    with ThreadPoolExecutor() as pool:
        list(chain(pool.map(emit, SAMPLES), pool.map(compile_model, COMPILED)))
    server.bundle("rows", "whole")
    server.start()
    try:
        yield server
        server.stop()
    finally:
        server.process.kill()


@pytest.fixture(params=[http, grpc], ids=["http", "grpc"])
def protocol(request):
    return request.param
