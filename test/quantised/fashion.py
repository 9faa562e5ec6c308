"""Zalando's Fashion-MNIST, as Debian's dataset-fashion-mnist installs it, and a small classifier for it."""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    def numbers(name: str, header: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    images = numbers("images-idx3", 16).reshape(-1, 1, 28, 28).astype(np.float32) / 255
    return (images - 0.3) / 0.35, numbers("labels-idx1", 8).astype(np.int64)


def train(images: np.ndarray, labels: np.ndarray) -> nn.Module:
    torch.manual_seed(0)
    net = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10)),
    )
    optimiser = torch.optim.Adam(net.parameters(), 2e-3)
    for x, y in zip(torch.from_numpy(images).split(128), torch.from_numpy(labels).split(128), strict=True):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimiser.step()
    return net.eval()
