"""What the sweep knows of a family of models. Importing this file does not import PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inputs import Arrays, pictures

Draw = Callable[[np.random.Generator, int], Arrays]  # makes a batch of inputs, named as the model's arguments are
VOCABULARY = 200


@dataclass(frozen=True)
class Family:
    library: str  # timm, transformers or torchvision
    model: str  # the library's name for the model; in transformers, its class
    arguments: dict[str, Any]  # for the constructor, or the configuration
    draw: Draw = field(repr=False)
    outputs: tuple[str, ...] = ("y",)
    batch: int = 1
    drop_repeats: bool = False  # keeps one of the blocks that are alike, where no argument sets the depth
    full_size: bool = False  # runs only when named

    def inputs(self, seed: int, batch: int | None = None) -> Arrays:
        return self.draw(np.random.default_rng(seed), batch or self.batch)


def signal(name: str, *shape: int) -> Draw:
    """Images, spectrograms or videos. `shape` starts with the channels."""
    return lambda rng, batch: {name: pictures(rng, batch, shape)["x"]}


def waveform(samples: int) -> Draw:
    return lambda rng, batch: {"input_values": pictures(rng, batch, (1, samples))["x"][:, 0]}


def tokens(length: int, name: str) -> Draw:
    """The lowest ids are left to the special tokens."""
    return lambda rng, batch: {name: rng.integers(4, VOCABULARY, (batch, length), dtype=np.int64)}


def padded_tokens(length: int, left: bool = False, vocabulary: int = VOCABULARY) -> Draw:
    """Ids and their mask. Each row but the first is padded."""

    def draw(rng: np.random.Generator, batch: int) -> Arrays:
        lengths = rng.integers(length // 2, length - 2, (batch, 1))
        lengths[0] = length
        mask = (np.arange(length)[:: -1 if left else 1] < lengths).astype(np.int64)
        return {"input_ids": rng.integers(4, vocabulary, mask.shape) * mask, "attention_mask": mask}

    return draw


def together(*draws: Draw) -> Draw:
    return lambda rng, batch: {name: array for draw in draws for name, array in draw(rng, batch).items()}
