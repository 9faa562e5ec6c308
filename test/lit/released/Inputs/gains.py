"""Writes a model whose gains each fit fp16, though their product does not: `gains.py FILE`.

smelt 0.1 compiled it with `--name net --precision fp16 --target sm_90 --no-build`.
"""

import sys

from with_weights import save

TEXT = """
<ir_version: 10, opset_import: ["": 21]>
g (float[1,8,5,5] x) => (float[1,8,5,5] y) <float gain = {-300}> {
  first = Conv (x, first_w)
  active = Relu (first)
  large = Mul (active, gain)
  clipped = Relu (large)
  larger = Mul (clipped, gain)
  both = Add (larger, active)
  y = Conv (both, last_w)
}
"""

save(TEXT, {"first_w": (8, 8, 1, 1), "last_w": (8, 8, 1, 1)}, sys.argv[1])
