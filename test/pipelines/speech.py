"""Published speech synthesisers, and ONNX Runtime's sound for a given noise."""

import json
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

from checks import Arrays

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"
PIPER_FRAMES = 640
SENTENCES = (
    "həlˈoʊ.",
    "ðə kˈɛtəl ɪz ɔːn ðə stˈoʊv.",
    "ɐ smˈɔːl lˈaɪbɹɛɹi tˈɜːnz ðiːz fˈoʊniːmz ˌɪntʊ sˈaʊnd, wɪð nˈoʊ fɹˈeɪmwɜːk bɪhˈaɪnd ɪt.",
)


def fetch(source: tuple[str, str], suffix: str = "") -> Path:
    return Path(hf_hub_download(source[0], source[1] + suffix))


def piper_inputs(model: onnx.ModelProto) -> list[Arrays]:
    """The second noise is as long as the sound, so it is given for the bound."""
    numbers = json.loads(fetch(PIPER, ".json").read_text())["phoneme_id_map"]
    first, second = (node.output[0] for node in model.graph.node if node.op_type == "RandomNormalLike")
    random = np.random.default_rng(0)
    samples = []
    for sentence in SENTENCES:
        ids = [number for symbol in "^" + sentence for number in numbers[symbol] + numbers["_"]] + numbers["$"]
        samples.append(
            {
                "input": np.array([ids]),
                "input_lengths": np.array([len(ids)]),
                "scales": np.array([0.667, 1.0, 0.8], np.float32),
                first: random.standard_normal((1, 2, len(ids)), np.float32),
                second: random.standard_normal((1, 192, PIPER_FRAMES), np.float32),
            }
        )
    return samples


def with_noise_as_inputs(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each RandomNormalLike becomes the corner of an input that has its name, as with --random-inputs."""
    nodes = []
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(3, np.int64), "corner"))
    renamed: dict[str, str] = {}
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        noise = node.output[0]
        renamed[noise] = noise + " cut"
        model.graph.input.append(helper.make_tensor_value_info(noise, onnx.TensorProto.FLOAT, [None] * 3))
        nodes.append(helper.make_node("Shape", node.input, [noise + " shape"]))
        nodes.append(helper.make_node("Slice", [noise, "corner", noise + " shape"], [renamed[noise]]))
    edited = onnx.ModelProto()
    edited.CopyFrom(model)
    edited.graph.ClearField("node")
    edited.graph.node.extend(nodes)
    return edited


def kokoro_inputs() -> list[Arrays]:
    """Its voices are files of their own, so the style is seeded."""
    random = np.random.default_rng(0)
    return [
        {
            "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 4, 0]]),
            "style": 0.1 * random.standard_normal((1, 256), np.float32),
            "speed": np.ones(1, np.float32),
        }
    ]
