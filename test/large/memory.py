"""Measures the peak memory of compile, refit and verify on a model with large external weights. It needs no GPU.

It fails where compile takes more than 1.5 times the weights' size, or refit or verify more than 2.5 times.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

WIDTH = 2048
LIMITS = {"compile": 1.5, "refit": 2.5, "verify": 2.5}


def write_model(folder: Path, size: float) -> int:
    """Residual blocks whose weights are transposed, scaled and merged as they are compiled. Gives their bytes."""
    random = np.random.default_rng(0)
    nodes, tensors = [], [onnx.numpy_helper.from_array(np.array(0.5, np.float32), "half")]
    with (folder / "big.data").open("wb") as data:

        def linear(x: str, y: str) -> None:
            tensor = onnx.TensorProto(name=f"{y}.w", data_type=onnx.TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "big.data", "offset": data.tell(), "length": 4 * WIDTH * WIDTH}.items():
                tensor.external_data.add(key=key, value=str(value))
            data.write(((random.random((WIDTH, WIDTH), np.float32) - 0.5) * WIDTH**-0.5).astype(np.float32).tobytes())
            tensors.append(tensor)
            nodes.append(helper.make_node("Gemm", [x, tensor.name], [y], transB=1))

        x = "x"
        while data.tell() < size:
            n = str(len(nodes))
            linear(x, f"a{n}")
            linear(x, f"b{n}")
            nodes.append(helper.make_node("Concat", [f"a{n}", f"b{n}"], [f"both{n}"], axis=0))
            nodes.append(helper.make_node("ReduceMax", [f"both{n}"], [f"most{n}"], axes=[0]))
            linear(f"most{n}", f"c{n}")
            nodes.append(helper.make_node("Mul", [f"c{n}", "half"], [f"d{n}"]))
            nodes.append(helper.make_node("Add", [x, f"d{n}"], [x := f"x{n}"]))
        total = data.tell()
    ports = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, WIDTH])] for name in ("x", x)]
    graph = helper.make_graph(nodes, "big", *ports, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "big.onnx")
    return total


def peak_bytes(command: list[str], folder: Path) -> int:
    """Of the process or of any of its children."""
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_maxrss * 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2.5)
    parser.add_argument("--precision", default="tf32")
    parser.add_argument("--only", nargs="+", choices=LIMITS, default=list(LIMITS))
    flags = parser.parse_args()
    settings = ["--target", "sm_90", "--precision", flags.precision]
    arguments = {
        "compile": ["-o", "out", *settings],
        "refit": ["--built", "out", "-o", "new.weights"],
        "verify": settings,
    }
    fits = True
    with tempfile.TemporaryDirectory() as name:
        size = write_model(Path(name), flags.gigabytes * 1e9)
        for tool in flags.only:
            start = time.monotonic()
            peak = peak_bytes(["smelt", tool, "big.onnx", *arguments[tool]], Path(name))
            print(
                f"{tool}: {peak / 1e9:.2f} GB, {peak / size:.2f} times the weights, in {time.monotonic() - start:.0f} s"
            )
            fits = fits and peak <= LIMITS[tool] * size
    return 0 if fits else 1


if __name__ == "__main__":
    sys.exit(main())
