"""The jobs that need PyTorch or ONNX Runtime. Each runs in a process forked from one that has imported this file."""

import os
import traceback
from pathlib import Path

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the exporter would start CUDA, which does not survive a fork

import onnxruntime
import timm
import torch
from torch import nn

from building import build, tensors
from export import write_test_data
from family import Family
from inputs import Arrays
from measure import relative_l2


def run(net: nn.Module, family: Family, seed: int = 0) -> Arrays:
    results = net(*tensors(family.inputs(seed)))
    return {name: result.float().numpy() for name, result in zip(family.outputs, results, strict=True)}


def distances(actual: Arrays, expected: Arrays) -> list[float]:
    return [relative_l2(actual[name], expected[name]) for name in expected]


def export(family: Family, folder: Path) -> dict[str, object]:
    if family.library == "timm" and not timm.is_model(family.model):
        return {"failure": f"timm {timm.__version__} has no {family.model}"}
    net = build(family)
    inputs, outputs = family.inputs(0), run(net, family)
    write_test_data(folder / "test_data_set_0", inputs, outputs)
    facts: dict[str, object] = {"other_input": min(distances(run(net, family, seed=1), outputs))}
    try:
        torch.onnx.export(
            net,
            tensors(inputs),
            folder / "model.onnx",
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=folder.name == "dynamo",
        )
    except Exception as error:  # the exporters raise all kinds
        traceback.print_exc()
        while error.__cause__ and isinstance(error.__cause__, Exception):
            error = error.__cause__
        facts["failure"] = f"{type(error).__name__}: {error}"
    return facts


def autocast(family: Family, _folder: Path) -> dict[str, object]:
    """How far PyTorch's own fp16 is from its fp32."""
    net = build(family)
    expected = run(net, family)
    with torch.autocast("cpu", torch.float16):
        return {"error": max(distances(run(net, family), expected))}


def onnx_runtime(family: Family, folder: Path) -> dict[str, object]:
    """How far ONNX Runtime's reading of the export is from PyTorch. Its results are kept as a second set of data."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    inputs = family.inputs(0)
    try:
        session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
        results = session.run(family.outputs, {port.name: inputs[port.name] for port in session.get_inputs()})
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        return {"failure": str(error)}
    outputs = dict(zip(family.outputs, results, strict=True))
    write_test_data(folder / "onnx_runtime", inputs, outputs)
    return {"error": max(distances(outputs, run(build(family), family)))}
