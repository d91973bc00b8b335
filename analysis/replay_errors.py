"""Replay a trace on the least cluster that holds what it really ran, and print the error of its waits.

This is for traces whose cluster is not known. With a scenario, `rackwise run` prints the same figures.
"""

import argparse
import csv
import math
import subprocess
import sys
from pathlib import Path

import runs


def peak(jobs: list[dict[str, str]], key: str) -> float:
    """The most of a resource that was in use at once, going by the recorded waits."""
    changes = []
    for job in jobs:
        start, amount = float(job["submit"]) + float(job["recorded_wait"] or 0), float(job[key] or 0)
        changes += [(start, amount), (start + float(job["duration"]), -amount)]
    most = used = 0.0
    for _, change in sorted(changes):
        used += change
        most = max(most, used)
    return most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--binary", type=Path, default=runs.PROJECT / "target/release/rackwise")
    parser.add_argument("--resource", choices=["gpus", "cpus"], default="gpus", help="what jobs wait for")
    parser.add_argument("--per-node", type=int, default=8, help="how much of it a node has; default: 8")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="how to read it")
    arguments = parser.parse_args()
    reading = [f"--set={assignment}" for assignment in arguments.set]
    command = [arguments.binary, "trace", "convert", arguments.trace, *reading]
    converted = subprocess.run(command, capture_output=True, text=True, check=False)
    jobs = list(csv.DictReader(converted.stdout.splitlines()))
    if not jobs or not {"recorded_wait", arguments.resource} <= jobs[0].keys():
        sys.exit(f"{converted.stderr}the trace must have recorded waits and {arguments.resource}")
    nodes = max(1, math.ceil(peak(jobs, arguments.resource) / arguments.per_node))
    cluster = [f"--set=nodes.n.count={nodes}", f"--set=nodes.n.{arguments.resource}={arguments.per_node}"]
    replay = runs.run(arguments.binary, "--trace", arguments.trace, *reading, *cluster)["replay"]
    error = "none to be had" if replay["error"] is None else f"{replay['error']:+.0%}"
    print(f"{replay['jobs']:,} jobs on {nodes} nodes, and {replay['rejected']:,} rejected")
    for figure in ["mean", "p95"]:
        recorded, simulated = replay["recorded"][figure], replay["simulated"][figure]
        print(f"{figure} wait: {recorded:,.0f} s recorded, {simulated:,.0f} s simulated")
    print(f"error of the mean: {error}")


if __name__ == "__main__":
    main()
