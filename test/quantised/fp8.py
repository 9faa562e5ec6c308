"""Makes an FP8 model from one that was calibrated for symmetric INT8, with its weights still floats."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper, version_converter

LARGEST_INT8, LARGEST_E4M3 = 127, 448
FIRST_OPSET = 19


def convert_to_fp8(file: Path) -> None:
    model = version_converter.convert_version(onnx.load(file), FIRST_OPSET)
    model.ir_version = max(model.ir_version, 9)
    del model.graph.value_info[:]
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for scale, zero in {tuple(node.input[1:]) for node in model.graph.node if node.op_type == "QuantizeLinear"}:
        narrower = numpy_helper.to_array(constants[scale]) * np.float32(LARGEST_INT8 / LARGEST_E4M3)
        constants[scale].CopyFrom(numpy_helper.from_array(np.asarray(narrower), scale))
        zeros = np.zeros(constants[zero].dims, onnx.helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN))
        constants[zero].CopyFrom(numpy_helper.from_array(zeros, zero))
    onnx.save(model, file)
