"""The final table, and the files of the results folder."""

import dataclasses
import json
import tarfile
from collections.abc import Sequence
from pathlib import Path

from trial import Result, Trial

HEADINGS = "case|error|limit|smelt us|graph us|compiled us|speed-up|arena MiB|bound MiB|compile s|result"


def figure(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def row(result: Result) -> list[str]:
    worst = max(result.checks, key=lambda check: check.error / check.limit, default=None)
    ours = result.bench.get("median_us")
    theirs = [result.pytorch.get(key) for key in ("graph_us", "compiled_us")]
    fastest = min(filter(None, theirs), default=None)
    sizes = [result.manifest.get(key) for key in ("arena_bytes", "arena_lower_bound_bytes")]
    return [
        result.case,
        figure(worst.error if worst else None, ".1e"),
        figure(worst.limit if worst else None, ".1e"),
        *(figure(time, ".1f") for time in (ours, *theirs)),
        figure(fastest / ours if fastest and ours else None, ".2f"),
        *(figure(size and size / 2**20, ".2f") for size in sizes),
        figure(result.compile_seconds, ".0f") + ("*" if result.compiled_alone else ""),
        "ok" if passed(result) else "FAILED",
    ]


def passed(result: Result) -> bool:
    return bool(result.checks) and not result.problems


def table(results: Sequence[Result]) -> str:
    rows = [HEADINGS.split("|"), *map(row, results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]) for cells in rows]

    def seen(values: Sequence[object]) -> str:
        return ", ".join(sorted({str(value) for value in values if value})) or "none"

    lines.append(
        f"GPU: {seen([r.pytorch.get('card') for r in results])}; "
        f"smelt's cuDNN: {seen([r.manifest.get('cudnn', {}).get('version') for r in results])}; "
        f"PyTorch: {seen([r.pytorch.get('torch') for r in results])}, "
        f"with cuDNN: {seen([r.pytorch.get('cudnn') for r in results])}"
    )
    if any(result.compiled_alone for result in results):
        lines.append("* alone, with empty caches")
    lines += [f"{r.case}: the same source without a GPU" for r in results if r.same_source_without_gpu]
    lines += [f"{r.case}: {r.frames}" for r in results if r.frames]
    lines += [f"{r.case}: {problem.splitlines()[0]}" for r in results for problem in r.problems]
    return "\n".join(lines)


def write_results(folder: Path, trials: Sequence[Trial]) -> None:
    """A few files whatever the number of cases, so that they are easy to fetch from a remote host."""
    folder.mkdir(parents=True, exist_ok=True)
    results = [trial.result for trial in trials]
    (folder / "results.json").write_text(json.dumps([dataclasses.asdict(r) for r in results], indent=1) + "\n")
    (folder / "table.txt").write_text(table(results) + "\n")
    logs = [log for trial in trials for log in (trial.export.log, trial.pytorch.log, trial.log)]
    for name, paths in (("log.txt", logs), ("profile.txt", [trial.profile for trial in trials])):
        (folder / name).unlink(missing_ok=True)
        if found := [path for path in dict.fromkeys(paths) if path.exists()]:
            parts = [f"==== {p.parent.parent.name} {p.parent.name}\n{p.read_text(errors='replace')}\n" for p in found]
            (folder / name).write_text("".join(parts))
    with tarfile.open(folder / "records.tar.gz", "w:gz") as archive:
        for trial in trials:
            for path in (trial.folder / "tuning.json", trial.project / "manifest.json"):
                if path.exists():
                    archive.add(path, f"{trial.case.slug}/{path.name}")
