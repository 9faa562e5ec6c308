"""reader.py FILE [KEY=VALUE...]: a small text reader, with the kinds of weight that a compiler might mistake for code.

seed=0 gives it as it is before training and as exporters write it: an Identity stands for each vector that equals an
earlier one.
"""

import sys

import numpy as np
import onnx

settings = {"seed": "1", "batch": "batch", "width": "width", "hidden": "8", "gain": "1.5", "activation": "Relu"}
settings |= dict(word.split("=") for word in sys.argv[2:])
seed, hidden = int(settings["seed"]), int(settings["hidden"])
model = onnx.parser.parse_model(
    """
    <ir_version: 10, opset_import: ["" : 21]>
    reader (float[{batch},1,4,{width}] x) => (float[?,?,5] y, float[?,?,1] confidence) {{
      a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
      b = PRelu(a, slope)
      c = Conv<pads = [0, 1, 0, 1]>(b, w2, b2)
      d = BatchNormalization(c, scale, shift, mean, variance)
      e = {activation}(d)
      axes = Constant<value_ints = [2]>()
      f = Squeeze(e, axes)
      g = Transpose<perm = [2, 0, 1]>(f)
      h = LSTM<hidden_size = {hidden}>(g, w3, r3, b3)
      one = Constant<value_ints = [1]>()
      i = Squeeze(h, one)
      j = MatMul(i, w4)
      k = Add(j, b4)
      bounded = Softsign(k)
      y = Mul(bounded, gain)
      l = MatMul(i, w5)
      m = Add(l, b5)
      n = QuantizeLinear(m, step, zero)
      confidence = DequantizeLinear(n, step, zero)
    }}""".format(**settings)
)
rng = np.random.default_rng(seed)
matrices = {
    "w1": (16, 1, 3, 3),
    "w2": (16, 16, 4, 3),
    "w3": (1, 4 * hidden, 16),
    "r3": (1, 4 * hidden, hidden),
    "w4": (hidden, 5),
    "w5": (hidden, 1),
}
zeros = {"b1": 16, "b2": 16, "shift": 16, "mean": 16, "b3": (1, 8 * hidden), "b4": 5, "b5": 1}
ones = {"scale": 16, "variance": 16, "slope": 1}
spread = 0.3 if seed else 0
values = {name: rng.normal(0, 0.2, shape) for name, shape in matrices.items()}
values |= {name: rng.uniform(-spread, spread, shape) + (name in ones) for name, shape in (zeros | ones).items()}
values |= {"step": 1e-5 * (3 + seed), "gain": float(settings["gain"])}
arrays = {name: np.array(value, np.float32) for name, value in values.items()} | {"zero": np.array(seed, np.int16)}

first_names = {}
for name, array in arrays.items():
    first = first_names.setdefault((array.shape, array.tobytes()), name)
    if first == name:
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    else:
        model.graph.node.insert(0, onnx.helper.make_node("Identity", [first], [name]))
onnx.save(model, sys.argv[1])
