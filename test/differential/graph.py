"""Builds an ONNX graph while ONNX Runtime evaluates it, node by node.

So every tensor's shape and elements are known, and a node is turned down where a comparison would prove nothing: where
ONNX Runtime refuses it, where rounding decides its result, or where its result for NaN or infinity is not defined.
"""

import os
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Array = NDArray[Any]
T = TypeVar("T")

MAX_ELEMENTS = 6000
EXTREMES = (np.nan, np.inf, -np.inf, 3e4, -7e4, 1e9, 0.0)
# A last bit may change the results of these by much.
JUMPS = {"ArgMax", "ArgMin", "Cast", "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Hardmax", "Less"}
JUMPS |= {"LessOrEqual", "Mod", "Round", "Shrink", "Sign", "ThresholdedRelu", "TopK", "GridSample"}
# ONNX does not say how these order NaN, convert it, or whether they multiply it by a weight of zero.
ONLY_FINITE = {"ArgMax", "ArgMin", "Cast", "GlobalMaxPool", "GridSample", "Hardmax", "MaxPool", "ReduceMax"}
ONLY_FINITE |= {"ReduceMin", "Resize", "TopK", "Attention", "LSTM", "GRU", "RNN"}


class Unfit(Exception):
    """The layer in hand is dropped."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    value: Array
    coarse: Array  # had every result been rounded to 20 bits, a little worse than fp32
    half: Array  # had every result been rounded to fp16

    @property
    def shape(self) -> list[int]:
        return list(self.value.shape)

    @property
    def rank(self) -> int:
        return self.value.ndim


def rounded(name: str, value: Array, coarse: Array, half: Array) -> Tensor:
    if value.dtype != np.float32:
        return Tensor(name, value, coarse, half)
    fraction, exponent = np.frexp(coarse)
    coarse = np.asarray(np.ldexp(np.round(fraction * 2**20) / 2**20, exponent), np.float32)
    return Tensor(name, value, coarse, half.astype(np.float16).astype(np.float32))


def close(actual: Array, expected: Array, tolerance: float) -> bool:
    """As `smelt verify` compares: in the L2 norm, with NaN and each infinity in the same places."""
    if actual.shape != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    finite = np.isfinite(expected)
    error = np.linalg.norm(actual[finite].astype(np.float64) - expected[finite])
    within = error <= tolerance * np.linalg.norm(expected[finite].astype(np.float64))
    return bool(within) and np.array_equal(actual[~finite], expected[~finite], equal_nan=True)


def session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def by_reference(model: onnx.ModelProto, inputs: dict[str, Array]) -> list[Array] | None:
    """The results of ONNX's own evaluator, where it has any."""
    try:
        return [np.asarray(result) for result in ReferenceEvaluator(model).run(None, inputs)]
    except Exception:
        return None


def port(tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, helper.np_dtype_to_tensor_dtype(tensor.value.dtype), tensor.shape)


