"""Opens an axis of a random graph, and runs ONNX Runtime at several lengths of it."""

from collections.abc import Iterator

import numpy as np
import onnx

from graph import Array, Graph, close, session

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

    def runs(self) -> Iterator[tuple[Arrays, Arrays]]:
        """The graph's own length; then the bound and 1, where ONNX Runtime takes those and rounding decides nothing."""
        runtime = session(self.model)
        names = [port.name for port in self.model.graph.output]
        for length in dict.fromkeys((self.extent, self.extent + HEADROOM, 1)):
            inputs = self.inputs_at(length)
            nudged = {name: a * np.float32(1 + 2**-20) if a.dtype == np.float32 else a for name, a in inputs.items()}
            try:
                outputs, others = runtime.run(names, inputs), runtime.run(names, nudged)
            except Exception:  # ONNX Runtime's errors have no narrower base
                continue
            is_finite = all(np.isfinite(array).all() for array in (*inputs.values(), *outputs))
            is_stable = all(close(a, b, 2e-5) for a, b in zip(others, outputs, strict=True))
            if length == self.extent or (is_finite and is_stable):
                yield inputs, dict(zip(names, outputs, strict=True))
