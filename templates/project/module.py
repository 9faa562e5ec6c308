"""A model compiled by smelt. This file knows no model: it loads the library of its own name from ../lib.

Usage:
    model = NAME.Model()
    outputs = model.run({"x": array})  # NumPy arrays in, a dict of NumPy arrays out

    instance = model.instance()
    instance.run_device([x], [y])  # GPU arrays of PyTorch, CuPy or Numba, used in place and on their stream
    instance.synchronize()
"""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

NAME = Path(__file__).resolve().stem
_LIBRARY = ctypes.CDLL(str(Path(__file__).resolve().parent.parent / "lib" / f"lib{NAME}.so"))

# In the order of the C API's types. NumPy has no bfloat16, so that is two raw bytes.
_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8"]
_LEGACY_DEFAULT_STREAM = 1  # The array protocols forbid its other name, 0.
_DLPACK_GPU_DEVICES = (2, 3, 13)  # Device, pinned and managed memory.
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 4: "V", 5: "c", 6: "b"}
_NO_STATE = "this model has no state: compile it with --state"

Arrays = Mapping[str, Any] | Sequence[Any]


class _Info(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        *[(field, c_int) for field in ("api_version", "sm", "variant_count", "input_count", "output_count", "cudnn")],
        ("arena_bytes", c_size_t),
    ]


class _TensorInfo(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("name", c_char_p), ("type", c_int), ("rank", c_int), ("shape", POINTER(c_int64))]


class _ModelOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("device", c_int64), ("weights_path", c_char_p)]


class _InstanceOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("arena", c_void_p), ("arena_bytes", c_size_t), ("host_runs", c_int64)]


class _DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        *[(field, c_int) for field in ("device_type", "device_id", "rank")],
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = [("version", c_uint32 * 2), ("owner", c_void_p * 2), ("flags", c_uint64), ("tensor", _DLTensor)]


_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"{NAME}_{name}", _LIBRARY))


_info = _function("get_info", POINTER(_Info))().contents
_find_variant = _function("find_variant", c_int, c_void_p)
_status_name = _function("status_name", c_char_p, c_int)
_model_create = _function("model_create", c_int, c_void_p, c_void_p)
_model_destroy = _function("model_destroy", None, c_void_p)
_model_error = _function("model_error", c_char_p, c_void_p)
_instance_create = _function("instance_create", c_int, c_void_p, c_void_p, c_void_p)
_instance_destroy = _function("instance_destroy", None, c_void_p)
_instance_error = _function("instance_error", c_char_p, c_void_p)
_run_among = _function("run_among", c_int, c_void_p, c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_int)
_run_host = _function("run_host", c_int, c_void_p, c_int, c_void_p, c_void_p, c_void_p)
_synchronize = _function("synchronize", c_int, c_void_p, c_void_p)


class Error(RuntimeError):
    """A failure that the library reported. `status` is its kind, such as "no device"."""

    def __init__(self, status: int, message: bytes) -> None:
        super().__init__(message.decode(errors="replace"))
        self.status: str = _status_name(status).decode()


