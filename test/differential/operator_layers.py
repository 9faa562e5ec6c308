"""Layers of one product, pool, reduction or norm each, with random attributes."""

import math
from typing import Any

from elementwise_layers import partner
from graph import Graph, Tensor, require
from movement_layers import with_rank

REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")


def window(g: Graph, x: Tensor, dilated: bool) -> dict[str, Any]:
    kernel = [g.pick(1, 2, 3, 3, 5) for _ in x.shape[2:]]
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": [min(k, g.pick(1, 1, 2, 3)) for k in kernel]}
    if g.chance(0.2):
        fits = all(k <= extent for k, extent in zip(kernel, x.shape[2:], strict=True))
        return settings | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID" if fits else "SAME_UPPER")}
    if dilated and g.chance(0.3):
        settings["dilations"] = [g.pick(1, 2) for _ in kernel]
    # The window fits the padded input, and holds at least one element of it.
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, settings.get("dilations", [1] * len(kernel)), strict=True)]
    pads = [g.pick(k // 2, g.between(0, k // 2)) for k in kernel * 2]
    require(all(span <= extent + pad for span, extent, pad in zip(spans, x.shape[2:], pads, strict=False)))
    require(all(step <= extent for step, extent in zip(settings.get("dilations", []), x.shape[2:], strict=False)))
    return settings | {"pads": pads}


def convolution(g: Graph, x: Tensor) -> Tensor:
    x = with_rank(g, x, 3, 4, 4, 4, 5)
    channels, settings = x.shape[1], window(g, x, dilated=True)
    groups = g.pick(1, 1, channels, math.gcd(channels, 2))
    each, kernel = g.pick(1, 2, 3, 8), settings["kernel_shape"]
    bias = g.weights(groups * each) if g.chance() else None
    terms = channels // groups * math.prod(kernel)
    if g.chance(0.75):
        weights = g.weights(groups * each, channels // groups, *kernel, terms=terms)
        return g.op("Conv", x, weights, bias, group=groups, **settings)
    if "pads" in settings:
        settings["output_padding"] = [g.between(0, stride - 1) for stride in settings["strides"]]
    return g.op("ConvTranspose", x, g.weights(channels, each, *kernel, terms=terms), bias, group=groups, **settings)


def pool(g: Graph, x: Tensor) -> Tensor:
    x = with_rank(g, x, 3, 4, 4, 5)
    match g.between(0, 5):
        case 0:
            return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), x)
        case 1:
            return g.op("LpPool", x, p=g.pick(1, 2, 3), **window(g, x, dilated=False))
        case 2 | 3:
            settings = window(g, x, dilated=True)
            return g.op("MaxPool", x, ceil_mode=g.pick(0, "pads" in settings), **settings)
    settings = window(g, x, dilated=g.opset >= 19)
    counts_pads, ceil_mode = g.pick(0, 1), g.pick(0, "pads" in settings)
    # Before opset 19, ONNX Runtime also counts what a window has beyond the padding. PyTorch and smelt do not.
    require(g.opset >= 19 or not (counts_pads and ceil_mode))
    # From 19 on, it reads the pads as if they came in pairs, and so counts the wrong padding at an axis's end.
    pads = settings.get("pads", [0, 0] * (x.rank - 2))
    require(g.opset < 19 or not counts_pads or pads[1::2] == pads[x.rank - 2 :])
    return g.op("AveragePool", x, count_include_pad=counts_pads, ceil_mode=ceil_mode, **settings)


def product(g: Graph, x: Tensor) -> Tensor:
    width, depth = g.pick(1, 3, 8, 16), x.shape[-1]
    match g.between(0, 5):
        case 0:
            return g.op("MatMul", x, g.data([*(g.pick(1, n) for n in x.shape[:-2]), depth, width]))
        case 1 if x.rank > 1:
            return g.op("MatMul", g.weights(*g.pick([], [width]), x.shape[-2], terms=x.shape[-2]), x)
        case 2:
            x, flip_a, flip_b = with_rank(g, x, 2), g.pick(0, 1), g.pick(0, 1)
            rows, depth = x.shape[:: -1 if flip_a else 1]
            b = g.weights(*[depth, width][:: -1 if flip_b else 1], terms=depth)
            c = g.weights(*g.pick([], [width], [rows, 1], [rows, width]))
            return g.op("Gemm", x, b, c, transA=flip_a, transB=flip_b, alpha=g.pick(1.0, -0.5), beta=g.pick(1.0, 2.0))
    return g.op("MatMul", x, g.weights(depth, *g.pick([width], [width], []), terms=depth))


def einsum(g: Graph, x: Tensor) -> Tensor:
    extents = dict(zip("abcdefgh", x.shape, strict=False))
    first = "".join(extents)
    second = g.random.sample([*g.random.sample(first, g.between(1, min(3, x.rank))), "z"], k=2)
    result = [letter for letter in [*first, *(["z"] if "z" in second else [])] if g.chance(0.7)]
    equation = f"{first},{''.join(second)}->{''.join(g.random.sample(result, len(result)))}"
    return g.op("Einsum", x, g.data([extents.get(letter, 3) for letter in second]), equation=equation)


def reduction(g: Graph, x: Tensor) -> Tensor:
    match g.between(0, 7):
        case 0:
            return g.op("CumSum", x, g.axis(x), exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
        case 1:
            axis = g.axis(x)
            count = [g.between(1, x.shape[axis])]
            values, indices = g.op_with_results(2, "TopK", x, count, axis=axis, largest=g.pick(0, 1))
            return g.pick(values, g.op("Add", values, g.op("Cast", indices, to=1)))
        case 2:
            kind, last = g.pick("ArgMax", "ArgMin"), g.pick(None, 1)
            return g.op("Cast", g.op(kind, x, axis=g.axis(x), keepdims=g.pick(0, 1), select_last_index=last), to=1)
    return g.op("Reduce" + g.pick(*REDUCTIONS), x, axes=g.axes(x)[:2] if g.chance(0.9) else None, keepdims=g.pick(0, 1))


def softmax(g: Graph, x: Tensor) -> Tensor:
    x = g.op("Add", x, partner(g, x)) if g.chance(0.3) else x
    return g.op(g.pick("Softmax", "Softmax", "LogSoftmax", "Hardmax"), x, axis=g.pick(None, -1, g.axis(x)))


def batch_norm(g: Graph, x: Tensor) -> Tensor:
    x = with_rank(g, x, 2, 3, 4, 5)
    scale, bias, mean = (g.weights(x.shape[1]) for _ in range(3))
    return g.op(
        "BatchNormalization", x, scale, bias, mean, g.rng.uniform(0.3, 2, x.shape[1]), epsilon=g.pick(None, 0.1)
    )


def norm(g: Graph, x: Tensor) -> Tensor:
    axis, epsilon = g.pick(-1, g.axis(x)), g.pick(None, 1e-3, 0.1)
    match g.between(0, 6):
        case 0 | 1:
            bias = g.weights(*x.shape[axis:]) if g.chance() else None
            return g.op("LayerNormalization", x, g.weights(*x.shape[axis:]), bias, axis=axis, epsilon=epsilon)
        case 2:
            return g.op("RMSNormalization", x, g.weights(*x.shape[axis:]), axis=axis, epsilon=epsilon)
        case 3:
            return g.op("LpNormalization", x, axis=axis, p=g.pick(1, 2))
    x = with_rank(g, x, 3, 4)
    scale, bias = g.weights(x.shape[1]), g.weights(x.shape[1])
    if g.opset >= 21 and g.chance():
        return g.op("GroupNormalization", x, scale, bias, num_groups=math.gcd(x.shape[1], 6), epsilon=epsilon)
    if g.chance(0.2):
        return g.op("LRN", x, size=g.pick(1, 3, 5), alpha=0.5)
    return g.op("InstanceNormalization", x, scale, bias, epsilon=epsilon)


def recurrent(g: Graph, x: Tensor) -> Tensor:
    x = with_rank(g, x, 3)
    (kind, gates), units = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)), g.pick(2, 5, 8)
    direction, ways = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    results = g.op_with_results(
        2,
        kind,
        x,
        g.weights(ways, gates * units, x.shape[2], terms=x.shape[2]),
        g.weights(ways, gates * units, units, terms=2 * units),
        B=g.weights(ways, 2 * gates * units, terms=9) if g.chance() else None,
        sequence_lens=g.given(g.rng.integers(1, x.shape[0] + 1, x.shape[1], "int32")) if g.chance(0.3) else None,
        initial_h=g.data([ways, x.shape[1], units]) if g.chance() else None,
        hidden_size=units,
        direction=direction,
        linear_before_reset=g.pick(0, 1) if kind == "GRU" else None,
    )
    # From a huge state, ONNX Runtime's GRU departs from a float64 evaluation.
    require(kind != "GRU" or all(abs(t.value).max() < 1e3 for t in g.inputs if t.name in g.nodes[-1].input[5:]))
    return g.pick(*results)


LAYERS = [convolution, convolution, pool, product, product, einsum, reduction, reduction, softmax, batch_norm, norm]
LAYERS += [recurrent]
