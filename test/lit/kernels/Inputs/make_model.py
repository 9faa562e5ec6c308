"""make_model.py FILE BATCH: a network that has work for every kernel family, in shapes that fill no tile."""

import sys

import numpy as np
import onnx

TEXT = """
    <ir_version: 10, opset_import: ["" : 18]>
    net (float[BATCH,3,90,75] x, float[2,3,70,40] q, float[5,2,24] s, float[BATCH,64,4,5,6] v,
         float[2,1,5,9,19] scan)
        => (float[BATCH,96,6,5] y, float[2,3,70,40] attended, float[5,1,2,40] states, float[5,2,3] best,
            float[5,2,24] scattered, float[BATCH,64,4,3,5] volume, float[2,8,10,18,38] labels)
        <int64 one = {1}, int64[1] three = {3}, float scale = {0.15}> {
      stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w_56x3x7x7, b_56)
      stem_on = Relu(stem)
      pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(stem_on)

      wide = Conv(pooled, w_144x56x1x1, b_144)
      wide_on = HardSwish(wide)
      spread = Conv<group = 144, pads = [1, 1, 1, 1]>(wide_on, w_144x1x3x3)
      spread_on = Tanh(spread)
      narrow = Conv(spread_on, w_56x144x1x1, b_56_again)
      block = Add(narrow, pooled)

      deep = Conv<strides = [2, 2], dilations = [2, 1], pads = [2, 0, 2, 1]>(block, w_128x56x3x2, b_128)
      deep_on = Relu(deep)
      main = Conv(deep_on, w_96x128x1x1, b_96)
      shortcut = Conv<strides = [2, 2]>(block, w_96x56x1x1)
      joined = Add(main, shortcut)

      wider = Conv(joined, w_512x96x1x1)
      halved = Conv<group = 512, strides = [2, 2], pads = [2, 2, 2, 2]>(wider, w_512x1x5x5, b_512)
      mean = GlobalAveragePool(halved)
      squeezed = Conv(mean, w_24x512x1x1, b_24)
      squeezed_on = Relu(squeezed)
      excited = Conv(squeezed_on, w_512x24x1x1, b_512_again)
      gates = Sigmoid(excited)
      gated = Mul(halved, gates)
      projected = Conv(gated, w_256x512x1x1)
      y = Conv<pads = [1, 1, 1, 1]>(projected, w_96x256x3x3)

      keys = Transpose<perm = [0, 1, 3, 2]>(q)
      products = MatMul(q, keys)
      scores = Mul(products, scale)
      weights = Softmax(scores)
      mixed = MatMul(weights, q)
      attended = LayerNormalization(mixed, b_40)

      states = LSTM<hidden_size = 40>(s, w_1x160x24, w_1x160x40)
      running = CumSum(s, one)
      best, places = TopK(s, three)
      scattered = ScatterElements<axis = 2>(running, places, best)

      cube = Conv<pads = [1, 1, 1, 1, 1, 1]>(v, w_128x64x3x3x3)
      volume = Conv(cube, w_64x128x1x3x2)

      thin = Conv<pads = [1, 1, 1, 1, 1, 1]>(scan, w_16x1x3x3x3, b_16)
      normal = InstanceNormalization(thin, b_16_scale, b_16_shift)
      thicker = Conv<pads = [1, 1, 1, 1, 1, 1]>(normal, w_24x16x3x3x3)
      labels = ConvTranspose<strides = [2, 2, 2]>(thicker, w_24x8x2x2x2, b_8)
    }
"""

model = onnx.parser.parse_model(TEXT.replace("BATCH", sys.argv[2]))
rng = np.random.default_rng(0)
for name in sorted({name for node in model.graph.node for name in node.input if name[:2] in ("w_", "b_")}):
    shape = [int(extent) for extent in name.split("_")[1].split("x")]
    spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 3 else 0.2
    model.graph.initializer.append(onnx.numpy_helper.from_array(rng.normal(0, spread, shape).astype(np.float32), name))
onnx.save(model, sys.argv[1])
