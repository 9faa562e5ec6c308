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


def judge(name, body, y, smelt="smelt", runtime_y=x, **answers):
    folder = work / "bert" / name
    for name_of_set, expected in (("test_data_set_0", y), ("onnx_runtime", runtime_y)):
        (data := folder / name_of_set).mkdir(parents=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), data / "input_0.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(expected, "y"), data / "output_0.pb")
    header = '<ir_version: 10, opset_import: ["" : 23]> g (float[2,4] x) => (float[?,?] y)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), folder / "model.onnx")
    forked.ask = lambda job, *_: ({"export": {"other_input": 1.0}} | answers)[job]
    options = argparse.Namespace(work=work, smelt=smelt, smelt_flags=[], gpu=False, timeout=60, gpu_lock=work / "lock")
    result = Check("bert", name, options).run()
    print(entry(result))
    return result


RELU = "y = Relu(x)"
# The product is a small difference of two weights, and fp16 stores the first as 1.00391.
CANCELS = """
    w = Constant<value = float[8,1] {1.0043, 0, 0, 0, -1, 0, 0, 0}>()
    twice = Concat<axis = 1>(x, x)
    y = MatMul(twice, w)
"""
# No tensor-core kernel takes heads this wide for so few queries. All keys are alike, so each result is the sum of x.
WIDE_HEADS = """
    queries = Constant<value_ints = [1, 1, 24, 264]>()
    keys = Constant<value_ints = [1, 1, 2048, 264]>()
    rows = Constant<value_ints = [24, 264]>()
    total = ReduceSum(x)
    q = Expand(total, queries)
    k = Expand(total, keys)
    attended = Attention(q, k, k)
    y = Reshape(attended, rows)
"""
differences = x[:, :1] * (np.float32(1.0043) - 1)
right, far_off = {"error": 1e-6}, {"error": 0.5}
results = [
    judge("right", RELU, np.maximum(x, 0)),
    judge("smelt_off", RELU, x, onnx_runtime=right),
    judge("both_off", RELU, x, runtime_y=np.maximum(x, 0), onnx_runtime=far_off),
    judge("all_differ", RELU, x, runtime_y=-x, onnx_runtime=far_off),
    judge("fp16_off", CANCELS, differences, autocast=right, onnx_runtime=right),
    judge("fp16_hard", CANCELS, differences, autocast=far_off),
    judge("wide_heads", WIDE_HEADS, np.ones((24, 264), np.float32) * x.sum()),
    judge("text", "t = Cast<to = 8>(x) y = Cast<to = 1>(t)", x, onnx_runtime=right),
    judge("invalid", "y = Relu(nothing)", x, onnx_runtime={"failure": "no such tensor"}),
    judge("aborts", RELU, x, smelt=sys.argv[2]),
    judge("no_export", RELU, x, export={"other_input": 1.0, "failure": "no such operator\nand more"}),
    judge("constant", RELU, np.maximum(x, 0), export={"other_input": 1e-3}),
]
print(summary(results))
