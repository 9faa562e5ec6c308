"""large_layers.py FILE: a small image decoder with the layers that only a large model's rewrites reach."""

import sys

import numpy as np
import onnx

model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 23]>
g (float[1,264,32,33] x) => (float[] y) <int64[4] rows = {1, 1, 264, 1056}, int64[4] image = {1, 264, 32, 33}> {
  columns = Reshape (x, rows)
  tokens = Transpose <perm = [0, 1, 3, 2]> (columns)
  attended = Attention (tokens, tokens, tokens)
  back = Transpose <perm = [0, 1, 3, 2]> (attended)
  small = Reshape (back, image)
  large = ConvTranspose <strides = [8, 8], pads = [4, 0, 4, 0]> (small, up)
  normal = GroupNormalization <num_groups = 8> (large, scale, bias)
  a = Tanh (normal)
  b = Conv <pads = [1, 1, 1, 1], group = 8> (a, grouped)
  ab = Concat <axis = 1> (a, b)
  c = Conv <pads = [1, 1, 1, 1]> (ab, dense)
  abc = Concat <axis = 1> (a, b, c)
  y = Conv <pads = [1, 1, 1, 1]> (abc, last)
}""")
shapes = {
    "up": (264, 32, 16, 8),
    "scale": (32,),
    "bias": (32,),
    "grouped": (32, 4, 3, 3),
    "dense": (32, 64, 3, 3),
    "last": (16, 96, 3, 3),
}
random = np.random.default_rng(0)
for name, shape in shapes.items():
    weights = random.normal(0, 0.1 if len(shape) > 1 else 1, shape).astype("f")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
onnx.save(model, sys.argv[1])
