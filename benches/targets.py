"""Times rackwise against each of its targets for speed and memory, and prints the figures of docs/speed.md.

Each figure is a ratio of whole processes. The peers get a prefix of the trace, since AccaSim would need a quarter of
an hour for all of it. Their mean waits must equal rackwise's, which shows that all do the same work. The exit status
is 1 if a target is missed.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from workloads import COOLING, FLAT_NODES, LIMITS, PRIORITIES, as_accounted, diverse, flat, flat_trace, racks

HERE = Path(__file__).resolve().parent
MILLION = 1_000_000
PEER_JOBS = 20_000
# Runs are repeated until so many seconds are spent, from two to five times.
PATIENCE = 20


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    mean_wait: float


@dataclass(frozen=True)
class Row:
    what: str
    ratio: float
    least: float = 0
    most: float = math.inf

    def is_met(self) -> bool:
        return self.least <= self.ratio <= self.most

    def __str__(self) -> str:
        ratio = (
            f"{self.ratio:,.0f}"
            if self.ratio >= 100
            else f"{self.ratio:.0f}"
            if self.ratio >= 10
            else f"{self.ratio:.2f}"
        )
        target = f"≥ {self.least:,}" if self.least else f"≤ {self.most}" if self.most < math.inf else ""
        return f"| {self.what} | {ratio} | {target}{'' if self.is_met() else ', **missed**'} |"


def once(command: Sequence[str | Path]) -> Timing:
    """The command prints a JSON object that has wait.mean."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Timing(seconds, peak, json.load(output)["wait"]["mean"])


def best(*commands: Sequence[str | Path]) -> list[Timing]:
    """The commands take turns, so that a slow spell of the machine falls on them all."""
    rounds: list[list[Timing]] = []
    deadline = time.perf_counter() + PATIENCE
    while len(rounds) < 2 or (len(rounds) < 5 and time.perf_counter() < deadline):
        rounds.append([once(command) for command in commands])
    return [min(own, key=lambda timing: timing.seconds) for own in zip(*rounds, strict=True)]


