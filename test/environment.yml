# What the sweep, the differential test and the generation guide's test need. ./dev installs it for the first two.
name: smelt-pytorch
channels:
  - conda-forge
dependencies:
  - onnx=1.21
  - onnxruntime=1.24
  - onnxscript=0.5
  - pysoundfile
  - python=3.12
  - pytorch-cpu=2.10
  - soxr-python
  - timm=1.0
  - torchvision=0.25
  - transformers=5.17
