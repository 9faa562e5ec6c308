"""Writes a model whose untuned steps arrange their weights in the ways that 0.1 lacks: `families.py FILE`.

smelt 0.1 compiled it with `--name net --precision fp16 --target sm_90 --no-build`.
"""

import sys

from with_weights import save

WEIGHTS = {
    "volume_w": (16, 16, 3, 3, 3),
    "up_w": (16, 8, 3, 3),
    "thin_w": (6, 3, 3, 3),
    "input_w": (1, 32, 16),
    "state_w": (1, 32, 8),
    "query_w": (16, 16),
    "head_w": (16, 3),
    "long_w": (2048, 3),
}
TEXT = """
<ir_version: 10, opset_import: ["": 21]>
g (float[1,16,16,16,16] volume, float[1,16,6,6] image, float[1,6,9,9] pair, float[5,1,16] sequence,
   float[1,2,5,16] tokens, bool[1,1,5,5] mask, float[1,2048] row)
    => (float[1,16,16,16,16] a, float[1,8,13,13] b, float[1,6,7,7] c, float[5,1,1,8] d, float[1,2,5,3] e, float[1,3] f)
  <float zero = {0}, float lowest = {-inf}, float fill = {-1e9}, bool[1,1,1,5] fixed = {1, 1, 1, 0, 0},
   int64[1] last = {-1}> {
  a = Conv <pads = [1, 1, 1, 1, 1, 1]> (volume, volume_w)
  b = ConvTranspose <strides = [2, 2]> (image, up_w)
  c = Conv <group = 2> (pair, thin_w)
  d = LSTM <hidden_size = 8> (sequence, input_w, state_w)
  queries = MatMul (tokens, query_w)
  keys = Transpose <perm = [0, 1, 3, 2]> (tokens)
  scores = MatMul (queries, keys)
  bias = Where (fixed, zero, lowest)
  logits = Add (scores, bias)
  weights = Softmax (logits)
  dead = IsNaN (weights)
  guarded = Where (dead, zero, weights)
  attended = MatMul (guarded, tokens)
  second = MatMul (attended, keys)
  filled = Where (mask, second, fill)
  shares = Softmax (filled)
  mixed = MatMul (shares, tokens)
  update = MatMul (mixed, query_w)
  stream = Add (update, tokens)
  squares = Mul (stream, stream)
  power = ReduceMean (squares, last)
  size = Sqrt (power)
  normed = Div (stream, size)
  e = MatMul (normed, head_w)
  f = MatMul (row, long_w)
}
"""

save(TEXT, WEIGHTS, sys.argv[1])
