#!/usr/bin/env bash
# Builds the example for 64-bit Arm, and runs it under qemu as far as it goes without a driver. It needs
# aarch64-linux-gnu-g++ and qemu-aarch64 (Debian's g++-aarch64-linux-gnu and qemu-user), and runs as
# `./dev run test/aarch64/check.sh`.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m pip install --quiet --disable-pip-version-check --no-deps --only-binary :all: --target arm \
  --platform manylinux2014_aarch64 "nvidia-cuda-runtime==13.0.*"
smelt compile "$root/examples/digits/digits.onnx" -o out --target sm_87 --precision fp16 --dim batch=1 --no-build
cmake -S out -B build --toolchain "$root/cmake/aarch64.cmake" -DTARGET_CUDA="$work/arm/nvidia/cu13"
cmake --build build --parallel 2

status=0
said=$(qemu-aarch64 -L /usr/aarch64-linux-gnu out/bin/digits --check 2>&1) || status=$?
echo "$said"
[[ $status == 3 && $said == *"the NVIDIA driver (libcuda.so.1) was not found"* ]]
echo "the aarch64 build runs"
