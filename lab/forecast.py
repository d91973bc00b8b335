#!/usr/bin/env python3
"""Forecasts the waiting jobs of recorded snapshots, and prints how far the starts are from Slurm's.

    lab/record.py D --jobs 400 --snapshot target/release/rackwise --snapshots 4 --out /tmp/D
    lab/forecast.py target/release/rackwise /tmp/D

The errors are set beside those of `squeue --start`, on the jobs for which that gave a time. A job that
gets no forecast counts as outside its range, and as infinitely wrong.
"""

import json
import math
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median

from score import SETTINGS, Row, argument_parser, call, rows

HALFWAY = ["halfway-node.txt", "halfway-squeue.txt", "halfway-sshare.txt"]


@dataclass
class Snapshot:
    name: str
    taken: datetime
    files: list[Path]
    expected: Path  # the output of squeue --start


@dataclass
class Outcome:
    """All in seconds from the snapshot."""

    real: float
    low: float
    median: float
    high: float
    squeue: float | None


def date(text: str) -> datetime | None:
    return datetime.fromisoformat(text.removesuffix("Z")) if text[:1].isdigit() else None


def as_of(row: Row, taken: datetime) -> Row:
    """A row of sacct without what happened after the snapshot."""
    eligible, start, end = (date(row[key]) for key in ("Eligible", "Start", "End"))
    if end and end <= taken:
        return row
    row = row | {"End": "Unknown", "Reason": "None", "Priority": "0", "Flags": ""}
    if start and start <= taken:
        seconds = int((taken - start).total_seconds())
        return row | {"State": "RUNNING", "Elapsed": f"{seconds // 60}:{seconds % 60:02}"}
    row |= {"State": "PENDING", "Start": "Unknown", "Elapsed": "00:00:00"}
    row |= {"AllocTRES": "", "NodeList": "None assigned"}
    return row if eligible and eligible <= taken else row | {"Eligible": "Unknown"}


def snapshots(folder: Path, history: list[Row], scratch: Path) -> Iterator[Snapshot]:
    """The folders of `record.py --snapshot`, or else the files `halfway-*` with the history up to them."""
    for expected in sorted(folder.glob("snapshot-*-squeue-start.txt")):
        saved = folder / expected.name.removesuffix("-squeue-start.txt")
        taken = datetime.fromisoformat((saved / "taken.txt").read_text().split()[-1].removesuffix("Z"))
        yield Snapshot(f"{folder.name}/{saved.name}", taken, [saved], expected)
    halfway = re.search(r"`halfway-\*` are from ([\dT:-]+)", (folder / "README.md").read_text())
    if halfway and (folder / "halfway-squeue.txt").exists():
        taken = datetime.fromisoformat(halfway[1])
        known = [as_of(row, taken) for row in history if datetime.fromisoformat(row["Submit"]) <= taken]
        lines = ["|".join(history[0]), *("|".join(row.values()) for row in known)]
        (scratch / "jobs.txt").write_text("".join(f"{line}\n" for line in lines))
        files = [folder / name for name in SETTINGS + HALFWAY if (folder / name).exists()]
        yield Snapshot(
            folder.name, taken, [*files, scratch / "jobs.txt"], folder / "halfway-squeue-start.txt"
        )


def outcomes(binary: Path, snapshot: Snapshot, history: list[Row], flags: list[str]) -> list[Outcome]:
    """One for each waiting job that really started."""

    def since(text: str) -> float | None:
        moment = date(text)
        return (moment - snapshot.taken).total_seconds() if moment else None

    starts: dict[str, float] = {}
    for row in history:
        if row["AllocTRES"] and (start := since(row["Start"])) is not None and start >= 0:
            starts[row["JobID"]] = min(start, starts.get(row["JobID"], math.inf))
    expected = {row["JOBID"]: since(row["START_TIME"]) for row in rows(snapshot.expected, "|")}
    taken = f"--taken={snapshot.taken.isoformat()}"
    answer = json.loads(call(binary, "forecast", *snapshot.files, taken, "--json", *flags))
    found = []
    for job in answer["jobs"]:
        if job["id"] in starts:
            low, middle, high = (math.inf if wait is None else wait for wait in job["wait"].values())
            found.append(Outcome(starts[job["id"]], low, middle, high, expected.get(job["id"])))
    return found


def describe(jobs: list[Outcome]) -> str:
    if not jobs:
        return "no waiting job"
    early, late = sum(job.real < job.low for job in jobs), sum(job.real > job.high for job in jobs)
    text = (
        f"{len(jobs)} jobs, median wait {median(job.real for job in jobs):.0f} s, "
        f"median error {median(abs(job.median - job.real) for job in jobs):.0f} s; "
        f"{1 - (early + late) / len(jobs):.0%} in range, {early} before it and {late} after"
    )
    if timed := [(job, job.squeue) for job in jobs if job.squeue is not None]:
        own = median(abs(job.median - job.real) for job, _ in timed)
        slurm = median(abs(squeue - job.real) for job, squeue in timed)
        text += f"; on the {len(timed)} that squeue gives a time, {own:.0f} s against its {slurm:.0f} s"
    return text


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    flags, everything = [f"--runs={args.runs}", f"--seed={args.seed}"], []
    for folder in args.recordings:
        try:
            history = rows(folder / "sacct-wide.txt", "|")
            with tempfile.TemporaryDirectory() as scratch:
                for snapshot in snapshots(folder, history, Path(scratch)):
                    jobs = outcomes(args.binary.resolve(), snapshot, history, flags)
                    print(f"{snapshot.name}: {describe(jobs)}", flush=True)
                    everything += jobs
        except (OSError, ValueError) as error:
            print(f"{folder.name}: {error}", file=sys.stderr)
            return 1
    print(f"all: {describe(everything)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
