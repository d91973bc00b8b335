"""Compare placement policies by how long large jobs wait, on the same seeds.

Each policy is set against the first, seed by seed, as the geometric mean of their ratios.
"""

import argparse
import csv
import math
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import runs


@dataclass(frozen=True)
class Outcome:
    large_p95: float
    mean_wait: float
    utilization: float


def measure(arguments: argparse.Namespace, policy: str, seed: int) -> Outcome:
    overrides = [f"--set={assignment}" for assignment in arguments.set]
    with tempfile.TemporaryDirectory() as out:
        summary = runs.run(
            arguments.binary,
            arguments.scenario,
            f"--policy={policy}",
            f"--seed={seed}",
            f"--out={out}",
            *overrides,
        )
        with Path(out, "jobs.csv").open(newline="", encoding="utf-8") as file:
            rows = sorted(csv.DictReader(file), key=lambda row: float(row["submit"]))
    # The summary leaves out the jobs of the warm-up, and so does this.
    measured = rows[len(rows) - summary["jobs"]["submitted"] :]
    waits = sorted(
        float(row["wait"]) for row in measured if row["wait"] and float(row["gpus"]) >= arguments.large
    )
    if summary["jobs"]["rejected"] or not waits or waits[math.ceil(0.95 * len(waits)) - 1] == 0:
        sys.exit(
            f"under {policy} with seed {seed}, jobs are rejected or too few large ones wait, so there is no ratio"
        )
    return Outcome(waits[math.ceil(0.95 * len(waits)) - 1], summary["wait"]["mean"], summary["utilization"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path, nargs="?", default=runs.PROJECT / "scenarios/saturated.toml")
    parser.add_argument("--large", type=float, default=64, help="the least GPUs of a large job; default: 64")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="passed on to rackwise"
    )
    runs.add_arguments(parser, policies="keep-shapes,pack,slurm-block,kueue,fgd", seeds="101-130")
    arguments = parser.parse_args()
    print(
        f"{'policy':13}{'large p95, h':>14}{'mean wait, h':>14}{'utilization':>13}   {arguments.policies[0]}'s large p95 against it"
    )
    first: list[Outcome] = []
    for policy in arguments.policies:
        with ThreadPoolExecutor(2) as pool:
            outcomes = [
                future.result()
                for future in [pool.submit(measure, arguments, policy, seed) for seed in arguments.seeds]
            ]
        first = first or outcomes
        mean, margin = runs.interval(
            [math.log(a.large_p95 / b.large_p95) for a, b in zip(first, outcomes, strict=True)]
        )
        change, low, high = (math.expm1(value) for value in (mean, mean - margin, mean + margin))
        print(
            f"{policy:13}{statistics.fmean(outcome.large_p95 for outcome in outcomes) / 3600:14.1f}"
            f"{statistics.fmean(outcome.mean_wait for outcome in outcomes) / 3600:14.2f}"
            f"{statistics.fmean(outcome.utilization for outcome in outcomes):13.1%}"
            + ("" if first is outcomes else f"   {change:+.1%} ({low:+.1%} to {high:+.1%})"),
            flush=True,
        )


if __name__ == "__main__":
    main()
