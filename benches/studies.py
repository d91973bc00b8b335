"""Time a sweep on one thread and on two, and a plan of orders against single runs.

The trace comes through a named pipe that is fed once, so a sweep that parsed it twice would never end. The exit
status is 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from workloads import FLAT_NODES, flat_trace

# 10,008 GPUs at a load of about two thirds, whose demand more than doubles in two years. The hall cannot hold all that it then needs.
GROWING_HALL = """
until = "2y"
warmup = "3d"
workload = { growth = "4%/mo", estimate = 2 }
nodes.gb = { count = 2502, gpu = "GB200", gpus = 4 }
network.rack.size = 18
power.hall.limit = "35MW"
cost = { energy_price = 0.1, pue = 1.2 }
checks = { every = "1mo", require = ["wait.p95 <= 1h"] }

[generate.train]
rate = "30/h"
gpus = { 8 = 4, 16 = 3, 32 = 2, 64 = 1 }
within = "rack"
duration = { median = "8h", p95 = "24h" }

[offers]
gb200 = { nodes = { count = 18, gpu = "GB200", gpus = 4 }, lead_time = "6mo", capex = 3e6, life = "5y" }
b200 = { nodes = { count = 8, gpu = "B200", gpus = 8 }, lead_time = "2mo", capex = 3.2e6, life = "5y" }
cloud = { nodes = { count = 18, gpu = "GB200", gpus = 4 }, lead_time = "2w", price = 6 }
"""


def timed(command: list[str | Path], threads: int) -> tuple[float, bytes]:
    began, environment = time.perf_counter(), {**os.environ, "RAYON_NUM_THREADS": str(threads)}
    done = subprocess.run(command, capture_output=True, env=environment, timeout=3600, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - began, done.stdout


def scaling(binary: Path, folder: Path) -> bool:
    jobs, runs = 200_000, 32
    trace, pipe = flat_trace(folder, jobs).read_bytes(), folder / "pipe.swf"
    os.mkfifo(pipe)
    flags = [
        f"--trace={pipe}",
        "--set=nodes.n.gpus=1",
        f"--vary=nodes.n.count={FLAT_NODES}..{FLAT_NODES + runs - 1}",
    ]
    seconds, tables = [], set()
    for repeat, threads in enumerate([1, 2] * 7):
        threading.Thread(target=pipe.write_bytes, args=[trace], daemon=True).start()
        out = folder / f"sweep-{repeat}"
        seconds.append(timed([binary, "sweep", f"--out={out}", *flags], threads)[0])
        tables.add((out / "results.csv").read_bytes())
    # A machine's speed drifts, so each sweep is set against its neighbour.
    ratios = sorted(one / two for one, two in zip(seconds[::2], seconds[1::2], strict=True))
    ratio = statistics.median(ratios)
    print(f"{runs} runs of {jobs:,} jobs take {statistics.median(seconds[::2]):.1f} s on one thread")
    print(
        f"two have {ratio:.2f} times the throughput, from {ratios[0]:.2f} to {ratios[-1]:.2f} (target: 1.8)"
    )
    print(f"the same rows: {len(tables) == 1}")
    return ratio >= 1.8 and len(tables) == 1


def orders(binary: Path, folder: Path) -> bool:
    """The single run has the plan's orders, since one without them would only time an endless queue."""
    scenario, placed = folder / "hall.toml", folder / "placed.toml"
    scenario.write_text(GROWING_HALL)
    planning, output = timed([binary, "plan", scenario, "--json"], 2)
    plan, lines = json.loads(output), ['extends = "hall.toml"']
    for index, order in enumerate(plan["orders"]):
        keys = {
            "offer": order["offer"],
            "units": order["units"],
            "at": order["order_at"],
            "until": order["until"],
        }
        lines += [f"orders.o{index}.{key} = {value!r}" for key, value in keys.items() if value is not None]
    placed.write_text("\n".join(lines))
    single, output = min(timed([binary, "run", placed, "--json"], 2) for _ in range(3))
    jobs = json.loads(output)["jobs"]["submitted"]
    print(
        f"a plan of {len(plan['orders'])} orders takes {planning:.0f} s, and tries {plan['tried']} schedules"
    )
    print(f"that is {planning / single:.0f} single runs of {jobs:,} jobs (target: at most 300)")
    return planning <= 300 * single


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=Path(__file__).resolve().parents[1] / "target/release/rackwise"
    )
    parts = {part.__name__: part for part in [scaling, orders]}
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = [
            part(arguments.binary, Path(folder))
            for name, part in parts.items()
            if arguments.only in (None, name)
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
