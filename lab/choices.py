#!/usr/bin/env python3
"""Asks rackwise where each job would go from Slurm's recorded state, and counts how often Slurm chose the same nodes.

    lab/choices.py target/release/rackwise tests/recordings/[D-G]*/

Only the starts of Slurm's main loop count, since backfill also keeps off the nodes of plans that it does not
record. Nodes that are down, reserved within the job's time limit, or in a blocked partition are left out.

Records are in whole seconds. Starts of one second are taken in queue order. A job that ends in the second of a
start still holds its nodes, unless Slurm itself ended it. If that leaves no room at all, Slurm must have seen
the end, and a second try frees those nodes.
"""

import csv
import json
import re
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from score import Row, argument_parser, call, report_each, rows

SETTINGS = ["slurm.conf", "gres.conf", "topology.conf", "sacctmgr-assoc-full.txt", "sacctmgr-qos-full.txt"]
REQUEST = ["gpus", "nodes", "gpus_per_task", "cpus", "memory", "gpu", "needs", "segment", "exclusive"]
ENDED_BY_SLURM = {"TIMEOUT", "PREEMPTED"}


@dataclass
class Run:
    """One time that a job ran."""

    row: Row
    # The job's keys, as rackwise reads them from the history.
    keys: Row
    start: datetime
    end: datetime
    nodes: set[str]


@dataclass
class Closure:
    """Nodes that are down, or reserved."""

    nodes: set[str]
    start: datetime
    end: datetime
    reservation: str | None


@dataclass
class Partition:
    tier: int
    nodes: set[str]


def expand(hostlist: str) -> set[str]:
    names = set()
    for prefix, ranges in re.findall(r"([^,\[]+)(?:\[([^]]*)\])?", hostlist):
        if not ranges:
            names.add(prefix)
            continue
        for first, _, last in (part.partition("-") for part in ranges.split(",")):
            names |= {
                f"{prefix}{number:0{len(first)}}" for number in range(int(first), int(last or first) + 1)
            }
    return names


def date(text: str) -> datetime:
    return datetime.fromisoformat(text if text[0].isdigit() else "9999-01-01")


def read_runs(binary: Path, folder: Path, partitions: dict[str, Partition]) -> list[Run]:
    """In order of start, and then in queue order."""
    history = folder / "sacct-wide.txt"
    keys = {row["id"]: row for row in csv.DictReader(call(binary, "trace", "convert", history).splitlines())}
    runs = [
        Run(row, keys[row["JobID"]], date(row["Start"]), date(row["End"]), expand(row["NodeList"]))
        for row in rows(history, "|")
        if row["AllocTRES"]
    ]
    return sorted(
        runs,
        key=lambda run: (
            run.start,
            -partitions[run.row["Partition"]].tier,
            -int(run.row["Priority"]),
            int(run.row["JobIDRaw"]),
        ),
    )


def read_closures(folder: Path) -> list[Closure]:
    closures = []
    if (events := folder / "sacctmgr-event.txt").exists():
        for row in rows(events, "|"):
            closures.append(
                Closure(expand(row["NodeName"]), date(row["TimeStart"]), date(row["TimeEnd"]), None)
            )
    if (reservations := folder / "scontrol-reservation.txt").exists():
        pattern = r"ReservationName=(\S+) StartTime=(\S+) EndTime=(\S+) .*?\sNodes=(\S+)"
        for name, start, end, nodes in re.findall(pattern, reservations.read_text(), re.DOTALL):
            closures.append(Closure(expand(nodes), date(start), date(end), name))
    return closures


def closed_to(run: Run, closures: list[Closure]) -> set[str]:
    limit = run.start + timedelta(seconds=float(run.keys["time_limit"]))
    closed: set[str] = set()
    for closure in closures:
        horizon = limit if closure.reservation else run.start
        if (
            closure.start <= horizon
            and run.start < closure.end
            and closure.reservation != run.row["Reservation"]
        ):
            closed |= closure.nodes
    return closed


