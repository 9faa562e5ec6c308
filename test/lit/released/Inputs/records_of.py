"""Turns the output of `smelt-opt --print tasks` into an earlier version's records, with made-up times."""

import json
import sys

records = [
    {
        "summary": summary,
        "gpu": "NVIDIA H100 80GB HBM3",
        "sm": 90,
        "backend": "native",
        "version": "earlier",
        "task": task,
        "candidates": [{"backend": "native", "engine": "plain", "knobs": {}, "time_us": 1}],
    }
    for summary, *task in (text.strip().splitlines() for text in sys.stdin.read().split("// task: ")[1:])
]
json.dump({"format_version": 1, "choices": {}, "records": records}, sys.stdout)
