"""ONNX Runtime's norms and fused layers."""

import numpy as np

from case import RANDOM, Case, combinations, gelu, i32, i64, norm, normal, plus, sigmoid, softmax, statistics

# Each with its parameters, by name.
ACTIVATIONS = {
    "Relu": ({}, lambda x: np.maximum(x, 0)),
    "Tanh": ({}, np.tanh),
    "Sigmoid": ({}, sigmoid),
    "LeakyRelu": ({"alpha": 0.3}, lambda x: np.where(x < 0, 0.3 * x, x)),
    "HardSigmoid": ({"alpha": 0.3, "beta": 0.4}, lambda x: np.clip(0.3 * x + 0.4, 0, 1)),
}
CONV_ACTIVATIONS = ACTIVATIONS | {
    None: ({}, lambda x: x),
    "Clip": ({"min": -0.5, "max": 2.0}, lambda x: np.clip(x, -0.5, 2)),
    "HardSwish": ({}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
}
GEMM_ACTIVATIONS = ACTIVATIONS | {
    "Elu": ({"alpha": 0.7}, lambda x: np.where(x < 0, 0.7 * np.expm1(x), x)),
    "Selu": ({"alpha": 0.7, "gamma": 1.5}, lambda x: 1.5 * np.where(x < 0, 0.7 * np.expm1(x), x)),
    "Softplus": ({}, lambda x: np.logaddexp(x, 0)),
    "Softsign": ({}, lambda x: x / (1 + np.abs(x))),
    "ThresholdedRelu": ({"alpha": 0.7}, lambda x: x * (x > 0.7)),
    "ScaledTanh": ({"alpha": 0.7, "beta": 1.5}, lambda x: 0.7 * np.tanh(1.5 * x)),
    "ParametricSoftplus": ({"alpha": 0.7, "beta": 1.5}, lambda x: 0.7 * np.logaddexp(1.5 * x, 0)),
}


def fast_gelu(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


def skip_layer_norm(centred, skip, has_beta, has_bias, epsilon):
    """The inputs are small, so that epsilon shows."""
    x, skip, gamma = normal(2, 3, 8) / 500, normal(*skip) / 500, normal(8)
    beta, bias = normal(8) if has_beta and centred else None, normal(8) / 500 if has_bias else None
    total = plus(x, skip, bias)
    y = plus(norm(total, -1, epsilon or 1e-12, centred=centred) * gamma, beta)
    operator = "SkipLayerNormalization" if centred else "SkipSimplifiedLayerNormalization"
    inputs = [x, skip, gamma, beta, bias] if centred else [x, skip, gamma, bias]
    return Case(operator, inputs, [y, None, None, total if has_bias else None], {"epsilon": epsilon})


def embed_layer_norm(has_segments, has_mask, positions):
    words, segments, ids = (RANDOM.integers(0, count, (2, 5), np.int32) for count in (11, 2, 7))
    tables = [normal(count, 8) for count in (11, 7, 2)]
    ids = ids[:positions] if positions else None
    mask = i32([[1, 1, 1, 0, 0], [0, 1, 0, 0, 1]]) if has_mask else None
    total = tables[0][words] + tables[1][np.arange(5) if ids is None else ids] + tables[2][segments] * has_segments
    if not has_segments:
        segments = tables[2] = None
    gamma, beta = normal(2, 8)
    outputs = [norm(total, -1, 0.1) * gamma + beta, i32([3, 2] if has_mask else [0, 0]), total]
    return Case(
        "EmbedLayerNormalization", [words, segments, *tables, gamma, beta, mask, ids], outputs, {"epsilon": 0.1}
    )


def group_norm(channels_last, activation, skip):
    x, (gamma, beta, bias) = normal(2, 3, 4, 6), normal(3, 6)
    added = skip and normal(*skip)
    total = x if skip is None else x + bias + (added if len(skip) == 4 else added[:, None, None])
    y = norm(total.reshape(2, 12, 2, 3), (1, 3), 1e-5).reshape(x.shape) * gamma + beta
    y = y * sigmoid(y) if activation else y
    if channels_last == 0:
        x, y, total, added = (a.transpose(0, 3, 1, 2) if np.ndim(a) == 4 else a for a in (x, y, total, added))
    attributes = {"groups": 2, "activation": activation, "channels_last": channels_last}
    if skip is None:
        return Case("GroupNorm", [x, gamma, beta], [y], attributes)
    return Case("SkipGroupNorm", [x, gamma, beta, added, bias], [y, total], attributes)


def convolution():
    """Inputs, attributes and result, with two groups, a stride and uneven padding."""
    x, weights, bias = normal(2, 4, 6, 5), normal(6, 2, 3, 2) / 2, normal(6)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 1)]), (3, 2), (2, 3))
    y = np.einsum(
        "ngchwij,gkcij->ngkhw", windows[:, :, ::2].reshape(2, 2, 2, 3, 5, 3, 2), weights.reshape(2, 3, 2, 3, 2)
    )
    attributes = {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 1], "kernel_shape": [3, 2]}
    return [x, weights, bias], attributes, y.reshape(2, 6, 3, 5) + bias[:, None, None]


