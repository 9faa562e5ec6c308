"""Checks whole detectors and speech synthesisers against ONNX Runtime. With --gpu it also times them."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("bench", "sweep")]

import detectors
import speech
from checks import Case, Failure, answers, holding_gpu, run_checks
from measure import TOLERANCES, relative_l2

FEWEST_DETECTIONS = 50
LEAST_SHARE_IN_HALF = 0.8
NMS = """<ir_version: 9, opset_import: ["" : 18]>
nms (float[1,1000,4] boxes, float[1,1,1000] scores) => (int64[?,3] kept) <int64 most = {1000}, float overlap = {0.5}> {
  kept = NonMaxSuppression(boxes, scores, most, overlap)
}"""


def check_detector(options: argparse.Namespace, name: str) -> str:
    case = Case(options, name)
    size = tuple(options.size or ((800, 1088) if options.gpu else (256, 320)))
    net = detectors.build(name, size)
    detectors.export(net, size, case.model)
    image = detectors.picture(size, 1)
    inputs = {"image": image.numpy()}
    expected = answers(case.model, inputs)
    if (count := len(expected["boxes"])) < FEWEST_DETECTIONS:
        raise Failure(f"the check is too weak: there are only {count} detections")
    if options.gpu:
        with ThreadPoolExecutor() as pool:
            list(pool.map(case.build, ("fp32", "fp16")))

    error = detectors.worst_error(case.outputs(inputs | expected, "fp32", list(expected)), expected)
    share = detectors.share_found(case.outputs(inputs | expected, "fp16", list(expected)), expected)
    line = f"{count} detections; fp32 error {error:.1e}; fp16 finds {share:.0%} of them"
    if not error <= TOLERANCES["fp32"] or share < LEAST_SHARE_IN_HALF:
        raise Failure(line)
    if options.gpu:
        own = case.time(inputs)
        with holding_gpu(timing=True):
            theirs = detectors.time_in_half(net, image)
        line += f"; {own:.0f} us against torchvision's {theirs:.0f} us, {theirs / own:.2f}x"
    return line


def check_nms(options: argparse.Namespace, name: str) -> str:
    case = Case(options, name)
    onnx.save(onnx.parser.parse_model(NMS), case.model)
    random = np.random.default_rng(0)
    corners = random.uniform(0, 500, (1, 1000, 2))
    boxes = np.concatenate([corners, corners + random.uniform(30, 130, corners.shape)], axis=2)
    inputs = {"boxes": boxes.astype(np.float32), "scores": random.random((1, 1, 1000), np.float32)}
    expected = answers(case.model, inputs)
    case.verify(inputs | expected, "fp16")
    return f"keeps the same {len(expected['kept'])} of 1,000 boxes" + (
        f"; {case.time(inputs):.1f} us" if options.gpu else ""
    )


def check_piper(options: argparse.Namespace, name: str) -> str:
    bounds = ("--dim", "batch_size=1", "--dim", "phonemes<=192", "--bound", f"/Range_output_0={speech.PIPER_FRAMES}")
    case = Case(options, name, (*bounds, "--random-inputs"))
    case.model = speech.fetch(speech.PIPER)
    samples = speech.piper_inputs(onnx.load(case.model))
    edited = speech.with_noise_as_inputs(onnx.load(case.model)).SerializeToString()
    parts = []
    for inputs in samples:
        expected = answers(edited, inputs)
        parts.append(f"{expected['output'].size} samples, fp32 error {case.verify(inputs | expected, 'fp32')}")
    return "; ".join(parts)


def check_kokoro(options: argparse.Namespace, name: str) -> str:
    """The sound depends on a phase that sums the pitch, and differs even between ONNX Runtime's optimisation levels."""
    case = Case(options, name, ("--dim", "sequence_length<=16", "--bound", "/encoder/Range_output_0=96"))
    model = onnx.load(speech.fetch(speech.KOKORO))
    model.graph.node.append(onnx.helper.make_node("Identity", ["/encoder/F0_proj/Conv_output_0"], ["pitch"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("pitch", onnx.TensorProto.FLOAT, None))
    onnx.save(model, case.model)
    (inputs,) = speech.kokoro_inputs()
    expected = answers(case.model, inputs)
    sound, pitch = case.outputs(inputs | expected, "fp32", ("waveform", "pitch")).values()
    if sound.shape != expected["waveform"].shape or not np.isfinite(sound).all():
        raise Failure(f"the sound has {sound.size} samples, not {expected['waveform'].size}, or is not finite")
    error = relative_l2(pitch, expected["pitch"])
    line = f"{sound.size} samples, which are not compared; fp32 error of the pitch {error:.1e}"
    if not error <= TOLERANCES["fp32"]:
        raise Failure(line)
    return line


def main() -> int:
    parser = argparse.ArgumentParser("pipelines", description=__doc__)
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="default: 256 320, or with --gpu 800 1088"
    )
    checks = dict.fromkeys(detectors.BUILDERS, check_detector) | {
        "nms": check_nms,
        "piper": check_piper,
        "kokoro": check_kokoro,
    }
    return run_checks(parser, checks, list(checks))


if __name__ == "__main__":
    sys.exit(main())
