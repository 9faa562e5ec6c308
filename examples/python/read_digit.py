"""Reads a digit through the generated Python module, from a NumPy array and, with --torch, from a GPU tensor.

smelt compile examples/digits/digits.onnx --dim batch=1 -o out/digits
PYTHONPATH=out/digits/python python3 examples/python/read_digit.py
"""

import importlib
import sys

import numpy as np
from numpy.typing import NDArray


def draw_seven() -> NDArray[np.float32]:
    image = np.zeros((1, 1, 24, 24), np.float32)
    for y in range(4, 20):
        stem = 17 - (y - 4) * 7 // 15
        image[0, 0, y, 6 if y < 6 else stem - 1 : stem + 1] = 1
    return image


def main() -> int:
    digits = importlib.import_module("digits")  # `import digits`, for a module that type checkers cannot see
    try:
        model = digits.Model()
    except digits.Error as error:
        print(f"read_digit: {error}", file=sys.stderr)
        return 3
    print("read as", model.run({"image": draw_seven()})["logits"].argmax())

    if "--torch" in sys.argv:
        torch = importlib.import_module("torch")
        image, logits = torch.from_numpy(draw_seven()).cuda(), torch.empty(1, 10, device="cuda")
        instance = model.instance()
        instance.run_device([image], [logits])
        print("read on the GPU as", logits.argmax().item())
    return 0


if __name__ == "__main__":
    sys.exit(main())
