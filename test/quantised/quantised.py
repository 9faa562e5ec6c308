"""Checks quantised models against ONNX Runtime, and the size of their weights. With --gpu it also times them."""

import argparse
import json
import logging
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("bench", "pipelines")]

import fashion
import timm
import weights
from checks import Arrays, Case, Failure, answers, run_checks
from export import export
from fp8 import convert_to_fp8
from huggingface_hub import hf_hub_download
from measure import TOLERANCES, relative_l2
from models import MODELS
from torch import nn
from transformers import AutoTokenizer

LARGEST_GROWTH = 1.1
SENTENCES = ["A kettle sings on the stove.", "Weights of eight bits take a quarter of the room, and less time to read."]
TIMED_BATCHES = {"resnet50": (1, 32, 128), "bert_base": (1, 32), "vit_b_16": (1, 32)}
TIMED = [*TIMED_BATCHES, "bert_base_fp8", "vit_b_16_fp8"]


def quantise(net: nn.Module, samples: Iterable[Arrays], outputs: tuple[str, ...], file: Path, **settings: Any) -> Path:
    """Gives the file with the floats."""
    from onnxruntime import quantization

    feeds = list(samples)
    floats = file.with_name("floats.onnx")
    export(net, feeds[0], outputs, floats, False, {name: {0: "batch"} for name in feeds[0]})

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Arrays | None:
            return feeds.pop() if feeds else None

    graph = onnx.load(floats).graph
    constants = {tensor.name for tensor in graph.initializer}
    attention = [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] not in constants]
    quantization.quantize_static(floats, file, Reader(), nodes_to_exclude=attention, **settings)
    return floats


def growth_of(case: Case, inputs: Arrays, *files: Path) -> str:
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]
    project = case.folder / "sized"
    case.run(
        case.options.smelt,
        "compile",
        case.model,
        "-o",
        project,
        *shapes,
        "--precision=fp16",
        "--target=sm_90",
        "--no-build",
    )
    growth = json.loads((project / "manifest.json").read_text())["weight_bytes"] / sum(
        f.stat().st_size for f in (case.model, *files)
    )
    if growth > LARGEST_GROWTH:
        raise Failure(f"the weights take {growth:.2f} times their bytes in the file")
    return f"the weights take {growth:.2f} of the file"


def compare(case: Case, inputs: Arrays, *files: Path, optimises: bool = True) -> str:
    """smelt may be twice as far from ONNX Runtime as its two modes are apart, or else must pass `smelt verify`."""
    plain, optimised = answers(case.model, inputs, optimises=False), answers(case.model, inputs, optimises)
    key = next(iter(plain))
    case.flags = tuple(f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items())
    found = case.outputs(inputs, "fp32", [key])[key]
    errors, own = (
        [relative_l2(found, each[key]) for each in (plain, optimised)],
        relative_l2(optimised[key], plain[key]),
    )
    line = f"{errors[0]:.1e} from ONNX Runtime unoptimised and {errors[1]:.1e} optimised, which are {own:.1e} apart"
    line = line if optimises else f"{errors[0]:.1e} from ONNX Runtime unoptimised"
    if not min(errors) <= max(2 * own, TOLERANCES["fp32"]):
        case.verify(inputs | plain, "fp32")
        line += ", and within what rounding the other way does"
    return f"{line}; {growth_of(case, inputs, *files)}"


def check_resnet18(options: argparse.Namespace, name: str) -> str:
    from onnxruntime.quantization import QuantFormat

    case, model = Case(options, name), MODELS["resnet18"]
    form = QuantFormat.QDQ if name.endswith("qdq") else QuantFormat.QOperator
    net = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    quantise(net, [model.calibration_inputs()], model.outputs, case.model, quant_format=form)
    return compare(case, model.inputs(2))


def check_minilm(options: argparse.Namespace, name: str) -> str:
    case = Case(options, name)
    case.model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return compare(case, dict(tokenizer(SENTENCES, padding=True, return_tensors="np")))


