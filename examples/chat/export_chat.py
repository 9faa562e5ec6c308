"""Exports a Llama-style chat model as one step of decoding, with its key-value cache as inputs and outputs.

It needs torch, transformers and onnx. The default checkpoint is Hugging Face's SmolLM2-135M-Instruct (Apache-2.0).
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedModel


class ChatStep(torch.nn.Module):
    """From new tokens and the cache to the last position's logits, the likeliest token, and the longer cache."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        old = past[0].shape[2]
        total = old + ids.shape[1]
        positions = torch.arange(old, total)
        # Left to itself, transformers may drop the mask, which is only right for the lengths being traced.
        visible = torch.arange(total) <= positions[:, None]
        logits = self.model(
            ids,
            attention_mask=visible[None, None],
            position_ids=positions[None],
            past_key_values=cache,
            logits_to_keep=1,
        ).logits[:, 0]
        present = [tensor for layer in cache for tensor in layer[:2]]
        return logits, logits.argmax(dim=-1, keepdim=True), *present


def export(model: PreTrainedModel, path: Path) -> None:
    config = model.config
    caches = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    past, present = [f"past.{name}" for name in caches], [f"present.{name}" for name in caches]
    example = [torch.zeros(1, config.num_key_value_heads, 5, config.head_dim) for _ in caches]
    with torch.no_grad():
        torch.onnx.export(
            ChatStep(model).eval(),
            (torch.zeros(1, 3, dtype=torch.int64), *example),
            str(path),
            input_names=["ids", *past],
            output_names=["logits", "next_token", *present],
            dynamic_axes={"ids": {1: "seq"}} | dict.fromkeys(past, {2: "past"}) | dict.fromkeys(present, {2: "total"}),
            opset_version=17,
            dynamo=False,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--out", type=Path, default=Path("out/chat"), help="gets chat.onnx and the tokenizer")
    options = parser.parse_args()
    try:
        model = AutoModelForCausalLM.from_pretrained(options.checkpoint, dtype=torch.float32)
        AutoTokenizer.from_pretrained(options.checkpoint).save_pretrained(options.out)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    export(model, options.out / "chat.onnx")


if __name__ == "__main__":
    main()
