"""Sets tuned steps against floors from rates that PyTorch reaches on this GPU, and lists the slow ones."""

import argparse
import json
import math
import os
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpu_lock import GpuLock

Rates = dict[str, float]  # per microsecond: "bytes", and operations by the manifest's name for their arithmetic
Json = dict[str, Any]
MOST_TIMES_FLOOR, LAUNCH_US = 4, 4


def measure_rates() -> Rates:
    """A large copy, and large square products. Their elements are random, since zeros let the clock run higher."""
    import torch

    from baselines import allow_tf32, replay_times

    def time_us(function: Callable[..., object], *operands: torch.Tensor) -> float:
        function(*operands)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            function(*operands)
        return statistics.median(replay_times(graph, 15))

    memory = torch.empty(2, 128 << 20, dtype=torch.uint8, device="cuda")
    rates = {"bytes": memory.numel() / time_us(torch.Tensor.copy_, *memory)}
    side = 8192
    for name, dtype in {"f16": torch.half, "bf16": torch.bfloat16, "tf32": torch.float, "f32": torch.float}.items():
        allow_tf32(name == "tf32")
        a, b = torch.randn(2, side, side, dtype=dtype, device="cuda")
        rates[name] = 2 * side**3 / time_us(torch.mm, a, b.T)
    return rates


def arithmetic_us(step: Json, rates: Rates) -> float:
    """8-bit products count as twice as fast as those of 16 bits, and any others as f32."""
    name = step["arithmetic"]
    return float(step["flops"] / (2 * rates["f16"] if name in ("i8", "u8", "e4m3") else rates.get(name, rates["f32"])))


def step_floor_us(step: Json, rates: Rates) -> float:
    return max(arithmetic_us(step, rates), float(step["bytes"] / rates["bytes"]))


def model_floor_us(steps: list[Json], ports: list[Json], rates: Rates) -> float:
    """As if no activation ever reached memory. Of a lookup's table it counts no more than its step reads."""
    weights = {}
    for step in steps:
        for operand in step["operands"]:
            if operand["space"] == "weights":
                bits = int(width[1]) if (width := re.fullmatch(r"b?[fiu](\d+)", operand["type"])) else 8
                weights[operand["offset"]] = min(math.prod(operand["shape"]) * bits // 8, step["bytes"])
    moved = sum(weights.values()) + sum(port["bytes"] for port in ports)
    return max(sum(arithmetic_us(step, rates) for step in steps), float(moved / rates["bytes"]))


def report(project: Path, rates: Rates) -> str:
    manifest = json.loads((project / "manifest.json").read_text())
    steps = [step for step in manifest["steps"] if step["variant"] == 0]
    floors = [step_floor_us(step, rates) for step in steps]
    whole = model_floor_us(steps, manifest["inputs"] + manifest["outputs"], rates)
    total = sum(step["time_us"] for step in steps)
    lines = [f"{project}: the steps take {total:.0f} us; their floors {sum(floors):.0f}, the model's {whole:.0f}"]
    lines += [
        f"  {index:4} {step['time_us']:8.1f} {floor:8.1f}  {step['summary']}  [{step['engine']}]"
        for index, (step, floor) in enumerate(zip(steps, floors, strict=True))
        if step["time_us"] > MOST_TIMES_FLOOR * floor + LAUNCH_US
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, metavar="PROJECT", help="tuned, and with one variant")
    parser.add_argument("--rates", type=Path, required=True, metavar="FILE", help="measured unless it exists")
    options = parser.parse_args()
    if not options.rates.exists():
        with GpuLock(Path(os.environ.get("SMELT_GPU_LOCK") or options.rates.with_suffix(".lock"))).hold(timing=True):
            options.rates.write_text(json.dumps(measure_rates()))
    rates = json.loads(options.rates.read_text())
    print("TB/s and TFLOPS:", ", ".join(f"{name} {rate / 1e6:.3g}" for name, rate in rates.items()))
    for project in options.projects:
        print(report(project, rates), flush=True)


if __name__ == "__main__":
    main()
