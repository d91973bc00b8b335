#!/usr/bin/env python3
"""Replays recordings with rackwise, and prints how far its waits are from Slurm's.

    lab/score.py target/release/rackwise tests/recordings/[D-G]*/

What Slurm decided is blanked first: in the history that rackwise reads, every job starts as soon as it
is eligible, on no named node. Each job's first wait is then averaged over five seeds.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from statistics import StatisticsError, correlation, fmean

SEEDS = 5
SETTINGS = [
    "slurm.conf",
    "gres.conf",
    "topology.conf",
    "sacctmgr-assoc-full.txt",
    "sacctmgr-qos-full.txt",
    "scontrol-reservation.txt",
]
OUTCOMES = {"NodeList", "Priority", "Reason", "Flags"}
Row = dict[str, str]


def rows(path: Path, delimiter: str) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def blank_history(folder: Path, out: Path, dropped: set[str]) -> dict[str, float]:
    """Writes one blanked row for each job, and returns the real waits from eligibility to the first start."""
    runs = defaultdict(list)
    for row in rows(folder / "sacct-wide.txt", "|"):
        if row["AllocTRES"]:
            runs[row["JobID"]].append(row)
    waits, blanked = {}, []
    for job, job_runs in runs.items():
        first, last = job_runs[0], job_runs[-1]
        ready = max(
            datetime.fromisoformat(first[key]) for key in ("Submit", "Eligible") if first[key][0].isdigit()
        )
        waits[job] = (datetime.fromisoformat(first["Start"]) - ready).total_seconds()
        end = ready + (datetime.fromisoformat(last["End"]) - datetime.fromisoformat(last["Start"]))
        times = {
            "Submit": first["Submit"],
            "Eligible": ready.isoformat(),
            "Start": ready.isoformat(),
            "End": end.isoformat(),
        }
        blanked.append({key: value for key, value in (last | times).items() if key not in dropped})
    lines = ["|".join(blanked[0]), *("|".join(row.values()) for row in blanked)]
    out.write_text("".join(f"{line}\n" for line in lines))
    return waits


def call(*command: object) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=600, check=False
    )
    if done.returncode:
        errors = (line for line in done.stderr.splitlines() if line.startswith("error"))
        raise ValueError(next(errors, done.stderr[-200:]))
    return done.stdout


def score(binary: Path, folder: Path, full: bool) -> str:
    with tempfile.TemporaryDirectory() as work:
        history, scenario, out = Path(work, "jobs.txt"), Path(work, "site.toml"), Path(work, "out")
        real = blank_history(folder, history, OUTCOMES if full else OUTCOMES | {"SubmitLine"})
        names = [*SETTINGS, "sacctmgr-event.txt"] if full else SETTINGS
        files = [folder / name for name in names if (folder / name).exists()]
        scenario.write_text(call(binary, "import", *files, history))
        runs = []
        for seed in range(1, SEEDS + 1):
            call(binary, "run", scenario, "--seed", seed, "--out", out)
            runs.append(
                {row["id"]: float(row["wait"]) for row in rows(out / "jobs.csv", ",") if row["start"]}
            )
    if missing := {job for run in runs for job in real if job not in run}:
        raise ValueError(f"{len(missing)} of {len(real)} jobs did not start, such as {min(missing)}")
    simulated = [fmean(run[job] for run in runs) for job in real]
    mean = fmean(real.values())
    try:
        agreement = f"{correlation(list(real.values()), simulated):.2f}"
    except StatisticsError:
        agreement = "undefined"
    error = (fmean(simulated) - mean) / max(mean, 1)
    return f"mean wait {fmean(simulated):.0f} s against Slurm's {mean:.0f} s ({error:+.0%}), correlation {agreement}"


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("recordings", type=Path, nargs="+")
    return parser


def report_each(args: argparse.Namespace, judge: Callable[[Path, Path], str]) -> int:
    """Prints what `judge` says of the binary on each recording, and returns the exit status."""
    status = 0
    for folder in args.recordings:
        try:
            print(f"{folder.name}: {judge(args.binary.resolve(), folder.resolve())}")
        except (OSError, ValueError) as error:
            print(f"{folder.name}: {error}", file=sys.stderr)
            status = 1
    return status


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--full", action="store_true", help="also gives rackwise the submit lines and the node failures"
    )
    args = parser.parse_args()
    return report_each(args, lambda binary, folder: score(binary, folder, args.full))


if __name__ == "__main__":
    sys.exit(main())
