"""use_picture.py DIR checks a build of picture.onnxtxt against NumPy, at several shapes."""

import sys

import numpy as np
import smelt

model = smelt.CompiledModel(sys.argv[1])
random = np.random.default_rng(0)
for batch, height, width in ((3, 20, 24), (1, 2, 2), (2, 7, 9), (3, 8, 5), (1, 19, 24), (0, 4, 4), (2, 9, 3)):
    x = random.normal(size=(batch, 4, height, width)).astype(np.float32)
    rows, columns = height // 2, width // 2
    wanted = x[:, :, : 2 * rows, : 2 * columns].reshape(batch, 4, rows, 2, columns, 2).max((3, 5))
    pooled, mean = model(x)
    np.testing.assert_array_equal(pooled, wanted, strict=True)
    np.testing.assert_allclose(mean, wanted.mean((2, 3)), atol=1e-5)

instance = model.module.Model().instance()
variant, outputs = instance.prepare([(2, 4, 7, 9)])
assert (variant, [output.shape for output in outputs]) == (0, [(2, 4, 3, 4), (2, 4)])
assert instance.prepare({"x": (2, 4, 9, 9)})[0] == 1
try:
    model(np.zeros((1, 4, 21, 4), np.float32))
except smelt.Error as error:
    print(error.status, error, sep=": ")