def blocked_to(run: Run, runs: list[Run], partitions: dict[str, Partition]) -> set[str]:
    """The nodes of the partitions of a higher tier in which a job was left waiting, and not for a limit."""
    blocked: set[str] = set()
    for other in runs:
        partition = partitions[other.row["Partition"]]
        if (
            partition.tier > partitions[run.row["Partition"]].tier
            and date(other.row["Eligible"]) < run.start < other.start
            and not other.row["Reason"].startswith(("Assoc", "QOS", "Max"))
        ):
            blocked |= partition.nodes
    return blocked


def holders(earlier: list[Run], now: datetime, ends_are_seen: bool) -> str:
    """The jobs that hold nodes, as TOML."""
    lines = ["[jobs]"]
    for number, run in enumerate(earlier):
        is_completing = run.end == now and run.row["State"] not in ENDED_BY_SLURM and not ends_are_seen
        if run.end > now or is_completing:
            keys = {key: run.keys[key] for key in REQUEST if run.keys.get(key)}
            keys |= {"partition": run.row["Partition"], "running_on": run.row["NodeList"], "duration": "1m"}
            lines.append(
                f"j{number} = {{ {', '.join(f'{key} = {value!r}' for key, value in keys.items())} }}"
            )
    return "".join(f"{line}\n" for line in lines)


def read_partitions(cluster: str) -> dict[str, Partition]:
    tables = tomllib.loads(cluster)
    groups = {name: expand(group["names"]) for name, group in tables["nodes"].items()}
    return {
        name: Partition(
            tables["slurm"].get("partitions", {}).get(name, {}).get("PriorityTier", 1),
            {
                node
                for place in expand(table.get("nodes", "")) or groups
                for node in groups.get(place, {place})
            },
        )
        for name, table in tables["partition"].items()
    }


def ask(binary: Path, state: str, run: Run, usable: set[str]) -> str:
    """The hostlist that rackwise would give a job, which is empty if it has no room."""
    if not usable:
        return ""
    flags = [f"--{key.replace('_', '-')}={run.keys[key]}" for key in REQUEST if run.keys.get(key)]
    flags += [f"--partition={run.row['Partition']}", f"--on={','.join(sorted(usable))}"]
    with tempfile.TemporaryDirectory() as work:
        scenario = Path(work, "state.toml")
        scenario.write_text(state)
        return str(json.loads(call(binary, "capacity", scenario, "--json", *flags)).get("hosts") or "")


def compare(binary: Path, folder: Path) -> str:
    """The counts, and a line for each choice that differs."""
    cluster = call(binary, "import", *(folder / name for name in SETTINGS if (folder / name).exists()))
    partitions, closures = read_partitions(cluster), read_closures(folder)
    runs = read_runs(binary, folder, partitions)
    count, second_tries, misses = 0, 0, []
    ends_seen_at = None
    for index, run in enumerate(runs):
        if "SchedMain" not in run.row["Flags"]:
            continue
        usable = expand(run.keys.get("on", "")) or partitions[run.row["Partition"]].nodes
        usable = usable - closed_to(run, closures) - blocked_to(run, runs, partitions)
        state = holders(runs[:index], run.start, ends_seen_at == run.start)
        hosts = ask(binary, f"{cluster}\n{state}", run, usable)
        if not hosts and (after_ends := holders(runs[:index], run.start, True)) != state:
            hosts = ask(binary, f"{cluster}\n{after_ends}", run, usable)
            second_tries, ends_seen_at = second_tries + 1, run.start
        count += 1
        if expand(hosts) != run.nodes:
            misses.append(
                f"\n  job {run.row['JobID']} at {run.start}: {hosts or 'no room'}, not {run.row['NodeList']}"
            )
    counts = f"{count - len(misses)} of {count} node choices are Slurm's; second tries: {second_tries}"
    return counts + "".join(misses)


if __name__ == "__main__":
    sys.exit(report_each(argument_parser(__doc__).parse_args(), compare))
