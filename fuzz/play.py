"""Plays random scenarios that mix every feature, and fails on a panic, a hang or books that do not add up.

A build with debug assertions checks the simulator's own invariants too. With --against, each output must also equal that
of another build, which shows that a change has moved no result.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

from scenarios import plain_scenario, scenario

PATIENCE = 60
COMMANDS = [
    "run --out=out",
    "capacity --at=3000 --gpus=12 --within=rack --tenant=b",
    "explain --job=j1",
    "failover --at=1200 --each=rack --each=pdu --effort=500",
    "failover --at=1200 --lose=rack1 --hold=900",
]


def outputs(binary: Path, text: str) -> dict[str, str]:
    """What each command prints, and the tables of the run."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "s.toml").write_text(text)
        found = {}
        for command in COMMANDS:
            arguments: list[str | Path] = [binary, *command.split(), "--json", "s.toml"]
            done = subprocess.run(
                arguments, check=False, cwd=folder, capture_output=True, text=True, timeout=PATIENCE
            )
            assert done.returncode == 0, f"`{command}` ended with {done.returncode}: {done.stderr}"
            found[command] = done.stdout
        return found | {path.name: path.read_text() for path in Path(folder).glob("out/*.csv")}


def entries(table: dict[str, Any]) -> list[float]:
    return [it for value in table.values() for it in (entries(value) if isinstance(value, dict) else [value])]


def assert_near(what: str, actual: float, expected: float) -> None:
    assert math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-6), f"{what}: {actual} is not {expected}"


def check_books(found: dict[str, str]) -> None:
    summary, capacity, _, failover, _ = (json.loads(found[command]) for command in COMMANDS)
    ledger, jobs = summary["gpu_hours"], summary["jobs"]
    assert_near("the ledger", sum(entries(ledger)), 2 * ledger["installed"])
    assert min(entries(ledger)) >= -1e-9, f"an entry is below 0: {ledger}"
    assert_near("the jobs", sum(jobs.values()) - jobs["killed"] - jobs["failed"], 2 * jobs["submitted"])
    assert 0 <= sum(summary["of_productive"].values()) <= ledger["productive"] + 1e-9, summary[
        "of_productive"
    ]
    assert summary["work"] >= -1e-9 and summary["queue_time"]["mean"] >= summary["wait"]["mean"] - 1e-3
    assert_near("the states", sum(summary["states"].values()), 1)
    assert_near("the cost", summary["cost"]["total"], ledger["installed"])
    shares = [0, summary["goodput"], summary["utilization"], summary["uptime"], 1]
    assert all(low <= high + 1e-9 for low, high in pairwise(shares)), shares
    for row in csv.DictReader(found["jobs.csv"].splitlines()):
        reasons = sum(float(value or 0) for column, value in row.items() if column.startswith("wait_"))
        assert_near(f"the wait of {row['id']}", reasons, float(row["wait"] or 0))
    for name, service in summary.get("services", {}).items():
        answered = 1 - service["unanswered"] / max(service["requests"], 1)
        assert -1e-6 <= service["attainment"] <= answered + 1e-6, (
            f"{name} attains more than it answers: {service}"
        )
    stages = list(capacity["funnel"].values())
    assert stages == sorted(stages, reverse=True), f"the funnel widens: {stages}"
    for case in failover["cases"]:
        assert case["sustained"] <= min(case["placed"], case["bound"]) <= case["displaced"], case


def without_wording(name: str, output: str) -> str:
    """Of a command's warnings, only their number is kept."""
    if name not in COMMANDS:
        return output
    result = json.loads(output)
    result.pop("warning_codes", None)
    return json.dumps(result | {"warnings": len(result["warnings"])})


def fault(binary: Path, against: Path | None, seed: int, text: str) -> str | None:
    try:
        found = outputs(binary, text)
        check_books(found)
        for name, other in outputs(against, text).items() if against else []:
            assert without_wording(name, found[name]) == without_wording(name, other), f"`{name}` differs"
    except (AssertionError, subprocess.TimeoutExpired) as error:
        return f"seed {seed}: {error}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--against", type=lambda path: Path(path).resolve())
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--step", type=int, default=1, help="4 keeps to the scheduler of the first seed")
    parser.add_argument(
        "--plain", action="store_true", help="few features at once, for the built-in scheduler"
    )
    parser.add_argument("--show", action="store_true", help="only print the first scenario")
    given = parser.parse_args()
    make = plain_scenario if given.plain else scenario
    if given.show:
        print(make(given.first))
        return 0
    faults = 0
    with ThreadPoolExecutor(2) as pool:
        seeds = range(given.first, given.first + given.count * given.step, given.step)
        results = pool.map(lambda seed: fault(given.binary, given.against, seed, make(seed)), seeds)
        for found in filter(None, results):
            print(found, flush=True)
            faults += 1
    print(f"{faults} of {given.count} scenarios have a fault")
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main())
