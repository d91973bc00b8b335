"""Time rackwise beside AccaSim and a bare SimPy queue, each as a whole process, on one workload.

The peers get a prefix of the trace, since AccaSim would need a quarter of an hour for all of it. Their mean waits
must equal rackwise's on that prefix, which shows that all three do the same work. The exit status is 1 if they
differ or a target is missed.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
NODES = 256
SIZES = [1, 2, 4, 8, 16, 32, 64]
MEDIAN_RUN = 1800
SIGMA = 1.0


@dataclass(frozen=True)
class Timing:
    jobs: int
    seconds: float
    megabytes: float
    mean_wait: float

    @property
    def rate(self) -> float:
        return self.jobs / self.seconds


def write_trace(path: Path, jobs: int, load: float) -> Path:
    """Poisson arrivals in SWF. AccaSim needs both memory fields to be 1."""
    dice = random.Random(1)
    mean_gap = statistics.mean(SIZES) * MEDIAN_RUN * math.exp(SIGMA**2 / 2) / (NODES * load)
    clock = 0.0
    with path.open("w") as file:
        for job in range(1, jobs + 1):
            size, run = dice.choice(SIZES), max(1, round(dice.lognormvariate(math.log(MEDIAN_RUN), SIGMA)))
            file.write(f"{job} {int(clock)} -1 {run} {size} -1 1 {size} {run} 1 1 1 1 -1 1 -1 -1 -1\n")
            clock += dice.expovariate(1 / mean_gap)
    return path


def measure(command: list[str | Path], jobs: int, repeats: int) -> Timing:
    """The run of median time. The command prints a JSON object that has wait.mean."""
    timings = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            began = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=errors).pid, 0)
            seconds = time.perf_counter() - began
            output.seek(0)
            errors.seek(0)
            if status != 0:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
            megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
            timings.append(Timing(jobs, seconds, megabytes, json.load(output)["wait"]["mean"]))
    return sorted(timings, key=lambda timing: timing.seconds)[repeats // 2]


def compare(binary: Path, jobs: int, peer_jobs: int, folder: Path) -> bool:
    def rackwise(trace: Path, count: int, backfill: str) -> Timing:
        settings = [f"nodes.n.count={NODES}", "nodes.n.gpus=1", f"scheduler.backfill={backfill}"]
        return measure(
            [binary, "run", "--json", "--trace", trace, *(f"--set={key}" for key in settings)], count, 5
        )

    prefix = write_trace(folder / "prefix.swf", peer_jobs, 0.84)
    accasim = measure([sys.executable, HERE / "run_accasim.py", prefix, str(NODES)], peer_jobs, 1)
    simpy = measure([sys.executable, HERE / "run_simpy.py", prefix, str(NODES)], peer_jobs, 5)
    greedy, fifo = rackwise(prefix, peer_jobs, "greedy"), rackwise(prefix, peer_jobs, "none")
    easy = rackwise(write_trace(folder / "all.swf", jobs, 0.84), jobs, "easy")
    overloaded = rackwise(write_trace(folder / "overloaded.swf", jobs, 1.3), jobs, "easy")

    print(f"{'':26}{'jobs':>10}{'jobs/s':>12}{'peak MB':>9}{'mean wait, s':>16}")
    rows = {
        "AccaSim, greedy": accasim,
        "rackwise, greedy": greedy,
        "SimPy floor, FIFO": simpy,
        "rackwise, FIFO": fifo,
        "rackwise, EASY": easy,
        "rackwise, EASY, load 1.3": overloaded,
    }
    for name, row in rows.items():
        print(f"{name:26}{row.jobs:10,}{row.rate:12,.0f}{row.megabytes:9.0f}{row.mean_wait:16,.3f}")
    speedup, penalty = easy.rate / accasim.rate, easy.rate / overloaded.rate
    claims = {
        "the mean wait equals AccaSim's": math.isclose(greedy.mean_wait, accasim.mean_wait),
        "the mean wait equals SimPy's": math.isclose(fifo.mean_wait, simpy.mean_wait),
        f"{speedup:,.0f} times AccaSim's jobs a second (target: 200 or more)": speedup >= 200,
        f"{easy.megabytes:.0f} MB (target: under 1,000)": easy.megabytes < 1000,
        f"at load 1.3 a job costs {penalty:.2f} times as much (target: 5 or less)": penalty <= 5,
    }
    print(f"\nEASY does {easy.rate / simpy.rate:.1f} times the jobs a second of the SimPy floor.")
    for claim, holds in claims.items():
        print("met:   " if holds else "MISSED:", claim)
    return all(claims.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target/release/rackwise")
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--peer-jobs", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if compare(arguments.binary, arguments.jobs, arguments.peer_jobs, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