@dataclass(frozen=True)
class Tensor:
    """A row-major input or output."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def check(self, typestr: str, shape: Sequence[int]) -> None:
        if np.dtype(typestr) != self.dtype or tuple(shape) != self.shape:
            raise ValueError(f"{self.name!r} is {self.dtype} {self.shape}, not {np.dtype(typestr)} {tuple(shape)}")


def _tensor(info: _TensorInfo) -> Tensor:
    name = info.name.decode(errors="surrogateescape")
    return Tensor(name, np.dtype(_DTYPES[info.type]), tuple(info.shape[: info.rank]))


def _tensors(query: str, count: int, variant: int) -> list[Tensor]:
    if not 0 <= variant < _info.variant_count:
        raise ValueError(f"there is no variant {variant}: the model has {_info.variant_count}, numbered from 0")
    get = _function(query, POINTER(_TensorInfo), c_int, c_int)
    return [_tensor(get(variant, index).contents) for index in range(count)]


def inputs(variant: int = 0) -> list[Tensor]:
    return _tensors("get_input", _info.input_count, variant)


def outputs(variant: int = 0) -> list[Tensor]:
    return _tensors("get_output", _info.output_count, variant)


VARIANT_COUNT: int = _info.variant_count
ARENA_BYTES: int = _info.arena_bytes
#: Whether the model has bounded dimensions or state. The shapes of `inputs` and `outputs` are then bounds.
TAKES_TRUE_SHAPES: bool = hasattr(_LIBRARY, f"{NAME}_prepare")
_PORTS = [(inputs(variant), outputs(variant)) for variant in range(VARIANT_COUNT)]


def _in_order(arrays: Arrays, tensors: list[Tensor]) -> list[Any]:
    names = [tensor.name for tensor in tensors]
    if isinstance(arrays, Mapping):
        if set(arrays) != set(names):
            raise ValueError(f"expected the arrays {names}, got {list(arrays)}")
        return [arrays[name] for name in names]
    if not isinstance(arrays, Sequence) or len(arrays) != len(names):
        raise ValueError(f"expected a list or a dict of the arrays {names}")
    return list(arrays)


def find_variant(shapes: Arrays) -> int | None:
    """The smallest variant whose inputs hold these shapes, given by name or in order. A shape of None fits any."""
    extents = []
    for port, shape in zip(_PORTS[0][0], _in_order(shapes, _PORTS[0][0]), strict=True):
        if shape is not None and len(shape) != len(port.shape):
            raise ValueError(f"{port.name!r} has {len(port.shape)} axes, not {len(shape)}")
        extents.append(None if shape is None else np.array(shape, np.int64))
    found = _find_variant(_pointers([0 if array is None else array.ctypes.data for array in extents]))
    return None if found < 0 else int(found)


def exact_variant(shapes: list[tuple[int, ...]]) -> int:
    """The variant with these input shapes. Where there is only one, its ports report a mismatch."""
    taken = [[port.shape for port in ports] for ports, _ in _PORTS]
    if shapes in taken or VARIANT_COUNT == 1:
        return taken.index(shapes) if shapes in taken else 0
    larger = find_variant(shapes)
    hint = "none is large enough" if larger is None else f"the smallest that holds them takes {taken[larger]}"
    raise ValueError(f"no variant takes the shapes {shapes}, and nothing is padded: {hint}")


def _pointers(addresses: list[int]) -> Any:
    return (c_void_p * len(addresses))(*addresses)


def _stream_handle(stream: Any) -> int:
    """Of a stream of PyTorch or CuPy, a ctypes pointer, or an integer."""
    for attribute in ("cuda_stream", "ptr", "value"):
        stream = getattr(stream, attribute, stream)
    return 0 if stream in (None, _LEGACY_DEFAULT_STREAM) else int(stream)


def _array_interface(array: Any) -> Mapping[str, Any] | None:
    """Its __cuda_array_interface__, if it has one. PyTorch's names no stream, and means the current one."""
    interface = getattr(array, "__cuda_array_interface__", None)
    torch = sys.modules.get("torch")
    if interface is not None and "stream" not in interface and torch is not None and isinstance(array, torch.Tensor):
        return {**interface, "stream": _stream_handle(torch.cuda.current_stream(array.device))}
    return interface


def _dlpack_interface(array: Any, name: str, stream: int) -> Mapping[str, Any]:
    """The same from DLPack, whose producer makes the array ready on `stream`. The array keeps its memory."""
    if not hasattr(array, "__dlpack__") or array.__dlpack_device__()[0] not in _DLPACK_GPU_DEVICES:
        raise ValueError(f"the array for {name!r} is not on a GPU, by __cuda_array_interface__ or by DLPack")
    stream = stream or _LEGACY_DEFAULT_STREAM
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = array.__dlpack__(stream=stream)
    kind = _capsule_name(capsule)
    address = _capsule_pointer(capsule, kind)
    if kind == b"dltensor_versioned":
        managed = _DLManagedTensorVersioned.from_address(address)
        if managed.version[0] != 1:
            raise ValueError(f"the array for {name!r} has DLPack version {managed.version[0]}, not 1")
        tensor, read_only = managed.tensor, bool(managed.flags & 1)
    else:
        tensor, read_only = _DLTensor.from_address(address), False
    if tensor.code not in _DLPACK_KINDS or tensor.bits % 8 != 0 or tensor.lanes != 1:
        raise ValueError(f"the array for {name!r} has an unknown type: DLPack's {tensor.code}, of {tensor.bits} bits")
    size, axes = tensor.bits // 8, range(tensor.rank)
    return {
        "typestr": f"{_DLPACK_KINDS[tensor.code]}{size}",
        "shape": tuple(tensor.shape[axis] for axis in axes),
        "strides": tuple(tensor.strides[axis] * size for axis in axes) if tensor.strides else None,
        "data": (tensor.data + tensor.byte_offset, read_only),
    }


