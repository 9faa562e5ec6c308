"""Prints a line of transcript for each recording, from Whisper's compiled encoder and decoder.

It needs NumPy, soundfile, soxr, and transformers for the spectrogram and the tokenizer.
"""

import argparse
import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from transformers import WhisperProcessor


def read_recording(path: Path, rate: int, most_seconds: int) -> NDArray[np.float32]:
    """One channel at `rate`, whatever the file's channels, rate and sample type."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            if (seconds := sound.frames / sound.samplerate) > most_seconds:
                raise ValueError(f"{path} lasts {seconds:.1f} s, and Whisper hears {most_seconds} s; cut it into parts")
            samples, own_rate = sound.read(dtype="float32", always_2d=True).mean(axis=1), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} cannot be read as sound: {error.error_string}") from error
    if samples.size == 0:
        raise ValueError(f"{path} has no samples")
    if not np.isfinite(samples).all():
        raise ValueError(f"{path} has samples that are NaN or infinite")
    return np.asarray(samples if own_rate == rate else soxr.resample(samples, own_rate, rate))


class Transcriber:
    """Greedy decoding without timestamps. `config` is the checkpoint's generation_config.json."""

    def __init__(self, encoder: Any, decoder: Any, config: dict[str, Any]) -> None:
        self.encoder, self.decoder, self.config = encoder.Model(), decoder.Model(), config
        self.state = self.decoder.state()

    def feed(self, *tokens: int) -> Any:
        return self.decoder.run({"ids": np.array([tokens], np.int64)}, state=self.state)

    def tokens(self, features: NDArray[np.float32], language: int | None) -> list[int]:
        config = self.config
        self.state.reset()
        for name, tensor in self.encoder.run({"features": features}).items():
            self.state.write(name, tensor)

        logits = self.feed(config["decoder_start_token_id"])["logits"][0]
        if language is None:
            language = max(config["lang_to_id"].values(), key=lambda token: logits[token])
        logits = self.feed(language, config["task_to_id"]["transcribe"], config["no_timestamps_token_id"])["logits"][0]
        logits[config["begin_suppress_tokens"]] = -np.inf
        token, tokens = int(logits.argmax()), []
        while token != config["eos_token_id"]:
            tokens.append(token)
            if self.state.length + 1 == config["max_length"]:
                print(f"the transcript is cut at the model's limit of {config['max_length']} tokens", file=sys.stderr)
                break
            token = int(self.feed(token)["next_token"].item())
        return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("recordings", nargs="+", type=Path, metavar="WAV", help="of up to 30 s")
    add("--folder", type=Path, default=Path("out/whisper"), help="has the processor, and encoder/ and decoder/")
    add("--language", help="a code such as en or de; default: the model detects it")
    add("--ids", action="store_true", help="print the tokens' numbers, not their text")
    options = parser.parse_args()
    for needed in ("generation_config.json", "encoder/python/encoder.py", "decoder/python/decoder.py"):
        if not (options.folder / needed).is_file():
            parser.error(f"there is no {options.folder / needed}; export and compile as in docs/guides/generation.md")
    config = json.loads((options.folder / "generation_config.json").read_text())
    languages = {name.strip("<|>"): token for name, token in config["lang_to_id"].items()}
    if options.language not in (None, *languages):
        parser.error(f"the model has no language {options.language!r}; it has {', '.join(sorted(languages))}")
    processor = WhisperProcessor.from_pretrained(options.folder)
    extractor = processor.feature_extractor
    try:
        sounds = [read_recording(path, extractor.sampling_rate, extractor.chunk_length) for path in options.recordings]
    except (OSError, ValueError) as error:
        parser.error(str(error))

    sys.path[:0] = [str(options.folder / part / "python") for part in ("encoder", "decoder")]
    encoder, decoder = importlib.import_module("encoder"), importlib.import_module("decoder")
    try:
        transcriber = Transcriber(encoder, decoder, config)
        for sound in sounds:
            features = extractor(sound, sampling_rate=extractor.sampling_rate, return_tensors="np").input_features
            tokens = transcriber.tokens(features, languages.get(options.language))
            text = processor.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            print(" ".join(map(str, tokens)) if options.ids else text.strip(), flush=True)
    except (encoder.Error, decoder.Error) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
