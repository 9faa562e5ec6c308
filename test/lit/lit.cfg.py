"""The lit suite. It finds its programs through --param bin=DIR, so that it also runs from a kit."""

import ctypes
import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

import lit.formats

config = globals()["config"]
lit_config = globals()["lit_config"]

here = Path(__file__).resolve().parent
root = here.parent.parent
programs = Path(lit_config.params.get("bin", root / "build" / "bin")).resolve()

config.name = "smelt"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".onnxtxt", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(programs.parent / "test" / "lit")

for name, value in os.environ.items():
    if name.startswith(("CUDA", "CUDNN", "CCACHE", "CMAKE", "HF_", "SMELT")) or name == "HOME":
        config.environment[name] = value
config.environment["SMELT_CACHE_DIR"] = str(programs.parent / "test" / "cache")
config.environment["PYTHONPATH"] = os.pathsep.join([str(root / "test"), os.environ.get("PYTHONPATH", "")])
tools = [programs, programs.parent / "test" / "bin", Path(sys.prefix) / "libexec" / "llvm"]
config.environment["PATH"] = os.pathsep.join([*map(str, tools), os.environ["PATH"]])


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


config.available_features.add("gpu" if has_gpu() else "no-gpu")
for program in ("compute-sanitizer", "smelt-audit", "nvcc"):
    if shutil.which(program, path=config.environment["PATH"]):
        config.available_features.add(program)
for package in importlib.metadata.distributions(name="onnx"):
    config.available_features.add("onnx-" + ".".join(package.version.split(".")[:2]))
shared = Path(os.environ.get("SMELT_SHARED", root.parent / "shared"))
if (shared / "cases").is_dir():
    config.available_features.add("shared")

# Tests see no GPU until they run `%use-gpu`, so that the others never tune, and give the same results on every host.
# For the same reason they keep their records apart.
devices = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
config.environment["CUDA_VISIBLE_DEVICES"] = ""

config.substitutions += [
    ("%use-gpu", f"export CUDA_VISIBLE_DEVICES={devices} SMELT_CACHE_DIR={programs.parent}/test/gpu-cache"),
    ("%python", sys.executable),
    ("%root", str(root)),
    ("%shared", str(shared)),
    # `%exits 2 command...` passes only where the command ends with that very status.
    ("%exits", """bash -c '"${@:2}"; s=$?; [ $s = $1 ] || { echo "exit status $s, not $1" >&2; exit 1; }' exits"""),
]
