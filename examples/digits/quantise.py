"""Quantises the digit reader to INT8 with ONNX Runtime, calibrating it on drawn digits."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from drawing import draw
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quant_pre_process, quantize_static


class Samples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        random = np.random.default_rng(0)
        self.feeds = ({"image": draw(index % 10, random)[None]} for index in range(count))

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.feeds, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="ONNX")
    output = parser.parse_args().output
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        # This folds the batch norms, so that no tensor is rounded just before one.
        folded = Path(folder) / "folded.onnx"
        quant_pre_process(Path(__file__).with_name("digits.onnx"), folded, skip_symbolic_shape=True)
        quantize_static(folded, output, Samples(200), per_channel=True, activation_type=QuantType.QUInt8)


if __name__ == "__main__":
    main()
