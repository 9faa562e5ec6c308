"""Llama-style decoders in the shapes of published models, with seeded weights."""

from pathlib import Path

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

BLOCK = 32
FIELDS = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "rope_theta",
)
SHAPES = {
    "tiny": (320, 128, 192, 2, 2, 1, 10_000.0),
    "smollm2": (49_152, 576, 1536, 30, 9, 3, 100_000.0),
    "llama1b": (128_256, 2048, 8192, 16, 32, 8, 500_000.0),
}


def seeded_decoder(shape: str, device: str) -> LlamaForCausalLM:
    sizes = dict(zip(FIELDS, SHAPES[shape], strict=True))
    config = LlamaConfig(**sizes, rms_norm_eps=1e-5, tie_word_embeddings=True)
    torch.manual_seed(0)
    with torch.device(device):
        net = LlamaForCausalLM(config).eval().requires_grad_(False)
    for name, parameter in net.named_parameters():
        if "norm" in name:  # Scales of 1 would be compiled away.
            parameter.uniform_(0.5, 1.5)
    return net


def round_to_four_bits(net: LlamaForCausalLM) -> None:
    """As ONNX Runtime's symmetric quantiser does, which then finds nothing left to round."""
    for module in net.modules():
        if isinstance(module, torch.nn.Linear):
            blocks = module.weight.view(-1, BLOCK)
            scales = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
            blocks.copy_((blocks / scales).round().clamp(-8, 7) * scales)


def pack_to_four_bits(file: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(file), block_size=BLOCK, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(file), True)


def seeded_tokens(shape: str, count: int) -> np.ndarray:
    """No token follows itself, so that each position's logits are far from the last one's."""
    vocabulary = SHAPES[shape][0]
    return np.random.default_rng(0).integers(1, vocabulary, size=(1, count)).cumsum(axis=1) % vocabulary
