"""Operators that their opset lacks, and axes of extent 1 in those that ONNX defines by a function body."""

from functools import partial

import numpy as np
from onnx.reference import ReferenceEvaluator

from case import Case, combinations, i64, norm, normal, statistics

old = partial(Case, domain="", opset=8)


def nonstandard_cases():
    x, bias = normal(2, 3, 5, 6), [0.5, -1.0, 2.0]
    both = {"alpha": 0.7, "beta": 1.5}
    yield old("Affine", [x], [0.7 * x + 1.5], both)
    yield old("ScaledTanh", [x], [0.7 * np.tanh(1.5 * x)], both)
    yield old("ParametricSoftplus", [x], [0.7 * np.logaddexp(1.5 * x, 0)], both)
    yield old("Scale", [x], [x * 3], {"scale": 3.0})
    yield old("ThresholdedRelu", [x], [x * (x > 0.5)], {"alpha": 0.5})
    yield old("ImageScaler", [x], [x / 4 + np.reshape(bias, (3, 1, 1))], {"scale": 0.25, "bias": bias})
    yield old("Crop", [x], [x[..., 2:5, 1:4]], {"border": [1, 2, 2, 0]})
    yield old("Crop", [x], [x[..., 2:4, 1:5]], {"border": [1, 2, 0, 0], "scale": [2, 4]})
    yield old("DynamicSlice", [x, i64([1]), i64([-1]), i64([3])], [x[..., 1:-1]], constants=(1, 2, 3))
    yield old("MemcpyToHost", [x], [x])
    yield old("MemcpyFromHost", [x], [x])
    fill = partial(old, "ConstantFill", runtime_differs="it has dropped the operator")
    yield fill([i64([2, 3])], [np.full((2, 3), 1.5)], {"input_as_shape": 1, "value": 1.5}, constants=(0,))
    yield fill([x], [np.zeros((*x.shape, 2), np.int64)], {"extra_shape": [2], "dtype": 7})
    for across, divides in np.ndindex(2, 2):
        mean, inverse = statistics(x, (0, 1, 2, 3) if across else (0, 2, 3), 0)
        attributes = {"across_channels": across, "normalize_variance": divides}
        yield old("MeanVarianceNormalization", [x], [(x - mean) * inverse**divides], attributes)
    yield old("MeanVarianceNormalization", [x], [norm(x, (2, 3), 0)], {"axes": [2, 3]}, opset=9)  # The standard one.
    for axes in ((3,), (2, 3)):
        scale, shift = normal(2, *x.shape[axes[0] :])
        attributes = {"axis": axes[0], "epsilon": 0.1}
        outputs = [norm(x, axes, 0.1) * scale + shift, *statistics(x, axes, 0.1)]
        yield old("LayerNormalization", [x, scale, shift], outputs, attributes, opset=14)
        outputs = [norm(x, axes, 0.1, centred=False) * scale, statistics(x, axes, 0.1, centred=False)[1]]
        yield old("SimplifiedLayerNormalization", [x, scale], outputs, attributes, opset=21)


def affine_grid(batch, sides, align_corners):
    """An axis of one cell has it at the centre, as in PyTorch."""
    theta = normal(batch, len(sides), len(sides) + 1)
    axes = [np.linspace(-1, 1, side) * (side > 1) * (1 if align_corners else 1 - 1 / side) for side in sides]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sides)], -1)
    grid = np.einsum("...j,nij->n...i", points, theta)
    why = "it puts a lone cell in a corner" if align_corners and 1 in sides else ""
    inputs = [theta, i64([batch, 3, *sides])]
    return Case("AffineGrid", inputs, [grid], {"align_corners": align_corners}, "", 20, (1,), why)


def by_reference(operator, opset, inputs, outputs=1, constants=(), **attributes):
    case = Case(operator, inputs, [np.float32(0)] * outputs, attributes, "", opset, constants)
    case.runtime_differs = "it lacks opset 27" if opset == 27 else ""
    case.outputs = ReferenceEvaluator(case.model()).run(None, case.feeds())
    return case


def function_body_cases():
    for shape in ((1, 1), (1, 3), (1, 3, 1), (2, 1, 1, 2)):
        inputs = [normal(*shape), np.zeros((shape[0], *shape[2:]), np.int64), np.abs(normal(shape[1]))]
        yield by_reference("NegativeLogLikelihoodLoss", 22, inputs, reduction="none", ignore_index=2)
        yield by_reference("SoftmaxCrossEntropyLoss", 22, inputs, 2, reduction="none")
    yield by_reference("CenterCropPad", 18, [normal(1, 4, 1), i64([3, 1, 1])], constants=(1,))
    yield by_reference("DynamicQuantizeLinear", 11, [normal(1, 1)], 3)
    yield by_reference("HannWindow", 17, [i64(1)], constants=(0,))
    for interleaved in (0, 1):
        inputs = [normal(1, 1, 1, 2), *normal(2, 1, 1), i64([[0]])]
        yield by_reference("RotaryEmbedding", 23, inputs, interleaved=interleaved)
    yield by_reference("CausalConvWithState", 27, [normal(1, 1, 1), normal(1, 1, 2)], 2)
    heads = {"q_num_heads": 1, "kv_num_heads": 1}
    yield by_reference("LinearAttention", 27, list(normal(3, 1, 1, 1)), 2, update_rule="linear", **heads)


def cases(most):
    yield from nonstandard_cases()
    sides = [(3, 4), (1, 4), (3, 1), (2, 3, 4), (1, 3, 1)]
    yield from (affine_grid(**choice) for choice in combinations(most, batch=[1, 2], sides=sides, align_corners=[0, 1]))
    yield from function_body_cases()
