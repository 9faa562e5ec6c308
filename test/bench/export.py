"""Writes a model as ONNX, and tensors in the layout of ONNX's backend tests."""

from pathlib import Path

import onnx
import torch
from torch import nn

from inputs import Arrays


def export(
    net: nn.Module,
    inputs: Arrays,
    outputs: tuple[str, ...],
    path: Path,
    dynamo: bool,
    open_axes: dict[str, dict[int, str]] | None = None,
) -> None:
    torch.backends.mha.set_fastpath_enabled(False)  # that fused operator has no ONNX form
    torch.onnx.export(
        net,
        tuple(map(torch.from_numpy, inputs.values())),
        str(path),
        input_names=list(inputs),
        output_names=list(outputs),
        opset_version=18 if dynamo else 17,
        dynamo=dynamo,
        dynamic_axes=open_axes,
    )


def write_test_data(folder: Path, inputs: Arrays, outputs: Arrays) -> None:
    folder.mkdir(exist_ok=True)
    for kind, arrays in (("input", inputs), ("output", outputs)):
        for index, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{kind}_{index}.pb")
