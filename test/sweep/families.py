"""All the families that the sweep can run."""

import numpy as np

from family import Family, padded_tokens
from inputs import Arrays, pictures
from real_sizes import REAL_SIZES
from timm_families import TIMM
from transformers_families import TRANSFORMERS

SMOLLM2 = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100000.0},
    "tie_word_embeddings": True,
    "use_cache": False,
}


def moving_scene(rng: np.random.Generator, batch: int) -> Arrays:
    first = pictures(rng, batch, (3, 256, 320))["x"]
    return {"image1": first, "image2": np.roll(first, (3, -5), axis=(2, 3))}


FULL_SIZE = {
    "smollm2": Family(
        "transformers", "LlamaForCausalLM", SMOLLM2, padded_tokens(1024, vocabulary=49152), ("logits",), full_size=True
    ),
    "raft_small": Family("torchvision", "raft_small", {}, moving_scene, ("flow",), full_size=True),
}

FAMILIES = TRANSFORMERS | TIMM | FULL_SIZE | REAL_SIZES

# What CI runs: gates, parallel branches, windows, masks, and each kind of input.
QUICK = ("llama", "bert", "t5", "wav2vec2", "starnet", "speecht5_hifigan", "swin_transformer")
