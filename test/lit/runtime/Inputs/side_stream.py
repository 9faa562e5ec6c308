"""side_stream.py torch|cupy: the module `net` runs on that library's arrays, in the order of their stream."""

import ctypes
import importlib
import sys
from ctypes import c_void_p

import net
import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
library = importlib.import_module(sys.argv[1])
is_torch = sys.argv[1] == "torch"
NOT_READY = 600


def upload(array):
    return library.from_numpy(array).cuda() if is_torch else library.asarray(array)


def download(array):
    return array.cpu().numpy() if is_torch else array.get()


def new_stream():
    """Neither kind is ordered with the default stream."""
    return library.cuda.Stream() if is_torch else library.cuda.Stream(non_blocking=True)


def using(stream):
    return library.cuda.stream(stream) if is_torch else stream


def handle(stream):
    return c_void_p(stream.cuda_stream if is_torch else stream.ptr)


def hold(stream, seconds):
    sleep = ctypes.cast(ctypes.CDLL(None).usleep, c_void_p)
    assert driver.cuLaunchHostFunc(handle(stream), sleep, c_void_p(int(seconds * 1e6))) == 0


def finish():
    assert driver.cuCtxSynchronize() == 0


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


model = net.Model()
instance = model.instance()
values = np.random.default_rng(0).normal(size=net.inputs()[0].shape).astype(np.float32)
indices = np.array([7, 0, 63, 4])
expected = model.run([values, indices])["y"]
assert expected.any()
real, zeros, i, blank = map(upload, (values, np.zeros_like(values), indices, np.zeros_like(expected)))
x, y, seen = map(upload, (np.zeros_like(values), np.zeros_like(expected), np.zeros_like(expected)))
side, third = new_stream(), new_stream()


def check(title, run, busy=None, waits=False):
    """The input is right only between two copies on the side stream, and the output is taken straight after the run."""
    for seconds in (0, 0.5):  # Loading a kernel may wait for the device, so the first round only warms up.
        y[...], seen[...] = blank, blank
        finish()
        with using(side):
            hold(side, seconds)
            if busy is not None:
                hold(busy, 2 * seconds)
            x[...] = real
            run()
            seen[...] = y
            x[...] = zeros
        is_pending = driver.cuStreamQuery(handle(side)) == NOT_READY
        finish()
    assert is_pending or waits, f"{title}: the host waited"
    assert np.array_equal(download(seen), expected), f"{title}: wrong results"
    print(title)


check("on the arrays' stream", lambda: instance.run_device([x, i], [y]))
check("on an idle stream", lambda: instance.run_device([x, i], [y], handle(third).value))
check("on a busy stream", lambda: instance.run_device([x, i], [y], third), busy=third)
check("on stream 0", lambda: instance.run_device([x, i], [y], 0))
packed = [OnlyDLPack(x), OnlyDLPack(i)], [OnlyDLPack(y)]
check("by DLPack", lambda: instance.run_device(*packed, side))
check("by DLPack without a stream", lambda: instance.run_device(*packed), waits=True)

x[...], y[...] = real, blank
finish()
with using(side):
    hold(side, 0.3)
    instance.run_device([x, i], [y])
instance.synchronize()
assert np.array_equal(download(y), expected)
print("synchronize waits for the run")

if is_torch:
    graph = library.cuda.CUDAGraph()
    with library.cuda.graph(graph):
        instance.run_device([x, i], [y])
    check("in PyTorch's graph", graph.replay)
    instance.synchronize()
