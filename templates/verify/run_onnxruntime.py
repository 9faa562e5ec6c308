"""run_onnxruntime.py MODEL FOLDER INPUT... : reads FOLDER/input_K.npy, and writes FOLDER/output_K.npy."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

NUMPY_NAMES = {"float": "float32", "double": "float64"}

model, folder, names = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
source: Path | bytes = model
if model.suffix.lower() == ".onnxtxt":
    import onnx

    source = onnx.parser.parse_model(model.read_text(encoding="utf-8-sig")).SerializeToString()
options = onnxruntime.SessionOptions()
options.log_severity_level = 4  # It raises what it would log.
# Without this, an x86 CPU that lacks VNNI saturates sums of two 8-bit products.
options.add_session_config_entry("session.x64quantprecision", "1")
try:
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
except Exception:
    # With it, that CPU has no kernel for a QGemm of signed inputs.
    options.add_session_config_entry("session.x64quantprecision", "0")
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

inputs = {name: np.load(folder / f"input_{index}.npy") for index, name in enumerate(names)}
for port in session.get_inputs():
    # One number from --const stands for the whole input, in its type.
    if port.name in inputs and inputs[port.name].ndim == 0:
        kind = port.type.removeprefix("tensor(").removesuffix(")")
        shape = [extent if isinstance(extent, int) else 1 for extent in port.shape]
        inputs[port.name] = np.full(shape, inputs[port.name], NUMPY_NAMES.get(kind, kind))
for index, output in enumerate(session.run(None, inputs)):
    np.save(folder / f"output_{index}.npy", output)
