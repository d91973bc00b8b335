"""Time a month of 50 language-model services against the same services as M/M/c queues, and set curves against played requests.

The exit status is 1 if the ratio of the times is above 5.
"""

import argparse
import itertools
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SERVICES = 50
DAYS = 30
MEAN_RATE = 1e9 / SERVICES / (DAYS * 86_400)
MOST_RATIO = 5
MODELS = [("llama-3.1-8b", 1), ("qwen3-32b", 2), ("llama-3.1-70b", 4), ("qwen3-30b-a3b", 2)]


def run(binary: Path, scenario: Path) -> tuple[float, Any]:
    start = time.perf_counter()
    output = subprocess.run([binary, "run", scenario, "--json"], capture_output=True, check=True).stdout
    return time.perf_counter() - start, json.loads(output)


def demand(folder: Path, service: int, minutes: int) -> str:
    """A daily wave: as a cycle of hours, or as a file of shorter steps with noise, as a monitoring system would give it."""
    noise = random.Random(service)

    def rate(minute: int) -> float:
        return MEAN_RATE * (1 + 0.6 * math.sin(2 * math.pi * (minute / 1440 + service / SERVICES)))

    if minutes == 60:
        return (
            "[" + ", ".join(f'{{ for = "1h", rate = "{rate(60 * hour):.3f}/s" }}' for hour in range(24)) + "]"
        )
    rows = (
        f"{60 * minute},{rate(minute) * noise.uniform(0.95, 1.05):.3f}\n"
        for minute in range(0, DAYS * 1440, minutes)
    )
    (folder / f"{service}.csv").write_text("time,rate\n" + "".join(rows))
    return f'"{service}.csv"'


def fleet(folder: Path, minutes: int, has_models: bool) -> Path:
    """Every service has lengths of its own, so no two could share their curves."""
    lines = [f'until = "{DAYS}d"', 'nodes.n = { count = 256, gpu = "H100", gpus = 8 }']
    for service, (model, gpus) in zip(range(SERVICES), itertools.cycle(MODELS)):
        lines += [f"[services.s{service}]", f"gpus = {gpus}", f"demand = {demand(folder, service, minutes)}"]
        if has_models:
            lines += [
                f'model = "{model}"',
                f"input_tokens = {{ median = {1000 + 20 * service}, p95 = {4000 + 40 * service} }}",
                f"output_tokens = {{ median = {150 + 2 * service}, p95 = 600 }}",
                'ttft = { quantile = 0.99, below = "3s" }',
                'tpot = { quantile = 0.99, below = "60ms" }',
            ]
        else:
            lines += ['throughput = "5/s"', 'latency = { quantile = 0.99, below = "1.5s" }']
    path = folder / f"fleet-{has_models}.toml"
    path.write_text("\n".join(lines))
    return path


def speed(binary: Path, folder: Path) -> bool:
    is_met = True
    for minutes in [60, 5]:
        scenarios = [fleet(folder, minutes, has_models) for has_models in [False, True]]
        rounds = [[run(binary, scenario) for scenario in scenarios] for _ in range(5)]
        queues, models = (min(own[kind][0] for own in rounds) for kind in [0, 1])
        requests = sum(service["requests"] for service in rounds[0][1][1]["services"].values())
        print(
            f"demand that changes every {minutes} minutes, {requests:.3g} requests:",
            f"queues {queues:.3f} s, models {models:.3f} s, ratio {models / queues:.1f}",
        )
        is_met &= models <= MOST_RATIO * queues
    return is_met


def accuracy(binary: Path, folder: Path) -> None:
    """Each case is played with 200,000 requests, at a share of what its replicas can answer."""
    lengths = {
        "chat": "input_tokens = { median = 1000, p95 = 4000 }, output_tokens = { median = 150, p95 = 600 }",
        "code": "input_tokens = { median = 1500, p95 = 7000 }, output_tokens = { exponential = 30 }",
        "fixed": "input_tokens = 1024, output_tokens = 256",
    }
    errors: dict[tuple[str, float], dict[str, list[float]]] = {}
    for (model, gpus), tokens, replicas, pools in itertools.product(
        MODELS[:3], lengths.values(), [1, 3, 12], ["one pool", "two pools"]
    ):
        prefill = f", prefill.replicas = {replicas}" if pools == "two pools" else ""
        service = f'model = "{model}", gpus = {gpus}, replicas = {replicas}, {tokens}{prefill}'

        def figures(rate: float, method: str, service: str = service) -> Any:
            seconds = math.ceil(200_000 / rate)
            (folder / "one.toml").write_text(
                f'until = {seconds}\nnodes.n = {{ count = 12, gpu = "H100", gpus = 8 }}\n'
                f'services.s = {{ {service}, demand = "{rate:f}/s", method = "{method}" }}'
            )
            return run(binary, folder / "one.toml")[1]["services"]["s"]

        light, overloaded = figures(0.01, "curves"), figures(10_000, "curves")
        most = 0.01 * overloaded["tokens_per_second"] / light["tokens_per_second"]
        for load in [0.3, 0.65, 0.9]:
            curves, played = (figures(load * most, method) for method in ["curves", "requests"])
            for kind, figure in itertools.product(["ttft", "tpot"], ["mean", "p99"]):
                own = errors.setdefault((pools, load), {}).setdefault(f"{kind} {figure}", [])
                own.append(curves[kind][figure] / played[kind][figure] - 1)
    for (pools, load), by_figure in errors.items():
        sizes = (
            f"{name} {statistics.fmean(map(abs, own)):.1%} ({max(own, key=abs):+.0%})"
            for name, own in by_figure.items()
        )
        print(f"{pools} at a load of {load}, mean (worst) error of the curves:", ", ".join(sizes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/rackwise", type=Path)
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as folder:
        is_met = speed(binary, Path(folder))
        accuracy(binary, Path(folder))
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
