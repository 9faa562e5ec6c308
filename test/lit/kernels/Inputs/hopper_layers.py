"""hopper_layers.py FILE

Layers just large enough for halos, teams, attention by TMA, a wide LSTM, a transpose, a stem and chains.
"""

import sys

import numpy as np
import onnx

model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 23]>
g (float[1,8,150,155] x, float16[1,33,400,64] q, float16[1,11,400,64] k, float16[1,11,400,64] v, float[6,9,16] sound,
   float[3,3,45,251] photo)
    => (float[] image, float16[] attended, float[] states, float16[] turned, float[] pooled, float[] mixed) {
  a = Conv (x, widen)
  b = Conv <pads = [1, 1, 1, 1], group = 3> (a, grouped)
  c = Conv <pads = [1, 1, 1, 1]> (b, dense)
  d = Add (a, c)
  image = Conv (d, ragged)
  attended = Attention <is_causal = 1> (q, k, v)
  turned = Transpose <perm = [0, 1, 3, 2]> (q)
  states = LSTM <hidden_size = 392, direction = "bidirectional"> (sound, entering, recurring)
  e = Conv <pads = [3, 3, 3, 3], strides = [2, 2]> (photo, stem)
  f = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (e)
  pooled = Conv (f, narrow)
  wide = Conv (d, expand)
  active = Relu (wide)
  thin = Conv (active, project)
  mixed = GlobalMaxPool (thin)
}""")
shapes = {
    "widen": (96, 8, 1, 1),
    "grouped": (48, 32, 3, 3),
    "dense": (96, 48, 3, 3),
    "ragged": (72, 96, 1, 1),
    "expand": (184, 96, 1, 1),
    "project": (40, 184, 1, 1),
    "stem": (72, 3, 7, 7),
    "narrow": (8, 72, 1, 1),
    "entering": (2, 4 * 392, 16),
    "recurring": (2, 4 * 392, 392),
}
random = np.random.default_rng(0)
for name, shape in shapes.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.05, shape).astype("f"), name))
onnx.save(model, sys.argv[1])
