"""Checks whole detectors and speech synthesisers against ONNX Runtime. With --gpu it also times them."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("bench", "sweep")]

import onnxruntime

import detectors
import speech
from measure import TOLERANCES
from speech import Arrays

NAMES = (*detectors.BUILDERS, "nms", "piper", "kokoro")
FEWEST_DETECTIONS = 50
LEAST_SHARE_IN_HALF = 0.8
NMS = """<ir_version: 9, opset_import: ["" : 18]>
nms (float[1,1000,4] boxes, float[1,1,1000] scores) => (int64[?,3] kept) <int64 most = {1000}, float overlap = {0.5}> {
  kept = NonMaxSuppression(boxes, scores, most, overlap)
}"""


class Failure(Exception):
    pass


@dataclass
class Case:
    options: argparse.Namespace
    name: str
    flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.folder: Path = self.options.work / self.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model = self.folder / "model.onnx"
        self.built: dict[str, Path] = {}

    def run(self, *words: object, statuses: tuple[int, ...] = (0,)) -> str:
        command = [str(word) for word in words]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode not in statuses:
            raise Failure(f"{shlex.join(command)} ended with status {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def build(self, precision: str) -> Path:
        """Only what is timed is tuned with cuDNN."""
        if precision not in self.built:
            project = self.folder / precision
            flags = ["--precision", precision, "--name", "net", *self.flags, "--tuning", self.folder / "tuning.json"]
            flags += ["--cudnn", "none"] if precision == "fp32" else []
            self.run(self.options.smelt, "compile", self.model, "-o", project, *flags)
            self.built[precision] = project
        return self.built[precision]

    def verify(self, data: Arrays, precision: str, *flags: object, statuses: tuple[int, ...] = (0,)) -> str:
        np.savez(self.folder / "data.npz", allow_pickle=False, **data)
        place = ["--built", self.build(precision)] if self.options.gpu else ["--target", "sm_90"]
        command = [self.options.smelt, "verify", self.model, "--data", self.folder / "data.npz", *self.flags]
        report = self.run(*command, "--precision", precision, *place, *flags, statuses=statuses)
        return f"{max(map(float, re.findall(r'L2 error ([\d.]+e.\d+)', report)), default=0):.1e}"

    def time(self, inputs: Arrays) -> float:
        flags = []
        for name, array in inputs.items():
            np.save(self.folder / f"{name}.npy", array)
            flags += ["--input", f"{name}={self.folder / name}.npy"]
        return float(json.loads(self.run(self.build("fp16") / "bin/net", *flags, "--bench", "--json"))["median_us"])


def answers(model: Path | bytes, inputs: Arrays) -> Arrays:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs), strict=True))


def check_detector(options: argparse.Namespace, name: str) -> str:
    case = Case(options, name)
    net = detectors.build(name, options.size)
    detectors.export(net, options.size, case.model)
    image = detectors.picture(options.size, 1)
    inputs = {"image": image.numpy()}
    expected = answers(case.model, inputs)
    if (count := len(expected["boxes"])) < FEWEST_DETECTIONS:
        raise Failure(f"the check is too weak: there are only {count} detections")

    def detect(precision: str) -> Arrays:
        case.verify(inputs | expected, precision, "--output-dir", case.folder / "found", statuses=(0, 1))
        return {key: np.load(case.folder / "found" / f"{key}.npy") for key in expected}

    error, share = detectors.worst_error(detect("fp32"), expected), detectors.share_found(detect("fp16"), expected)
    line = f"{count} detections; fp32 error {error:.1e}; fp16 finds {share:.0%} of them"
    if not error <= TOLERANCES["fp32"] or share < LEAST_SHARE_IN_HALF:
        raise Failure(line)
    if options.gpu:
        own, theirs = case.time(inputs), detectors.time_in_half(net, image)
        line += f"; {own:.0f} us against torchvision's {theirs:.0f} us, {theirs / own:.2f}x"
    return line


def check_nms(options: argparse.Namespace) -> str:
    case = Case(options, "nms")
    onnx.save(onnx.parser.parse_model(NMS), case.model)
    random = np.random.default_rng(0)
    corners = random.uniform(0, 500, (1, 1000, 2))
    boxes = np.concatenate([corners, corners + random.uniform(30, 130, corners.shape)], axis=2)
    inputs = {"boxes": boxes.astype(np.float32), "scores": random.random((1, 1, 1000), np.float32)}
    expected = answers(case.model, inputs)
    case.verify(inputs | expected, "fp16")
    return f"keeps the same {len(expected['kept'])} of 1,000 boxes" + (f"; {case.time(inputs):.1f} us" if options.gpu else "")


def check_piper(options: argparse.Namespace) -> str:
    bounds = ("--dim", "batch_size=1", "--dim", "phonemes<=192", "--bound", f"/Range_output_0={speech.PIPER_FRAMES}")
    case = Case(options, "piper", (*bounds, "--random-inputs"))
    case.model = speech.fetch(speech.PIPER)
    samples = speech.piper_inputs(onnx.load(case.model))
    edited = speech.with_noise_as_inputs(onnx.load(case.model)).SerializeToString()
    parts = []
    for inputs in samples:
        expected = answers(edited, inputs)
        parts.append(f"{expected['output'].size} samples, fp32 error {case.verify(inputs | expected, 'fp32')}")
    return "; ".join(parts)


def check_kokoro(options: argparse.Namespace) -> str:
    """The sound depends on a phase that sums the pitch, and differs even between ONNX Runtime's optimisation levels."""
    case = Case(options, "kokoro", ("--dim", "sequence_length<=16", "--bound", "/encoder/Range_output_0=96"))
    model = onnx.load(speech.fetch(speech.KOKORO))
    model.graph.node.append(onnx.helper.make_node("Identity", ["/encoder/F0_proj/Conv_output_0"], ["pitch"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("pitch", onnx.TensorProto.FLOAT, None))
    onnx.save(model, case.model)
    (inputs,) = speech.kokoro_inputs()
    expected = answers(case.model, inputs)
    case.verify(inputs | expected, "fp32", "--output-dir", case.folder / "found", statuses=(0, 1))
    sound, pitch = (np.load(case.folder / "found" / f"{name}.npy") for name in ("waveform", "pitch"))
    if sound.shape != expected["waveform"].shape or not np.isfinite(sound).all():
        raise Failure(f"the sound has {sound.size} samples, not {expected['waveform'].size}, or is not finite")
    error = np.linalg.norm(pitch - expected["pitch"]) / np.linalg.norm(expected["pitch"])
    line = f"{sound.size} samples, which are not compared; fp32 error of the pitch {error:.1e}"
    if not error <= TOLERANCES["fp32"]:
        raise Failure(line)
    return line


def main() -> int:
    parser = argparse.ArgumentParser("pipelines", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; default: all. The last two are downloaded.")
    add("--gpu", action="store_true", help="check the executables, and time them in fp16")
    add("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="default: 256 320, or with --gpu 800 1088")
    add("--smelt", default="smelt", metavar="PROGRAM")
    add("--work", type=Path, default=Path("build/pipelines"), metavar="DIR")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")
    options.size = tuple(options.size or ((800, 1088) if options.gpu else (256, 320)))
    onnxruntime.set_default_logger_severity(3)
    others = {"nms": check_nms, "piper": check_piper, "kokoro": check_kokoro}
    status = 0
    for name in options.names or NAMES:
        try:
            print(f"{name}: {others[name](options) if name in others else check_detector(options, name)}")
        except Failure as failure:
            print(f"{name} FAILED: {failure}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
