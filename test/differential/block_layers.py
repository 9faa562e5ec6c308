"""Layers of many nodes, as exporters spell them out, with the near misses that a recogniser must leave alone."""

from collections.abc import Callable

import numpy as np

from elementwise_layers import activation
from graph import Graph, Tensor
from movement_layers import roll, with_rank
from operator_layers import batch_norm


def linear(g: Graph, x: Tensor, width: int) -> Tensor:
    y = g.op("MatMul", x, g.weights(x.shape[-1], width, terms=x.shape[-1]))
    return g.op("Add", y, g.weights(width)) if g.chance() else y


def same_convolution(g: Graph, x: Tensor, channels: int) -> Tensor:
    size = g.pick(1, 1, 3)
    groups = g.pick(1, channels) if channels == x.shape[1] else 1
    weights = g.weights(channels, x.shape[1] // groups, size, size, terms=x.shape[1] // groups * size**2)
    y = g.op("Conv", x, weights, g.weights(channels) if g.chance() else None, group=groups, pads=[size // 2] * 4)
    return batch_norm(g, y) if g.chance(0.3) else y


def gate(g: Graph, x: Tensor) -> Tensor:
    project, axis = g.pick((linear, -1), (same_convolution, 1))
    x, width = with_rank(g, x, 4) if axis == 1 else x, g.pick(3, 8, 16)
    if g.chance():
        a, b = project(g, x, width), project(g, x, width)
    else:
        a, b = g.op_with_results(2, "Split", project(g, x, 2 * width), split=[width, width], axis=axis)
    a = g.op("Mul", a, g.op("Sigmoid", a)) if g.chance() else activation(g, a)
    y = project(g, g.op("Mul", a, b), x.shape[axis])
    return g.op("Add", x, y) if g.chance() else y


def squeeze_and_excite(g: Graph, x: Tensor) -> Tensor:
    x = with_rank(g, x, 4)
    mean = g.op("GlobalAveragePool", x) if g.chance() else g.op("ReduceMean", x, axes=[2, 3])
    gates = same_convolution(g, activation(g, same_convolution(g, mean, g.pick(2, 8))), x.shape[1])
    return same_convolution(g, g.op("Mul", x, g.op(g.pick("Sigmoid", "HardSigmoid"), gates)), g.pick(3, 8))


def branches(g: Graph, x: Tensor) -> Tensor:
    """Products side by side, which are summed, multiplied or joined."""
    project, axis = g.pick((linear, -1), (same_convolution, 1))
    x = with_rank(g, x, 4) if axis == 1 else x
    width = g.pick(x.shape[axis], 8, 16)
    parts = [project(g, g.pick(x, x, None) or activation(g, x), width) for _ in range(g.between(2, 4))]
    parts = [g.op("Mul", part, g.weights()) if g.chance(0.2) else part for part in parts]
    parts += [x] if width == x.shape[axis] and g.chance() else []
    if g.chance(0.2):
        g.results.append(parts[0])
    if g.chance(0.25):
        return g.op("Concat", *parts, axis=axis)
    while len(parts) > 1:
        g.random.shuffle(parts)
        parts.append(g.op(g.pick("Add", "Add", "Add", "Sub", "Mul"), parts.pop(), parts.pop()))
    return parts[0]


def spelled_out_norm(g: Graph, x: Tensor) -> Tensor:
    axes = g.pick([-1], [-1], g.axes(x))

    def mean(of: Tensor) -> Tensor:
        return g.op("ReduceMean", of, axes=axes if g.chance(0.93) else g.axes(x))

    def square(of: Tensor) -> Tensor:
        return g.op("Pow", of, g.pick(2.0, 2.0, 2.0, 4.0)) if g.chance() else g.op("Mul", of, of)

    centred = g.op("Sub", x, mean(x)) if g.chance(0.6) else x
    variance, epsilon = mean(square(centred if g.chance(0.9) else x)), g.pick(1e-5, 1e-6, 0.1)
    if g.chance(0.8):
        spread = g.op("Sqrt", g.op("Add", variance, epsilon))
    else:
        spread = g.op(g.pick("Add", "Max"), g.op("Sqrt", variance), epsilon)
    if g.chance(0.15):
        g.results.append(g.pick(centred, spread))
    if g.chance():
        y = g.op("Div", centred, spread)
    else:
        y = g.op("Mul", centred, g.op("Reciprocal", spread) if g.chance() else g.op("Div", 1.0, spread))
    for kind in ("Mul", "Add"):
        y = g.op(kind, y, g.weights(*g.pick(x.shape[-1:], x.shape[-1:], x.shape[1:], []))) if g.chance(0.7) else y
    return y


def windows(g: Graph, x: Tensor) -> Tensor:
    """A layer on each window of an image, which may be shifted, with a norm before it and a residual."""
    x = with_rank(g, x, 4)
    (batch, *sides, channels), shifts = x.shape, g.pick([], [], [1, 2], [2])
    down, across = (g.pick(*(n for n in range(1, 6) if side % n == 0)) for side in sides)
    y = spelled_out_norm(g, x) if g.chance(0.8) else x
    for axis in shifts:
        y = roll(g, y, axis, 1)
    y = g.op("Reshape", y, [batch, sides[0] // down, down, sides[1] // across, across, channels])
    y = g.op("Transpose", y, perm=[0, 1, 3, 2, 4, 5])
    rows = linear(g, g.op("Reshape", y, g.pick([-1, down * across, channels], [-1, down, across, channels])), channels)
    y = g.op("Reshape", g.op("Transpose", g.op("Reshape", rows, y.shape), perm=[0, 1, 3, 2, 4, 5]), x.shape)
    for axis in shifts:
        y = roll(g, y, axis, -1)
    if g.chance(0.15):
        g.results.append(g.pick(y, rows))
    y = activation(g, y) if g.chance(0.3) else y
    return g.op("Add", x, g.op("Mul", y, g.weights(*x.shape[g.between(1, 3) :])) if g.chance(0.3) else y)


def detection_heads(g: Graph, x: Tensor) -> Tensor:
    """Results at several scales, each flattened, in one tensor."""
    x, channels, turns = with_rank(g, x, 4), g.pick(3, 8, 16), g.chance()
    parts = []
    for _ in range(g.between(2, 3)):
        y = same_convolution(g, x, channels)
        if g.chance(0.15):
            g.results.append(y)
        y = g.op("Transpose", y, perm=[0, 2, 3, 1]) if turns else y
        parts.append(g.op("Reshape", y, [x.shape[0], -1, channels] if turns else [x.shape[0], channels, -1]))
        x = g.op("AveragePool", x, kernel_shape=[1, 1], strides=[2, g.pick(1, 2)])
    return g.op("Concat", *parts, axis=1 if turns else 2)


def mask(g: Graph, batch: int, queries: int, keys: int, dead_rows: bool) -> Tensor:
    """True where a key is seen."""
    if g.chance(0.3):
        return g.constant(np.tri(queries, keys, g.pick(0, max(0, keys - queries)), dtype=bool))
    seen = g.rng.random(g.pick((batch, 1, 1, keys), (batch, 1, queries, keys), (queries, keys))) < 0.6
    seen[..., g.between(0, keys - 1)] = True
    if dead_rows and g.chance(0.3):
        seen[0] = False
    return g.given(seen)


def masked(g: Graph, scores: Tensor) -> Tensor:
    batch, _, queries, keys = scores.shape
    fill = g.pick(-np.inf, -1e4, -1e9, float(np.finfo(np.float32).min), -3.0)
    seen = mask(g, batch, queries, keys, dead_rows=True)
    match g.between(0, 3):
        case 0:
            return g.op("Where", seen, scores, fill)
        case 1:
            return g.op("Where", g.op("Not", seen), fill, scores)
        case 2:
            return g.op("Add", scores, g.op("Where", seen, 0.0, fill))
    return g.op("Add", scores, g.op("Mul", g.op("Sub", 1.0, g.op("Cast", seen, to=1)), g.pick(-1e4, -1e9)))


def attention(g: Graph, x: Tensor) -> Tensor:
    x = with_rank(g, x, 3)
    (batch, queries, _), heads, size = x.shape, g.pick(1, 2, 3), g.pick(4, 8, 16)
    keys, key_heads = g.pick(queries, 1, 5, 9), g.pick(heads, heads, 1)

    def by_head(count: int, length: int) -> Tensor:
        if length != queries or g.chance(0.3):
            return g.data([batch, count, length, size])
        rows = g.op("Reshape", linear(g, x, count * size), [batch, length, count, size])
        return g.op("Transpose", rows, perm=[0, 2, 1, 3])

    rows = g.op("Reshape", linear(g, x, heads * size), [batch, queries, heads, size])
    q, k, v = g.op("Transpose", rows, perm=[0, 2, 1, 3]), by_head(key_heads, keys), by_head(key_heads, keys)
    if g.opset >= 23 and g.chance():
        seen = mask(g, batch, queries, keys, dead_rows=False) if g.chance() else None
        causal = int(not seen and queries == keys and g.chance())
        y = g.op("Attention", q, k, v, seen, is_causal=causal, scale=g.pick(None, 0.3))
    elif key_heads == heads and g.chance(0.3):
        y = g.op("Reshape", attention_by_bmm(g, q, k, v), q.shape)
    else:
        y = spelled_out_attention(g, q, k, v)
    return g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1, 3]), [batch, queries, -1])


def attention_by_bmm(g: Graph, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """With the heads merged into the batch."""
    batch_and_heads = q.shape[:2]
    q, k, v = (g.op("Reshape", operand, [-1, *operand.shape[2:]]) for operand in (q, k, v))
    scores = g.op("MatMul", g.op("Mul", q, q.shape[-1] ** -0.5), g.op("Transpose", k, perm=[0, 2, 1]))
    if g.chance():
        scores = g.op("Reshape", masked(g, g.op("Reshape", scores, batch_and_heads + scores.shape[1:])), scores.shape)
    return g.op("MatMul", g.op("Softmax", scores, axis=-1), v)


def spelled_out_attention(g: Graph, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    k, scale, early = g.op("Transpose", k, perm=[0, 1, 3, 2]), q.shape[-1] ** -0.5, g.chance()
    if early:
        q, k = g.op("Mul", q, scale**0.5), g.op("Mul", k, scale**0.5)
    scores = g.op("MatMul", q, k)
    changes: list[Callable[[Tensor], Tensor]] = [lambda s: masked(g, s)] * g.pick(0, 1, 1, 1, 2)
    changes += [] if early else [lambda s: g.op(g.pick("Mul", "Div"), s, g.pick(scale, 2.0, -1.5))]
    changes += [lambda s: g.op("Add", s, g.data(s.shape[1:]))] if g.chance(0.3) else []
    changes += [lambda s: g.op("Mul", g.op("Tanh", g.op("Div", s, 3.0)), 3.0)] if g.chance(0.1) else []
    for change in g.random.sample(changes, len(changes)):
        scores = change(scores)
    weights = g.op("Softmax", scores, axis=g.pick(-1, -1, -1, 3, 3, 2))
    if g.chance(0.3):
        weights = g.op("Where", g.op("IsNaN", weights), g.pick(0.0, 0.0, 0.5), weights)
    if g.chance(0.1):
        g.results.append(weights)
    if g.chance(0.2):
        v, weights = (g.op("Transpose", factor, perm=[0, 1, 3, 2]) for factor in (v, weights))
        return g.op("Transpose", g.op("MatMul", v, weights), perm=[0, 1, 3, 2])
    return g.op("MatMul", weights, v)


LAYERS = [gate, gate, squeeze_and_excite, branches, branches, spelled_out_norm, spelled_out_norm]
LAYERS += [attention, attention, attention, windows, detection_heads]
