"""torchvision's detectors, exported whole, with seeded weights that find many objects."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from seeding import calibrate, randomise
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.ops import box_iou

from checks import Arrays

BUILDERS: dict[str, Callable[..., nn.Module]] = {
    "ssdlite": detection.ssdlite320_mobilenet_v3_large,
    "retinanet": detection.retinanet_resnet50_fpn,
    "faster_rcnn": detection.fasterrcnn_resnet50_fpn,
    "mask_rcnn": detection.maskrcnn_resnet50_fpn,
}
# Each of these layers is scaled, and then shifted. Scores must be far apart, and boxes near their anchors.
HEADS = {"cls_score": (3.0, 0.0), "cls_logits": (1.0, -5.0), "bbox_pred": (0.3, 0.0), "bbox_reg": (0.3, 0.0)}


def picture(size: tuple[int, int], seed: int) -> Tensor:
    """Patches of colour with noise on them."""
    random = torch.Generator().manual_seed(seed)
    patches = nn.functional.interpolate(torch.rand(1, 3, 6, 8, generator=random), size)[0]
    return 0.7 * patches + 0.3 * torch.rand(3, *size, generator=random)


def build(name: str, size: tuple[int, int]) -> nn.Module:
    torch.manual_seed(0)
    sizes = {} if name == "ssdlite" else {"min_size": min(size), "max_size": max(size)}
    net = BUILDERS[name](weights=None, weights_backbone=None, **sizes).eval().requires_grad_(False)
    randomise(net)
    calibrate(net, [[picture(size, 0)]], [])
    for path, module in net.named_modules():
        if (head := HEADS.get(path.rpartition(".")[2])) is not None:
            module.weight.mul_(head[0])
            module.bias.add_(head[1])
    return net


def export(net: nn.Module, size: tuple[int, int], file: Path) -> None:
    """torch.export, which the newer exporter uses, fails on all four."""
    image = picture(size, 0)
    names = list(net([image])[0])
    torch.onnx.export(net, ([image],), file, input_names=["image"], output_names=names, dynamo=False)


def share_found(found: Arrays, expected: Arrays) -> float:
    """Of the expected detections, those that have one with their label, nearly their box and nearly their score."""
    overlap = box_iou(torch.from_numpy(expected["boxes"]), torch.from_numpy(found["boxes"])).numpy()
    is_near = (overlap > 0.9) | (distances(found, expected) < 0.5)
    has_score = np.abs(expected["scores"][:, None] - found["scores"]) < 0.02
    return float((is_near & has_score & (expected["labels"][:, None] == found["labels"])).any(axis=1).mean())


def distances(found: Arrays, expected: Arrays) -> np.ndarray:
    return np.asarray(np.abs(expected["boxes"][:, None] - found["boxes"]).max(axis=2))


def worst_error(found: Arrays, expected: Arrays) -> float:
    """Of any output. Detections whose scores are equal but for rounding may have changed places."""
    if any(found[key].shape != expected[key].shape for key in expected):
        return np.inf
    order = (distances(found, expected) + (expected["labels"][:, None] != found["labels"])).argmin(axis=1)
    errors = [np.linalg.norm(found[key][order] - expected[key]) / np.linalg.norm(expected[key]) for key in expected]
    return float(max(*errors, np.abs(found["scores"] - expected["scores"]).max()))


def time_in_half(net: nn.Module, image: Tensor) -> float:
    """The median in microseconds, in the faster of autocast and plain fp16. It cannot run in a CUDA graph."""
    from torch.utils.benchmark import Timer

    torch.backends.cudnn.benchmark = True
    net, image = net.cuda().to(memory_format=torch.channels_last), image.cuda()

    def median(given: Tensor) -> float:
        for _ in range(5):
            net([given])
        return float(Timer("net([x])", globals={"net": net, "x": given}).blocked_autorange(min_run_time=1).median * 1e6)

    with torch.autocast("cuda", torch.float16):
        mixed = median(image)
    net.half()
    return min(mixed, median(image.half()))
