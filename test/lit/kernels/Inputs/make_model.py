"""make_model.py FILE BATCH [NETWORK]: a network of this folder, with weights of the shapes that their names give.

The default, `ragged`, has work for every kernel family, in shapes that fill no tile.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

text = Path(__file__).with_name(f"{sys.argv[3] if len(sys.argv) > 3 else 'ragged'}.txt").read_text()
model = onnx.parser.parse_model(text.replace("BATCH", sys.argv[2]))
rng = np.random.default_rng(0)
for name in sorted({name for node in model.graph.node for name in node.input if name[:2] in ("w_", "b_")}):
    shape = [int(extent) for extent in name.split("_")[1].split("x")]
    spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 3 else 0.2
    model.graph.initializer.append(onnx.numpy_helper.from_array(rng.normal(0, spread, shape).astype(np.float32), name))
onnx.save(model, sys.argv[1])
