"""mock_streams.py DRIVER: the modules `first` and `second` on the mock, where work waits until something needs it."""

import ctypes
import sys
import threading
import types
from ctypes import byref, c_size_t, c_void_p

import first
import numpy as np
import second
from device_array import DeviceArray

driver = ctypes.CDLL(sys.argv[1])
values, indices, expected = np.arange(8, dtype=np.float32).reshape(2, 4), np.array([7, 0, 1, 4]), [72, 2, 6, 30]
instance = first.Model().instance()


def new_stream():
    stream = c_void_p()
    driver.cuStreamCreate(byref(stream), 1)
    return stream.value


def copy(to, source):
    addresses = c_void_p(to.ctypes.data), c_void_p(source.ctypes.data)
    driver.cuMemcpyAsync(*addresses, c_size_t(to.nbytes), c_void_p(side))


def check(kind, *stream, **interface):
    """The input is right only between two copies on the side stream, and the output is taken straight after the run."""
    zeros, seen = np.zeros_like(values), np.zeros(4, np.float32)
    x, i, y = (kind(array, **interface) for array in (zeros, indices, seen))
    copy(x.array, values)
    instance.run_device([x, i], [y], *stream)
    copy(seen, y.array)
    copy(x.array, zeros)
    assert not x.array.any(), "the host waited"
    driver.cuStreamSynchronize(c_void_p(side))
    assert seen.tolist() == expected, seen


class Tensor(DeviceArray):
    device = "cuda:0"


class Packed:
    """Has NumPy's DLPack, but claims to be on a GPU."""

    def __init__(self, values):
        self.array = DeviceArray(values).array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **options):
        self.stream = stream
        return self.array.__dlpack__(**options)


class OldPacked(Packed):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


side, third = new_stream(), new_stream()
for stream in ((), (0,), (third,), (types.SimpleNamespace(ptr=third),)):
    check(DeviceArray, *stream, stream=side)
print("runs keep the order of the arrays' stream")

streams = {"cuda:0": types.SimpleNamespace(cuda_stream=side)}
sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor, cuda=types.SimpleNamespace(current_stream=streams.get))
check(Tensor)
check(Tensor, third)
print("a tensor's stream is PyTorch's current one")

for kind in (Packed, OldPacked):
    check(kind, side)
    x, i, y = map(kind, (values, indices, np.zeros(4, np.float32)))
    instance.run_device([x, i], [y])
    assert y.array.tolist() == expected and y.stream == 1
print("DLPack works, and is waited for without a stream")

runs = [[DeviceArray(a, stream=s) for a in (values, indices, np.zeros(4, np.float32))] for s in (side, third)]
for x, i, y in runs:
    instance.run_device([x, i], [y])
instance.synchronize()
assert [y.array.tolist() for _, _, y in runs] == [expected] * 2
print("runs on several streams follow each other, and synchronize waits for them")

model, doomed = first.Model(), second.Model().instance()
creation, overlaps = threading.Thread(target=model.instance), []


@ctypes.CFUNCTYPE(None)
def on_destroy():
    if not overlaps:
        creation.start()
        creation.join(0.3)
        overlaps.append(not creation.is_alive())


c_void_p.in_dll(ctypes.CDLL("libcudnn.so.9"), "mock_on_destroy").value = ctypes.cast(on_destroy, c_void_p).value
del doomed
creation.join()
assert overlaps == [False]
print("one library captures no graph while another destroys a cuDNN handle")