def _device_address(interface: Mapping[str, Any], tensor: Tensor, written: bool) -> int:
    tensor.check(interface["typestr"], interface["shape"])
    address, read_only = interface["data"]
    if written and read_only:
        raise ValueError(f"the array for {tensor.name!r} is read-only")
    if interface.get("mask") is not None:
        raise ValueError(f"the array for {tensor.name!r} is masked")
    dense = tensor.dtype.itemsize
    for extent, stride in zip(tensor.shape[::-1], (interface.get("strides") or ())[::-1], strict=False):
        if extent > 1 and stride != dense and 0 not in tensor.shape:
            raise ValueError(f"the array for {tensor.name!r} is not contiguous")
        dense *= extent
    return int(address)


class Instance:
    """An arena, for one thread and one run at a time. It comes from `Model.instance`."""

    def __init__(self, model: c_void_p, arena: Any, host_runs: bool) -> None:
        options = _InstanceOptions(ctypes.sizeof(_InstanceOptions), None, 0, host_runs)
        if arena is not None:
            interface = _array_interface(arena) or _dlpack_interface(arena, "arena", 0)
            whole = Tensor("arena", np.dtype(interface["typestr"]), tuple(interface["shape"]))
            options.arena = _device_address(interface, whole, written=True)
            options.arena_bytes = int(np.prod(whole.shape)) * whole.dtype.itemsize
        self._arena = arena
        self._handle = c_void_p()
        status = _instance_create(model, ctypes.byref(options), ctypes.byref(self._handle))
        weakref.finalize(self, _instance_destroy, self._handle)
        self._check(status)

    def _check(self, status: int) -> None:
        if status != 0:
            raise Error(status, _instance_error(self._handle))

    def _ports(self, shapes: list[tuple[int, ...]], state: State | None) -> tuple[int, list[Tensor], list[Tensor]]:
        if state is not None:
            raise ValueError(_NO_STATE)
        variant = exact_variant(shapes)
        return variant, *_PORTS[variant]

    def prepare(self, shapes: Arrays, state: State | None = None) -> tuple[int, list[Tensor]]:
        """The variant and the outputs of a run on inputs of these shapes. `run_addresses` then takes those shapes."""
        given = [tuple(shape) for shape in _in_order(shapes, _PORTS[0][0])]
        variant, input_ports, output_ports = self._ports(given, state)
        for port, shape in zip(input_ports, given, strict=True):
            port.check(port.dtype.str, shape)
        return variant, output_ports

    def run(self, arrays: Arrays, state: State | None = None) -> dict[str, np.ndarray[Any, Any]]:
        """Runs on NumPy arrays, given by name or in order, and waits for the outputs."""
        given = [np.asarray(array, order="C") for array in _in_order(arrays, _PORTS[0][0])]
        variant, input_ports, output_ports = self._ports([array.shape for array in given], state)
        for port, array in zip(input_ports, given, strict=True):
            port.check(array.dtype.str, array.shape)
        results = [np.empty(port.shape, port.dtype) for port in output_ports]
        pointers = [_pointers([array.ctypes.data for array in side]) for side in (given, results)]
        self._check(_run_host(self._handle, variant, *pointers, None))
        return {port.name: result for port, result in zip(output_ports, self.trimmed(results), strict=True)}

    def trimmed(self, output_arrays: Arrays) -> list[Any]:
        """The part of each output array that the last run filled, once it has been waited for."""
        return _in_order(output_arrays, _PORTS[0][1])

    def seed(self, seed: int) -> None:
        """Sets the seed of the next run's random numbers. Each later run takes the next number."""
        if not hasattr(_LIBRARY, f"{NAME}_set_seed"):
            raise ValueError("this model draws no random numbers")
        self._check(_function("set_seed", c_int, c_void_p, c_uint64)(self._handle, seed))

    def run_device(
        self, input_arrays: Arrays, output_arrays: Arrays, stream: Any = None, state: State | None = None
    ) -> None:
        """Puts a run on a CUDA stream and returns at once. The arrays have __cuda_array_interface__ or DLPack, and must
        live until the run has finished.

        The stream is by default the first array's own. The run follows the work so far on each array's stream, and
        later work there follows the run. DLPack does not tell an array's stream: without `stream`, the run is then
        waited for."""
        arrays = _in_order(input_arrays, _PORTS[0][0]) + _in_order(output_arrays, _PORTS[0][1])
        found = [_array_interface(array) for array in [*arrays, self._arena]]
        theirs = [_stream_handle(each["stream"]) for each in found if each and each.get("stream") is not None]
        handle = _stream_handle(theirs[0] if stream is None and theirs else stream)
        interfaces = [
            interface or _dlpack_interface(array, port.name, handle)
            for interface, array, port in zip(found[:-1], arrays, _PORTS[0][0] + _PORTS[0][1], strict=True)
        ]
        sources, targets = interfaces[: _info.input_count], interfaces[_info.input_count :]
        variant, input_ports, output_ports = self._ports([tuple(source["shape"]) for source in sources], state)
        read = _pointers([_device_address(*pair, written=False) for pair in zip(sources, input_ports, strict=True)])
        written = _pointers([_device_address(*pair, written=True) for pair in zip(targets, output_ports, strict=True)])
        others = list(set(theirs) - {handle})
        self._check(_run_among(self._handle, variant, read, written, handle, _pointers(others), len(others)))
        if stream is None and None in found[:-1]:
            self.synchronize(handle)

    def run_addresses(self, variant: int, inputs: list[int], outputs: list[int], stream: int) -> None:
        """The quickest way to put a run on a stream: by GPU addresses, whose arrays the caller has checked."""
        self._check(_run_among(self._handle, variant, _pointers(inputs), _pointers(outputs), stream, None, 0))

    def synchronize(self, stream: Any = 0) -> None:
        """Waits for the stream and for the last `run_device`, and raises if a run has gone wrong."""
        self._check(_synchronize(self._handle, _stream_handle(stream)))


