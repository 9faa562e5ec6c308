import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import TestCase

import numpy as np
import smelt

raises = TestCase().assertRaisesRegex
model = smelt.CompiledModel(sys.argv[1])
x = np.arange(12, dtype=np.float32).reshape(3, 4)
i = np.array([3, 0, 1, 2])

assert model(x[1:2], i).tolist() == [36, 6, 14, 24]
assert model(i=i, x=np.asfortranarray(x[:2])).tolist() == [20, 2, 6, 12]
with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(lambda k: model(x[:1] + k, i=i)[1], range(64))) == [k + 2 for k in range(64)]

with raises(TypeError, r"takes the inputs \['x', 'i'\]"):
    model(x[:1])
with raises(ValueError, "none is large enough"):
    model(x, i)
with raises(ValueError, "'x' is float32"):
    model(x[:1].astype(np.float64), i)
with raises(smelt.Error, "index"):
    model(x[:1], i + 100)
print("calls work")
