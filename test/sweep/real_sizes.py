"""Thirty of the families as their checkpoints have them, for finding steps that are slow at a real size."""

import dataclasses
from typing import Any

from family import Draw, Family, padded_tokens, signal, together, tokens, waveform
from transformers_families import HIDDEN, LOGITS

BATCHES = (1, 16)
TEXT = padded_tokens(128)


def net(model: str, size: int = 224) -> Family:
    return Family("timm", model, {}, signal("x", 3, size, size))


def model(name: str, draw: Draw, outputs: tuple[str, ...] = HIDDEN, **config: Any) -> Family:
    """The configurations' defaults are those of the base models."""
    return Family("transformers", name, config, draw, outputs)


def image(size: int) -> Draw:
    return signal("pixel_values", 3, size, size)


MODELS = {
    "beit": net("beit_base_patch16_224"),
    "byobnet": net("repvgg_a2"),
    "convnext": net("convnextv2_tiny"),
    "cspnet": net("cs3darknet_focus_m", 256),
    "dla": net("dla34"),
    "edgenext": net("edgenext_small", 256),
    "efficientnet": net("tf_efficientnetv2_s", 300),
    "efficientvit_mit": net("efficientvit_b1"),
    "eva": net("eva02_small_patch14_336", 336),
    "fastvit": net("fastvit_sa12", 256),
    "ghostnet": net("ghostnetv2_100"),
    "hrnet": net("hrnet_w18_small"),
    "inception_v3": net("inception_v3", 299),
    "levit": net("levit_256"),
    "maxxvit": net("maxvit_tiny_tf_224"),
    "mlp_mixer": net("mixer_b16_224"),
    "mobilevit": net("mobilevit_s", 256),
    "resnet": net("resnext50_32x4d"),
    "resnetv2": net("resnetv2_50d_gn"),
    "swin_transformer": net("swin_tiny_patch4_window7_224"),
    "vgg": net("vgg16"),
    "xception": net("legacy_xception", 299),
    "deberta_v2": model(
        "DebertaV2Model",
        TEXT,
        hidden_size=768,
        intermediate_size=3072,
        num_hidden_layers=12,
        num_attention_heads=12,
        relative_attention=True,
        pos_att_type=["p2c", "c2p"],
        position_buckets=256,
    ),
    "dinov2": model("Dinov2Model", image(518), image_size=518, patch_size=14, hidden_size=384, num_attention_heads=6),
    "distilbert": model("DistilBertModel", TEXT),
    "gpt2": model("GPT2LMHeadModel", TEXT, LOGITS, use_cache=False),
    "segformer": model("SegformerForSemanticSegmentation", image(512), LOGITS, num_labels=150),
    "speecht5_hifigan": model("SpeechT5HifiGan", signal("spectrogram", 100, 80), ("waveform",)),
    "t5": model("T5ForConditionalGeneration", together(TEXT, tokens(32, "decoder_input_ids")), LOGITS, use_cache=False),
    "wav2vec2": model("Wav2Vec2ForCTC", waveform(80000), LOGITS),
}

REAL_SIZES = {
    f"{name}@{batch}": dataclasses.replace(family, batch=batch, full_size=True)
    for name, family in MODELS.items()
    for batch in BATCHES
}
