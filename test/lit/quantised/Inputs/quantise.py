"""Quantises two small networks with ONNX Runtime's tools. Each result gets a folder, with its data for `smelt verify`.

It prints the operators that the tools wrote.
"""

import logging
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

PICTURE = """picture (float[2, 3, 12, 12] x) => (float[2, 10] logits, float[2, 10] shares) {
  a = Conv<pads = [1, 1, 1, 1]>(x, w_8x3x3x3, w_8)
  b = LeakyRelu<alpha = 0.2>(a)
  c = Conv<pads = [1, 1, 1, 1]>(b, w_8x8x3x3)
  s = Sigmoid(c)
  g = Mul(c, s)
  r = Add(g, b)
  j = Concat<axis = 1>(r, s)
  p = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(j)
  m = GlobalAveragePool(p)
  f = Flatten(m)
  logits = Gemm<transB = 1>(f, w_10x16, w_10)
  shares = Softmax(logits)
}"""
TEXT = """text (int64[2, seq] x) => (float[2, seq, 24] y) {
  e = Gather(w_50x96, x)
  h = MatMul(e, w_96x80)
  b = Add(h, w_80)
  r = Relu(b)
  y = MatMul(r, w_80x24)
}"""
random = np.random.default_rng(0)
logging.disable(logging.CRITICAL)


def save_network(text, file):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    for name in sorted({name for node in model.graph.node for name in node.input if name.startswith("w_")}):
        weights = random.normal(0, 0.3, [int(extent) for extent in name[2:].split("x")])
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
    for node in model.graph.node:
        node.name = node.output[0]
    onnx.save(model, file)


def session(file, level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, saves=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, saves
    # Without it, a CPU that lacks VNNI saturates sums of two products.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def write_case(name, x, quantise):
    Path(name).mkdir()
    quantise(file := f"{name}/model.onnx")
    runtime = session(file)
    names = [port.name for port in runtime.get_outputs()]
    np.savez(f"{name}/data.npz", x=x, **dict(zip(names, runtime.run(names, {"x": x}), strict=True)))
    return {node.op_type for node in onnx.load(file).graph.node}


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": random.normal(size=(2, 3, 12, 12)).astype(np.float32)} for _ in range(8)])

    def get_next(self):
        return next(self.feeds, None)


def statically(**settings):
    return lambda file: quantization.quantize_static("picture.onnx", file, Samples(), **settings)


def in_blocks(external=False, **settings):
    def quantise(file):
        config = DefaultWeightOnlyQuantConfig(block_size=32, **settings)
        quantiser = MatMulNBitsQuantizer(onnx.load("text.onnx"), bits=settings.get("bits", 4), algo_config=config)
        quantiser.process()
        quantiser.model.save_model_to_file(file, external)

    return quantise


def codes(*shape):
    return random.integers(0, 256, shape, np.uint8)


def scales(*shape):
    return np.asarray(random.uniform(0.01, 0.03, shape), np.float32)


def one_node(x, kind, *inputs, **attributes):
    """A case for forms that the tools write only for other models. Among the inputs, `...` stands for x."""
    names = ["x" if value is ... else "" if value is None else f"c{at}" for at, value in enumerate(inputs)]
    constants = [onnx.numpy_helper.from_array(v, name) for v, name in zip(inputs, names, strict=True) if "c" in name]
    node = onnx.helper.make_node(kind, names, ["y"], domain="com.microsoft", **attributes)
    port = onnx.helper.make_tensor_value_info("x", onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    graph = onnx.helper.make_graph([node], kind, [port], [onnx.helper.make_empty_tensor_value_info("y")], constants)
    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
    return x, lambda file: onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), file)


save_network(PICTURE, "picture.onnx")
save_network(TEXT, "text.onnx")
image, ids = Samples().get_next()["x"], random.integers(0, 50, (2, 7))
unsigned = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
tables = {"op_types_to_quantize": ("MatMul", "Gather"), "quant_axes": (("MatMul", 0), ("Gather", 1))}
extended = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
cases = {
    "picture-qdq": (image, statically()),
    "picture-qdq-16-bits": (
        image,
        statically(activation_type=QuantType.QUInt16, extra_options={"UseQDQContribOps": True}),
    ),
    "picture-operators": (image, statically(quant_format=QuantFormat.QOperator, **unsigned)),
    "picture-operators-per-channel": (image, statically(quant_format=QuantFormat.QOperator, per_channel=True)),
    "text-dynamic": (
        ids,
        lambda file: quantization.quantize_dynamic("text.onnx", file, per_channel=True, reduce_range=True),
    ),
    "text-dynamic-optimised": (ids, lambda file: session("text-dynamic/model.onnx", extended, file)),
    "text-4-bits": (ids, in_blocks(**tables)),
    "text-4-bits-symmetric": (ids, in_blocks(is_symmetric=True, external=True, **tables)),
    "text-4-bits-qdq": (ids, in_blocks(quant_format=QuantFormat.QDQ)),
    "text-4-bits-qdq-symmetric": (ids, in_blocks(quant_format=QuantFormat.QDQ, is_symmetric=True)),
    "text-8-bits": (ids, in_blocks(bits=8)),
}
rows, pair = random.normal(size=(3, 40)).astype(np.float32), (scales(), codes())
in_bits = {"K": 40, "N": 5, "block_size": 16}
cases |= {
    "node-where": one_node(
        codes(3, 4), "QLinearWhere", codes(3, 1) > 99, ..., *pair, codes(4), scales(), codes(), *pair
    ),
    "node-pool": one_node(
        codes(1, 5, 5, 3), "QLinearAveragePool", ..., *pair, *pair, kernel_shape=[3, 3], channels_last=1
    ),
    "node-gemm": one_node(codes(6, 3), "QGemm", ..., *pair, codes(6, 4), scales(4), codes(4), transA=1, alpha=0.5),
    "node-to-float": one_node(
        codes(3, 6), "MatMulIntegerToFloat", ..., codes(6, 4), scales(), scales(4), codes(), codes(4), scales(4)
    ),
    "node-2-bits": one_node(rows, "MatMulNBits", ..., codes(5, 3, 4), scales(5, 3), bits=2, **in_bits),
    "node-float-zeros": one_node(
        rows, "MatMulNBits", ..., codes(5, 3, 8), scales(15), scales(15) * 400, None, scales(5), **in_bits
    ),
    "node-table": one_node(ids, "GatherBlockQuantized", codes(50, 32), ..., scales(50, 4), codes(50, 2), block_size=16),
    "node-table-8-bits": one_node(
        ids, "GatherBlockQuantized", codes(50, 32), ..., scales(50, 2), block_size=16, bits=8
    ),
}
print(*sorted(set().union(*(write_case(name, *case) for name, case in cases.items()))), sep="\n")
