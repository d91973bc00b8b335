"""Fit a profile's `sensitivity` to runs of one workload under several power caps.

    python analysis/fit_sensitivity.py runs.csv --idle 72
    python analysis/fit_sensitivity.py summary_power_v100.csv --idle 40 --by dataset,network,batch_size,optimizer

A row is one run: its mean draw for one GPU in watts, and the time that a fixed piece of work took. The run with the
highest cap of each workload is taken as unthrottled.
"""

import argparse
import csv
import itertools
import math
import statistics
import sys
from collections import defaultdict
from pathlib import Path

# The share of the unthrottled draw above idle, and the share of the unthrottled speed.
Point = tuple[float, float]

DEFAULT = 0.4
# A run that draws more than this share was not held back by its cap, and says nothing about one.
THROTTLED = 0.95


def points_of(runs: list[tuple[float, float, float]], idle: float) -> list[Point]:
    """Each run is a cap, a draw and a time. The points come in rising order."""
    _, full_draw, full_time = max(runs)
    if full_draw <= idle:
        return []
    points = [((draw - idle) / (full_draw - idle), min(1.0, full_time / time)) for _, draw, time in runs]
    return sorted(point for point in points if 0 < point[0] < THROTTLED)


def exponent_of(points: list[Point]) -> float:
    """Least squares of log speed on log share, through the unthrottled run."""
    logs = [(math.log(share), math.log(speed)) for share, speed in points]
    return sum(x * y for x, y in logs) / sum(x * x for x, _ in logs)


def between(points: list[Point], share: float) -> float:
    """The speed that rackwise reads from points."""
    line = [(0.0, 0.0), *points, (1.0, 1.0)]
    (x0, y0), (x1, y1) = next(pair for pair in itertools.pairwise(line) if pair[1][0] >= share)
    return y0 + (y1 - y0) * (share - x0) / (x1 - x0)


def rising(points: list[Point]) -> list[Point]:
    """To three decimals, and without the noise that makes more power look slower."""
    speeds = {round(share, 3): round(speed, 3) for share, speed in points}
    return [(share, min(speed for other, speed in speeds.items() if other >= share)) for share in speeds]


def errors_of(points: list[Point]) -> dict[str, list[float]]:
    """The relative error in speed at each point, of a fit that has not seen it."""
    errors: dict[str, list[float]] = defaultdict(list)
    for index, (share, speed) in enumerate(points):
        others = points[:index] + points[index + 1 :]
        guesses = {
            f"the default of {DEFAULT}": share**DEFAULT,
            "a fitted exponent": share ** exponent_of(others),
            "measured points": between(rising(others), share),
        }
        for method, guess in guesses.items():
            errors[method].append(abs(guess / speed - 1))
    return errors


def read(arguments: argparse.Namespace) -> dict[str, list[tuple[float, float, float]]]:
    workloads = defaultdict(list)
    with Path(arguments.file).open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        for row in reader:
            try:
                cap, draw, time = (float(row[key]) for key in (arguments.cap, arguments.draw, arguments.time))
                name = " ".join(row[key] for key in arguments.by.split(",") if key)
            except KeyError as error:
                sys.exit(
                    f"{arguments.file} has no column {error}; it has {', '.join(reader.fieldnames or [])}"
                )
            except (TypeError, ValueError):
                sys.exit(
                    f"{arguments.file}:{reader.line_num}: the cap, the draw and the time must be numbers"
                )
            if not time > 0:
                sys.exit(f"{arguments.file}:{reader.line_num}: the time must be above 0")
            workloads[name].append((cap, draw, time))
    return workloads


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("--idle", type=float, required=True, help="the GPU's idle draw, in watts")
    parser.add_argument("--by", default="", help="the columns that tell workloads apart")
    for flag, column in [("cap", "power_limit"), ("draw", "average_power"), ("time", "time_per_epoch")]:
        parser.add_argument(f"--{flag}", default=column, help=f"its column; default {column}")
    arguments = parser.parse_args()

    workloads = {name: points_of(runs, arguments.idle) for name, runs in read(arguments).items()}
    fitted = {name: points for name, points in workloads.items() if len(points) >= 3}
    if not fitted:
        sys.exit("no workload has three runs that a cap held back")
    errors: dict[str, list[float]] = defaultdict(list)
    for name, points in fitted.items():
        print(f"sensitivity = {exponent_of(points):.2f}" + (f"  # {name}" if name else ""))
        print(f"# or {[list(point) for point in rising(points)]}")
        for method, own in errors_of(points).items():
            errors[method] += own
    exponents = sorted(map(exponent_of, fitted.values()))
    print(f"\n# {len(fitted)} of {len(workloads)} workloads have three throttled runs or more.")
    print(
        f"# Exponents: {exponents[0]:.2f} to {exponents[-1]:.2f}, median {statistics.median(exponents):.2f}."
    )
    for method, own in errors.items():
        p90 = sorted(own)[math.ceil(0.9 * len(own)) - 1]
        print(f"# Error in speed with {method}: median {statistics.median(own):.1%}, p90 {p90:.1%}")


if __name__ == "__main__":
    main()
