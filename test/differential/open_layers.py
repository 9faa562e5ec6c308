"""Layers that take any batch and length, as exporters write them for dynamic axes.

Each takes and gives [batch, length, channels] or [batch, height, width, channels], of which the channels are fixed.
"""

import numpy as np

from block_layers import linear
from elementwise_layers import activation
from graph import Graph, Tensor, require


def extents(g: Graph, x: Tensor, first: int, end: int) -> Tensor:
    return g.op("Slice", g.op("Shape", x), [first], [end])


def open_axis(g: Graph, x: Tensor) -> int:
    return g.pick(0, *[g.between(1, x.rank - 2)] * 4)


def channels_first(g: Graph, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)])


def channels_last(g: Graph, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=[0, *range(2, x.rank), 1])


def feed_forward(g: Graph, x: Tensor) -> Tensor:
    width = g.pick(3, 8, 16)
    rows = g.op("Reshape", x, [-1, x.shape[-1]]) if g.chance() else x
    hidden = activation(g, linear(g, rows, width))
    hidden = g.op("Mul", hidden, linear(g, rows, width)) if g.chance(0.3) else hidden
    y = linear(g, hidden, x.shape[-1])
    y = y if rows is x else g.op("Reshape", y, g.op("Shape", x))
    return g.op("Add", x, y) if g.chance() else y


def normalise(g: Graph, x: Tensor) -> Tensor:
    channels = x.shape[-1]
    match g.between(0, 2):
        case 0:
            return g.op("LayerNormalization", x, g.weights(channels), g.weights(channels))
        case 1:
            y = g.op("InstanceNormalization", channels_first(g, x), g.weights(channels), g.weights(channels))
            return channels_last(g, y)
    return g.op(g.pick("Softmax", "LogSoftmax"), x, axis=g.axis(x))


def window(g: Graph, x: Tensor) -> Tensor:
    rank, channels = x.rank - 2, x.shape[-1]
    size, strides = [g.pick(1, 2, 3, 3) for _ in range(rank)], [g.pick(1, 1, 2) for _ in range(rank)]
    pads = [g.between(0, extent - 1) for extent in size * 2]
    image, width = channels_first(g, x), g.pick(channels, 8, 16)
    match g.between(0, 4):
        case 0:
            y = g.op(g.pick("MaxPool", "AveragePool"), image, kernel_shape=size, strides=strides, pads=pads)
        case 1:
            y = g.op("ConvTranspose", image, g.weights(channels, width, *size, terms=channels), strides=strides)
        case _:
            groups = g.pick(1, channels) if width == channels else 1
            weights = g.weights(width, channels // groups, *size, terms=channels // groups * int(np.prod(size)))
            dilations = [g.pick(1, 1, 2) for _ in range(rank)]
            y = g.op(
                "Conv", image, weights, g.weights(width), group=groups, strides=strides, pads=pads, dilations=dilations
            )
    return channels_last(g, activation(g, y) if g.chance() else y)


def context(g: Graph, x: Tensor) -> Tensor:
    axis = open_axis(g, x)
    if g.chance(0.2):
        return g.op("CumSum", x, axis, reverse=g.pick(0, 1), exclusive=g.pick(0, 1))
    summary = g.op(g.pick("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2"), x, axes=[axis])
    if g.chance(0.3):
        g.side_outputs.append(summary)
    return g.op(g.pick("Sub", "Mul"), x, linear(g, summary, x.shape[-1]))


def move(g: Graph, x: Tensor) -> Tensor:
    axis = open_axis(g, x)
    match g.between(0, 5):
        case 0:
            start, end, step = g.pick((1, 2**62, 1), (0, -1, 1), (0, 2**62, 2), (-1, -(2**62), -1), (-3, 2**62, 1))
            return g.op("Slice", x, [start], [end], [axis], [step])
        case 1:
            pads = [g.between(0, 2) if at % x.rank == axis else 0 for at in range(2 * x.rank)]
            return g.op("Pad", x, pads, mode=g.pick("constant", "edge"))
        case 2:
            return g.op("Concat", x, g.op("Neg", x), axis=g.pick(axis, -1))
        case 3:
            scales = [1.0, 1.0, *(g.pick(1.0, 2.0) for _ in range(x.rank - 2))]
            return channels_last(g, g.op("Resize", channels_first(g, x), np.zeros(0), scales))
        case 4:
            g.side_outputs.append(linear(g, g.op("Gather", x, g.pick(0, -1), axis=axis), 3))
            return g.op("Neg", x)
    return g.op("Transpose", x, perm=[*g.random.sample(range(x.rank - 1), x.rank - 1), x.rank - 1])


def as_sequence(g: Graph, x: Tensor) -> Tensor:
    return x if x.rank == 3 else g.op("Reshape", x, [0, -1, x.shape[-1]])


def positions(g: Graph, x: Tensor) -> Tensor:
    return g.op("Range", 0, g.op("Gather", g.op("Shape", x), 1), 1)


def embed_positions(g: Graph, x: Tensor) -> Tensor:
    require(x.rank == 3 and x.shape[1] < 64)
    table = g.weights(512, x.shape[-1])
    rows = g.op("Gather", table, positions(g, x)) if g.chance() else g.op("Slice", table, [0], extents(g, x, 1, 2))
    return g.op("Add", x, rows)


def attention(g: Graph, x: Tensor) -> Tensor:
    x, heads, size = as_sequence(g, x), g.pick(1, 2), g.pick(4, 8)
    by_head = g.op("Concat", extents(g, x, 0, 2), [heads, size], axis=0) if g.chance() else [0, 0, heads, size]
    q, k, v = (
        g.op("Transpose", g.op("Reshape", linear(g, x, heads * size), by_head), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = g.op("Mul", g.op("MatMul", q, k), size**-0.5)
    if g.chance():
        keys = positions(g, x)
        scores = g.op("Where", g.op("Greater", keys, g.op("Unsqueeze", keys, axes=[1])), g.pick(-np.inf, -1e9), scores)
    y = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores, axis=3), v), perm=[0, 2, 1, 3])
    return linear(g, g.op("Reshape", y, [0, 0, heads * size]), x.shape[-1])


def recurrent(g: Graph, x: Tensor) -> Tensor:
    (kind, gates), hidden = g.pick(("LSTM", 4), ("GRU", 3)), g.pick(3, 8)
    times = g.op("Transpose", as_sequence(g, x), perm=[1, 0, 2])
    weights = [g.weights(1, gates * hidden, terms, terms=terms) for terms in (x.shape[-1], hidden)]
    y = g.op(kind, times, *weights, hidden_size=hidden, direction=g.pick("forward", "reverse"))
    return g.op("Transpose", g.op("Squeeze", y, axes=[1]), perm=[1, 0, 2])


LAYERS = [feed_forward, feed_forward, normalise, window, window, context, move, move, embed_positions, attention]
LAYERS += [recurrent]
