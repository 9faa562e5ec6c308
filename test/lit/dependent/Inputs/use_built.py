"""Checks the Python modules of `selection`, `halving` and `noise`, which are built in this folder."""

import numpy as np
import smelt

selection = smelt.CompiledModel("selection")
for count in (140, 0, 5, 1):
    x = np.where(np.arange(140) < count, 2, -1).astype(np.float32).reshape(7, 20)
    where, picked, *_ = selection(x)
    np.testing.assert_array_equal(where, np.array(np.nonzero(x > 0)), strict=True)
    np.testing.assert_array_equal(picked, x[x > 0], strict=True)
print("outputs have their true shapes")

halving = smelt.CompiledModel("halving")
try:
    halving(np.float32([0, 33, 0]))
except smelt.Error as error:
    print(error.status, error, sep=": ")
assert halving(np.float32([0, 3, 0]))[1] == 2

noise = smelt.CompiledModel("noise")
odds = np.float32([[0.1, 0.3, 0.6]])
noise.seed(7)
first, second = noise(odds), noise(odds)
noise.seed(8)
assert all(map(np.array_equal, second, noise(odds))) and not any(map(np.array_equal, first, second))
normal, other, uniform, coin, die = first
# Each limit is about five standard errors.
assert abs(normal.mean() - 2) < 0.2 and abs(normal.std() - 3) < 0.14 and abs((np.abs(other) < 1).mean() - 0.6827) < 0.03
for a, b in ((normal, other), (normal, second[0]), (normal[1:], normal[:-1]), (uniform[1:], uniform[:-1])):
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.065
assert uniform.min() >= -1 and uniform.max() < 3 and np.abs(np.histogram(uniform, 4)[0] - 1500).max() < 170
np.testing.assert_allclose(coin.mean(axis=0), odds[0], atol=0.055)
np.testing.assert_allclose(np.bincount(die[0]) / die.size, odds[0], atol=0.032)
np.save("odds", odds)
np.save("normal", normal)
print("random tensors follow their seed and their distributions")
