"""The benchmark's models. All are built offline, and importing this file does not import PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inputs import Arrays, heads, pictures, rows, sentences


@dataclass(frozen=True)
class Model:
    constructor: str  # a class of networks.py or large_networks.py, or else a model of torchvision
    shape: tuple[int, ...] = (3, 224, 224)  # of one sample
    outputs: tuple[str, ...] = ("y",)
    arguments: dict[str, Any] = field(default_factory=dict)
    draw: Callable[[np.random.Generator, int, Sequence[int]], Arrays] = pictures
    calibration_shape: tuple[int, ...] | None = None  # smaller samples, where whole ones are slow on a CPU

    def inputs(self, batch: int, seed: int = 0) -> Arrays:
        return self.draw(np.random.default_rng(seed), batch, self.shape)

    def calibration_inputs(self) -> Arrays:
        return self.draw(np.random.default_rng(1000), 8, self.calibration_shape or self.shape)


MODELS = {
    "resnet18": Model("resnet18"),
    "resnet34": Model("resnet34", (3, 192, 256)),
    "resnet50": Model("resnet50"),
    "mobilenet_v2": Model("mobilenet_v2"),
    "mobilenet_v3": Model("mobilenet_v3_large", (3, 192, 256)),
    "regnet_y": Model("regnet_y_800mf", (3, 192, 256)),
    "efficientnet_b0": Model("efficientnet_b0"),
    "densenet121": Model("densenet121"),
    "convnext_tiny": Model("convnext_tiny"),
    "vit_b_16": Model("vit_b_16"),
    "bert_base": Model("Bert", (128,), ("hidden", "pooled"), draw=sentences),
    "whisper_tiny": Model("WhisperEncoder", (80, 3000)),
    "deeplabv3": Model("DeepLab", (3, 256, 256), calibration_shape=(3, 112, 112)),
    "yolo": Model("Detector", (3, 416, 416), ("boxes", "scores"), {"size": 416}),
    "unet3d": Model("UNet3d", (1, 64, 64, 64)),
    "crnn": Model("Crnn", (1, 32, 128)),
    "speech": Model("Speech", (80, 100)),
    "causal_attention": Model("CausalAttention", (16, 8192, 128), draw=heads),
    "wide_layers": Model("WideLayers", (4096, 4096), draw=rows),
    "latent_decoder": Model("LatentDecoder", (4, 64, 64)),
    "upscaler": Model("Upscaler", (3, 270, 480)),
}
