"""A GPU array for the mock, whose device memory is host memory."""

import numpy as np


class DeviceArray:
    def __init__(self, values, **overrides):
        storage = np.zeros(values.nbytes + 256, np.uint8)
        start = -storage.ctypes.data % 256
        self.array = storage[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
        self.array[...] = values
        self.__cuda_array_interface__ = self.array.__array_interface__ | overrides
