"""wide_recurrent.py FILE TIMES: recurrent layers that no cluster holds, between them with every attribute and input."""

import sys

import numpy as np
import onnx

TEXT = """
    <ir_version: 10, opset_import: ["" : 18]>
    net (float[TIMES,3,16] x, float[2,3,296] start, bool[3] is_short)
        => (float[TIMES,1,3,296] plain, float[TIMES,2,3,296] full, float[2,3,296] full_h, float[2,3,296] full_c,
            float[1,3,289] coupled, float[TIMES,2,3,336] linear, float[2,3,336] linear_h, float[TIMES,1,3,344] reset,
            float[TIMES,2,3,584] simple)
        <int32[3] lengths = {2, 0, TIMES}, int32[3] ones = {1, 1, 1}> {
      given = Where(is_short, ones, lengths)
      plain = LSTM<hidden_size = 296>(x, w_1x1184x16, w_1x1184x296)
      full, full_h, full_c = LSTM<hidden_size = 296, direction = "bidirectional", clip = 1.5,
                                  activations = ["Sigmoid", "Tanh", "Tanh", "HardSigmoid", "Softsign", "Elu"]>(
          x, w_2x1184x16, w_2x1184x296, w_2x2368, given, start, start, w_2x888)
      "", coupled = LSTM<hidden_size = 289, input_forget = 1, direction = "reverse">(x, w_1x1156x16, w_1x1156x289)
      linear, linear_h = GRU<hidden_size = 336, direction = "bidirectional", linear_before_reset = 1>(
          x, w_2x1008x16, w_2x1008x336, w_2x2016, lengths)
      reset = GRU<hidden_size = 344>(x, w_1x1032x16, w_1x1032x344, w_1x2064)
      simple = RNN<hidden_size = 584, direction = "bidirectional">(x, w_2x584x16, w_2x584x584, w_2x1168, given)
    }
"""

model = onnx.parser.parse_model(TEXT.replace("TIMES", sys.argv[2]))
random = np.random.default_rng(0)
for name in sorted({name for node in model.graph.node for name in node.input if name.startswith("w_")}):
    shape = [int(extent) for extent in name[2:].split("x")]
    scale = shape[-1] ** -0.5 if len(shape) == 3 else 0.3
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, scale, shape).astype("f"), name))
onnx.save(model, sys.argv[1])
