"""Opens axes of a random graph, and runs ONNX Runtime at several lengths of them."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx

from graph import Array, Graph, by_reference, close, session

HEADROOM = 3
Arrays = dict[str, Array]
Lengths = tuple[int, ...]


class Opened:
    """Some axes of the first input are the dimensions. Another input has the first where its extent is the same."""

    def __init__(self, g: Graph, model: onnx.ModelProto, axes: list[int]) -> None:
        self.model = model
        self.inputs = {tensor.name: tensor.value for tensor in g.inputs}
        first = g.inputs[0]
        self.extents = tuple(first.shape[axis] for axis in axes)
        self.bounds = tuple(extent + HEADROOM for extent in self.extents)
        self.mixed = tuple(g.between(1, bound) for bound in self.bounds)
        self.flags = [f"--dim=n{dimension}<={bound}" for dimension, bound in enumerate(self.bounds)]
        self.dimensions = {first.name: {axis: dimension for dimension, axis in enumerate(axes)}}
        for tensor in g.inputs[1:]:
            alike = [axis for axis, extent in enumerate(tensor.shape) if extent == self.extents[0] > 1]
            self.dimensions[tensor.name] = dict.fromkeys(alike[:1], 0)
        for port in model.graph.input:
            for axis, dimension in self.dimensions[port.name].items():
                port.type.tensor_type.shape.dim[axis].dim_param = f"n{dimension}"
        for port in model.graph.output:
            port.type.tensor_type.ClearField("shape")

    def inputs_at(self, lengths: Lengths) -> Arrays:
        inputs = dict(self.inputs)
        for name, dimensions in self.dimensions.items():
            for axis, dimension in dimensions.items():
                inputs[name] = inputs[name].take(np.arange(lengths[dimension]) % self.extents[dimension], axis)
        return inputs

    def outputs_at(self, lengths: Lengths) -> Arrays | None:
        """Nothing at a new length where an infinity, a NaN or rounding decides a result."""
        runtime, names = session(self.model), [port.name for port in self.model.graph.output]
        inputs = self.inputs_at(lengths)
        nudged = {name: a * np.float32(1 + 2**-20) if a.dtype == np.float32 else a for name, a in inputs.items()}
        outputs, others = runtime.run(names, inputs), runtime.run(names, nudged)
        is_finite = all(np.isfinite(array).all() for array in (*inputs.values(), *outputs))
        is_stable = all(close(a, b, 2e-5) for a, b in zip(others, outputs, strict=True))
        if 0 in lengths:  # ONNX Runtime's reductions give an empty tensor back as it is.
            others = by_reference(self.model, inputs)
            is_stable = others is not None and all(close(a, b, 2e-5) for a, b in zip(others, outputs, strict=True))
        return dict(zip(names, outputs, strict=True)) if lengths == self.extents or (is_finite and is_stable) else None

    def runs(self) -> Iterator[tuple[Arrays, Arrays]]:
        """At the graph's own lengths, the bounds, others, 1 and 0, where ONNX Runtime takes those. Some crash it."""
        ones = (1,) * len(self.extents)
        for lengths in dict.fromkeys((self.extents, self.bounds, self.mixed, ones, (*self.extents[:-1], 0))):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                job = child.submit(self.outputs_at, lengths)
                if job.exception() is None and (outputs := job.result()):
                    yield self.inputs_at(lengths), outputs
