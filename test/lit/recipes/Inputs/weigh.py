"""weigh.py MODEL.onnxtxt OUT.onnx SEED [NAME=EXPRESSION...]: turns each input but `x` into a random initialiser.

An expression replaces the values `v` of one of them. It is `v * 0` for zeros, and another's name for the very same
tensor, as an exporter would merge them.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

text, output, seed, *words = sys.argv[1:]
changes = dict(word.split("=", 1) for word in words)
model = onnx.parser.parse_model(Path(text).read_text())
rng = np.random.default_rng(int(seed))
weights = {port.name: port for port in model.graph.input if port.name != "x"}
for name, port in weights.items():
    tensor = port.type.tensor_type
    v = rng.uniform(0.25, 1, [dim.dim_value for dim in tensor.shape.dim])
    model.graph.input.remove(port)
    if changes.get(name) in weights:
        model.graph.node.insert(0, onnx.helper.make_node("Identity", [changes[name]], [name]))
        continue
    values = np.array(eval(changes.get(name, "v")), onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
onnx.save(model, output)
