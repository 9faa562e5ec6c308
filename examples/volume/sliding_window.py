"""Runs a model that was compiled for one window over a volume of any larger size, which stays on the disk."""

import argparse
import importlib
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def windows_along(extent: int, window: int, margin: int) -> list[tuple[slice, slice]]:
    """Windows that lie within an axis, each with the part of the axis that it answers for.

    A window's answers are used only `margin` or more from its ends, except at the ends of the axis, where the model
    pads just as it would pad the whole volume.
    """
    if window > extent or (window < extent and window <= 2 * margin):
        raise ValueError(f"a window of {window} with margins of {margin} cannot cover an axis of {extent}")
    windows, done = [], 0
    while done < extent:
        start = min(max(done - margin, 0), extent - window)
        end = extent if start + window == extent else start + window - margin
        windows.append((slice(start, start + window), slice(done, end)))
        done = end
    return windows


def slide(run: Callable[[Array], Array], volume: Array, result: Array, window: Sequence[int], margin: int) -> int:
    """Fills `result` from `volume`, which both have a batch and a channel axis first. Returns the number of runs."""
    axes = [windows_along(extent, side, margin) for extent, side in zip(volume.shape[2:], window, strict=True)]
    places = list(itertools.product(*axes))
    for place in places:
        reads, parts = zip(*place, strict=True)
        kept = [slice(part.start - read.start, part.stop - read.start) for read, part in place]
        result[:, :, *parts] = run(volume[:, :, *reads])[:, :, *kept]
    return len(places)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", type=Path, help="the model's generated module, OUT/python/NAME.py")
    parser.add_argument("volume", type=Path, help="a .npy file with the axes and the type of the model's input")
    parser.add_argument("result", type=Path, help="the .npy file to write")
    parser.add_argument("--margin", type=int, required=True, help="how many voxels far the model looks")
    options = parser.parse_args()
    if options.margin < 0 or options.result.resolve() == options.volume.resolve():
        parser.error("give a margin of 0 or more, and another file for the result")

    sys.path.insert(0, str(options.module.parent))
    compiled = importlib.import_module(options.module.stem)
    (source,), (target,) = compiled.inputs(), compiled.outputs()
    try:
        volume = np.load(options.volume, mmap_mode="r")
        model = compiled.Model()
        shape = (*target.shape[:2], *volume.shape[2:])
        result = np.lib.format.open_memmap(options.result, "w+", target.dtype, shape)
        runs = slide(lambda part: model.run([part])[target.name], volume, result, source.shape[2:], options.margin)
    except (compiled.Error, OSError, ValueError) as error:
        print(f"sliding_window: {error}", file=sys.stderr)
        return 3 if isinstance(error, compiled.Error) else 2
    result.flush()
    print(f"{options.result}: {runs} windows")
    return 0


if __name__ == "__main__":
    sys.exit(main())
