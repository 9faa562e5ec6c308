#!/usr/bin/env bash
# check.sh REQUIREMENT: installs smelt into a fresh virtual environment outside the checkout, as in
# `check.sh dist/smelt-0.2.0-py3-none-manylinux_2_36_x86_64.whl` or `check.sh git+file://localhost$PWD`, and builds the example
# with NVIDIA's wheels alone. It needs no GPU.
set -euo pipefail
requirement=$1
[[ $requirement != *.whl ]] || requirement=file://$(realpath "$requirement")
example=$(realpath "$(dirname "$0")/../../examples/digits/digits.onnx")
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
cd "$work"

"${SMELT_PYTHON:-python3}" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "smelt[cuda] @ $requirement" onnxruntime
bare() { env -i HOME="$work" PATH=/usr/bin:/bin CUDA_VISIBLE_DEVICES= "$@"; }

bare venv/bin/smelt compile "$example" -o out --target sm_86 --precision fp16 --dim batch=1
bare out/bin/digits --help >/dev/null
# A toolkit of the system's would hide what the wheels lack, so the build must have taken its parts from those.
for part in CUDAToolkit_NVCC_EXECUTABLE CUDA_CUDART CUDA_cudart_static_LIBRARY; do
  grep "^$part:.*=$work/venv/" out/.smelt-build/CMakeCache.txt || { echo "$part is not the wheels'" >&2; exit 1; }
done
bare venv/bin/smelt verify "$example" --dim batch=2 --against onnxruntime
bare venv/bin/python - "$example" <<'END'
import sys

import numpy as np
import smelt

model = smelt.compile(sys.argv[1], dim={"batch": 2}, target="sm_86", precision="fp16")
try:
    model(np.zeros(model.module.inputs()[0].shape, np.float32))
except smelt.Error as error:
    assert error.status == "no device", error
else:
    raise AssertionError("it ran without a GPU")
END
echo "the wheel works"
