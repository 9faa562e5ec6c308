"""Saves a model with weights that are the same on every machine."""

import math

import numpy as np
import onnx
import onnx.parser


def save(text, weights, path):
    model = onnx.parser.parse_model(text)
    for name, shape in weights.items():
        elements = np.arange(math.prod(shape)) * 7919 % 2003 - 1001
        model.graph.initializer.append(
            onnx.numpy_helper.from_array((elements / 8192).astype(np.float32).reshape(shape), name)
        )
    onnx.save(model, path)