class Graph:
    def __init__(self, seed: int, extreme: bool) -> None:
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.extreme = extreme
        self.opset = self.pick(11, 13, 14, 16, 17, 17, 18, 18, 19, 20, 20, 21, 22, 23, 23)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[Tensor] = []
        self.constants: list[Tensor] = []
        self.results: list[Tensor] = []  # of the layers, which later layers may read
        self.side_outputs: list[Tensor] = []  # which none may read
        self.unfit_for_fp16: list[Tensor] = []

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, max(low, high))

    def axis(self, x: Tensor) -> int:
        return self.between(-x.rank, x.rank - 1)

    def axes(self, x: Tensor) -> list[int]:
        return [axis - self.pick(0, x.rank) for axis in self.random.sample(range(x.rank), self.between(1, x.rank))]

    def constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(rounded(f"c{len(self.constants)}", array, array, array))
        return self.constants[-1]

    def input(self, array: Array) -> Tensor:
        self.inputs.append(rounded(f"x{len(self.inputs)}", array, array, array))
        return self.inputs[-1]

    def given(self, array: Array) -> Tensor:
        """Known when the model is compiled, or only when it runs."""
        return self.input(array) if self.chance() else self.constant(array)

    def weights(self, *shape: int, terms: int = 1) -> Tensor:
        return self.constant(self.rng.normal(0, terms**-0.5, shape))

    def data(self, shape: Sequence[int]) -> Tensor:
        array = np.asarray(self.rng.standard_normal(shape), np.float32)
        for _ in range(self.pick(0, 1, 2, 3) if self.extreme else 0):
            array.flat[self.between(0, array.size - 1)] = self.pick(*EXTREMES)
        return self.input(array)

    def op(self, kind: str, *operands: Any, **settings: Any) -> Tensor:
        return self.op_with_results(1, kind, *operands, **settings)[0]

    def op_with_results(self, count: int, kind: str, *operands: Any, **settings: Any) -> list[Tensor]:
        """A setting is an attribute or an input, as the opset has it. Plain values become constants, None nothing."""
        require(onnx.defs.has(kind, self.opset))
        schema = onnx.defs.get_schema(kind, self.opset)
        given = list(operands)
        for formal in schema.inputs[len(given) :]:
            given.append(settings.pop(formal.name, None))
        while given and given[-1] is None:
            given.pop()
        tensors = [value if value is None or isinstance(value, Tensor) else self.constant(value) for value in given]
        names = [f"t{len(self.nodes)}" + (f"_{index}" if index else "") for index in range(count)]
        node = helper.make_node(kind, [tensor.name if tensor else "" for tensor in tensors], names, **settings)
        results = self.evaluate(node, list(dict.fromkeys(tensor for tensor in tensors if tensor)))
        self.nodes.append(node)
        return results

    def evaluate(self, node: onnx.NodeProto, operands: list[Tensor]) -> list[Tensor]:
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = self.wrap(helper.make_graph([node], "node", [port(tensor) for tensor in operands], outputs))
        feeds = [{t.name: getattr(t, field) for t in operands} for field in ("value", "coarse", "half")]
        try:
            runtime = session(model)
            values, coarse, half = (runtime.run(None, feed) for feed in feeds)
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise Unfit from error
        for declared, value in zip(runtime.get_outputs(), values, strict=True):
            # Where shape inference disagrees with the kernel, the whole graph may not load.
            require(all(n == m or not isinstance(n, int) for n, m in zip(declared.shape, value.shape, strict=False)))
        results = [rounded(*parts) for parts in zip(node.output, values, coarse, half, strict=True)]
        require(all(0 < t.value.size <= MAX_ELEMENTS and close(t.coarse, t.value, 2e-5) for t in results))
        if not all(np.isfinite(array).all() for array in [*feeds[0].values(), *values]):
            second = None if node.op_type in ONLY_FINITE else by_reference(model, feeds[0])
            require(second and all(close(a, b, 1e-5) for a, b in zip(second, values, strict=True)))
        jumps = node.op_type in JUMPS and operands[0].value.dtype == np.float32
        self.unfit_for_fp16 += [t for t in results if jumps or not close(t.half, t.value, 3e-3)]
        return results

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Takes back all that was added, if a node is unfit."""
        lists: list[list[Any]] = [self.nodes, self.inputs, self.constants, self.results]
        lists += [self.side_outputs, self.unfit_for_fp16]
        lengths = [len(items) for items in lists]
        try:
            yield
        except Unfit:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]

    def wrap(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def model(self, outputs: list[Tensor]) -> onnx.ModelProto:
        constants = [numpy_helper.from_array(tensor.value, tensor.name) for tensor in self.constants]
        ports = [[port(tensor) for tensor in tensors] for tensors in (self.inputs, outputs)]
        return self.wrap(helper.make_graph(self.nodes, "random", ports[0], ports[1], constants))
