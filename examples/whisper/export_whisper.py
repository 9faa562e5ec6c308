"""Exports Whisper as two models: the encoder, which runs once, and one step of the decoder.

It needs torch, transformers and onnx. The default checkpoint is OpenAI's whisper-tiny.
"""

import argparse
from pathlib import Path

import torch
from transformers import DynamicCache, EncoderDecoderCache, WhisperForConditionalGeneration, WhisperProcessor


class Encoder(torch.nn.Module):
    """From a log-mel spectrogram to the keys and values of each decoder layer's cross-attention."""

    def __init__(self, whisper: WhisperForConditionalGeneration) -> None:
        super().__init__()
        self.model = whisper.model

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        encoded = self.model.encoder(features).last_hidden_state
        return [
            project(encoded).view(1, -1, attention.num_heads, attention.head_dim).transpose(1, 2)
            for attention in (layer.encoder_attn for layer in self.model.decoder.layers)
            for project in (attention.k_proj, attention.v_proj)
        ]


def cache_of(tensors: tuple[torch.Tensor, ...]) -> DynamicCache:
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


class DecoderStep(torch.nn.Module):
    """From new tokens and both caches to the last position's logits, the likeliest token, and the longer cache."""

    def __init__(self, whisper: WhisperForConditionalGeneration) -> None:
        super().__init__()
        self.whisper = whisper
        self.penalty = torch.zeros(whisper.config.vocab_size)
        self.penalty[whisper.generation_config.suppress_tokens or []] = -torch.inf

    def forward(self, ids: torch.Tensor, *caches: torch.Tensor) -> tuple[torch.Tensor, ...]:
        past, cross = caches[: len(caches) // 2], caches[len(caches) // 2 :]
        old = past[0].shape[2]
        total = old + ids.shape[1]
        positions = torch.arange(old, total)
        # Left to itself, transformers may drop the mask, which is only right for the lengths being traced.
        visible = torch.arange(total) <= positions[:, None]
        cache = cache_of(past)
        hidden = self.whisper.model.decoder(
            ids,
            attention_mask=visible[None, None],
            position_ids=positions[None],
            past_key_values=EncoderDecoderCache(cache, cache_of(cross)),
            encoder_hidden_states=torch.empty(0),  # Turns cross-attention on. Only its cache is read.
        ).last_hidden_state
        logits = self.whisper.proj_out(hidden[:, -1]) + self.penalty
        present = [tensor for layer in cache for tensor in layer[:2]]
        return logits, logits.argmax(dim=-1, keepdim=True), *present


def export(whisper: WhisperForConditionalGeneration, folder: Path) -> None:
    config = whisper.config
    caches = [f"{layer}.{part}" for layer in range(config.decoder_layers) for part in ("key", "value")]
    past, present, cross = ([f"{kind}.{name}" for name in caches] for kind in ("past", "present", "cross"))
    encoder, features = Encoder(whisper).eval(), torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)
    torch.onnx.export(
        encoder,
        (features,),
        str(folder / "encoder.onnx"),
        input_names=["features"],
        output_names=cross,
        opset_version=17,
        dynamo=False,
    )
    encoded = encoder(features)
    torch.onnx.export(
        DecoderStep(whisper).eval(),
        (torch.zeros(1, 3, dtype=torch.int64), *(tensor[:, :, :5].clone() for tensor in encoded), *encoded),
        str(folder / "decoder.onnx"),
        input_names=["ids", *past, *cross],
        output_names=["logits", "next_token", *present],
        dynamic_axes={"ids": {1: "seq"}} | dict.fromkeys(past, {2: "past"}) | dict.fromkeys(present, {2: "total"}),
        opset_version=17,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", default="openai/whisper-tiny", help="a name or a folder")
    parser.add_argument("--out", type=Path, default=Path("out/whisper"), help="gets the models and the processor")
    options = parser.parse_args()
    try:
        whisper = WhisperForConditionalGeneration.from_pretrained(options.checkpoint, dtype=torch.float32)
        WhisperProcessor.from_pretrained(options.checkpoint).save_pretrained(options.out)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not getattr(whisper.generation_config, "is_multilingual", False):
        parser.error(f"{options.checkpoint} has no language tokens; this example takes a multilingual checkpoint")
    generation = whisper.generation_config
    # As in `generate`, the four tokens of the prompt come on top of the limit, as far as the decoder has positions.
    generation.max_length = min(generation.max_length + 4, whisper.config.max_target_positions)
    generation.save_pretrained(options.out)
    with torch.no_grad():
        export(whisper, options.out)


if __name__ == "__main__":
    main()
