"""Opens an axis of a random graph, and runs ONNX Runtime at several lengths of it."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx

from graph import Array, Graph, by_reference, close, session

DIMENSION = "n"
HEADROOM = 3
Arrays = dict[str, Array]


class Opened:
    """An axis of the first input is the dimension, and so is each axis of another input that has its extent."""

    def __init__(self, g: Graph, model: onnx.ModelProto) -> None:
        self.model = model
        self.inputs = {tensor.name: tensor.value for tensor in g.inputs}
        first = g.inputs[0]
        axis = g.pick(0, *range(first.rank))
        self.extent = first.shape[axis]
        self.flags = [f"--dim={DIMENSION}<={self.extent + HEADROOM}"]
        self.axes = {first.name: [axis]}
        for tensor in g.inputs[1:]:
            self.axes[tensor.name] = [i for i, extent in enumerate(tensor.shape) if extent == self.extent > 1][:1]
        for port in model.graph.input:
            for index in self.axes[port.name]:
                port.type.tensor_type.shape.dim[index].dim_param = DIMENSION
        for port in model.graph.output:
            port.type.tensor_type.ClearField("shape")

    def inputs_at(self, length: int) -> Arrays:
        inputs = dict(self.inputs)
        for name, axes in self.axes.items():
            for axis in axes:
                inputs[name] = inputs[name].take(np.arange(length) % self.extent, axis)
        return inputs

    def outputs_at(self, length: int) -> Arrays | None:
        """Nothing at a new length where an infinity, a NaN or rounding decides a result."""
        runtime, names = session(self.model), [port.name for port in self.model.graph.output]
        inputs = self.inputs_at(length)
        nudged = {name: a * np.float32(1 + 2**-20) if a.dtype == np.float32 else a for name, a in inputs.items()}
        outputs, others = runtime.run(names, inputs), runtime.run(names, nudged)
        is_finite = all(np.isfinite(array).all() for array in (*inputs.values(), *outputs))
        is_stable = all(close(a, b, 2e-5) for a, b in zip(others, outputs, strict=True))
        if length == 0:  # ONNX Runtime's reductions give an empty tensor back as it is.
            others = by_reference(self.model, inputs)
            is_stable = others is not None and all(close(a, b, 2e-5) for a, b in zip(others, outputs, strict=True))
        return dict(zip(names, outputs, strict=True)) if length == self.extent or (is_finite and is_stable) else None

    def runs(self) -> Iterator[tuple[Arrays, Arrays]]:
        """At the graph's own length, the bound, 1 and 0, where ONNX Runtime takes those. Some shapes crash it."""
        for length in dict.fromkeys((self.extent, self.extent + HEADROOM, 1, 0)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                job = child.submit(self.outputs_at, length)
                if job.exception() is None and (outputs := job.result()):
                    yield self.inputs_at(length), outputs
