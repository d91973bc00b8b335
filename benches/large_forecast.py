"""Time `rackwise forecast` on a site of 10,000 GPUs, with 30 days of history and thousands of waiting jobs.

The site and its jobs are those of slurm.py. The scheduler `slurm` plays them, and the snapshot is cut from that run. So the
starts that follow are known, and show how good the drawn run times and arrivals are when the scheduler makes no error.
"""

import argparse
import csv
import json
import math
import subprocess
import tempfile
import time
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

from slurm import ACCOUNTS, JOBS_A_YEAR, NODES, USERS, write_trace

DAY, BEGIN = 86400, datetime.fromisoformat("2025-01-01")
NOW, AFTERWARDS, HALF_LIFE = 30 * DAY, 7 * DAY, 7 * DAY
SETTINGS = {
    "slurm.conf": f"""NodeName=gpu[1-{NODES}] Gres=gpu:8 CPUs=112 RealMemory=2000000
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
PriorityType=priority/multifactor
PriorityWeightAge=4000
PriorityWeightFairshare=10000
PriorityWeightJobSize=2000
AccountingStorageEnforce=limits
""",
    "qos.txt": "Name|Priority|MaxJobsPU|MaxTRESPU\nnormal|0|48|gres/gpu=512\n",
    "associations.txt": "Account|User|ParentName|Share|GrpTRES\n"
    + "".join(f"a{account}||root|1|gres/gpu=1024\n" for account in range(ACCOUNTS))
    + "".join(f"a{user % ACCOUNTS}|u{user}||1|\n" for user in range(USERS)),
}
Row = dict[str, str]


def call(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def date(seconds: float) -> str:
    return (BEGIN + timedelta(seconds=int(seconds))).isoformat() if seconds <= NOW else "Unknown"


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def save_state(site: Path, jobs: list[Row]) -> None:
    """Writes what squeue, sacct and sshare would print at `NOW`."""
    queue = ["JOBID|STATE|ACCOUNT|USER|NODELIST|TIME_LEFT|TIME_LIMIT|SUBMIT_TIME|TRES_ALLOC"]
    history = ["JobID|User|Account|State|Submit|Start|End|Timelimit|ReqTRES|AllocTRES"]
    usage: Counter[str] = Counter()
    for job in (job for job in jobs if float(job["submit"]) <= NOW):
        start, end = (float(job[key] or "inf") for key in ("start", "end"))
        limit, submit = float(job["time_limit"]), date(float(job["submit"]))
        megabytes = int(job["memory"].removesuffix("GB")) * 10**9 // 2**20
        tres = f"cpu={job['cpus']},mem={megabytes}M,gres/gpu={job['gpus']}"
        state = "PENDING" if start > NOW else "RUNNING" if end > NOW else "COMPLETED"
        cells = [job["id"], job["user"], job["tenant"], state, submit, date(start), date(end), clock(limit)]
        history.append("|".join([*cells, tres, tres if start <= NOW else ""]))
        if end > NOW:
            hosts, left = (job["hosts"], start + limit - NOW) if start <= NOW else ("", limit)
            cells = [job["id"], state, job["tenant"], job["user"], hosts, clock(left), clock(limit)]
            queue.append("|".join([*cells, submit, tres]))
        if start <= NOW:
            early, late = (2 ** ((moment - NOW) / HALF_LIFE) for moment in (start, min(end, NOW)))
            usage[job["user"]] += round(int(job["cpus"]) * (late - early) * HALF_LIFE / math.log(2))
    shares = ["Account|User|RawShares|RawUsage"]
    shares += [f"a{user % ACCOUNTS}|u{user}|1|{usage[f'u{user}']}" for user in range(USERS)]
    for name, lines in [("queue.txt", queue), ("jobs.txt", history), ("sshare.txt", shares)]:
        (site / name).write_text("".join(f"{line}\n" for line in lines))
    (site / "taken.txt").write_text(f"rackwise snapshot taken at {date(NOW)}Z\n")


def make_site(binary: Path, folder: Path, load: float) -> dict[str, float]:
    """Writes the snapshot to `site` in the folder, and returns the wait that each job still had then."""
    site, trace, scenario = folder / "site", folder / "trace.csv", folder / "site.toml"
    site.mkdir(exist_ok=True)
    for name, text in SETTINGS.items():
        (site / name).write_text(text)
    write_trace(trace, JOBS_A_YEAR * (NOW + AFTERWARDS) // (365 * DAY), load)
    scenario.write_text(call(binary, "import", *(site / name for name in SETTINGS), trace))
    call(binary, "run", scenario, "--out", folder / "out")
    jobs = [asked | ran for asked, ran in zip(rows(trace), rows(folder / "out/jobs.csv"), strict=True)]
    save_state(site, jobs)
    return {job["id"]: float(job["start"] or "inf") - NOW for job in jobs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--load", type=float, default=0.95, help="the GPU time offered, over that installed")
    parser.add_argument("--keep", type=Path, help="an existing folder in which to leave the files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        real = make_site(args.binary, folder, args.load)
        began = time.perf_counter()
        answer = json.loads(call(args.binary, "forecast", folder / "site", "--json"))
        seconds = time.perf_counter() - began
    waits = [
        (real[job["id"]], *(math.inf if wait is None else wait for wait in job["wait"].values()))
        for job in answer["jobs"]
    ]
    print(f"{len(waits):,} waiting jobs and {answer['history']['finished_jobs']:,} finished ones")
    print(f"{answer['runs']} runs in {seconds:.1f} s")
    print(
        f"median wait {median(wait[0] for wait in waits):.0f} s, "
        f"median error {median(abs(likely - wait) for wait, _, likely, _ in waits):.0f} s, "
        f"{sum(low <= wait <= high for wait, low, _, high in waits) / len(waits):.0%} in range"
    )


if __name__ == "__main__":
    main()
