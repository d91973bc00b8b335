"""What the experiments here share: running rackwise, and putting an interval on a mean."""

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent


def add_arguments(parser: argparse.ArgumentParser, policies: str, seeds: str) -> None:
    parser.add_argument("--binary", type=Path, default=PROJECT / "target/release/rackwise")
    parser.add_argument(
        "--policies", type=lambda text: text.split(","), default=policies, help=f"default: {policies}"
    )
    parser.add_argument("--seeds", type=seed_range, default=seeds, help=f"FIRST-LAST; default: {seeds}")


def seed_range(text: str) -> range:
    first, last = map(int, text.split("-"))
    if last <= first:
        raise argparse.ArgumentTypeError("an interval needs two seeds or more")
    return range(first, last + 1)


def run(binary: Path, *arguments: str | Path) -> dict[str, Any]:
    """The summary of one run. A run that fails ends the experiment with its message."""
    try:
        done = subprocess.run(
            [binary, "run", "--json", *arguments], capture_output=True, text=True, check=False
        )
    except OSError as error:
        sys.exit(f"cannot run {binary}: {error.strerror}; build it with `cargo build --release`")
    if done.returncode != 0:
        sys.exit(done.stderr.strip())
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval.

    Student's t comes from the first terms of its Cornish-Fisher series, which are within 1% from five values on.
    """
    z, freedom = statistics.NormalDist().inv_cdf(0.975), len(values) - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * freedom**3)
    return statistics.fmean(values), t * statistics.stdev(values) / math.sqrt(len(values))
