"""A decoder's two kinds of run, in forms that torch.compile and a CUDA graph take."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def empty_cache(net: nn.Module, capacity: int) -> list[Tensor]:
    """The keys and the values of each layer in turn."""
    config = net.config
    shape = (1, config.num_key_value_heads, capacity, config.head_dim)
    return [torch.zeros(shape, dtype=net.dtype, device=net.device) for _ in range(2 * config.num_hidden_layers)]


class CacheAtPositions:
    """A static cache. transformers' own counts its updates, so the replays of a graph would run past its end."""

    def __init__(self, tensors: Sequence[Tensor], positions: Tensor) -> None:
        self.tensors, self.positions = tensors, positions

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        all_keys, all_values = self.tensors[2 * layer], self.tensors[2 * layer + 1]
        return all_keys.index_copy_(2, self.positions, keys), all_values.index_copy_(2, self.positions, values)


class TokenStep(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, ids: Tensor, positions: Tensor, *tensors: Tensor) -> list[Tensor]:
        model, cache = self.net.model, CacheAtPositions(tensors, positions)
        visible = (torch.arange(tensors[0].shape[2], device=ids.device) <= positions[:, None])[None, None]
        hidden = model.embed_tokens(ids)
        rotation = model.rotary_emb(hidden, positions[None])
        for layer in model.layers:
            hidden = layer(hidden, attention_mask=visible, position_embeddings=rotation, past_key_values=cache)
        return last_logits(self.net, hidden)


class PromptPass(nn.Module):
    """From an empty cache, with no mask, so that PyTorch may use its causal flash attention. It stores no cache."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, ids: Tensor) -> list[Tensor]:
        model = self.net.model
        hidden = model.embed_tokens(ids)
        rotation = model.rotary_emb(hidden, torch.arange(ids.shape[1], device=ids.device)[None])
        for layer in model.layers:
            hidden = layer(hidden, attention_mask=None, position_embeddings=rotation)
        return last_logits(self.net, hidden)


def last_logits(net: nn.Module, hidden: Tensor) -> list[Tensor]:
    logits = net.lm_head(net.model.norm(hidden[:, -1])).float()
    return [logits, logits.argmax(dim=-1, keepdim=True)]
