"""On PYTHONPATH, this makes PyTorch look as if it were not installed."""

import sys

sys.modules.update(dict.fromkeys(["torch", "torchvision", "timm"]))
