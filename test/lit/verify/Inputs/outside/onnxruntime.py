"""As much of ONNX Runtime as against.onnxtxt needs."""

import os
from types import SimpleNamespace


class SessionOptions(dict):
    add_session_config_entry = dict.__setitem__


class InferenceSession:
    def __init__(self, model, options, providers):
        if os.environ.get("OPINION") == "none":
            raise RuntimeError("no opinion")
        assert options["session.x64quantprecision"] == "1"

    def get_inputs(self):
        return [SimpleNamespace(name="gain", type="tensor(float)", shape=[3])]

    def run(self, names, inputs):
        assert inputs["gain"].shape == (3,) and inputs["gain"].dtype == "float32"
        return [inputs["x"] * inputs["gain"], inputs["x"] * (1 if os.environ.get("OPINION") == "wrong" else -1)]
