"""use_sample.py DIR: the Python side of samples::with_state. The mock GPU's memory is the host's."""

import sys

import numpy as np
import smelt
from smelt import _flags


class OnGpu:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = {**array.__array_interface__, "stream": None}


def refusal(action):
    try:
        action()
    except (RuntimeError, ValueError) as error:
        return str(error)
    raise AssertionError("it was not refused")


compiled = smelt.CompiledModel(sys.argv[1])
state = compiled.state()
assert compiled(np.float32([1, 2]), state=state).tolist() == [1, 2]
assert (state.length, state.shape("gain"), state.read("sum")) == (2, (2, 0), 3)
state.write("sum", 0.5)
state.write("gain", np.float64([[1, 3], [0, 0]])[:, :1])
twin = state.copy()
state.write("gain", OnGpu(np.float32([[2], [0]])))
assert compiled(x=np.float32([3]), state=twin).tolist() == [2.5, 4.5, 6.5]
twin.roll_back(2)

instance = state.model.instance()
variant, (output,) = instance.prepare({"x": (2,)}, state)
y = np.zeros(output.shape, output.dtype)
assert "(4,), not float32 (3,)" in refusal(
    lambda: instance.run_device([OnGpu(y[:2])], [OnGpu(y[:3].copy())], state=state)
)
x = np.float32([5, 6])
instance.run_device([OnGpu(x)], [OnGpu(y)], state=state)
instance.synchronize()
assert (variant, y.tolist(), state.length, twin.length) == (0, [3.5, 6.5, 15.5, 18.5], 4, 2)

assert "needs a state" in refusal(lambda: compiled(x))
assert "1 axes, not 2" in refusal(lambda: compiled(x[None], state=state))
assert "not float64" in refusal(lambda: compiled(np.ones(2), state=state))
assert "past its bound" in refusal(lambda: compiled(np.ones(5, "f"), state=state))
assert "no tensor 'y'" in refusal(lambda: state.read("y"))
assert state.read("cache").tolist() == [1, 2, 5, 6]
state.reset()
assert state.length == 0

flags = _flags.spell({"dim": {"seq": "<=1,8", "batch": 2}, "state": ["a=b", "c*=d*"]}, compiled.folder)
assert flags == ["--dim=seq<=1,8", "--dim=batch=2", "--state=a=b", "--state=c*=d*"], flags
print("the module works")