class Model:
    """The weights on one GPU: by default the current one."""

    def __init__(self, device: int = -1, weights: str | os.PathLike[str] | None = None) -> None:
        options = _ModelOptions(ctypes.sizeof(_ModelOptions), device, None if weights is None else os.fsencode(weights))
        self._handle = c_void_p()
        self._own_instance: Instance | None = None
        status = _model_create(ctypes.byref(options), ctypes.byref(self._handle))
        weakref.finalize(self, _model_destroy, self._handle)
        if status != 0:
            raise Error(status, _model_error(self._handle))

    def instance(self, arena: Any = None, host_runs: bool = False) -> Instance:
        """`arena` is a GPU array of at least ARENA_BYTES to work in. `Instance.run` needs `host_runs`."""
        return (_BoundedInstance if TAKES_TRUE_SHAPES else Instance)(self._handle, arena, host_runs)

    def state(self) -> State:
        """A new state, reset, for any instance of this model."""
        if not TAKES_TRUE_SHAPES or not states():
            raise ValueError(_NO_STATE)
        return State(self)

    def run(self, arrays: Arrays, state: State | None = None) -> dict[str, np.ndarray[Any, Any]]:
        """`Instance.run` on an instance that the model keeps for the purpose, so for one thread at a time."""
        if self._own_instance is None:
            self._own_instance = self.instance(host_runs=True)
        return self._own_instance.run(arrays, state)


# Bounded dimensions and state. The module of a model with neither ends before this line.

_prepare = _function("prepare", c_int, c_void_p, c_void_p, c_void_p, c_void_p)
_get_output_shape = _function("get_output_shape", POINTER(c_int64), c_void_p, c_int)
_get_state = _function("get_state", POINTER(_TensorInfo), c_int)
_state_create = _function("state_create", c_int, c_void_p, c_void_p)
_state_destroy = _function("state_destroy", None, c_void_p)
_state_error = _function("state_error", c_char_p, c_void_p)
_state_reset = _function("state_reset", c_int, c_void_p, c_void_p)
_state_copy = _function("state_copy", c_int, c_void_p, c_void_p, c_void_p)
_state_length = _function("state_length", c_int64, c_void_p)
_state_roll_back = _function("state_roll_back", c_int, c_void_p, c_int64)
_state_shape = _function("state_shape", POINTER(c_int64), c_void_p, c_int)
_state_write = _function("state_write", c_int, c_void_p, c_int, c_void_p, c_void_p, c_void_p)
_state_read = _function("state_read", c_int, c_void_p, c_int, c_void_p, c_void_p)


def states() -> list[Tensor]:
    """The tensors of a state. Their shapes are the capacities."""
    found: list[Tensor] = []
    while info := _get_state(len(found)):
        found.append(_tensor(info.contents))
    return found


_STATES = {tensor.name: (index, tensor) for index, tensor in enumerate(states())}


def _extents(tensor: Tensor, shape: Sequence[int]) -> Any:
    if len(shape) != len(tensor.shape):
        raise ValueError(f"{tensor.name!r} has {len(tensor.shape)} axes, not {len(shape)}")
    return (c_int64 * len(shape))(*shape)


