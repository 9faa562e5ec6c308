"""Compares the sliding window with the whole model: from the GPU's file if one is named, and else on the CPU."""

import subprocess
import sys

import numpy as np
from sliding_window import slide, windows_along


def run(window):
    np.save("window.npy", window)
    command = "smelt verify examples/volume/segment.onnxtxt --input scan=window.npy --output-dir window"
    subprocess.run(command.split(), check=True)
    return np.load("window/odds.npy")


whole = np.load("whole/odds.npy")
assert whole.std() > 0.05
if sys.argv[1:]:
    np.testing.assert_allclose(np.load(sys.argv[1]), whole, atol=5e-3)
else:
    result = np.full_like(whole, np.nan)
    assert slide(run, np.load("out/scan.npy"), result, (32, 32, 32), margin=2) == 3 * 2 * 2
    np.testing.assert_allclose(result, whole, atol=1e-5)

for extent in range(8, 40):
    for margin in range(4):
        windows = windows_along(extent, 8, margin)
        assert [i for _, part in windows for i in range(extent)[part]] == list(range(extent))
        for read, part in windows:
            assert len(range(extent)[read]) == 8
            assert read.start <= max(part.start - margin, 0) and min(part.stop + margin, extent) <= read.stop
