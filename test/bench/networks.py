"""The networks that torchvision lacks, and adapters that give the others plain tensors in and out."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from transformers import BertConfig, BertModel

        self.bert = BertModel(BertConfig())

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        # Given a 2-D mask, transformers inspects its values on the host, which neither traces nor captures.
        dtype = self.bert.pooler.dense.weight.dtype
        bias = (1.0 - attention_mask[:, None, None, :].to(dtype)) * torch.finfo(dtype).min
        result = self.bert(input_ids=input_ids, attention_mask=bias)
        return result.last_hidden_state, result.pooler_output


class WhisperEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from transformers.models.whisper import modeling_whisper as whisper

        tiny = whisper.WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536)
        self.encoder = whisper.WhisperEncoder(tiny)

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x).last_hidden_state


class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from torchvision.models.segmentation import deeplabv3_resnet50

        self.net = deeplabv3_resnet50(weights=None, weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)["out"]


def conv_silu(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class CrossStage(nn.Module):
    """Splits the channels, runs residual blocks on one half, and mixes all the intermediate results."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = conv_silu(inputs, outputs)
        self.blocks = nn.ModuleList(conv_silu(half, half, 3) + conv_silu(half, half, 3) for _ in range(depth))
        self.leave = conv_silu(half * (depth + 2), outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, dim=1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.leave(torch.cat(parts, dim=1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = conv_silu(channels, channels // 2)
        self.leave = conv_silu(channels * 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.enter(x)]
        for _ in range(3):
            levels.append(nn.functional.max_pool2d(levels[-1], 5, 1, 2))
        return self.leave(torch.cat(levels, dim=1))


class Detector(nn.Module):
    """A small anchor-free detector in YOLO's style. It ends with decoded boxes (x, y, w, h) and class scores."""

    BINS = 16  # each side of a box is a distribution over this many distances
    CLASSES = 80

    def __init__(self, size: int) -> None:
        super().__init__()

        def stage(inputs: int, depth: int) -> nn.Sequential:
            return nn.Sequential(conv_silu(inputs, inputs * 2, 3, 2), CrossStage(inputs * 2, inputs * 2, depth))

        def head(inputs: int, outputs: int) -> nn.Sequential:
            layers = conv_silu(inputs, outputs, 3) + conv_silu(outputs, outputs, 3)
            return layers.append(nn.Conv2d(outputs, outputs, 1))

        self.to_fine = nn.Sequential(conv_silu(3, 16, 3, 2), stage(16, 1), stage(32, 2))
        self.to_middle = stage(64, 2)
        self.to_coarse = nn.Sequential(stage(128, 1), PoolingPyramid(256))
        self.upsample = nn.Upsample(scale_factor=2)
        self.up = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.shrink = nn.ModuleList([conv_silu(64, 64, 3, 2), conv_silu(128, 128, 3, 2)])
        self.down = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.box_heads = nn.ModuleList(head(channels, 4 * self.BINS) for channels in (64, 128, 256))
        self.class_heads = nn.ModuleList(head(channels, self.CLASSES) for channels in (64, 128, 256))

        cells = [(x + 0.5, y + 0.5, s) for s in (8, 16, 32) for y in range(size // s) for x in range(size // s)]
        self.register_buffer("centres", torch.tensor(cells).T[None, :2].contiguous())
        self.register_buffer("strides", torch.tensor(cells).T[None, 2:].contiguous())
        self.register_buffer("distances", torch.arange(float(self.BINS)).view(1, 1, -1, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.to_fine(x)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.up[0](torch.cat([self.upsample(coarse), middle], dim=1))
        fine = self.up[1](torch.cat([self.upsample(middle), fine], dim=1))
        middle = self.down[0](torch.cat([self.shrink[0](fine), middle], dim=1))
        coarse = self.down[1](torch.cat([self.shrink[1](middle), coarse], dim=1))

        def predict(heads: nn.ModuleList) -> Tensor:
            return torch.cat([head(y).flatten(2) for head, y in zip(heads, (fine, middle, coarse), strict=True)], 2)

        odds = predict(self.box_heads).reshape(x.shape[0], 4, self.BINS, -1).softmax(dim=2)
        before, after = (odds * self.distances).sum(dim=2).chunk(2, dim=1)
        boxes = torch.cat([self.centres + (after - before) / 2, before + after], dim=1) * self.strides
        return boxes, predict(self.class_heads).sigmoid()


class UNet3d(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Sequential:
            layers = nn.Sequential()
            for channels in (inputs, outputs):
                conv = nn.Conv3d(channels, outputs, 3, padding=1)
                layers.extend([conv, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU(0.01)])
            return layers

        widths = (16, 32, 64, 128)
        self.first = block(1, widths[0])
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool3d(2), block(a, b)) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose3d(a, b, 2, 2) for a, b in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(block(a, b) for a, b in pairwise(widths[::-1]))
        self.head = nn.Conv3d(widths[0], 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.first(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], dim=1))
        return self.head(x)


class Crnn(nn.Module):
    """Reads a line of text 32 pixels high: convolutions, two bidirectional LSTM layers, and logits per column."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        pools = [(2, 2), (2, 2), None, (2, 1), None, (2, 1)]
        for (inputs, outputs), pool in zip(pairwise((1, 64, 128, 256, 256, 512, 512)), pools, strict=True):
            self.features.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()])
            if pool:
                self.features.append(nn.MaxPool2d(pool))
        self.features.extend([nn.Conv2d(512, 512, 2), nn.BatchNorm2d(512), nn.ReLU()])
        self.lstm = nn.LSTM(512, 256, num_layers=2, bidirectional=True)
        self.head = nn.Linear(512, 37)

    def forward(self, x: Tensor) -> Tensor:
        columns = self.features(x).squeeze(2).permute(2, 0, 1)
        return self.head(self.lstm(columns)[0])


class Speech(nn.Module):
    """Gives logits for each frame of a spectrogram, through LSTM layers that are too wide to stay on chip."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(80, 512, num_layers=2, bidirectional=True)
        self.head = nn.Linear(1024, 29)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x.permute(2, 0, 1))[0])