def _in_shape(tensor: Tensor, extents: Any) -> Tensor:
    return Tensor(tensor.name, tensor.dtype, tuple(extents[: len(tensor.shape)]) if tensor.shape else ())


def _rounded(array: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Floats in another float type. Any other array stays as it is."""
    if array.dtype.kind != "f" or dtype.kind not in "fV":
        return array
    if dtype.kind == "f":
        return array.astype(dtype, copy=False)
    bits = array.astype(np.float32).view(np.uint32).astype(np.uint64)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, nearest_even).astype(np.uint16).view(dtype)


class State:
    """What runs carry on, such as the cache of one conversation. It comes from `Model.state`.

    It serves one thread at a time. Its uses happen in the order of their calls, whichever streams they are on.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._handle = c_void_p()
        status = _state_create(model._handle, ctypes.byref(self._handle))
        weakref.finalize(self, _state_destroy, self._handle)
        self._check(status)

    def _check(self, status: int) -> None:
        if status != 0:
            raise Error(status, _state_error(self._handle))

    def _find(self, name: str) -> tuple[int, Tensor]:
        if name not in _STATES:
            raise ValueError(f"the state has no tensor {name!r}, but {list(_STATES)}")
        index, tensor = _STATES[name]
        return index, _in_shape(tensor, _state_shape(self._handle, index))

    @property
    def length(self) -> int | None:
        """The extent of the axis that runs append to, if there is one."""
        length = int(_state_length(self._handle))
        return None if length < 0 else length

    def shape(self, name: str) -> tuple[int, ...]:
        return self._find(name)[1].shape

    def reset(self) -> None:
        """Makes it as new: zeros, and empty along the dimensions that a run's inputs do not give."""
        self._check(_state_reset(self._handle, None))

    def copy(self, to: State | None = None) -> State:
        """Gives a new state that is the same, or makes `to` so."""
        to = State(self.model) if to is None else to
        to._check(_state_copy(to._handle, self._handle, None))
        return to

    def roll_back(self, length: int) -> None:
        """Forgets what runs have appended past `length`."""
        self._check(_state_roll_back(self._handle, length))

    def read(self, name: str) -> np.ndarray[Any, Any]:
        index, tensor = self._find(name)
        array = np.empty(tensor.shape, tensor.dtype)
        self._check(_state_read(self._handle, index, array.ctypes.data, None))
        return array

    def write(self, name: str, array: Any) -> None:
        """Sets a tensor and its shape, and waits. Floats on the host are converted; a GPU array needs its type."""
        index, tensor = self._find(name)
        is_on_gpu = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_GPU_DEVICES
        interface = _array_interface(array) or (_dlpack_interface(array, name, 0) if is_on_gpu else None)
        if interface is None:
            array = np.asarray(_rounded(np.asarray(array), tensor.dtype), order="C")
            interface = array.__array_interface__
        shape = tuple(interface["shape"])
        address = _device_address(interface, Tensor(name, tensor.dtype, shape), written=False)
        stream = _stream_handle(interface.get("stream"))
        self._check(_state_write(self._handle, index, _extents(tensor, shape), address, stream))


class _BoundedInstance(Instance):
    _output_ports: Sequence[Tensor] = _PORTS[0][1]

    def trimmed(self, output_arrays: Arrays) -> list[Any]:
        arrays = _in_order(output_arrays, _PORTS[0][1])
        for index, port in enumerate(self._output_ports):
            extents = _get_output_shape(self._handle, index)
            if extents and (shape := _in_shape(port, extents).shape) != tuple(arrays[index].shape):
                arrays[index] = arrays[index].reshape(-1)[: int(np.prod(shape))].reshape(shape)
        return arrays

    def _ports(self, shapes: list[tuple[int, ...]], state: State | None) -> tuple[int, list[Tensor], list[Tensor]]:
        if (state is None) == bool(_STATES):
            raise ValueError("this model needs a state: pass state=model.state()" if _STATES else _NO_STATE)
        input_ports = _PORTS[0][0]
        extents = [_extents(*pair) for pair in zip(input_ports, shapes, strict=True)]
        variant = c_int()
        given = _pointers([ctypes.addressof(each) for each in extents])
        self._check(_prepare(self._handle, None if state is None else state._handle, given, ctypes.byref(variant)))
        output_ports = self._output_ports = _PORTS[variant.value][1]
        return (
            variant.value,
            [_in_shape(*pair) for pair in zip(input_ports, shapes, strict=True)],
            [_in_shape(port, _get_output_shape(self._handle, index)) for index, port in enumerate(output_ports)],
        )
