"""Builds a family's model from its library, with seeded weights and no download."""

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from family import Family
from inputs import Arrays
from seeding import calibrate, randomise


class Plain(nn.Module):
    """Takes tensors by position, and returns a tuple of them, which is what both exporters handle."""

    def __init__(self, net: nn.Module, family: Family) -> None:
        super().__init__()
        self.net = net
        self.inputs = list(family.inputs(0))
        self.outputs = family.outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.net(**dict(zip(self.inputs, tensors, strict=True)))
        if isinstance(result, dict):
            return tuple(result[name] for name in self.outputs)
        return (result[-1] if isinstance(result, list) else result,)  # a list holds ever better estimates


def drop_repeats(net: nn.Module) -> None:
    """Of the blocks in a list that have the same layers and settings, keeps the first."""
    for blocks in [module for module in net.modules() if isinstance(module, nn.Sequential | nn.ModuleList)]:
        kinds = [
            (repr(block), [item for item in vars(block).items() if isinstance(item[1], int | tuple)])
            for block in blocks
        ]
        for index in reversed(range(len(blocks))):
            if kinds[index] in kinds[:index] and len(list(blocks[index].parameters())) > 2:
                del blocks[index]


def construct(family: Family) -> nn.Module:
    if family.library == "timm":
        return timm.create_model(family.model, **family.arguments)
    if family.library == "torchvision":
        return torchvision.models.get_model(family.model, **family.arguments)
    kind = getattr(transformers, family.model)
    return kind(kind.config_class(**family.arguments))


def tensors(arrays: Arrays) -> tuple[Tensor, ...]:
    return tuple(map(torch.from_numpy, arrays.values()))


def calibration_batch(family: Family) -> int:
    """A batch norm after the pooling, as some of timm's heads have, finds no variance in a single sample."""
    return 1 if family.full_size and family.library != "timm" else 6


def build(family: Family) -> nn.Module:
    torch.manual_seed(0)
    net = construct(family)
    if family.drop_repeats:
        drop_repeats(net)
    plain = Plain(net, family).eval().requires_grad_(False)
    randomise(plain)
    heads = net.get_classifier() if family.library == "timm" else ()
    inputs = family.inputs(seed=1000, batch=calibration_batch(family))
    calibrate(plain, tensors(inputs), list(heads) if isinstance(heads, tuple | nn.ModuleList) else [heads])
    return plain
