"""Puts small models through the sweep's checks, with the answers of PyTorch and ONNX Runtime given here."""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx

sys.path += [str(Path(__file__).resolve().parents[3] / folder) for folder in ("sweep", "bench")]

import forked
from checking import Check
from summary import entry, summary

work = Path(sys.argv[1])
x = np.linspace(-1, 2, 8, dtype=np.float32).reshape(2, 4)
forked.clear_if_stale = lambda *_: None


def judge(name, body, y, smelt="smelt", **answers):
    folder = work / "bert" / name
    (data := folder / "test_data_set_0").mkdir(parents=True)
    header = '<ir_version: 9, opset_import: ["" : 18]> g (float[2,4] x) => (float[?,?] y)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), folder / "model.onnx")
    onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), data / "input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(y, "y"), data / "output_0.pb")
    forked.ask = lambda job, *_: ({"export": {"other_input": 1.0}} | answers)[job]
    options = argparse.Namespace(work=work, smelt=smelt, gpu=False, timeout=60, gpu_lock=work / "lock")
    result = Check("bert", name, options).run()
    print(entry(result))
    return result


RELU = "y = Relu(x)"
# In fp16 the offset leaves x two bits or so, and the product takes it off again.
CANCELS = """
    offset = Constant<value_float = 300.0>()
    w = Constant<value = float[4,2] {1, 1, -1, 0, 0, -1, 0, 0}>()
    far = Add(x, offset)
    y = MatMul(far, w)
"""
differences = x[:, :1] - x[:, 1:3]
right, far_off = {"error": 1e-6}, {"error": 0.5}
results = [
    judge("right", RELU, np.maximum(x, 0)),
    judge("smelt_off", RELU, x, onnx_runtime=right),
    judge("both_off", RELU, x, onnx_runtime=far_off),
    judge("fp16_off", CANCELS, differences, autocast=right, onnx_runtime=right),
    judge("fp16_hard", CANCELS, differences, autocast=far_off),
    judge("random", "y = RandomNormalLike(x)", x),
    judge("aborts", RELU, x, smelt=sys.argv[2]),
    judge("no_export", RELU, x, export={"other_input": 1.0, "failure": "no such operator\nand more"}),
    judge("constant", RELU, np.maximum(x, 0), export={"other_input": 1e-3}),
]
print(summary(results))
