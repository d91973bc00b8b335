"""Checks each edit against its site, and counts the harmful ones that pass and the harmless ones that fail.

cd lab && python3 -m gate ../target/release/rackwise
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from . import kueue, slurm
from .edits import HARMFUL, HARMLESS

SITES = {
    "limits": slurm.limits,
    "preemption": slurm.preemption,
    "topology": kueue.topology,
    "binding": kueue.binding,
}
MOST_WRONG = 2


def write(folder: Path, files: dict[str, str]) -> Path:
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def check(binary: Path, base: Path, head: Path) -> tuple[bool, str]:
    """Returns whether the head passes, and a few words on why."""
    command = [str(binary), "check", str(head), "--against", str(base), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    drift = json.loads(done.stdout)["baseline"]
    failures = ["cannot judge"] * any(it["bearing"] == "not_simulated" for it in drift["settings"])
    failures += ["lost jobs"] * (not drift["lost"]["met"])
    failures += [it["metric"] for it in drift["changes"] if not it["met"]]
    return done.returncode == 0, f"{drift['runs']:2} runs  {', '.join(failures[:2])}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--only", default="", help="tries the edits that have this text in their site or name"
    )
    parser.add_argument("--keep", type=Path, help="writes the folders here, and keeps them")
    args = parser.parse_args()
    sites = {name: make(args.jobs, args.seed) for name, make in SITES.items()}
    tried, wrong, longest = Counter[bool](), Counter[bool](), 0.0
    with tempfile.TemporaryDirectory() as scratch:
        work = args.keep or Path(scratch)
        bases = {name: write(work / name, files) for name, files in sites.items()}
        for is_harmful, edits in [(True, HARMFUL), (False, HARMLESS)]:
            for edit in (edit for edit in edits if args.only in f"{edit.site}: {edit.name}"):
                # The history lies in the base alone.
                files = {
                    name: text
                    for name, text in sites[edit.site].items()
                    if name not in ("jobs.txt", "workloads.json")
                }
                head = write(work / "edits" / edit.site / edit.name, edit.change(files))
                began, used = time.monotonic(), os.times().children_user
                passed, why = check(args.binary, bases[edit.site], head)
                seconds, cpu = time.monotonic() - began, os.times().children_user - used
                longest = max(longest, seconds)
                tried[is_harmful] += 1
                wrong[is_harmful] += passed == is_harmful
                verdict = (
                    ("MISSED" if passed else "caught") if is_harmful else ("passed" if passed else "ALARM")
                )
                print(
                    f"{verdict:6} {seconds:5.1f} s ({cpu:3.0f} s of CPU)  {edit.site + ': ' + edit.name:45} {why}",
                    flush=True,
                )
    print(
        f"Missed {wrong[True]} of {tried[True]} harmful edits, and failed {wrong[False]} of {tried[False]} harmless ones."
    )
    print(f"The longest check took {longest:.0f} s.")
    return int(max(wrong.values(), default=0) > MOST_WRONG)


if __name__ == "__main__":
    sys.exit(main())
