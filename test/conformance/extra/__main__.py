"""Writes cases for run.py that ONNX's own tests lack: the operators outside its default domain, and axes of extent 1.

NumPy gives the expected outputs. With --onnxruntime they are first compared with those of its CPU kernels.
"""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from onnx import numpy_helper

import attention
import default_domain
import layers
import tabular


def compare_with_onnxruntime(case):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    if case.runtime_differs:
        return f"not compared, since {case.runtime_differs}"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        outputs = onnxruntime.InferenceSession(case.model().SerializeToString(), options).run(None, case.feeds())
    except Exception as error:  # Its errors have no other common base.
        return "has no CPU kernel" if "NOT_IMPLEMENTED : Could not find" in str(error) else f"FAILS: {error}"
    for actual, (name, expected) in zip(outputs, case.results().items(), strict=True):
        if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True):
            return f"FAILS: {name} differs, with {case.attributes} and {[np.shape(x) for x in case.inputs]}"
    return "agrees"


def write(case, folder):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(case.model().SerializeToString())
    for kind, arrays in (("input", case.feeds()), ("output", case.results())):
        for i, (name, array) in enumerate(arrays.items()):
            (data / f"{kind}_{i}.pb").write_bytes(numpy_helper.from_array(array, name).SerializeToString())


def main():
    parser = argparse.ArgumentParser("extra", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--most", type=int, default=24, help="combinations of inputs and attributes per operator")
    parser.add_argument("--onnxruntime", action="store_true")
    arguments = parser.parse_args()
    written, outcomes = Counter(), Counter()
    for family in (attention, layers, default_domain, tabular):
        for case in family.cases(arguments.most):
            write(case, arguments.folder / f"{case.operator}_{written[case.operator]}")
            written[case.operator] += 1
            if arguments.onnxruntime:
                outcomes[case.operator, compare_with_onnxruntime(case)] += 1
    for (operator, outcome), count in sorted(outcomes.items()):
        print(f"{count:4} {operator}: {outcome}")
    print(f"{written.total()} cases of {len(written)} operators")
    return any(outcome.startswith("FAILS") for _, outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
