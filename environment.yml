# Everything that smelt is built, tested and linted with, apart from a C++ compiler, CUDA and cuDNN.
name: smelt
channels:
  - conda-forge
dependencies:
  # Libraries
  - cli11=2.7
  - eigen=5.0
  - fmt=12.2
  - indicators=2.3
  - inja=3.5
  - libonnx=1.22
  - libprotobuf=7.35
  - miniz=3.1
  - nlohmann_json=3.12
  - xxhash=0.8
  # smelt-audit
  - clangdev=22.1
  - llvmdev=22.1
  # Build
  - auditwheel=6
  - ccache=4
  - cmake=4
  - ninja=1.13
  - patchelf=0.19
  - scikit-build-core
  # Tests
  - gtest=1.18
  - lit=22.1
  - llvm-tools=22.1
  - numpy=2.4
  - onnx=1.22
  - python=3.11
  # Linters
  - clang-format=22.1
  - clang-tools=22.1
  - mypy=2.3
  - ruff=0.16
