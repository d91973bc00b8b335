"""Time a sweep on one thread and on two, and count the decisions a second of a Python policy.

The trace comes through a named pipe that is fed once, so a sweep that parsed it twice would never end. It needs the
rackwise package. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from workloads import FLAT_NODES, flat_trace

from rackwise import Offer, Placement, Policy


class Counted(Policy):
    """The default policy, which is best-fit."""

    treats_equals_alike = True
    decisions = 0

    def place(self, offer: Offer) -> Placement:
        self.decisions += 1
        return super().place(offer)

    def end(self) -> None:
        Path(self.options["tally"]).write_text(str(self.decisions))


def timed(command: list[str | Path], threads: int) -> tuple[float, bytes]:
    began, environment = time.perf_counter(), {**os.environ, "RAYON_NUM_THREADS": str(threads)}
    done = subprocess.run(command, capture_output=True, env=environment, timeout=600, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - began, done.stdout


def scaling(binary: Path, folder: Path) -> bool:
    jobs, runs = 200_000, 32
    trace, pipe = flat_trace(folder, jobs).read_bytes(), folder / "pipe.swf"
    os.mkfifo(pipe)
    flags = [
        f"--trace={pipe}",
        "--set=nodes.n.gpus=1",
        f"--vary=nodes.n.count={FLAT_NODES}..{FLAT_NODES + runs - 1}",
    ]
    seconds, tables = [], set()
    for repeat, threads in enumerate([1, 2] * 7):
        threading.Thread(target=pipe.write_bytes, args=[trace], daemon=True).start()
        out = folder / f"sweep-{repeat}"
        seconds.append(timed([binary, "sweep", f"--out={out}", *flags], threads)[0])
        tables.add((out / "results.csv").read_bytes())
    # A machine's speed drifts, so each sweep is set against its neighbour.
    ratios = sorted(one / two for one, two in zip(seconds[::2], seconds[1::2], strict=True))
    ratio = statistics.median(ratios)
    print(f"{runs} runs of {jobs:,} jobs take {statistics.median(seconds[::2]):.1f} s on one thread")
    print(
        f"two have {ratio:.2f} times the throughput, from {ratios[0]:.2f} to {ratios[-1]:.2f} (target: 1.8)"
    )
    print(f"the same rows: {len(tables) == 1}")
    return ratio >= 1.8 and len(tables) == 1


def decisions(binary: Path, folder: Path) -> bool:
    tally = folder / "tally"
    program = [
        f"--exec=mine='{sys.executable}' '{__file__}' --serve",
        f"--set=scheduler.options.tally={tally}",
    ]
    own, ours = timed([binary, "run", "--json", "--policy=best-fit"], 1)
    python, theirs = timed([binary, "run", "--json", "--policy=mine", *program], 1)
    count, is_same = int(tally.read_text()), json.loads(ours)["digest"] == json.loads(theirs)["digest"]
    print(f"best-fit in Python on the built-in scenario: {count:,} decisions, {count / python:,.0f} a second")
    print(f"the run takes {python / own:.0f} times as long as in Rust; the same digest: {is_same}")
    return bool(is_same)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=Path(__file__).resolve().parents[1] / "target/release/rackwise"
    )
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        Counted().serve()
        return 0
    with tempfile.TemporaryDirectory() as folder:
        met = [part(arguments.binary, Path(folder)) for part in [scaling, decisions]]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
