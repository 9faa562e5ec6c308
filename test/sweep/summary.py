"""What the sweep prints."""

from collections import Counter

from checking import Outcome, Result

FAILURES = (Outcome.WRONG, Outcome.CRASHED, Outcome.UNCHECKED)


def indented(lines: list[str]) -> str:
    return "".join(f"\n    {line[:240]}" for line in lines)


def heading(result: Result) -> str:
    errors = "".join(f"  {name} {error:.1e}" for name, error in result.errors.items())
    return f"{result.family:<30} {result.exporter:<11} {result.outcome:<12}{errors}".rstrip()


def entry(result: Result) -> str:
    slow = "  has slow steps" if result.fallbacks else ""
    return heading(result) + slow + indented(result.reason.splitlines()[:9])


def summary(results: list[Result]) -> str:
    sections = []
    if slow := [f"{r.family} {r.exporter}{indented(r.fallbacks)}" for r in results if r.fallbacks]:
        sections.append("\n".join(["Heavy steps on fallback kernels:", *slow]))
    for outcome in reversed(Outcome):
        if outcome != Outcome.PASSED and (entries := [entry(r) for r in results if r.outcome == outcome]):
            sections.append("\n".join([f"{outcome.capitalize()}:", *entries]))
    counts = Counter(result.outcome for result in results)
    families = {result.family for result in results}
    passed = {r.family for r in results if r.outcome == Outcome.PASSED}
    passed -= {r.family for r in results if r.outcome in FAILURES}
    sections.append(
        f"{len(passed)} of {len(families)} families passed. Of {len(results)} exports: "
        + ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome)
    )
    return "\n\n".join(sections)