class Bench:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder

    def run(self, *arguments: str) -> list[str | Path]:
        return [self.binary, "run", "--json", *arguments]

    def ratio(self, arguments: list[str], base: list[str]) -> float:
        own, other = best(self.run(*arguments), self.run(*base))
        return own.seconds / other.seconds

    def peers(self) -> Iterator[Row]:
        heap = self.folder / "heap"
        subprocess.run(["rustc", "-O", "--edition=2024", HERE / "heap.rs", "-o", heap], check=True)
        peers: list[tuple[str, list[str | Path], int, str, int]] = [
            ("AccaSim's", [sys.executable, HERE / "run_accasim.py"], PEER_JOBS, "greedy", 1000),
            ("a bare SimPy queue's", [sys.executable, HERE / "run_simpy.py"], PEER_JOBS, "none", 0),
            ("a bare heap's, in Rust", [heap], MILLION, "none", 0),
        ]
        commands = ([*peer[1], flat_trace(self.folder, peer[2]), str(FLAT_NODES)] for peer in peers)
        whole, *timings = best(self.run(*flat(self.folder, MILLION)), *commands)
        rate = MILLION / whole.seconds
        yield Row("Jobs a second, under `easy`", rate)
        for (name, _, jobs, backfill, least), peer in zip(peers, timings, strict=True):
            own = once(self.run(*flat(self.folder, jobs), f"--set=scheduler.backfill={backfill}"))
            if not math.isclose(own.mean_wait, peer.mean_wait):
                sys.exit(f"the mean wait is {own.mean_wait}, and {name} is {peer.mean_wait}")
            yield Row(f"That over {name}", rate / (jobs / peer.seconds), least=least)

    def scale(self) -> Iterator[Row]:
        for jobs in (MILLION, 10 * MILLION):
            cost = self.ratio(flat(self.folder, jobs), flat(self.folder, jobs // 10)) / 10
            yield Row(f"A job among {jobs:,}, over one among a tenth as many", cost, most=1.2)
        for count, fewer in [(1392, 139), (13920, 1392)]:
            cost = self.ratio(racks(self.folder, count, MILLION), racks(self.folder, fewer, MILLION))
            yield Row(f"{72 * count:,} GPUs, over {72 * fewer:,}", cost, most=2)

    def strain(self) -> Iterator[Row]:
        folder, jobs = self.folder, MILLION // 20
        yield Row(
            "A load of 1.3, over 0.84", self.ratio(flat(folder, MILLION, 1.3), flat(folder, MILLION)), most=3
        )
        own = diverse(folder, jobs, 0.8)
        yield Row(
            "Diverse jobs, over jobs that are alike",
            self.ratio(own, diverse(folder, jobs, 0.8, is_alike=True)),
        )
        yield Row(
            "Diverse jobs at a load of 1.3, over 0.8", self.ratio(diverse(folder, jobs, 1.3), own), most=3
        )
        cost = self.ratio(racks(folder, 1392, MILLION, LIMITS), racks(folder, 1392, MILLION))
        yield Row("Binding power and cooling with failures, over none, on 100,224 GPUs", cost, most=5)

    def features(self) -> Iterator[Row]:
        def scenario(size: tuple[int, int, float], *lines: str, most_cpus: int = 12) -> list[str]:
            return as_accounted(self.folder, *size, "\n".join(lines), most_cpus)

        roomy, crowded, short = (1280, 100_000, 0.8), (128, 100_000, 1.1), (128, 20_000, 1.1)
        window = 'events.m = { kind = "maintenance", target = "n", at = "12h", for = "4h" }'
        power, cooling = (
            'power.r = { size = 16, limit = "140kW" }',
            'cooling.r = { size = 16, capacity = "140kW" }',
        )
        quotas = "\n".join(f"tenants.t{tenant} = {{ quota = 64, borrow = 32 }}" for tenant in range(10))
        for what, size, plain, feature, most in [
            ("Four hours of maintenance for all nodes", roomy, "", window, 3),
            ("Admission by power", roomy, power, 'scheduler.power = "admit"', 3),
            ("Admission by temperature", roomy, cooling, 'scheduler.cooling = "measured"', 3),
            ("Eight partitions", crowded, "", "partition.p.size = 16", 3),
            ("Preemption under quotas", crowded, quotas, "scheduler.preemption = true", 3),
            ("`kube-least`", crowded, "", 'scheduler.placement = "kube-least"', 3),
            ("`keep-shapes`", crowded, "", 'scheduler.placement = "keep-shapes"', 3),
            ("`conservative`, for 20,000 jobs", short, "", 'scheduler.backfill = "conservative"', 20),
        ]:
            yield Row(what, self.ratio(scenario(size, plain, feature), scenario(size, plain)), most=most)
        yield Row(
            "Ten times the nodes", self.ratio(scenario((1280, *crowded[1:])), scenario(crowded)), most=2
        )
        yield Row("Up to 16 CPUs a GPU", self.ratio(scenario(crowded, most_cpus=16), scenario(crowded)))

    def policies(self) -> Iterator[Row]:
        listed = subprocess.run([self.binary, "policies"], check=True, capture_output=True, text=True).stdout
        names = [line.split()[0] for line in listed.split("\n\n")[0].splitlines()]
        for count in (8, 139):
            hall = racks(self.folder, count, MILLION // 20)
            costs = {
                name: self.ratio([*hall, f"--policy={name}"], [*hall, "--policy=pack"]) for name in names
            }
            worst, over = max(costs, key=costs.__getitem__), sum(cost > 5 for cost in costs.values())
            what = f"The slowest placement, `{worst}`, over `pack`, on {72 * count:,} GPUs"
            yield Row(what + (f" ({over} of {len(names)} cost over 5)" if over else ""), costs[worst], most=5)
            # With no loops to choose among, `coolest` is `pack`.
            cooled = racks(self.folder, count, MILLION // 20, COOLING)
            cost = self.ratio([*cooled, "--policy=coolest"], [*cooled, "--policy=pack"])
            yield Row("The same with cooling loops: `coolest` over `pack`", cost, most=5)
        sizes = (MILLION // 2, MILLION // 20)
        cases = {
            "`conservative`": [
                [*flat(self.folder, jobs), "--set=scheduler.backfill=conservative"] for jobs in sizes
            ],
            "`multifactor`": [
                [*flat(self.folder, jobs), "--set=scheduler.order=multifactor"] for jobs in sizes
            ],
            "preemption": [racks(self.folder, 8, jobs, PRIORITIES) for jobs in sizes],
        }
        for name, (many, few) in cases.items():
            yield Row(
                f"Under {name}, a job among {sizes[0]:,} over one among {sizes[1]:,}",
                self.ratio(many, few) / 10,
                most=1.2,
            )

    def memory(self) -> Iterator[Row]:
        cases = [
            ("a million jobs on 256 nodes", flat(self.folder, MILLION), FLAT_NODES),
            ("a million on 1,002,240 GPUs", racks(self.folder, 13920, MILLION), 18 * 13920),
            ("a million diverse jobs", diverse(self.folder, MILLION, 0.8), 256),
        ]
        for name, arguments, nodes in cases:
            share = once(self.run(*arguments)).peak_bytes / (300 * MILLION + 2000 * nodes)
            yield Row(f"Peak memory over 300 bytes a job and 2 kB a node: {name}", share, most=1)

    def files(self) -> Iterator[Row]:
        plain = flat(self.folder, MILLION)
        cost = self.ratio([*plain, f"--out={self.folder / 'out'}"], plain)
        yield Row("With `--out`, which writes `jobs.csv` and every other file, over without", cost, most=1.5)


def main() -> int:
    groups = [
        Bench.peers,
        Bench.scale,
        Bench.strain,
        Bench.features,
        Bench.policies,
        Bench.memory,
        Bench.files,
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target/release/rackwise")
    parser.add_argument("--only", nargs="+", choices=[group.__name__ for group in groups])
    arguments, missed = parser.parse_args(), 0
    print("| What | Figure | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.binary, Path(folder))
        for group in groups:
            for row in group(bench) if group.__name__ in (arguments.only or [group.__name__]) else []:
                print(row, flush=True)
                missed += not row.is_met()
    return min(missed, 1)


if __name__ == "__main__":
    sys.exit(main())
