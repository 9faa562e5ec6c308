"""Checks the logits of 200 steps of Whisper's decoder, with seeded weights, compiled as its example is."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from decoders import LIMIT, ROOT, STEPS, errors
from inputs import picture

sys.path.append(str(ROOT / "examples" / "whisper"))

SHAPES = {"whisper-tiny": (51_865, 384, 4, 6, 1500), "small": (320, 64, 2, 2, 50)}
DECODER_FLAGS = ["--dim=seq<=1,4", "--dim=past<=446", "--state=past.*=present.*", "--state=cross.*"]


def seeded_whisper(shape: str) -> WhisperForConditionalGeneration:
    vocabulary, width, layers, heads, frames = SHAPES[shape]
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    settings = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    settings |= {f"{name}_token_id": 0 for name in ("decoder_start", "bos", "eos", "pad")}
    settings |= {"vocab_size": vocabulary, "d_model": width, "max_source_positions": frames}
    torch.manual_seed(0)
    return WhisperForConditionalGeneration(WhisperConfig(init_std=width**-0.5, **settings)).eval()


def main() -> int:
    from export_whisper import export
    from smelt import CompiledModel

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", nargs="?", default="whisper-tiny", choices=SHAPES)
    parser.add_argument("--smelt", default="smelt", help="the compiler")
    parser.add_argument("--work", type=Path, default=Path("build/whisper"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    torch.set_grad_enabled(False)
    net, random = seeded_whisper(options.shape), np.random.default_rng(0)
    features = picture(random, net.config.num_mel_bins, [2 * net.config.max_source_positions])[None]
    tokens = random.permutation(net.config.vocab_size)[None, :STEPS]
    wanted = net(torch.from_numpy(features), decoder_input_ids=torch.from_numpy(tokens)).logits[0].numpy()
    export(net, options.work)

    def compiled(name: str, flags: list[str]) -> CompiledModel:
        command = [options.smelt, "compile", options.work / f"{name}.onnx", "-o", options.work / name]
        subprocess.run([*command, "--precision=fp16", "--cudnn=none", *flags], check=True)
        return CompiledModel(options.work / name)

    with ThreadPoolExecutor() as pool:
        encoder, decoder = pool.map(compiled, ["encoder", "decoder"], [[], DECODER_FLAGS])
    state = decoder.state()
    for name, tensor in zip(encoder.output_names, encoder(features), strict=True):
        state.write(name, tensor)
    found = np.concatenate([decoder(tokens[:, at : at + 1], state=state)[0] for at in range(STEPS)])
    each = errors(found, wanted)
    print(f"{STEPS} steps: worst error {each.max():.2e} at position {each.argmax()}, median {np.median(each):.2e}")
    return int(not (each <= LIMIT).all())


if __name__ == "__main__":
    sys.exit(main())
