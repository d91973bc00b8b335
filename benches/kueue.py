"""Replay a million Workloads on 10,000 GPUs in 100 ClusterQueues, beside the built-in scheduler.

The queues are in ten cohorts under one root, and may borrow twice their quota. The built-in scheduler gets the same jobs, and
the same quotas as tenants. Under fair sharing with preemption the evictions outrun the cluster, so that variant
gets only the first of the jobs. The exit status is 1 if a target is missed.
"""

import argparse
import math
import random
import sys
import tempfile
from pathlib import Path

from slurm import JOBS_A_YEAR, NODES, SITE, SIZES, YEAR, replay

QUEUES, COHORTS, TARGET = 100, 10, 10
MOST_JOBS_FOR_FAIR_PREEMPTION = 30_000
QUOTA = NODES * 8 // QUEUES
NETWORK = "[network.rack]\nsize = 16\n[network.block]\nsize = 128\n"
RECLAIM = 'reclaimWithinCohort = "Any"\nwithinClusterQueue = "LowerPriority"\n'


def write_trace(path: Path, count: int, load: float, asks_for_topology: bool) -> None:
    draw = random.Random(1)
    sizes = draw.choices(list(SIZES), list(SIZES.values()), k=count)
    lengths = [min(draw.lognormvariate(0, 1.2), 12) for _ in sizes]
    span = YEAR * count / JOBS_A_YEAR
    scale = load * NODES * 8 * span / sum(gpus * length for gpus, length in zip(sizes, lengths, strict=True))
    clock = 0.0
    with path.open("w") as file:
        file.write("id,submit,tenant,priority,gpus,gpus_per_task,cpus,memory,duration,prefer\n")
        for index, (gpus, length) in enumerate(zip(sizes, lengths, strict=True)):
            clock += draw.expovariate(count / span)
            queue, priority = draw.randrange(QUEUES), draw.choices([0, 100, 1000], [6, 3, 1])[0]
            cpus, memory = gpus * draw.choice([4, 8, 12]), gpus * draw.choice([64, 192])
            file.write(
                f"w{index},{int(clock)},q{queue},{priority},{gpus},{min(gpus, 8)},{cpus},{memory}GB,"
                f"{math.ceil(length * scale)},{'rack' if asks_for_topology and gpus > 8 else ''}\n"
            )


def built_in() -> str:
    return "".join(f"[tenants.q{queue}]\nquota = {QUOTA}\nborrow = {2 * QUOTA}\n" for queue in range(QUEUES))


def kubernetes(settings: str = "", flavor: str = "", queue_keys: str = "") -> str:
    text = f'[scheduler]\nkind = "kubernetes"\n[kueue]\n{settings}\n[kueue.flavors.h100]\n{flavor}\n'
    text += '[kueue.topologies.hall]\nlevels = ["block", "rack", "node"]\n'
    text += "".join(f'[kueue.cohorts.c{cohort}]\nparentName = "all"\n' for cohort in range(COHORTS))
    for queue in range(QUEUES):
        text += (
            f'[kueue.queues.q{queue}]\ncohortName = "c{queue % COHORTS}"\n{queue_keys}'
            f"quotas.h100.gpu = {{ nominalQuota = {QUOTA}, borrowingLimit = {2 * QUOTA} }}\n"
            'quotas.h100.cpu.nominalQuota = 1400\nquotas.h100.memory.nominalQuota = "25TB"\n'
        )
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--jobs", type=int, default=JOBS_A_YEAR)
    parser.add_argument("--load", type=float, default=0.9, help="the GPU time offered, over that installed")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the scenarios and traces")
    args = parser.parse_args()
    topology = 'topologyName = "hall"'
    sites = {
        (False, args.jobs): {"kube-scheduler binds": kubernetes()},
        (True, args.jobs): {
            "topology-aware": kubernetes(flavor=topology),
            "with preemption": kubernetes(flavor=topology, queue_keys=RECLAIM),
            "with fair sharing": kubernetes("fairSharing = true", topology),
        },
    }
    few = sites.setdefault((True, min(args.jobs, MOST_JOBS_FOR_FAIR_PREEMPTION)), {})
    few["with both"] = kubernetes("fairSharing = true", topology, RECLAIM)
    is_missed = False
    print(f"{'scheduler':<22}{'jobs':>9}{'seconds':>9}{'MB':>7}{'mean queue':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        for (asks_for_topology, jobs), variants in sites.items():
            trace = folder / f"{'racks' if asks_for_topology else 'plain'}-{jobs}.csv"
            write_trace(trace, jobs, args.load, asks_for_topology)
            seconds = []
            for name, settings in ({"built-in": built_in()} | variants).items():
                scenario = folder / f"{name.replace(' ', '-')}.toml"
                scenario.write_text(SITE + NETWORK + settings)
                timing = replay(args.binary, scenario, trace)
                seconds.append(timing.seconds)
                ratio = timing.seconds / seconds[0]
                is_missed |= ratio > TARGET
                print(
                    f"{name:<22}{jobs:>9}{timing.seconds:>9.1f}{timing.bytes / 1e6:>7.0f}{timing.queue:>12.0f}{ratio:>8.1f}"
                    f"{f' missed (target {TARGET})' if ratio > TARGET else ''}",
                    flush=True,
                )
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
