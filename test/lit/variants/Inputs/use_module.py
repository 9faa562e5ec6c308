"""The generated Python module of the sample with two variants, on the mock."""

import net
import numpy as np

x, i = np.arange(8, dtype=np.float32).reshape(2, 4), np.array([3, 0, 1, 2])
assert [net.inputs(variant)[0].shape for variant in range(net.VARIANT_COUNT)] == [(1, 4), (2, 4)]
assert [net.find_variant([(rows, 3), None]) for rows in (1, 2, 3)] == [0, 1, None]
assert net.find_variant({"x": None, "i": (4,)}) == 0

model = net.Model()
for _ in range(2):
    assert model.run([x[1:], i])["y"].tolist() == [36, 6, 14, 24]
    assert model.run([x, i + 4])["y"].tolist() == [72, 30, 42, 56]
for shape in ((2, 3), (3, 4), (8,)):
    try:
        model.run([np.zeros(shape, np.float32), i])
    except ValueError as error:
        print(error)
