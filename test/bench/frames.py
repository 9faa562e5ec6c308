"""Camera frames: uint8 BGR pixels with their channels last, and what NumPy makes of them for an ImageNet model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
FORMAT = "u8,nhwc,bgr,scale=1/255,mean=0.485,0.456,0.406,std=0.229,0.224,0.225"
TIMING_NOISE = 0.01


def frames_of(pictures: NDArray[np.float32]) -> NDArray[np.uint8]:
    """The frames that come nearest to a model's input."""
    if pictures.ndim != 4 or pictures.shape[1] != 3:
        raise ValueError(f"frames need a model that takes RGB pictures, and not {pictures.shape}")
    rgb = (pictures.transpose(0, 2, 3, 1) * STD + MEAN) * 255
    return np.ascontiguousarray(rgb[..., ::-1].round().clip(0, 255), np.uint8)


def preprocess(frames: NDArray[np.uint8]) -> NDArray[np.float32]:
    rgb = frames[..., ::-1].astype(np.float32) / 255
    return np.ascontiguousarray(((rgb - MEAN) / STD).transpose(0, 3, 1, 2), np.float32)


@dataclass(frozen=True)
class FramesResult:
    """A model compiled for frames, beside the same model on `preprocess` of them."""

    error: float  # relative L2, of the worst output
    limit: float
    frames_us: float | None = None
    floats_us: float | None = None

    def __str__(self) -> str:
        times = f", and take {self.frames_us:.1f} us against {self.floats_us:.1f} us" if self.frames_us else ""
        return f"uint8 BGR frames are {self.error:.1e} from NumPy's preprocessing{times}"

    def passed(self) -> bool:
        return self.error <= self.limit and (self.frames_us or 0) <= (self.floats_us or 0) * (1 + TIMING_NOISE)
