"""Writes a model whose layers today's passes reshape, fuse or lay out in other ways: `large.py FILE`.

smelt 0.1 compiled it with `--name net --target sm_90 --no-build`.
"""

import sys

from with_weights import save

WEIGHTS = {
    "first_w": (32, 4, 1, 1),
    "grouped_w": (32, 4, 3, 3),
    "last_w": (12, 64, 3, 3),
    "temperature": (2, 1, 1),
    "wide_w": (147, 150),
}
TEXT = """
<ir_version: 10, opset_import: ["": 21]>
g (float[1,4,192,192] image, float[1,2,5,16] tokens, float[1,2,5,5] bias, bool[1,1,5,5] mask, float[8,147,147] matrices)
    => (float[1,12,96,96] a, float[1,2,5,16] b, float[8,147,150] c)
  <int64[8] pads = {0, 0, 0, 0, 0, 0, 1, 1}, float lowest = {-3.4e38}> {
  first = Conv (image, first_w)
  active = Relu (first)
  grouped = Conv <group = 8, pads = [1, 1, 1, 1]> (active, grouped_w)
  both = Concat <axis = 1> (active, grouped)
  padded = Pad (both, pads)
  a = Conv <strides = [2, 2]> (padded, last_w)
  keys = Transpose <perm = [0, 1, 3, 2]> (tokens)
  scores = MatMul (tokens, keys)
  sharp = Mul (scores, temperature)
  weights = Softmax (sharp)
  attended = MatMul (weights, tokens)
  second = MatMul (attended, keys)
  biased = Add (second, bias)
  filled = Where (mask, lowest, biased)
  shares = Softmax (filled)
  b = MatMul (shares, tokens)
  squares = MatMul (matrices, matrices)
  c = MatMul (squares, wide_w)
}
"""

save(TEXT, WEIGHTS, sys.argv[1])
