"""Keyword arguments as the flags of `smelt compile`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_OWN_FLAGS = ("output", "no_build")


def _text(flag: str, value: Any, scratch: Path) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, np.ndarray) or (hasattr(value, "__array__") and not isinstance(value, np.generic)):
        file = scratch / f"{len(list(scratch.iterdir()))}.npy"
        np.save(file, np.asarray(value))
        return str(file)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ("x" if flag == "shape" else ",").join(map(str, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value).removeprefix("torch.")


def spell(flags: Mapping[str, Any], scratch: Path) -> list[str]:
    """`locked=True` is --locked, and `dim={"batch": [1, 8]}` is --dim=batch=1,8. Arrays are saved in `scratch`.

    `dim={"seq": "<=512"}` is --dim=seq<=512.
    """
    words = []
    for flag, value in sorted(flags.items()):
        if flag in _OWN_FLAGS:
            raise TypeError(f"smelt.compile decides `{flag}` itself; for a folder of your own, run the smelt command")
        option = "--" + flag.replace("_", "-")
        if value is True:
            words.append(option)
        elif isinstance(value, Mapping):
            for name, each in value.items():
                text = _text(flag, each, scratch)
                words.append(f"{option}={name}{'' if flag == 'dim' and text.startswith('<=') else '='}{text}")
        elif flag == "variant" and not isinstance(value, str):
            words += [f"{option}={','.join(f'{name}={size}' for name, size in each.items())}" for each in value]
        elif (
            flag in ("trainable", "state", "dim", "bound", "plugin")
            and isinstance(value, Iterable)
            and not isinstance(value, str)
        ):
            words += [f"{option}={name}" for name in value]
        elif value is not None and value is not False:
            words.append(f"{option}={_text(flag, value, scratch)}")
    return words
