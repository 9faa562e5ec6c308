"""Seeded inputs with structure. Two draws of white noise look alike to a network, and two of these do not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def picture(rng: np.random.Generator, channels: int, size: Sequence[int]) -> NDArray[np.float32]:
    """A background colour, plane waves from coarse to fine, some boxes and a little noise, in any dimension."""
    grid = np.ix_(*(np.arange(extent, dtype=np.float32) for extent in size))

    def colour(spread: float) -> NDArray[np.float32]:
        return rng.normal(0, spread, (channels, *[1] * len(size))).astype(np.float32)

    result = colour(0.6) + 0.2 * rng.standard_normal((channels, *size), dtype=np.float32)
    for frequency in (0.03, 0.1, 0.3, 1.0):
        phase = sum(axis * rng.normal(0, frequency) for axis in grid)
        result += colour(0.5) * np.sin(phase + rng.uniform(0, 2 * np.pi))
    for _ in range(6):
        box = (slice(start := int(rng.integers(extent)), start + extent // 3) for extent in size)
        result[:, *box] += colour(0.7)
    return result


def pictures(rng: np.random.Generator, batch: int, shape: Sequence[int]) -> Arrays:
    return {"x": np.stack([picture(rng, shape[0], shape[1:]) for _ in range(batch)])}


def sentences(rng: np.random.Generator, batch: int, shape: Sequence[int]) -> Arrays:
    """Token ids from BERT's vocabulary, and their mask. Every row ends in padding."""
    (tokens,) = shape
    mask = np.arange(tokens) < rng.integers(tokens // 4, tokens * 7 // 8, (batch, 1))
    ids = rng.integers(1000, 30000, (batch, tokens), dtype=np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask.astype(np.int64)}


def rows(rng: np.random.Generator, batch: int, shape: Sequence[int]) -> Arrays:
    return {"x": rng.standard_normal((batch, *shape), dtype=np.float32)}


def heads(rng: np.random.Generator, batch: int, shape: Sequence[int]) -> Arrays:
    return {name: rng.standard_normal((batch, *shape), dtype=np.float32) for name in "qkv"}
