"""Finds and runs the compiler."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path


class Error(RuntimeError):
    """What smelt said when it failed. `status` is the command's exit status, or a run's status such as "no device"."""

    def __init__(self, message: str, status: int | str) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


def program() -> Path:
    """The wheel's own, or in a checkout the one on PATH."""
    own = Path(__file__).parent / "bin" / "smelt"
    found = str(own) if own.exists() else shutil.which("smelt")
    if found is None:
        raise Error("this package has no compiler, and there is no `smelt` on PATH\ninstall the wheel", 3)
    return Path(found)


def _nvidia_folder_with(pattern: str) -> Path | None:
    """The newest folder of the `nvidia` namespace package that has such a file."""
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec is not None else None
    folders = [folder for root in roots or [] for folder in sorted(Path(root).iterdir(), reverse=True)]
    return next((folder for folder in folders if any(folder.glob(pattern))), None)


def environment() -> dict[str, str]:
    """This process's, with NVIDIA's wheels where the user has named no toolkit or cuDNN."""
    variables = dict(os.environ)
    path = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    toolkit = _nvidia_folder_with("bin/nvcc")
    if toolkit is not None and not {"CUDAToolkit_ROOT", "CUDA_HOME"} & variables.keys():
        variables["CUDAToolkit_ROOT"] = variables["CUDA_HOME"] = str(toolkit)
        path.insert(0, str(toolkit / "bin"))
    if (cudnn := _nvidia_folder_with("include/cudnn.h")) is not None:
        variables.setdefault("CUDNN_ROOT", str(cudnn))
    variables.setdefault("SMELT_PYTHON", sys.executable)
    return variables | {"PATH": os.pathsep.join(path)}


def run(arguments: Sequence[str], progress: bool) -> None:
    """Raises the compiler's last message if it fails. With `progress`, all that it says goes to sys.stderr."""
    lines: list[str] = []
    with subprocess.Popen(
        [program(), *arguments],
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as child:
        try:
            for line in child.stdout or []:
                lines.append(line)
                if progress:
                    print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            child.terminate()
            raise
    if child.returncode != 0:
        last = max((index for index, line in enumerate(lines) if line.startswith("smelt: ")), default=0)
        message = "".join(lines[last:]).removeprefix("smelt: ").replace("\n       ", "\n").rstrip()
        raise Error(message or f"smelt ended with status {child.returncode}", child.returncode)