def fused_conv(activation, has_sum):
    inputs, attributes, y = convolution()
    parameters, function = CONV_ACTIVATIONS[activation]
    added = normal(*y.shape) if has_sum else None
    attributes |= {"activation": activation, "activation_params": list(parameters.values()) or None}
    return Case("FusedConv", [*inputs, added], [function(plus(y, added))], attributes)


def fused_gemm(activation, transposed):
    a, b, c = normal(3, 5), normal(5, 4), normal(4)
    parameters, function = GEMM_ACTIVATIONS[activation]
    attributes = {f"activation_{name}": value for name, value in parameters.items()} | {"activation": activation}
    if not transposed:
        return Case("FusedGemm", [a, b, c], [function(a @ b + c)], attributes)
    attributes |= {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    return Case("FusedGemm", [a.T, b.T, c], [function(a @ b / 2 + 2 * c)], attributes)


def fused_matmul(**attributes):
    operands = {"A": normal(2, 3, 4, 5), "B": normal(2, 3, 5, 6)}
    y = operands["A"] @ operands["B"] * (attributes["alpha"] or 1)
    for name, x in operands.items():
        swapped = x.swapaxes(2, 3) if attributes[f"trans{name}"] else x
        operands[name] = np.moveaxis(swapped, 2, 0) if attributes[f"transBatch{name}"] else swapped
    return Case("FusedMatMul", list(operands.values()), [y], attributes)


def single_cases():
    x, skip, bias, weights = normal(2, 3, 8) * 2, normal(2, 3, 8), normal(8), normal(8, 8)
    yield Case("Gelu", [x], [gelu(x)])
    yield Case("BiasGelu", [x, bias], [gelu(x + bias)])
    yield Case("FastGelu", [x], [fast_gelu(x)])
    yield Case("FastGelu", [x, bias], [fast_gelu(x + bias)])
    yield Case("QuickGelu", [x], [x * sigmoid(1.702 * x)])
    yield Case("QuickGelu", [x], [x * sigmoid(x)], {"alpha": 1.0})
    yield Case("BiasAdd", [x, bias, skip], [x + bias + skip])
    yield Case("BiasSplitGelu", [x, bias], [(x + bias)[..., :4] * gelu((x + bias)[..., 4:])])
    yield Case("GemmFastGelu", [x, weights, bias], [fast_gelu(x @ weights + bias)])
    for inner, mask in enumerate((skip[:1], skip[:, :1])):
        yield Case("BiasSoftmax", [x, mask], [softmax(x + mask)], {"axis": 2, "is_inner_broadcast": inner})
    yield Case("FusedMatMul", [x, bias], [x @ bias], {"transB": 1})
    yield Case("TransposeMatMul", [x, weights], [x @ weights.T / 4], {"transB": 1, "alpha": 0.25})
    yield Case("Trilu", [x, i64(1)], [np.tril(x, 1)], {"upper": 0})
    yield Case("GridSample", [x[None], np.float32([[[[-1, 1]]]])], [x[None, :, 2:, :1]], {"align_corners": 1})
    outputs = [norm(x + skip, -1, 1e-12) * bias, *statistics(x + skip, -1, 1e-12)]
    yield Case("SkipLayerNormalization", [x, skip, bias], outputs)
    (image, kernel, shift), attributes, y = convolution()
    image, kernel, y = (array.transpose(0, 2, 3, 1) for array in (image, kernel, y))
    yield Case("NhwcConv", [image, kernel, shift], [y], attributes)


def cases(most):
    both = [0, 1]
    skips = [(2, 3, 8), (1, 3, 8), (3, 8)]
    families = {
        skip_layer_norm: {"centred": both, "skip": skips, "has_beta": both, "has_bias": both, "epsilon": [None, 1e-5]},
        embed_layer_norm: {"has_segments": both, "has_mask": both, "positions": [None, 1, 2]},
        group_norm: {
            "channels_last": [None, 0],
            "activation": both,
            "skip": [None, (2, 3, 4, 6), (2, 1, 1, 6), (2, 6)],
        },
        fused_conv: {"activation": CONV_ACTIVATIONS, "has_sum": both},
        fused_gemm: {"activation": GEMM_ACTIVATIONS, "transposed": both},
        fused_matmul: {"transA": both, "transB": both, "transBatchA": both, "transBatchB": both, "alpha": [None, 0.3]},
    }
    for make, choices in families.items():
        yield from (make(**choice) for choice in combinations(most, **choices))
    yield from single_cases()
