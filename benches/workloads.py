"""The traces and scenarios of the benchmark. Each function writes its files, and returns the arguments of `run`."""

import math
import random
import statistics
import tempfile
from pathlib import Path

FLAT_NODES = 256
SIZES = [1, 2, 4, 8, 16, 32, 64]
MEDIAN_RUN = 1800
SIGMA = 1.0
MEAN_RUN = MEDIAN_RUN * math.exp(SIGMA**2 / 2)

# NVL72 racks at a load of 0.8.
RACKS = """
nodes.n = {{ count = {nodes}, gpu = "GB200", gpus = 4 }}
network.rack.size = 18
network.leaf.size = 72
workload.estimate = 2
amend.large = {{ where = "gpus > 4", within = "rack" }}
generate.g.rate = "{rate}/h"
generate.g.count = {jobs}
generate.g.gpus = {{ 1 = 8, 2 = 4, 4 = 4, 8 = 2, 32 = 1, 64 = 1 }}
generate.g.duration = {{ median = "45m", p95 = "4h" }}
"""

# A rack could draw 120 kW. Nodes fail at Meta's published rate.
LIMITS = """
power.pdu = { size = 18, limit = "108kW" }
cooling.cdu = { size = 72, capacity = "415kW" }
profiles = { heavy.load = 0.95, light.load = 0.7 }
amend.heavy = { where = "gpus > 4", profile = "heavy" }
amend.light = { where = "gpus <= 2", profile = "light" }
failures.nodes = { mtbf = "154d", repair = "20h" }
"""

COOLING = 'cooling.cdu = { size = 72, capacity = "900kW" }'

# An evicted job starts over, so the load is lower, or the queue would grow throughout.
PRIORITIES = """
workload.load = 0.75
amend.urgent = { where = "gpus > 4", priority = 1 }
scheduler.preemption = true
"""


def flat_trace(folder: Path, jobs: int, load: float = 0.84) -> Path:
    """Poisson arrivals in SWF. AccaSim needs both memory fields to be 1."""
    path, dice, clock = folder / f"{jobs}-{load}.swf", random.Random(1), 0.0
    rate = FLAT_NODES * load / (statistics.mean(SIZES) * MEAN_RUN)
    if not path.exists():
        with path.open("w") as file:
            for job in range(1, jobs + 1):
                size, run = (
                    dice.choice(SIZES),
                    max(1, round(dice.lognormvariate(math.log(MEDIAN_RUN), SIGMA))),
                )
                file.write(f"{job} {int(clock)} -1 {run} {size} -1 1 {size} {run} 1 1 1 1 -1 1 -1 -1 -1\n")
                clock += dice.expovariate(rate)
    return path


def flat(folder: Path, jobs: int, load: float = 0.84) -> list[str]:
    sizes = [f"--set=nodes.n.count={FLAT_NODES}", "--set=nodes.n.gpus=1"]
    return [f"--trace={flat_trace(folder, jobs, load)}", *sizes]


def racks(folder: Path, count: int, jobs: int, more: str = "") -> list[str]:
    path = folder / f"racks-{count}-{jobs}-{len(more)}.toml"
    path.write_text(RACKS.format(nodes=18 * count, rate=6.875 * count, jobs=jobs) + more)
    return [str(path)]


def diverse(folder: Path, jobs: int, load: float, is_alike: bool = False) -> list[str]:
    """On 256 nodes of 8 GPUs. Unless they are alike, each job has its own CPUs, memory and time limit."""
    name, dice, clock = f"diverse-{jobs}-{load}-{is_alike}", random.Random(1), 0.0
    rate = 8 * 256 * load / (statistics.mean(SIZES) * MEAN_RUN)
    with (folder / f"{name}.csv").open("w") as file:
        file.write("submit,duration,time_limit,gpus,cpus,memory,tenant\n")
        for _ in range(jobs):
            size, run = dice.choice(SIZES), max(1, round(dice.lognormvariate(math.log(MEDIAN_RUN), SIGMA)))
            # A job that shares a node may ask for more than its GPUs' part of it, so that CPUs and memory do bind.
            most = 1.5 if size < 8 else 1
            own = (
                dice.uniform(1, 3),
                dice.uniform(2, 14 * most),
                dice.uniform(16, 140 * most),
                dice.randrange(500),
            )
            slack, cpus, memory, tenant = (2, 8, 78, 0) if is_alike else own
            limit, clock = round(run * slack), clock + dice.expovariate(rate)
            file.write(
                f"{int(clock)},{run},{limit},{size},{size * cpus:.2f},{round(1024 * size * memory)}MiB,t{tenant}\n"
            )
    nodes = 'nodes.n = { count = 256, gpu = "H100", gpus = 8, cpus = 112, memory = "1120GiB" }'
    (folder / f"{name}.toml").write_text(f'{nodes}\nworkload.trace = "{name}.csv"')
    return [str(folder / f"{name}.toml")]


def as_accounted(
    folder: Path, nodes: int, jobs: int, load: float, more: str = "", most_cpus: int = 12
) -> list[str]:
    """Jobs as sacct has them, on nodes of 8 GPUs and 96 CPUs in racks of 16. CPUs bind if a GPU may come with over 12.

    Most jobs are small, and time limits are round hours. If `more` has partitions, there are eight.
    """
    dice, clock = random.Random(1), 0.0
    sizes, weights = [1, 2, 4, 8, 16, 64], [30, 15, 15, 1, 1, 1]
    mean_runs = {size: 3600 * (2 if size < 8 else 4) for size in sizes}
    rate = 8 * nodes * load / statistics.fmean([size * mean_runs[size] for size in sizes], weights)
    lines = ["submit,duration,time_limit,gpus,cpus,memory,tenant,partition"]
    for size in dice.choices(sizes, weights, k=jobs):
        clock += dice.expovariate(rate)
        run = math.ceil(dice.expovariate(1 / mean_runs[size]))
        hours = min(hours for hours in (1, 4, 12, 24, 72, 720) if 3600 * hours >= 2 * run)
        cpus, memory = dice.randint(2, most_cpus if size < 8 else 12), dice.randint(8, 120)
        tenant, partition = dice.randrange(10), 1 + dice.randrange(8)
        queue = f"p{partition}" if "partition" in more else ""
        lines.append(f"{int(clock)},{run},{hours}h,{size},{size * cpus},{size * memory}GB,t{tenant},{queue}")
    own = Path(tempfile.mkdtemp(dir=folder))
    (own / "jobs.csv").write_text("\n".join(lines))
    cluster = f'nodes.n = {{ count = {nodes}, gpu = "H100", gpus = 8, cpus = 96, memory = "1TB" }}'
    (own / "run.toml").write_text(f'{cluster}\nnetwork.rack.size = 16\nworkload.trace = "jobs.csv"\n{more}')
    return [str(own / "run.toml")]
