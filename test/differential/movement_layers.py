"""Layers that move, pick or resample elements."""

import math

import numpy as np

from graph import Graph, Tensor, require


def factors(g: Graph, size: int, rank: int) -> list[int]:
    shape = []
    for _ in range(rank - 1):
        shape.append(g.pick(*(n for n in range(1, min(size, 16) + 1) if size % n == 0)))
        size //= shape[-1]
    return g.random.sample([*shape, size], rank)


def with_rank(g: Graph, x: Tensor, *ranks: int) -> Tensor:
    return x if x.rank in ranks else g.op("Reshape", x, factors(g, x.value.size, g.pick(*ranks)))


def reshape(g: Graph, x: Tensor) -> Tensor:
    match g.between(0, 5):
        case 0:
            return g.op("Flatten", x, axis=g.between(-x.rank, x.rank))
        case 1:
            return g.op("Unsqueeze", x, axes=[g.between(-x.rank - 1, x.rank)])
        case 2 if 1 in x.shape:
            return g.op("Squeeze", x, axes=g.pick(None, [x.shape.index(1)]))
        case 3:
            return g.op("Reshape", x, g.op("Concat", g.op("Slice", g.op("Shape", x), [0], [1]), [-1], axis=0))
    shape = factors(g, x.value.size, g.between(1, 5))
    shape[g.between(0, len(shape) - 1)] = -1
    return g.op("Reshape", x, shape)


def transpose(g: Graph, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank) if g.chance(0.9) else None)


