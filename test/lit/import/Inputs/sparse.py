"""Writes x @ w + c with a sparse w and c, in both forms of indices, and three broken ones: sparse.py DIR"""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

folder = Path(sys.argv[1])
folder.mkdir()


def sparse(name, values, indices, shape):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32(values), name), numpy_helper.from_array(np.int64(indices)), shape
    )


def write(name, indices):
    nodes = [
        helper.make_node("Constant", [], ["c"], sparse_value=sparse("", [100], [1], [3])),
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Sum", ["product", "c", "nothing"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(port, TensorProto.FLOAT, [size]) for port, size in (("x", 2), ("y", 3)))
    weights = [sparse("w", [5, 7], indices, [2, 3]), sparse("nothing", [], [], [3])]
    graph = helper.make_graph(nodes, name, [x], [y], sparse_initializer=weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    (folder / f"{name}.onnx").write_bytes(model.SerializeToString())


write("positions", [2, 3])
write("pairs", [[0, 2], [1, 0]])
write("beyond", [2, 6])
write("column", [[0, 3], [1, 0]])
write("few", [2])
np.save(folder / "input_0.npy", np.float32([1, 10]))
np.save(folder / "output_0.npy", np.float32([70, 100, 5]))