def check_decoder(options: argparse.Namespace, name: str) -> str:
    if options.genai is None:
        raise Failure("give --genai the folder that onnxruntime-genai's builder wrote, with int4_accuracy_level=0")
    case = Case(options, name)
    case.model = options.genai / "model.onnx"
    config = json.loads((options.genai / "genai_config.json").read_text())["model"]["decoder"]
    ids = AutoTokenizer.from_pretrained(options.genai)(SENTENCES[1], return_tensors="np").input_ids
    names = [f"{layer}.{kind}" for layer in range(config["num_hidden_layers"]) for kind in ("key", "value")]
    empty = np.zeros((1, config["num_key_value_heads"], 0, config["head_size"]), np.float32)
    prompt = {"input_ids": ids[:, :-1], "attention_mask": np.ones_like(ids[:, :-1])} | {
        f"past_key_values.{each}": empty for each in names
    }
    present = answers(case.model, prompt)
    token = {"input_ids": ids[:, -1:], "attention_mask": np.ones_like(ids)} | {
        f"past_key_values.{each}": present[f"present.{each}"] for each in names
    }
    lines = []
    for title, inputs in (("prompt", prompt), ("token", token)):
        case.built.clear()
        lines.append(f"{title} {compare(case, inputs, options.genai / 'model.onnx.data')}")
    return "\n  ".join(lines)


def check_fashion(options: argparse.Namespace, name: str) -> str:
    if not options.fashion.is_dir():
        raise Failure(f"there is no {options.fashion}; install dataset-fashion-mnist, or give --fashion")
    images, labels = fashion.read(options.fashion, "train")
    case = Case(options, name, ("--dim", "batch=10000"))
    quantise(fashion.train(images, labels), [{"x": images[:1000]}], ("y",), case.model)
    images, labels = fashion.read(options.fashion, "t10k")
    expected = answers(case.model, {"x": images})
    own, theirs = (
        100 * (each["y"].argmax(1) == labels).mean()
        for each in (case.outputs({"x": images} | expected, "fp16", ["y"]), expected)
    )
    line = f"{own:.2f}% right, against ONNX Runtime's {theirs:.2f}%"
    if abs(own - theirs) > 0.2:
        raise Failure(line)
    return line


def check_speed(options: argparse.Namespace, name: str) -> str:
    """As docs/guides/quantising.md advises."""
    from onnxruntime.quantization import QuantType

    network = name.removesuffix("_fp8")
    case, model = Case(options, name), MODELS[network]
    settings: dict[str, Any] = {"activation_type": QuantType.QUInt8, "per_channel": True}
    if name != "resnet50":
        products = ["MatMul", "Gemm", "Conv"]
        settings |= {
            "op_types_to_quantize": products,
            "extra_options": {"OpTypesToExcludeOutputQuantization": products},
        }
    if name != network:
        settings["activation_type"] = QuantType.QInt8
        settings["extra_options"] |= {"ActivationSymmetric": True, "AddQDQPairToWeight": True, "QuantizeBias": False}
    floats = quantise(weights.build(model), [model.calibration_inputs()], model.outputs, case.model, **settings)
    if name != network:
        convert_to_fp8(case.model)

    def time(batch: int, file: Path) -> tuple[float, np.ndarray]:
        timed = Case(options, f"{name}-{file.stem}-{batch}", (f"--dim=batch={batch}",))
        timed.model = file
        inputs = model.inputs(batch)
        return timed.time(inputs), timed.first_output(inputs)

    optimises = name == network  # ONNX Runtime's optimiser fails on FP8.
    with ThreadPoolExecutor() as pool:
        batches = TIMED_BATCHES[network] if options.gpu else ()
        runs = {batch: [pool.submit(time, batch, file) for file in (case.model, floats)] for batch in batches}
        line = compare(case, model.inputs(1), optimises=optimises)
    for batch, pair in runs.items():
        (narrow, found), (wide, unquantised) = (each.result() for each in pair)
        first = {key: array[:1] for key, array in model.inputs(batch).items()}
        expected = next(iter(answers(case.model, first, optimises).values()))
        error, loss = relative_l2(found[:1], expected), relative_l2(unquantised[:1], expected)
        line += f"\n  batch {batch}: {narrow:.0f} us, against {wide:.0f} us in fp16, {wide / narrow:.2f}x"
        line += f"; {error:.1e} from ONNX Runtime, which is {loss:.1e} from the floats"
        # Once codes round the other way, two runs are at worst two independent roundings of the floats.
        if not error <= 2**0.5 * loss:
            raise Failure(line)
    return line


def main() -> int:
    parser = argparse.ArgumentParser("quantised", description=__doc__)
    parser.add_argument("--genai", type=Path, metavar="DIR", help="a 4-bit model from onnxruntime-genai's builder")
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"), metavar="DIR")
    logging.disable(logging.WARNING)
    usual = {"resnet18_qdq": check_resnet18, "resnet18_operators": check_resnet18, "minilm": check_minilm}
    others = {"decoder": check_decoder, "fashion": check_fashion} | dict.fromkeys(TIMED, check_speed)
    return run_checks(parser, usual | others, list(usual))


if __name__ == "__main__":
    sys.exit(main())
