"""Makes a kit: a relocatable folder, laid out like a built checkout, for a GPU host without smelt's dependencies."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEPENDENCIES = Path(sys.prefix).resolve()
LLVM_TOOLS = ("FileCheck", "not", "count", "split-file")
SOURCES = ("docs", "examples", "kernels", "python", "runtime", "scripts", "serving", "templates", "test")
MARKER = "kit.txt"
MAX_BYTES = 30_000_000


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(program: Path) -> dict[str, Path]:
    """Those from conda-forge. The C library and NVIDIA's libraries are the host's own."""
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", program), re.MULTILINE)
    return {name: Path(path) for name, path in found if Path(path).resolve().is_relative_to(DEPENDENCIES)}


def copy_binary(source: Path, target: Path, libraries: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    output_of("strip", "-o", target, source)
    if target.parent == libraries:  # conda's libraries look beside themselves already, and patching adds 0.5 MB
        return
    way_up = [".."] * len(target.parent.relative_to(libraries.parent).parts)
    run_path = "/".join(["$ORIGIN", *way_up, libraries.name])
    # An RPATH, unlike a RUNPATH, wins over an older libstdc++ in the host's LD_LIBRARY_PATH.
    output_of(DEPENDENCIES / "bin/patchelf", "--force-rpath", "--set-rpath", run_path, target)


def fill(kit: Path, build: Path, programs: list[str]) -> None:
    libraries = kit / "build/lib"
    binaries = {kit / "build" / program: build / program for program in programs}
    binaries |= {kit / "build/bin" / tool: DEPENDENCIES / "libexec/llvm" / tool for tool in LLVM_TOOLS}
    binaries |= {
        libraries / name: path for program in binaries.values() for name, path in libraries_of(program).items()
    }
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda target: copy_binary(binaries[target], target, libraries), binaries))

    litter = shutil.ignore_patterns("__pycache__", ".*", "unit")
    for folder in SOURCES:
        if (ROOT / folder).is_dir():
            shutil.copytree(ROOT / folder, kit / folder, ignore=litter)
    shutil.copytree(next(DEPENDENCIES.glob("lib/python3*/site-packages/lit")), kit / "python/lit", ignore=litter)
    for name in ("dev", "README.md"):
        shutil.copy(ROOT / name, kit)
    (kit / "build/bin/smelt-opt").write_text('#!/bin/sh\nexec "${0%/*}/smelt" opt "$@"\n')
    (kit / "build/bin/smelt-opt").chmod(0o755)
    for program in ("FileCheck", "smelt"):  # shows that the copies survived being stripped
        output_of(kit / "build/bin" / program, "--version")
    (kit / MARKER).write_text("This folder is a kit of smelt. `./dev help` lists what it runs.\n")


def main() -> int:
    parser = argparse.ArgumentParser("dev kit", description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("kit", type=Path)
    parser.add_argument("programs", nargs="+", help="relative to the build folder")
    options = parser.parse_args()
    kit: Path = options.kit.resolve()
    if kit.exists() and not (kit / MARKER).exists() and (not kit.is_dir() or any(kit.iterdir())):
        parser.exit(2, f"dev: {kit} exists and is not a kit; name a new or empty folder\n")
    if any(kit.is_relative_to(ROOT / folder) for folder in SOURCES):
        parser.exit(2, f"dev: {kit} is inside a folder that the kit copies; name another\n")

    kit.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kit.parent, prefix=".kit-") as scratch:
        fresh = Path(scratch) / "kit"
        fill(fresh, options.build, options.programs)
        if kit.exists():
            shutil.rmtree(kit)
        fresh.rename(kit)
    size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
    print(f"{kit}: {size / 1e6:.1f} MB")
    if size > MAX_BYTES:
        parser.exit(1, f"dev: the kit works, but is over its budget of {MAX_BYTES / 1e6:.0f} MB\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
