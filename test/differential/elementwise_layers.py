"""Layers of arithmetic. Like all layers, each takes a float tensor and gives one."""

import numpy as np

from graph import Graph, Tensor, require

ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "Erf", "Softplus", "Softsign", "HardSwish", "Mish", "Gelu", "Selu")
OTHER_FUNCTIONS = ("Abs", "Neg", "Exp", "Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh", "Asinh", "Reciprocal", "Identity")
COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")


def broadcast_shape(g: Graph, x: Tensor) -> list[int]:
    """One that broadcasts to that of x."""
    return [g.pick(extent, extent, 1) for extent in x.shape[g.pick(0, g.between(0, x.rank)) :]]


def can_broadcast(x: Tensor, y: Tensor) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))


def partner(g: Graph, x: Tensor) -> Tensor:
    """A second operand: an earlier result, a constant or a new input. It may widen x."""
    earlier = [tensor for tensor in g.results if can_broadcast(tensor, x)]
    if earlier and g.chance():
        return g.pick(*earlier)
    if g.chance(0.15):
        return g.constant(g.pick(0.0, 1.0, -1.0, 2.0, 0.5))  # these tempt a simplifier
    shape = broadcast_shape(g, x) if g.chance(0.8) else [g.pick(1, 2), *(3 if n == 1 else n for n in x.shape)]
    return g.data(shape) if g.chance() else g.weights(*shape)


def activation(g: Graph, x: Tensor) -> Tensor:
    if g.chance(0.6):
        return g.op(g.pick(*ACTIVATIONS), x)
    if g.chance(0.6):
        return g.op(g.pick("LeakyRelu", "Elu", "Celu", "HardSigmoid"), x, alpha=g.pick(None, 0.3, 1.5))
    return g.op("Clip", x, min=g.pick(None, 0.0, -0.7, 1.0), max=g.pick(None, 6.0, 0.4))


def function(g: Graph, x: Tensor) -> Tensor:
    match g.between(0, 6):
        case 0:
            return g.op(g.pick("Log", "Sqrt", "Acosh"), g.op("Add", g.op("Abs", x), g.pick(1.0, 1.5)))
        case 1:
            return g.op(g.pick("Asin", "Acos", "Atanh"), g.op("Mul", g.op("Tanh", x), 0.9))
        case 2:
            return g.op("Pow", x, g.pick(2.0, 3.0, 1.0, 0.0, -1.0, 2, 4))
        case 3:
            return g.op("Pow", g.op("Abs", x), g.pick(0.5, -0.5, 1.5) if g.chance() else partner(g, x))
        case 4:
            return g.op(g.pick("Floor", "Ceil", "Round", "Sign", "Shrink", "ThresholdedRelu"), x)
    return g.op(g.pick(*OTHER_FUNCTIONS, *(("Log", "Sqrt") if g.extreme else ())), x)


def spelled_out_gelu(g: Graph, x: Tensor) -> Tensor:
    if g.chance():
        curve = g.op("Erf", g.op("Div", x, 2**0.5))
    else:
        curve = g.op("Tanh", g.op("Mul", g.op("Add", x, g.op("Mul", g.op("Pow", x, 3.0), 0.044715)), 0.7978846))
    return g.op("Mul", g.op("Mul", x, g.pick(0.5, 0.5, 0.6)), g.op("Add", curve, 1.0))


def arithmetic(g: Graph, x: Tensor) -> Tensor:
    operands = [x, partner(g, x)]
    g.random.shuffle(operands)
    match g.between(0, 9):
        case 0:
            return g.op(g.pick("Sum", "Mean", "Max", "Min"), *operands, partner(g, x))
        case 1:
            return g.op("Mod", *operands, fmod=1)
        case 2:
            return g.op("PRelu", x, g.weights(*broadcast_shape(g, x)))
    return g.op(g.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min"), *operands)


def condition(g: Graph, x: Tensor) -> Tensor:
    match g.between(0, 5):
        case 0:
            return g.op(g.pick("And", "Or", "Xor"), condition(g, x), g.op("Not", condition(g, x)))
        case 1 | 2:
            return g.given(np.asarray(g.rng.random(broadcast_shape(g, x)) < 0.5))
        case 3 if g.extreme:
            return g.op("IsNaN", x) if g.chance() else g.op("IsInf", x, detect_negative=g.pick(0, 1))
    return g.op(g.pick(*COMPARISONS), x, partner(g, x))


def selection(g: Graph, x: Tensor) -> Tensor:
    if g.chance(0.2):
        return g.op("Mul", x, g.op("Cast", condition(g, x), to=1))
    return g.op("Where", condition(g, x), *g.random.sample([x, partner(g, x)], 2))


def integers(g: Graph, x: Tensor) -> Tensor:
    code, kind = g.pick((6, np.int32), (7, np.int64))
    whole = g.op("Cast", g.op("Mul", g.op("Tanh", x), 20.5), to=code)
    # A NaN that only rounding made becomes the lowest integer, and ONNX Runtime crashes dividing that by -1.
    require(min(whole.half.min(), whole.coarse.min()) >= -20)
    for _ in range(g.between(1, 3)):
        other = g.given(np.asarray(g.rng.choice([-7, -2, -1, 1, 2, 3, 8], broadcast_shape(g, x)), kind))
        name = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
        whole = g.op(name, whole, other, fmod=g.pick(0, 1) if name == "Mod" else None)
    return g.op("Cast", g.op(g.pick("Abs", "Neg", "Sign", "BitwiseNot", "Identity"), whole), to=1)


LAYERS = [activation, activation, function, spelled_out_gelu, arithmetic, arithmetic, arithmetic, selection, integers]
