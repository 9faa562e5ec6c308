"""Networks whose time goes into large products, long attention and large images."""

import torch
from torch import Tensor, nn


class CausalAttention(nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


class WideLayers(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(*(layer for _ in range(4) for layer in (nn.Linear(4096, 4096), nn.ReLU())))


def normed_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.GroupNorm(32, inputs, eps=1e-6), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


def doubling(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(channels, channels, 3, padding=1))


class NormedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = normed_conv(inputs, outputs) + normed_conv(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.branch(x)


class PixelAttention(nn.Module):
    """One head, as wide as the image has channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, channels, eps=1e-6)
        self.qkv, self.out_proj = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x).flatten(2).transpose(1, 2))[:, None].chunk(3, dim=3)
        attended = self.out_proj(nn.functional.scaled_dot_product_attention(q, k, v)[:, 0])
        return x + attended.transpose(1, 2).reshape(x.shape)


class LatentDecoder(nn.Sequential):
    """The image decoder of latent diffusion: from 4 channels to a picture of eight times the height and width."""

    def __init__(self) -> None:
        super().__init__(nn.Conv2d(4, 512, 3, padding=1))
        self.extend([NormedResidual(512, 512), PixelAttention(512), NormedResidual(512, 512)])
        for inputs, outputs in (512, 512), (512, 512), (512, 256), (256, 128):
            self.extend(NormedResidual(channels, outputs) for channels in (inputs, outputs, outputs))
            if outputs > 128:
                self.append(doubling(outputs))
        self.append(normed_conv(128, 3))


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.growing = nn.ModuleList(nn.Conv2d(64 + 32 * layer, 32, 3, padding=1) for layer in range(4))
        self.last = nn.Conv2d(192, 64, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for conv in self.growing:
            features.append(nn.functional.leaky_relu(conv(torch.cat(features, dim=1)), 0.2))
        return x + 0.2 * self.last(torch.cat(features, dim=1))


class Upscaler(nn.Module):
    """In ESRGAN's style: nine dense blocks, and then four times the height and width."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 64, 3, padding=1)
        self.trunk = nn.Sequential(*(DenseBlock() for _ in range(9)), nn.Conv2d(64, 64, 3, padding=1))
        self.tail = nn.Sequential()
        for layer in doubling(64), doubling(64), nn.Conv2d(64, 64, 3, padding=1):
            self.tail.extend([layer, nn.LeakyReLU(0.2)])
        self.tail.append(nn.Conv2d(64, 3, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return self.tail(x + self.trunk(x))
