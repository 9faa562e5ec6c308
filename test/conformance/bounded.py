"""Makes cases with a bounded dimension out of cases with fixed shapes."""

from pathlib import Path

import onnx

DIMENSION = "n"
HEADROOM = 3


def open_axes(model: onnx.ModelProto, extent: int | None = None) -> list[onnx.TensorShapeProto.Dimension]:
    """The inputs' axes that are longer than 1. A list of integers is mostly a shape or a setting, and stays."""
    axes = []
    for port in model.graph.input:
        tensor = port.type.tensor_type
        if len(tensor.shape.dim) > 1 or tensor.elem_type != onnx.TensorProto.INT64:
            axes += [axis for axis in tensor.shape.dim if axis.dim_value > 1 and extent in (None, axis.dim_value)]
    return axes


def export(folder: Path, destination: Path) -> list[tuple[Path, str]]:
    """For each extent of a case's inputs, a copy in which all axes of that extent are open, and its --dim."""
    copies = []
    for extent in sorted({axis.dim_value for axis in open_axes(onnx.load(folder / "model.onnx"))}):
        model = onnx.load(folder / "model.onnx")
        for axis in open_axes(model, extent):
            axis.dim_param = DIMENSION
        copy = destination / f"{folder.name}-{extent}"
        copy.mkdir(parents=True)
        onnx.save(model, copy / "model.onnx")
        (copy / "test_data_set_0").symlink_to((folder / "test_data_set_0").resolve())
        copies.append((copy, f"--dim={DIMENSION}<={extent + HEADROOM}"))
    return copies
