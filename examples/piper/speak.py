"""Turns phonemes into a WAV file, with a compiled Piper voice. It needs NumPy."""

import argparse
import importlib
import json
import sys
import unicodedata
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

START, PAD, END = "^", "_", "$"


def ids_of(phonemes: str, numbers: dict[str, list[int]]) -> NDArray[np.int64]:
    symbols = unicodedata.normalize("NFD", " ".join(phonemes.split()))
    if not symbols:
        raise ValueError("there are no phonemes")
    if unknown := sorted(set(symbols) - set(numbers)):
        raise ValueError(f"the voice has no phoneme {', '.join(map(repr, unknown))}; give IPA, not spelling")
    ids = [number for symbol in START + symbols for number in numbers[symbol] + numbers[PAD]] + numbers[END]
    return np.array([ids], np.int64)


def write_wav(path: Path, sound: NDArray[np.float32], rate: int) -> None:
    with path.open("wb") as file, wave.open(file, "wb") as writer:
        writer.setnchannels(1)
        writer.setsampwidth(2)
        writer.setframerate(rate)
        writer.writeframes(np.round(sound.clip(-1, 1) * 32767).astype(np.int16).tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sentences", nargs="+", metavar="PHONEMES", help="a sentence in IPA, as `espeak-ng -q --ipa` prints it")
    add("-o", "--output", type=Path, default=Path("speech.wav"), metavar="WAV")
    add("--project", type=Path, default=Path("out/piper/project"), metavar="DIR", help="compiled with --name piper")
    add("--config", type=Path, required=True, metavar="FILE", help="the voice's .onnx.json")
    add("--seed", type=int, default=0)
    options = parser.parse_args()
    if not (options.project / "python/piper.py").is_file():
        parser.error(f"{options.project} has no model named piper; compile it as in docs/guides/speech.md")
    try:
        config = json.loads(options.config.read_bytes())
        sentences = [ids_of(sentence, config["phoneme_id_map"]) for sentence in options.sentences]
        scales = np.array([config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")], np.float32)
    except (KeyError, json.JSONDecodeError, UnicodeDecodeError):
        parser.error(f"{options.config} is not the .onnx.json of a Piper voice")
    except (OSError, ValueError) as error:
        parser.error(str(error))

    sys.path.insert(0, str(options.project / "python"))
    piper = importlib.import_module("piper")
    try:
        instance = piper.Model().instance(host_runs=True)
        instance.seed(options.seed)
        runs = ({"input": ids, "input_lengths": np.array([ids.size]), "scales": scales} for ids in sentences)
        sound = np.concatenate([instance.run(inputs)["output"].ravel() for inputs in runs])
        write_wav(options.output, sound, config["audio"]["sample_rate"])
    except (piper.Error, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    print(f"{options.output}: {sound.size / config['audio']['sample_rate']:.2f} s")


if __name__ == "__main__":
    main()
