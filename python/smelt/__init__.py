"""Compiles a model for the GPU at hand, and gives a function that runs it.

>>> model = smelt.compile(torchvision.models.resnet50().eval(), example, precision="fp16")
>>> scores = model(example.cuda())
"""

from smelt._build import compile
from smelt._command import Error
from smelt._model import CompiledModel

__all__ = ["CompiledModel", "Error", "compile"]
