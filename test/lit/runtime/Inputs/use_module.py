"""The generated Python module of the native sample, on the mock."""

import re

import first
import numpy as np
from device_array import DeviceArray


def refuses(kind, message, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        assert re.search(message, str(error)), error
        return error
    raise AssertionError(f"nothing said {message}")


x, i = np.arange(8, dtype=np.float32).reshape(2, 4), np.array([7, 0, 1, 4])
expected = [72, 2, 6, 30]
assert first.inputs() == [first.Tensor("x", x.dtype, (2, 4)), first.Tensor("i", i.dtype, (4,))]

model = first.Model()
assert model.run({"i": i, "x": np.asfortranarray(x)})["y"].tolist() == expected
refuses(ValueError, r"'x' is float32 \(2, 4\), not float64 \(2, 4\)", model.run, [x.astype(float), i])
refuses(ValueError, "not >f4", model.run, [x.astype(">f4"), i])
refuses(ValueError, "expected the arrays", model.run, {"x": x})
assert refuses(first.Error, "out of range", model.run, [x, i + 1]).status == "index out of range"
assert refuses(first.Error, "cannot read absent", first.Model, -1, "absent").status == "bad weights"

instance = model.instance(arena=DeviceArray(np.zeros(first.ARENA_BYTES, np.uint8)))
del model
sources, y = [DeviceArray(x), DeviceArray(i)], DeviceArray(np.zeros(4, np.float32))
instance.run_device(sources, {"y": y})
instance.synchronize()
assert y.array.tolist() == expected
refuses(ValueError, "not contiguous", instance.run_device, [DeviceArray(x, strides=(4, 8)), sources[1]], [y])
refuses(ValueError, "read-only", instance.run_device, sources, [DeviceArray(y.array, data=(256, True))])
refuses(ValueError, "'x' is not on a GPU", instance.run_device, [x, sources[1]], [y])
refuses(ValueError, "masked", instance.run_device, sources, [DeviceArray(y.array, mask=y)])
print("the module works")
