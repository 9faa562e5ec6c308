"""layers.py FOLDER TYPE [SEED]: writes quantised layers in shapes that fill no tile, with NumPy's exact results.

TYPE is that of the activations: int8, uint8 or float8_e4m3fn. Integer zero points are not 0, so padding with
the wrong value shows.
"""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

folder, narrow = Path(sys.argv[1]), np.dtype(sys.argv[2])
random = np.random.default_rng(int(sys.argv[3]) if len(sys.argv) > 3 else 0)
is_fp8 = narrow == ml_dtypes.float8_e4m3fn
nodes, constants = [], []


def codes(dtype, *shape):
    if dtype == ml_dtypes.float8_e4m3fn:
        return random.uniform(-128, 128, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def node(kind, *inputs, **attributes):
    names = []
    for value in inputs:
        if not isinstance(value, str):
            constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
        names.append(value if isinstance(value, str) else constants[-1].name)
    domain = "com.microsoft" if kind == "MatMulNBits" else ""
    nodes.append(helper.make_node(kind, names, [f"{kind}{len(nodes)}"], domain=domain, **attributes))
    return nodes[-1].output[0]


def scales(size, *shape):
    return np.asarray(size * random.uniform(0.7, 1.3, shape), np.float32)


def zero_point():
    return np.asarray(0 if is_fp8 else np.iinfo(narrow).min + random.integers(90, 160), narrow)


def requantised(x, size=0.03, zero=None):
    pair = scales(size), zero_point() if zero is None else np.asarray(zero, narrow)
    return node("DequantizeLinear", node("QuantizeLinear", x, *pair), *pair)


def conv(x, *shape, **attributes):
    weights = node(
        "DequantizeLinear",
        codes(narrow if is_fp8 else "i1", *shape),
        scales(0.015 / np.prod(shape[1:]) ** 0.5, shape[0]),
        axis=0,
    )
    return requantised(node("Conv", x, weights, scales(0.2, shape[0]), **attributes))


def project(x, k, n):
    return node("MatMul", x, node("DequantizeLinear", codes(narrow if is_fp8 else "i1", k, n), scales(0.015 / k**0.5)))


def linear(x, k, n, size=0.03):
    return project(requantised(x, size), k, n)


def save(name, inputs, outputs):
    ports = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for key, x in inputs.items()
    ]
    graph = helper.make_graph(nodes, name, ports, list(map(helper.make_empty_tensor_value_info, outputs)), constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    onnx.save(model, folder / f"{name}.onnx")
    nodes.clear(), constants.clear()
    return model


def with_data(name, inputs, outputs):
    results = ReferenceEvaluator(save(name, inputs, outputs)).run(None, inputs)
    np.savez(folder / f"{name}.npz", **inputs, **dict(zip(outputs, results, strict=True)))


def matrix(x, k, n, bits=4, block=32, symmetric=False):
    blocks = k // block
    zeros = [] if symmetric else [codes("u1", n, (blocks * bits + 7) // 8)]
    size = 2.0 ** (2 - bits) / k**0.5
    packed = codes("u1", n, blocks, block * bits // 8)
    return node("MatMulNBits", x, packed, scales(size, n * blocks), *zeros, K=k, N=n, bits=bits, block_size=block)


folder.mkdir(exist_ok=True)

stem = conv(requantised("x"), 24, 3, 7, 7, strides=[2, 2], pads=[3] * 4)
pooled = requantised(node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
main, shortcut = (
    conv(conv(pooled, 128, 24, 3, 3, pads=[1] * 4), 96, 128, 3, 3, pads=[1] * 4),
    conv(pooled, 96, 24, 1, 1),
)
block = requantised(node("Relu", node("Add", main, shortcut)))
joined = requantised(node("Concat", conv(block, 32, 96, 1, 1), block, axis=1))
with_data("net", {"x": random.normal(size=(3, 3, 77, 69)).astype("f")}, [conv(joined, 40, 128, 1, 1)])

# Attention between two projections, with its heads split and joined as exporters do.
projected = node("Reshape", linear("x", 1024, 288), np.array([2, 70, 9, 32]))
heads = node("Transpose", projected, perm=[0, 2, 1, 3])
q, k, v = (node("Slice", heads, np.array([first]), np.array([first + 3]), np.array([1])) for first in (0, 3, 6))
scores = node("Mul", node("MatMul", q, node("Transpose", k, perm=[0, 1, 3, 2])), np.float32(0.2))
attended = node("Transpose", node("MatMul", node("Softmax", scores, axis=3), v), perm=[0, 2, 1, 3])
merged = node("Reshape", attended, np.array([2, 70, 96]))
with_data("attention", {"x": random.normal(size=(2, 70, 1024)).astype("f")}, [linear(merged, 96, 48, 0.01)])

# An encoder's layer with its tokens first, as torch.nn.MultiheadAttention has them, and zero points of 0 in its MLP.
shared = requantised("x")
projections = [node("Add", project(shared, 384, 384), scales(0.2, 384)) for _ in range(3)]
q, k, v = (node("Transpose", node("Reshape", x, np.array([3, 150, 6, 64])), perm=[0, 2, 1, 3]) for x in projections)
scores = node("Mul", node("MatMul", q, node("Transpose", k, perm=[0, 1, 3, 2])), np.float32(0.1))
attended = node("Transpose", node("MatMul", node("Softmax", scores, axis=3), v), perm=[2, 0, 1, 3])
mixed = linear(node("Reshape", attended, np.array([450, 384])), 384, 384, 0.01)
stream = node("Add", "x", node("Transpose", node("Reshape", mixed, np.array([150, 3, 384])), perm=[1, 0, 2]))
normed = requantised(node("LayerNormalization", stream, scales(1, 384)), zero=0)
hidden = requantised(node("Gelu", project(normed, 384, 1536)), zero=0)
result = node("LayerNormalization", node("Add", stream, project(hidden, 1536, 384)), scales(1, 384))
with_data("encoder", {"x": random.normal(size=(3, 150, 384)).astype("f")}, [result])

if is_fp8:
    sys.exit()

# One scale commutes with any movement, and a scale for each row does not.
turned = [node("Transpose", node("Tanh", "x")) for _ in range(2)]
by_row = scales(0.01, 6), codes(narrow, 6)
each_row = node("DequantizeLinear", node("QuantizeLinear", turned[0], *by_row, axis=0), *by_row, axis=0)
picked = node("Expand", node("Slice", turned[1], np.array([2]), np.array([3])), np.array([6, 6]))
with_data("moved", {"x": random.normal(size=(6, 6)).astype("f")}, [each_row, requantised(picked, 0.01)])

# Integer sums, far beyond the 24 bits of a float.
image, rows = codes(narrow, 2, 48, 9, 7), np.sort(codes(narrow, 19, 2064))
strided = {"pads": [2, 0, 1, 3], "strides": [2, 1], "dilations": [1, 2]}
sums = [
    node("ConvInteger", "image", codes("i1", 40, 48, 3, 3), zero_point(), pads=[1] * 4),
    node("ConvInteger", "image", codes("u1", 16, 16, 3, 2)[:12], zero_point(), codes("u1"), group=3, **strided),
    node("ConvInteger", "image", codes("i1", 48, 1, 5, 5), zero_point(), group=48, pads=[5, 2, 0, 2]),
    node("MatMulInteger", "rows", np.sort(codes("i1", 2064, 72), axis=0), zero_point()),
    node("MatMulInteger", "rows", codes("u1", 2064, 24), "shift", codes("u1", 24)),
]
with_data("sums", {"image": image, "rows": rows, "shift": zero_point()}, sums)

for count in (1, 3, 9):
    normed = node("LayerNormalization", "x", scales(1, 160))
    gate, up = (matrix(normed, 160, 192) for _ in range(2))
    gated = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
    summed = node("Add", matrix(gated, 192, 160, block=64, symmetric=True), "x")
    save(f"packed{count}", {"x": np.zeros((1, count, 160), "f")}, [matrix(summed, 160, 200, bits=8, block=16)])
