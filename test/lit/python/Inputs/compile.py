import contextlib
import io
import shutil
from pathlib import Path
from unittest import TestCase

import numpy as np
import onnx
import smelt

raises = TestCase().assertRaisesRegex
x = np.ones((3, 4), np.float32)


def save(path, weight):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        net (float[n,4] x, float[4] gain) => (float[n,4] y) { p = MatMul(x, w)  y = Mul(p, gain) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((4, 4), weight, np.float32), "w"))
    Path(path).parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)


def compiled(path, gain=1):
    """The model, and whether the compiler ran."""
    with contextlib.redirect_stderr(io.StringIO()) as said:
        model = smelt.compile(path, x, target="sm_86", precision=None, const={"gain": np.full(4, gain, np.float32)})
    return model, "steps for sm_86" in said.getvalue()


save("a/net.onnx", 1)
first, ran = compiled("a/net.onnx")
assert ran and first.input_names == ["x"] and first.manifest["inputs"][0]["shape"] == [3, 4]
print("examples fix the shapes")

shutil.copytree("a", "-b $HOME")
again, ran = compiled(Path("-b $HOME/net.onnx"))
assert not ran and again.folder == first.folder
print("the same contents come from the cache")

save("c/net.onnx", 2)
assert Path("c/net.onnx").read_bytes() == Path("a/net.onnx").read_bytes()
assert len({first.folder, compiled("c/net.onnx")[0].folder, compiled("a/net.onnx", gain=2)[0].folder}) == 3
print("external data and constants count by their contents")

with raises(smelt.Error, '^input "x" has the open dimension "n"') as caught:
    smelt.compile("a/net.onnx", target="sm_86", progress=False)
assert caught.exception.status == 2
with raises(smelt.Error, "missing.onnx"):
    smelt.compile("missing.onnx", x, target="sm_86", progress=False)
with raises(smelt.Error, "--precison"):
    smelt.compile("a/net.onnx", precison="fp16", progress=False)
with raises(TypeError, r"the inputs \['x', 'gain'\], but there are 1"):
    smelt.compile("a/net.onnx", x)
assert len(list(first.folder.parent.iterdir())) == 3, "a failure leaves nothing"
print("refusals are smelt's own")

with raises(smelt.Error, "no GPU") as caught:
    first(x)
assert caught.exception.status == "no device"
print("a call without a GPU says so")
