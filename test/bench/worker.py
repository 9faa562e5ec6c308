"""The steps that need PyTorch, each in a process of its own: `worker.py export|pytorch CASE FOLDER`."""

import argparse
import json
import os
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

import baselines
from case import Case, parse_cases
from export import export, write_test_data
from gpu_lock import GpuLock
from measure import relative_l2
from models import MODELS
from weights import build


def export_model(case: Case, folder: Path, options: argparse.Namespace) -> None:
    """Writes MODEL.onnx and an .npy file per input."""
    model = MODELS[case.model]
    inputs = model.inputs(case.batch)
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    export(build(model, options.weights), inputs, model.outputs, folder / f"{case.model}.onnx", options.dynamo)


def run_pytorch(case: Case, folder: Path, options: argparse.Namespace) -> None:
    """Writes the fp32 reference, and pytorch.json. That grows step by step, so that a late failure loses little."""
    model = MODELS[case.model]
    net = build(model, options.weights)
    arrays, other_arrays = model.inputs(case.batch), model.inputs(case.batch, seed=1)
    device = "cpu" if options.cpu else "cuda"
    lock = GpuLock(Path(os.environ["SMELT_GPU_LOCK"]), (lambda: None) if options.cpu else torch.cuda.synchronize)
    record: dict[str, Any] = {}

    def note(**facts: Any) -> None:
        print(facts, flush=True)
        record.update(facts)
        (folder / "pytorch.tmp").write_text(json.dumps(record))
        (folder / "pytorch.tmp").replace(folder / "pytorch.json")

    def distances(outputs: list[torch.Tensor]) -> dict[str, float]:
        pairs = zip(model.outputs, outputs, strict=True)
        return {name: relative_l2(y.float().cpu().numpy(), reference[name]) for name, y in pairs}

    baselines.allow_tf32(False)
    with lock.hold(timing=False):
        net = net.to(device)
        inputs = [torch.from_numpy(array).to(device) for array in arrays.values()]
        exact = baselines.Converted(net, torch.float32)
        reference = {name: y.cpu().numpy() for name, y in zip(model.outputs, exact(*inputs), strict=True)}
        other_input = distances(exact(*[torch.from_numpy(array).to(device) for array in other_arrays.values()]))
    np.savez(folder / "reference.npz", **reference)
    note(torch=torch.__version__, other_input=other_input)
    if options.cpu:
        write_test_data(folder / "test_data_set_0", arrays, reference)
        return
    note(card=torch.cuda.get_device_name(), cudnn=torch.backends.cudnn.version())

    baselines.allow_tf32(case.precision == "tf32")
    # PyTorch keeps the first plan that it finds for a convolution, so cudnn.benchmark must come before the plain run.
    try:
        if options.baselines:
            with lock.hold(timing=False):
                ports = baselines.DTYPES[case.precision] if "--io-type" in case.flags else torch.float32
                fast = baselines.contender(net, inputs, case.precision, ports)
                inputs = [x.to(ports) if x.is_floating_point() else x for x in inputs]
            torch.backends.cudnn.benchmark = True
            with lock.hold(timing=True):
                start = time.monotonic()
                median, outputs = baselines.time_in_graph(fast, inputs, lock)
                note(graph_us=median, graph_error=distances(outputs), graph_gpu_seconds=time.monotonic() - start)
    finally:
        torch.backends.cudnn.benchmark = False
        with lock.hold(timing=False):
            note(own_error=distances(baselines.Converted(net, baselines.DTYPES[case.precision])(*inputs)))
    if options.baselines == "all":
        torch.backends.cudnn.benchmark = True
        median, outputs = baselines.time_compiled(fast, inputs, lock)
        with lock.hold(timing=False):
            note(compiled_us=median, compiled_error=distances(outputs))


def main() -> None:
    steps = {"export": export_model, "pytorch": run_pytorch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("case")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--dynamo", action="store_true")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--baselines", choices=["graph", "all"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", torch.jit.TracerWarning)
    with torch.no_grad():
        steps[options.step](parse_cases(options.case)[0], options.folder, options)


if __name__ == "__main__":
    main()
