"""contexts.py NAME FOLDER DRIVER: a program of the driver API, whose contexts no call of the C API may change.

The model takes floats and 64-bit indices, and has one output.
"""

import ctypes
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np

name, folder, driver_path = sys.argv[1:]
driver = ctypes.CDLL(driver_path)
library = ctypes.CDLL(f"{folder}/lib/lib{name}.so")
sys.path.insert(0, f"{folder}/python")
module = importlib.import_module(name)
INVALID_ARGUMENT, BAD_WEIGHTS = 1, 3


def cuda(function, *arguments):
    status = getattr(driver, function)(*arguments)
    assert status == 0, f"{function} gave {status}"


def made_by(function, *arguments):
    result = c_void_p()
    cuda(function, byref(result), *arguments)
    return result


def current():
    return made_by("cuCtxGetCurrent").value


def has_primary():
    flags, active = c_int(), c_int()
    cuda("cuDevicePrimaryCtxGetState", 0, byref(flags), byref(active))
    return active.value != 0


def call(function, *arguments, gives=0):
    """A call of the C API. With `gives` None, its result is no status."""
    before = current()
    status = getattr(library, f"{name}_{function}")(*arguments)
    assert current() == before, f"{function} changed the context from {before} to {current()}"
    assert gives in (None, status), f"{function} gave {status}"


def pointers(values):
    return (c_void_p * len(values))(*values)


def use_model(home):
    """Makes every call. `home` is the context that the model should live in, and that owns the buffers."""

    def at_home(function, *arguments):
        cuda("cuCtxPushCurrent_v2", home)
        cuda(function, *arguments)
        made_by("cuCtxPopCurrent_v2")

    def on_device(array):
        address = c_void_p()
        at_home("cuMemAlloc_v2", byref(address), c_size_t(array.nbytes))
        copy(address.value, array.ctypes.data, array.nbytes)
        return address.value

    def copy(to, source, size):
        at_home("cuMemcpyAsync", c_void_p(to), c_void_p(source), c_size_t(size), stream)
        at_home("cuStreamSynchronize", stream)

    stream, other, model, instance = c_void_p(), c_void_p(), c_void_p(), c_void_p()
    call("get_info", gives=None)
    call("model_create", (c_int64 * 5)(40, -1, 0, ctypes.addressof(stream), 8), byref(model), gives=BAD_WEIGHTS)
    call("model_destroy", model, gives=None)
    call("model_create", None, byref(model))
    call("instance_create", model, (c_int64 * 4)(32, 1, 0, 0), byref(instance), gives=INVALID_ARGUMENT)
    call("instance_destroy", instance, gives=None)
    call("instance_create", model, (c_int64 * 4)(32, 0, 0, 1), byref(instance))

    for each in (stream, other):
        at_home("cuStreamCreate", byref(each), 1)
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(1, 4, port.shape).astype(port.dtype) for port in module.inputs()]
    expected = np.zeros(module.outputs()[0].shape, np.float32)
    host = pointers([array.ctypes.data for array in arrays]), pointers([expected.ctypes.data])
    call("run_host", instance, 0, *host, stream)
    call("run_host", instance, 9, *host, stream, gives=INVALID_ARGUMENT)
    assert np.isfinite(expected).all() and expected.any()

    inputs = pointers([on_device(array) for array in arrays])

    def run_all():
        for function, more in (("run", ()), ("enqueue", ()), ("run_among", (byref(other), 1))):
            found = np.zeros_like(expected)
            output = on_device(found)
            call(function, instance, 0, inputs, pointers([output]), stream, *more)
            call("synchronize", instance, stream)
            copy(found.ctypes.data, output, found.nbytes)
            assert np.array_equal(found, expected), function

    run_all()
    call("model_destroy", model, gives=None)
    with ThreadPoolExecutor(1) as bare_thread:
        bare_thread.submit(run_all).result()
        bare_thread.submit(call, "instance_destroy", instance, gives=None).result()
        assert bare_thread.submit(current).result() is None
    return expected


cuda("cuInit", 0)
own = made_by("cuCtxCreate_v2", 0, 0)
in_own = use_model(own)
assert made_by("cuCtxPopCurrent_v2").value == own.value and current() is None
print("the caller's context is current after every call")
print("there is a primary context" if has_primary() else "there is no primary context")

in_primary = use_model(made_by("cuDevicePrimaryCtxRetain", 0))
assert current() is None and np.array_equal(in_own, in_primary)
print("a thread without a context has none after every call")
