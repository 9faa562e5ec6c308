"""Verifies ONNX's node tests of the operators with computed sizes, without making any input a constant."""

import re
import subprocess
from pathlib import Path

import onnx

INFERRED = "nonzero|nonmaxsuppression|compress|unique|top_k|roialign|if$"
BOUNDED = "range_.*delta$|expand_dim|tile|constantofshape|loop11$"
SLICES = "slice_default_axes"

for folder in sorted((Path(onnx.__file__).parent / "backend/test/data/node").glob("test_*")):
    name = folder.name.removeprefix("test_")
    if not re.match(f"{INFERRED}|{BOUNDED}|{SLICES}", name) or "bfloat16" in name:
        continue
    flags = ["--precision", "fp32"]
    if re.match(BOUNDED, name):
        flags += ["--bound", f"{onnx.load(folder / 'model.onnx').graph.output[0].name}=48"]
    command = ["smelt", "verify", folder / "model.onnx", "--data", folder, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    print(name, "passed" if done.returncode == 0 and "made a constant" not in done.stderr else f"FAILED {done.stderr}")
