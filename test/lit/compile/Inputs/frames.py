"""Checks --input-format against preprocessing in NumPy: `frames.py FOLDER [--host-kernels | --gpu]`."""

import subprocess
import sys
from pathlib import Path

import numpy as np

folder, mode = Path(sys.argv[1]), sys.argv[2:]
rng = np.random.default_rng(0)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def pixels(*shape, dtype=np.uint8):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def first(array):
    return np.moveaxis(array, -1, 1)


# Each is an input's declaration, its format, a frame, and what the model should see.
cases = [
    (
        "float[N, 3, H, W]",
        "u8,nhwc,bgr,scale=1/255,mean=0.485,0.456,0.406,std=0.229,0.224,0.225",
        frame := pixels(2, 5, 7, 3),
        first((frame[..., ::-1] / 255 - MEAN) / STD),
    ),
    (  # OpenCV's order, rows of 21 bytes in 32, and the way that a list is pasted from Python.
        "float[2, 3, 5, 7]",
        "UINT8, HWC, RGB, pitch = 32, mean=[104, 117, 123], scale=0.017",
        frame := pixels(2, 5, 32),
        first((frame[..., :21].reshape(2, 5, 7, 3) - np.float32([104, 117, 123])) * 0.017),
    ),
    (
        "float[1, 3, H, 7]",
        "u8,nhwc,bgra,pitch=29",
        frame := pixels(1, 5, 29),
        first(frame[..., :28].reshape(1, 5, 7, 4)[..., 2::-1]),
    ),
    ("float[1, 3, 5, 7]", "f16,nhwc", frame := rng.normal(size=(1, 5, 7, 3)).astype(np.float16), first(frame)),
    ("float[1, 1, 5, 7]", "u16,pitch=16,std=4095", frame := pixels(1, 1, 5, 8, dtype=np.uint16), frame[..., :7] / 4095),
    (
        "float[1, 3, 5, 7]",
        "i8,bgr,mean=-1,2,3",
        frame := pixels(1, 3, 5, 7, dtype=np.int8),
        frame[:, ::-1] - np.float32([-1, 2, 3])[:, None, None],
    ),
    # A model that has its channels last already, one without a batch, and one that takes bytes.
    (
        "float[1, 5, 7, 3]",
        "u8,nhwc,bgr,pitch=24",
        frame := pixels(1, 5, 24),
        frame[..., :21].reshape(1, 5, 7, 3)[..., ::-1],
    ),
    ("float[1, 5, 7, 3]", "u8,nchw", frame := pixels(1, 3, 5, 7), np.moveaxis(frame, 1, -1)),
    ("float[3, 5, 7]", "u8,hwc,bgr", frame := pixels(5, 7, 3), np.moveaxis(frame, -1, 0)[::-1]),
    ("uint8[1, 3, 5, 7]", "nhwc,bgr", frame := pixels(1, 5, 7, 3), first(frame)[:, ::-1]),
    (
        "float[1, 6, 2, 5, 7]",
        "i16,channels-last,axis=1,mean=1,2,3,4,5,6,std=100",
        frame := pixels(1, 2, 5, 7, 6, dtype=np.int16),
        first((frame - np.arange(1, 7)) / 100),
    ),
]

folder.mkdir(parents=True, exist_ok=True)
model = folder / "frames.onnxtxt"
flags, files = [], []
inputs, outputs, nodes = [], [], []
for i, (declared, text, frame, _) in enumerate(cases):
    inputs.append(f"{declared.replace('H', f'H{i}')} x{i}")
    outputs.append(f"{declared.split('[')[0]}[] y{i}")
    nodes.append(f"y{i} = Identity(x{i})")
    np.save(folder / f"x{i}.npy", frame)
    flags += ["--input-format", f"x{i}={text}"]
    files += ["--input", f"x{i}={folder}/x{i}.npy"]
model.write_text(
    f'<ir_version: 10, opset_import: ["" : 20]> frames ({", ".join(inputs)}) => ({", ".join(outputs)}) '
    f"{{ {' '.join(nodes)} }}"
)

if mode == ["--gpu"]:
    sizes = ["--shape", "x0=2x3x5x7", "--dim", "H2=5"]
    subprocess.run(["smelt", "compile", model, "-o", folder / "out", *flags, *sizes], check=True)
    mode, flags = ["--built", folder / "out"], []
subprocess.run(["smelt", "verify", model, *flags, *files, *mode, "--output-dir", folder], check=True)
for i, (_, text, _, expected) in enumerate(cases):
    actual = np.load(folder / f"y{i}.npy")
    assert actual.shape == expected.shape, text
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6, err_msg=text)
print(f"{len(cases)} formats match NumPy")
