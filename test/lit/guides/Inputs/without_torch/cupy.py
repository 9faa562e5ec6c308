"""As much of CuPy as the chat example uses, for the mock GPU."""

from device_array import DeviceArray


class asarray(DeviceArray):
    def item(self):
        return self.array.item()
