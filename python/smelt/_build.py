"""From a model to a compiled folder in the cache."""

import ctypes
import hashlib
import importlib.util
import inspect
import itertools
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from smelt import _command, _flags
from smelt._model import CompiledModel

_NAME = "model"


def _cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("SMELT_CACHE_DIR") or home / "smelt").absolute() / "models"


def _gpu_name() -> bytes:
    """Of the GPU that the compiler would tune on, or nothing."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return b""
    name = ctypes.create_string_buffer(256)
    return name.value if driver.cuInit(0) == 0 and driver.cuDeviceGetName(name, len(name) - 1, 0) == 0 else b""


def _export(module: Any, examples: tuple[Any, ...] | Mapping[str, Any], file: Path) -> None:
    import torch

    if not examples:
        raise TypeError("a PyTorch module needs example inputs, as in smelt.compile(module, x)")
    if module.training:
        raise ValueError("the module is in training mode; call its eval() first")
    parameters = inspect.signature(module.forward).parameters.values()
    positional = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    if isinstance(examples, Mapping):
        names = [name for name in positional if name in examples] + [n for n in examples if n not in positional]
        arguments, keywords = (), {name: examples[name] for name in names}
    else:
        names, arguments, keywords = positional[: len(examples)], examples, {}
    # PyTorch's default exporter needs onnxscript, which PyTorch does not install.
    dynamo = importlib.util.find_spec("onnxscript") is not None
    torch.onnx.export(module, arguments, file, kwargs=keywords, input_names=names, dynamo=dynamo, verbose=False)


def _read_graph(file: Path) -> onnx.ModelProto:
    """An empty model where the file is none: the compiler will say what is wrong with it."""
    try:
        return onnx.load(file, load_external_data=False)
    except Exception:
        return onnx.ModelProto()


def _data_files(message: Any, folder: Path) -> set[Path]:
    """The external data of all tensors in a protobuf message."""
    if isinstance(message, onnx.TensorProto):
        return {folder / ExternalDataInfo(message).location} if uses_external_data(message) else set()
    fields = [value for field, value in message.ListFields() if field.message_type is not None]
    parts = itertools.chain.from_iterable([value] if hasattr(value, "ListFields") else value for value in fields)
    return set().union(*(_data_files(part, folder) for part in parts))


def _shapes(graph: onnx.GraphProto, examples: tuple[Any, ...] | Mapping[str, Any], flags: Mapping[str, Any]) -> Any:
    """The examples' shapes by input."""
    fixed = {tensor.name for tensor in graph.initializer} | set(flags.get("const") or ())
    names = [port.name for port in graph.input if port.name not in fixed]
    if not isinstance(examples, Mapping):
        if len(examples) != len(names):
            raise TypeError(f"the model has the inputs {names}, but there are {len(examples)} example(s)")
        examples = dict(zip(names, examples, strict=True))
    return {name: tuple(array.shape) for name, array in examples.items() if len(array.shape) > 0}


def _fingerprint(files: list[Path], words: list[str], scratch: Path) -> str:
    """Of all that decides the result. A flag that names a file counts with the file's contents."""
    named = [Path(word.rpartition("=")[2]) for word in words]
    digest = hashlib.sha256(_gpu_name() + os.fsencode("\0".join(words).replace(str(scratch), "")))
    for file in [_command.program(), *files, *named]:
        if os.path.isfile(file):
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]


def compile(model: Any, *example_inputs: Any, progress: bool = True, **flags: Any) -> CompiledModel:
    """Compiles an ONNX file, an onnx.ModelProto or a PyTorch module, unless the cache has it already.

    The example inputs fix the shapes: arrays in order, or one tuple or dict of them. An ONNX model needs none where its
    shapes are fixed. The flags are those of `smelt compile`, such as precision="fp16" or dim={"batch": [1, 8]}.
    """
    examples: Any = example_inputs
    if len(examples) == 1 and isinstance(examples[0], (tuple, list, Mapping)):
        examples = examples[0] if isinstance(examples[0], Mapping) else tuple(examples[0])
    cache = _cache_folder()
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache, prefix=".") as name:
        scratch = Path(name)
        file = scratch / f"{_NAME}.onnx"
        torch = sys.modules.get("torch")
        if isinstance(model, (str, os.PathLike)):
            file = Path(model)
        elif isinstance(model, onnx.ModelProto):
            onnx.save(model, file)
        elif torch is not None and isinstance(model, torch.nn.Module):
            _export(model, examples, file)
            examples = ()
        else:
            raise TypeError(f"smelt.compile takes a path, an onnx.ModelProto or a torch.nn.Module, not {type(model)}")

        proto = _read_graph(file)
        flags = {"name": _NAME} | flags
        if examples and proto.graph.input and not {"dim", "variant", "shape", "input_format"} & flags.keys():
            flags["shape"] = _shapes(proto.graph, examples, flags)
        words = _flags.spell(flags, scratch)
        folder = cache / _fingerprint([file, *sorted(_data_files(proto, file.parent))], words, scratch)
        if not folder.exists():
            _command.run(["compile", *words, f"--output={scratch / 'built'}", "--", str(file)], progress)
            try:
                (scratch / "built").rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another process was faster.
                    raise
    return CompiledModel(folder)
