"""A compiled folder as a function."""

import importlib.util
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from smelt._command import Error

# The runtime reads and writes the caller's buffers in accesses of this many bytes.
_ALIGNMENT = 16


class CompiledModel:
    """Takes the inputs in order or by name, and gives the one output, or a tuple of them, as the same kind of array.

    With GPU arrays of PyTorch or CuPy, the run goes on the current stream and the call returns at once, unless
    the data decides the shape of an output. Threads may
    share the object; their runs take turns. A model with state also takes `state=`, which comes from `state()`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        """`folder` is one that `smelt compile` built."""
        self.folder = Path(folder)
        self.manifest: dict[str, Any] = json.loads((self.folder / "manifest.json").read_text())
        name = self.manifest["name"]
        spec = importlib.util.spec_from_file_location(f"smelt.{name}_{id(self)}", self.folder / "python" / f"{name}.py")
        assert spec is not None and spec.loader is not None
        self.module: Any = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = self.module  # dataclasses look it up
        spec.loader.exec_module(self.module)
        self.input_names: list[str] = [port.name for port in self.module.inputs()]
        self.output_names: list[str] = [port.name for port in self.module.outputs()]
        self._takes_true_shapes = "states" in self.manifest
        variants = self.manifest.get("variants", [])
        self._measures = any("measured_axes" in port for variant in variants for port in variant["outputs"])
        self._next_seed: int | None = None
        self._state_keyword = "state_" if "state" in self.input_names else "state"
        self._lock = threading.Lock()
        self._models: dict[int, Any] = {}  # by device
        self._instances: dict[tuple[int, bool], Any] = {}
        self._torch_plans: dict[Any, tuple[Any, int, list[Any]]] = {}  # by the inputs' shapes, types and devices

    def state(self, device: int = 0) -> Any:
        """A new state on that GPU, reset: a `State` of the generated module."""
        try:
            with self._lock:
                return self._model(device).state()
        except self.module.Error as error:
            raise Error(str(error), error.status) from None

    def seed(self, seed: int) -> None:
        """Sets the seed of the next call's random numbers. Each later call takes the next number."""
        self._next_seed = seed

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        state = named.pop(self._state_keyword, None) if self._takes_true_shapes else None
        arrays = self._in_order(inputs, named) if named or len(inputs) != len(self.input_names) else inputs
        torch = sys.modules.get("torch")
        try:
            with self._lock:
                if torch is not None and arrays and all(isinstance(array, torch.Tensor) for array in arrays):
                    results = self._run_torch(torch, arrays, state)
                elif any(hasattr(array, "__cuda_array_interface__") for array in arrays):
                    results = self._run_cupy(arrays, state)
                else:
                    results = self._run_numpy(arrays, state)
        except self.module.Error as error:
            raise Error(str(error), error.status) from None
        return results[0] if len(results) == 1 else tuple(results)

    def _in_order(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        rest = self.input_names[len(inputs) :]
        if len(inputs) > len(self.input_names) or named.keys() != set(rest):
            raise TypeError(f"the model takes the inputs {self.input_names}, not {len(inputs)} array(s) and {[*named]}")
        return (*inputs, *(named[name] for name in rest))

    def _model(self, device: int) -> Any:
        if device not in self._models:
            self._models[device] = self.module.Model(device)
        return self._models[device]

    def _instance(self, device: int, host_runs: bool) -> Any:
        if (device, host_runs) not in self._instances:
            self._instances[device, host_runs] = self._model(device).instance(host_runs=host_runs)
        return self._instances[device, host_runs]

    def _seeded(self, instance: Any) -> Any:
        if (seed := self._next_seed) is not None:
            self._next_seed = None
            instance.seed(seed)
            self._next_seed = seed + 1
        return instance

    def _finished(self, instance: Any, results: list[Any], stream: Any) -> list[Any]:
        """Only shapes that come from the data make a call wait for its run."""
        if not self._measures:
            return results
        instance.synchronize(stream)
        return list(instance.trimmed(results))

    def _run_numpy(self, arrays: Any, state: Any) -> list[Any]:
        if state is None:  # The modules of older folders take no such argument.
            return list(self._seeded(self._instance(0, host_runs=True)).run(list(arrays)).values())
        device = next((device for device, model in self._models.items() if model is state.model), 0)
        return list(self._seeded(self._instance(device, host_runs=True)).run(list(arrays), state).values())

    def _run_cupy(self, arrays: Any, state: Any) -> list[Any]:
        import cupy

        given = [cupy.ascontiguousarray(cupy.asarray(array)).reshape(array.shape) for array in arrays]
        given = [array.copy() if array.data.ptr % _ALIGNMENT else array for array in given]
        with given[0].device as device:
            instance = self._seeded(self._instance(device.id, host_runs=False))
            shapes = [array.shape for array in given]
            if self._takes_true_shapes:
                ports = instance.prepare(shapes, state)[1]
            else:
                ports = self.module.outputs(self.module.exact_variant(shapes))
            results = [cupy.empty(port.shape, port.dtype) for port in ports]
            instance.run_device(given, results, **({} if state is None else {"state": state}))
            return self._finished(instance, results, 0)

    def _run_torch(self, torch: Any, tensors: Any, state: Any) -> list[Any]:
        key = tuple([(() if self._takes_true_shapes else t.shape, t.dtype, t.device) for t in tensors])
        plan = self._torch_plans.get(key)
        if plan is None:
            if not any(tensor.is_cuda for tensor in tensors):
                arrays = self._run_numpy([t.numpy(force=True) for t in tensors], state)
                return [torch.from_numpy(array) for array in arrays]
            plan = self._torch_plans[key] = self._plan_for_torch(torch, tensors)
        instance, variant, ports = plan
        if self._takes_true_shapes:
            variant, outputs = instance.prepare([tensor.shape for tensor in tensors], state)
            ports = [(output.shape, dtype) for output, (_, dtype) in zip(outputs, ports, strict=True)]
        device = key[0][2]
        given = [
            t
            if t.is_contiguous() and t.data_ptr() % _ALIGNMENT == 0
            else t.clone(memory_format=torch.contiguous_format)
            for t in tensors
        ]
        results = [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in ports]
        stream = torch.cuda.current_stream(device.index).cuda_stream
        addresses = [t.data_ptr() for t in given], [t.data_ptr() for t in results]
        self._seeded(instance).run_addresses(variant, *addresses, stream)
        return self._finished(instance, results, stream)

    def _plan_for_torch(self, torch: Any, tensors: Any) -> tuple[Any, int, list[Any]]:
        """Checks tensors once for all that have the same shapes, types and device."""

        def torch_type(port: Any) -> Any:
            return torch.bfloat16 if port.dtype.kind == "V" else torch.from_numpy(np.empty(0, port.dtype)).dtype

        if len(devices := {str(tensor.device) for tensor in tensors}) > 1:
            raise ValueError(f"the inputs must be on one device, not on {' and '.join(sorted(devices))}")
        is_fixed = not self._takes_true_shapes  # Otherwise each run checks its shapes.
        variant = self.module.exact_variant([tuple(tensor.shape) for tensor in tensors]) if is_fixed else 0
        for port, tensor in zip(self.module.inputs(variant), tensors, strict=True):
            if tensor.dtype != torch_type(port) or (is_fixed and tuple(tensor.shape) != port.shape):
                found = f"{tensor.dtype} {tuple(tensor.shape)}"
                raise ValueError(f"{port.name!r} is {torch_type(port)} {port.shape}, not {found}")
        ports = [(port.shape, torch_type(port)) for port in self.module.outputs(variant)]
        return self._instance(tensors[0].device.index, host_runs=False), variant, ports
