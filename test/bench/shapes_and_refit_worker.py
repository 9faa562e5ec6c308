"""Exports a model for shapes_and_refit.py, and gives PyTorch's fp32 results. It uses no GPU."""

import argparse
import dataclasses
import warnings
from pathlib import Path

import numpy as np
import torch

from export import export
from models import MODELS
from weights import build


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the weights")
    parser.add_argument("--export", action="store_true")
    parser.add_argument("--open", action="store_true", help="leave the dimensions batch and width open")
    parser.add_argument("--shapes", nargs="*", default=[], metavar="BATCHxWIDTH", help="write x, y and another y")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    options.folder.mkdir(parents=True, exist_ok=True)
    model = MODELS[options.model]
    net = build(model, seed=options.seed)
    if options.export:
        open_axes = {"x": {0: "batch", 3: "width"}} if options.open else None
        export(net, model.inputs(1), model.outputs, options.folder / f"{options.model}.onnx", False, open_axes)
    for label in options.shapes:
        batch, width = map(int, label.split("x"))
        resized = dataclasses.replace(model, shape=(*model.shape[:-1], width))
        x, other = (resized.inputs(batch, seed)["x"] for seed in (0, 1))
        np.save(options.folder / f"x-{label}.npy", x)
        for name, array in (("y", x), ("other", other)):
            np.save(options.folder / f"{name}-{label}.npy", net(torch.from_numpy(array)).numpy())


if __name__ == "__main__":
    with torch.no_grad():
        main()
