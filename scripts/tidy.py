"""clang-tidy on all cores. It remembers clean results, under a hash of everything that they depend on."""

import functools
import hashlib
import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def content_hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def files_read(build: Path, tools: Path) -> dict[Path, list[Path]]:
    """For each object file, the source and all the headers that the build read for it."""
    result = {}
    for block in output_of(tools / "ninja", "-C", build, "-t", "deps").split("\n\n"):
        heading, *names = block.splitlines() or [""]
        if heading.endswith("(VALID)"):
            result[build / heading.rpartition(": #deps")[0]] = [build / name.strip() for name in names]
    return result


def write_database(build: Path, tools: Path, entries: list[dict[str, str]]) -> Path:
    """A folder with the build's compile commands, in which headers that Clang precompiled replace those of g++."""
    folder = build / "tidy"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    precompiled = {}
    for number, entry in enumerate(e for e in entries if e["file"].endswith("cmake_pch.hxx.cxx")):
        header = entry["file"].removesuffix(".cxx")
        compiler, *flags = shlex.split(entry["command"])
        precompiled[header] = str(folder / f"{number}.pch")
        # As clang-tidy does, it takes the standard library that lies beside the build's compiler.
        clang: list[str | Path] = [tools / "clang++", "--no-default-config", "-ccc-install-dir", Path(compiler).parent]
        output_of(
            *clang, *flags[: flags.index("-Winvalid-pch")], "-w", "-xc++-header", header, "-o", precompiled[header]
        )
    commands = []
    for entry in entries:
        arguments = shlex.split(entry["command"])
        for header in precompiled.keys() & arguments:
            at = arguments.index(header)
            arguments[at - 1 : at + 1] = ["-include-pch", precompiled[header]]
        commands.append({"directory": entry["directory"], "file": entry["file"], "arguments": arguments})
    (folder / "compile_commands.json").write_text(json.dumps(commands))
    return folder


def tidy(root: Path, build: Path, tools: Path, sources: list[str]) -> bool:
    """Checks `sources`, which are relative to `root`. The build must be up to date."""
    cache = Path(output_of(tools / "ccache", "--get-config", "cache_dir").strip()).with_name("smelt-clang-tidy")
    cache.mkdir(parents=True, exist_ok=True)
    version = output_of(tools / "clang-tidy", "--version")
    entries = {Path(e["file"]).resolve(): e for e in json.loads((build / "compile_commands.json").read_text())}
    reads = files_read(build, tools)
    database = write_database(build, tools, list(entries.values()))
    # A source's own list lacks the headers that were precompiled.
    precompiled = [path for output in sorted(reads) if output.suffix == ".gch" for path in reads[output]]

    def receipt(source: str) -> Path | None:
        """The file whose presence says that `source` is clean. None for a source that the build does not compile."""
        entry = entries.get(root / source)
        if not entry or not (inputs := reads.get(build / entry["output"])):
            return None
        settings = [path for folder in (root / source).parents if (path := folder / ".clang-tidy").exists()]
        files = [path for path in settings + precompiled + inputs if not path.name.startswith("cmake_pch")]
        text = version + entry["command"].replace(str(build.parent), "")
        return cache / hashlib.sha256(text.encode() + b"".join(map(content_hash, files))).hexdigest()

    def check(source: str) -> bool:
        # Compiler warnings are the build's business: clang has some of its own about GCC's headers.
        command: list[str | Path] = [tools / "clang-tidy", "-p", database, "--quiet", "--extra-arg=-Wno-error"]
        result = subprocess.run([*command, source], cwd=root, capture_output=True, text=True)
        if result.returncode:
            print(result.stdout + result.stderr, end="", flush=True)
        elif path := receipts[source]:
            path.touch()
        return result.returncode == 0

    # Examples and the inputs of lit tests include headers that exist only once a model is compiled.
    receipts = {s: receipt(s) for s in sources if root / s in entries or not s.startswith(("examples/", "test/lit/"))}
    pending = [source for source, path in receipts.items() if not (path and path.exists())]
    print(f"clang-tidy: {len(pending)} of {len(receipts)} files are not known to be clean", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, pending)))
