# What the sweep and the differential test need. ./dev installs it only for those two.
name: smelt-pytorch
channels:
  - conda-forge
dependencies:
  - onnx=1.21
  - onnxruntime=1.24
  - onnxscript=0.5
  - python=3.12
  - pytorch-cpu=2.10
  - timm=1.0
  - torchvision=0.25
  - transformers=5.17
