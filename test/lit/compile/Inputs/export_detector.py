"""Made detector.onnx, with PyTorch's TorchScript exporter: a tiny head with the usual torchvision post-processing."""

from pathlib import Path

import torch
from torchvision.ops import batched_nms, box_convert


class Detector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, 2, 1), torch.nn.ReLU(), torch.nn.Conv2d(4, 7, 4, 4))

    def forward(self, images):
        cells = self.head(images)[0].flatten(1).t()
        boxes = box_convert(cells[:, :4].sigmoid(), "cxcywh", "xyxy")
        scores, labels = cells[:, 4:].sigmoid().max(1)
        likely = scores > 0.3
        boxes, scores, labels = boxes[likely], scores[likely], labels[likely]
        kept = batched_nms(boxes, scores, labels, 0.5)[:100]
        return boxes[kept], scores[kept], labels[kept]


torch.manual_seed(0)
torch.onnx.export(
    Detector().eval(),
    torch.rand(1, 3, 64, 64),
    Path(__file__).with_name("detector.onnx"),
    dynamo=False,
    opset_version=17,
    input_names=["images"],
    dynamic_axes={"images": {2: "height", 3: "width"}},
)
