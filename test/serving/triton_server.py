"""Starts the Triton server of the nvidia-pytriton wheel, on the loopback address only."""

import socket
import subprocess
import sysconfig
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tritonclient import grpc
from tritonclient.utils import InferenceServerException

TRITON = Path(sysconfig.get_path("purelib")) / "pytriton/tritonserver/bin/tritonserver"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def start_server(repository, http_port, grpc_port, program=TRITON, environment=None):
    """Gives the process once all models are ready. Its log is beside the repository."""
    command = [program, f"--model-repository={repository}", "--model-control-mode=explicit", "--load-model=*"]
    command += ["--http-address=127.0.0.1", f"--http-port={http_port}", "--allow-metrics=false"]
    command += ["--grpc-address=127.0.0.1", f"--grpc-port={grpc_port}"]
    log = repository.with_name("triton.log")
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
    with grpc.InferenceServerClient(f"127.0.0.1:{grpc_port}") as client:
        for _ in range(600):
            if process.poll() is not None:
                break
            with suppress(InferenceServerException):
                if client.is_server_ready():
                    return process
            time.sleep(0.1)
    process.kill()
    raise RuntimeError(f"Triton did not get ready:\n{log.read_text()}")
