"""One node, its inputs, and the outputs that NumPy works out."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"
RANDOM = np.random.default_rng(0)


@dataclass
class Case:
    """None stands for an omitted input or output, and for an attribute that is left at its default."""

    operator: str
    inputs: list
    outputs: list
    attributes: dict = field(default_factory=dict)
    domain: str = CONTRIB
    opset: int = 17
    constants: tuple = ()
    """The positions of the inputs that are initialisers."""
    runtime_differs: str = ""
    """Why ONNX Runtime's CPU kernel is no oracle for it."""

    def feeds(self):
        return {f"x{i}": x for i, x in enumerate(self.inputs) if x is not None and i not in self.constants}

    def results(self):
        arrays = {f"y{i}": np.asarray(y) for i, y in enumerate(self.outputs) if y is not None}
        return {name: y.astype(np.float32) if y.dtype == np.float64 else y for name, y in arrays.items()}

    def model(self):
        def names(prefix, arrays):
            text = ",".join("" if array is None else f"{prefix}{i}" for i, array in enumerate(arrays))
            return text.rstrip(",").split(",") if text else []

        def ports(arrays):
            return [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ]

        inputs, outputs = names("x", self.inputs), names("y", self.outputs)
        node = helper.make_node(self.operator, inputs, outputs, domain=self.domain, **self.attributes)
        weights = [numpy_helper.from_array(self.inputs[i], f"x{i}") for i in self.constants]
        graph = helper.make_graph([node], self.operator, ports(self.feeds()), ports(self.results()), weights)
        opsets = {"": self.opset, CONTRIB: 1, "ai.onnx.ml": 4}
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid(*o) for o in opsets.items()])


def combinations(most, **choices):
    """Every combination of the choices as keyword arguments, or a seeded sample of them where there are more."""
    every = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    return [every[i] for i in np.random.default_rng(0).permutation(len(every))[:most]]


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def i32(values):
    return np.asarray(values, np.int32)


def i64(values):
    return np.asarray(values, np.int64)


def plus(*terms):
    return sum(term for term in terms if term is not None)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def statistics(x, axes, epsilon, *, centred=True):
    """The mean and the inverse deviation of a norm."""
    mean = x.mean(axes, keepdims=True) * centred
    return mean, 1 / np.sqrt(np.square(x - mean).mean(axes, keepdims=True) + epsilon)


def norm(x, axes, epsilon, *, centred=True):
    mean, inverse = statistics(x, axes, epsilon, centred=centred)
    return (x - mean) * inverse