def cut(g: Graph, x: Tensor) -> Tensor:
    axes = g.axes(x)[:2]
    steps = [g.pick(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [g.pick(0, 1, -3) if step > 0 else g.pick(-1, -2, 99) for step in steps]
    ends = [g.pick(2**62, -1, 4) if step > 0 else g.pick(-(2**62), 0) for step in steps]
    return g.op("Slice", x, starts, ends, axes, steps)


def pad(g: Graph, x: Tensor) -> Tensor:
    mode = g.pick("constant", "constant", "reflect", "edge", *(["wrap"] if g.opset >= 19 else []))
    amounts = (0, 0, 1, 2, -1) if mode == "constant" else (0, 0, 1, 2)
    pads = [min(g.pick(*amounts), extent - 1) for extent in x.shape * 2]
    return g.op("Pad", x, pads, g.pick(None, 1.5) if mode == "constant" else None, mode=mode)


def repeat(g: Graph, x: Tensor) -> Tensor:
    if g.chance():
        return g.op("Tile", x, [g.pick(1, 1, 2, 3) for _ in x.shape])
    return g.op("Expand", x, [g.pick(1, 2), *(g.pick(1, 3 if extent == 1 else extent) for extent in x.shape)])


def split_and_join(g: Graph, x: Tensor) -> Tensor:
    axis = g.axis(x)
    first = g.between(1, x.shape[axis] - 1)
    parts = g.op_with_results(2, "Split", x, split=[first, x.shape[axis] - first], axis=axis)
    g.results.append(parts[0])
    choices = [*parts, x, g.op("Neg", parts[1]), g.weights(*parts[0].shape)]
    return g.op("Concat", parts[1], *g.random.choices(choices, k=g.between(1, 3)), axis=axis)


def roll(g: Graph, x: Tensor, axis: int, shift: int) -> Tensor:
    return g.op("Concat", g.op("Slice", x, [shift], [2**62], [axis]), g.op("Slice", x, [0], [shift], [axis]), axis=axis)


def join_slices(g: Graph, x: Tensor) -> Tensor:
    """Rolls, neighbours side by side, and a split that is put back together, or nearly."""
    axis = g.axis(x)
    first = g.between(1, x.shape[axis] - 1)
    match g.between(0, 2):
        case 0:
            return roll(g, x, axis, first)
        case 1:
            other, step = g.axis(x), g.pick(2, 2, 3, -2)
            starts = [g.between(0, 2) if step > 0 else -g.between(1, 2) for _ in range(g.between(2, 4))]
            return g.op("Concat", *(g.op("Slice", x, [at], [step * 999], [other], [step]) for at in starts), axis=axis)
    parts = g.op_with_results(2, "Split", x, split=[first, x.shape[axis] - first], axis=axis)
    return g.op("Concat", *g.pick(parts, parts, parts[::-1]), *g.pick([], [g.op("Neg", parts[1])]), axis=axis)


def assign_slice(g: Graph, x: Tensor) -> Tensor:
    """As TorchScript spells `x[a:b:c, ...] = y`. Now and then the places are uneven."""
    places = []
    for extent in x.shape[: g.between(1, x.rank)]:
        start = g.between(0, extent - 1)
        along = np.arange(start, g.between(start + 1, extent), g.pick(1, 1, 2, 3))[:: g.pick(1, 1, 1, -1)]
        places.append(g.rng.permutation(along) if g.chance(0.1) else along - g.pick(0, 0, extent))
    outer = [len(along) for along in places]
    indices = [g.op("Unsqueeze", g.op("Expand", along, outer), axes=[-1]) for along in np.ix_(*places)]
    updates = g.data([*outer, *x.shape[len(outer) :]])
    reduction = g.pick(None, None, None, "add", "mul", "max", "min")
    return g.op("ScatterND", x, g.op("Concat", *indices, axis=-1), updates, reduction=reduction)


def gather(g: Graph, x: Tensor) -> Tensor:
    axis = g.axis(x)
    extent, shape = x.shape[axis], x.shape
    match g.between(0, 2):
        case 0:
            return g.op("Gather", x, g.given(g.rng.integers(-extent, extent, g.pick((), (3,), (2, 2)))), axis=axis)
        case 1:
            shape[axis] = g.between(1, 4)
            return g.op("GatherElements", x, g.given(g.rng.integers(-extent, extent, shape)), axis=axis)
    batch = g.between(0, min(1, x.rank - 1))
    indexed = shape[batch : g.between(batch + 1, x.rank)]
    indices = g.rng.integers(0, indexed, (*shape[:batch], 3, len(indexed)))
    return g.op("GatherND", x, g.given(indices), batch_dims=batch or None)


def scatter(g: Graph, x: Tensor) -> Tensor:
    reduction = g.pick(None, None, "add", "mul")
    axis = g.pick(0, g.axis(x))
    places = np.argsort(g.rng.random(x.shape), axis).take(range(g.between(1, x.shape[axis])), axis)
    if g.chance():
        return g.op("ScatterElements", x, g.given(places), g.data(places.shape), axis=axis, reduction=reduction)
    rows = g.rng.permutation(x.shape[0])[: g.between(1, 3), None]
    return g.op("ScatterND", x, g.given(rows), g.data([len(rows), *x.shape[1:]]), reduction=reduction)


def rearrange(g: Graph, x: Tensor) -> Tensor:
    if g.chance(0.4):
        return g.op("Trilu", with_rank(g, x, 2, 3, 4), k=g.pick(None, 1, -1), upper=g.pick(0, 1))
    x = with_rank(g, x, 4)
    if g.chance():
        x = g.op("Tile", x, [1, 4 // math.gcd(4, x.shape[1]), 1, 1])
        return g.op("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    return g.op("SpaceToDepth", g.op("Pad", x, [0] * 6 + [n % 2 for n in x.shape[2:]]), blocksize=2)


def resize(g: Graph, x: Tensor) -> Tensor:
    """It avoids the cases that docs/models.md lists, where ONNX and its runtimes disagree."""
    x = with_rank(g, x, 4)
    mode = g.pick("nearest", "linear", "cubic")
    settings = {"mode": mode, "roi": np.zeros(0), "coordinate_transformation_mode": g.pick("half_pixel", "asymmetric")}
    if mode == "nearest":
        scales = [1.0, 1.0, g.pick(0.5, 1.0, 2.0, 4.0), g.pick(0.5, 2.0)]
        rounding = g.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        return g.op("Resize", x, scales=scales, nearest_mode=rounding, **settings)
    if g.chance():
        settings["coordinate_transformation_mode"] = g.pick("align_corners", "pytorch_half_pixel")
    sizes = [*x.shape[:2], g.between(2, 9), g.between(2, 9)]
    return g.op("Resize", x, scales=np.zeros(0) if g.opset < 13 else None, sizes=sizes, **settings)


def grid_sample(g: Graph, x: Tensor) -> Tensor:
    x = with_rank(g, x, 4)
    grid = g.given(g.rng.uniform(-1.2, 1.2, (x.shape[0], 3, 4, 2)).astype(np.float32))
    mode = g.pick(None, "nearest", "cubic" if g.opset >= 20 else "bicubic")
    padding = g.pick("zeros", "border", "reflection")
    aligned = g.pick(0, 1)
    # ONNX Runtime then reflects within a span of zero, and its result changes from run to run.
    require(not (padding == "reflection" and aligned and 1 in x.shape[2:]))
    return g.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligned)


LAYERS = [reshape, reshape, transpose, transpose, cut, pad, repeat, split_and_join, gather, scatter, rearrange]
LAYERS += [resize, grid_sample, join_slices, assign_slice]
