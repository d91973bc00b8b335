"""Set the research schedulers against published results: Lucid's on Venus, Shockwave's real runs, and Pollux's.

docs/evidence.md says where the data is from, and how DATA is laid out. The exit status is 1 if a target is missed.
"""

import argparse
import math
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rackwise
from rackwise import Cluster, Decisions, JobState, Node, Scheduler, Start, Suspend, WakeAt


class Lucid(Scheduler):
    """SRTF or Tiresias by the exact rules of Lucid's simulator, on nodes of 8 GPUs.

    There a job ends a second after its work runs out, so each duration must be given a second longer.
    """

    oracle = True

    def __init__(self, order: str) -> None:
        self.order = order
        # The position of each job in Lucid's list of waiting jobs, or of running jobs.
        self.positions: dict[JobState, int] = {}
        self.moves = 0

    def note_move(self, job: JobState) -> None:
        self.positions[job], self.moves = self.moves, self.moves + 1

    def rank(self, job: JobState) -> tuple[float, ...]:
        if self.order == "srtf":
            return job.work_left + job.restart_left, job.is_running, self.positions[job]
        return job.attained > 18_000, job.submit, job.is_waiting, self.positions[job]

    def place(self, job: JobState) -> dict[Node, float] | None:
        """The fullest node that fits; or whole nodes, with the remainder on the emptiest other node."""
        if job.gpus <= 8:
            node = min((it for it in self.nodes if it.free >= job.gpus), key=lambda it: it.free, default=None)
            return {node: job.gpus} if node else None
        emptiest = sorted(self.nodes, key=lambda node: -node.free)
        shares = [8.0] * int(job.gpus // 8) + [job.gpus % 8] * bool(job.gpus % 8)
        nodes = dict(zip(emptiest, shares, strict=False))
        return nodes if all(node.free >= gpus for node, gpus in nodes.items()) else None

    def schedule(self, cluster: Cluster) -> Decisions:
        for job in cluster.waiting:
            if job not in self.positions:
                self.note_move(job)
        if self.order == "tiresias":
            if cluster.now % 60 == 0:
                yield from self.decide(cluster)
            if cluster.waiting:
                yield WakeAt((cluster.now // 60 + 1) * 60)
            return
        moves = self.moves
        yield from self.decide(cluster)
        # Lucid decides every second. Nothing can change, though, until a running job has overtaken a waiting one.
        leads = (self.rank(it)[0] - self.rank(job)[0] for it in cluster.running for job in cluster.waiting)
        delay = 1 if self.moves > moves else min((lead + 1 for lead in leads if lead >= 0), default=None)
        if delay and cluster.waiting:
            yield WakeAt(cluster.now + delay)

    def decide(self, cluster: Cluster) -> Decisions:
        left, chosen, victims = float(sum(node.gpus for node in self.nodes)), [], []
        for job in sorted(cluster.jobs, key=self.rank):
            if job.gpus <= left:
                left -= job.gpus
                chosen.append(job)
            elif job.is_running:
                victims.append(job)
        for job in victims:
            # Lucid adds the cost to the job's work, so what is left of an earlier one is still owed.
            yield Suspend(job, cost=job.restart_left + (40 if job.gpus <= 8 else 60))
            self.note_move(job)
        for job in chosen:
            if job.is_waiting and (nodes := self.place(job)):
                yield Start(job, nodes)
                self.note_move(job)


def mean_completion(policy: Any, jobs: pd.DataFrame, nodes: dict[str, Any], **keys: Any) -> float:
    run = rackwise.run({"nodes": {"n": nodes}, **keys}, trace=jobs, policy=policy)
    if run.summary["jobs"]["finished"] != len(jobs):
        sys.exit(f"under {policy}, only {run.summary['jobs']['finished']} of {len(jobs)} jobs finished")
    return float(run.summary["completion"]["mean"])


def report(name: str, ours: float, theirs: float, target: float | None) -> bool:
    bound = "" if target is None else f" (target: {target:.0%})"
    print(f"{name}: {ours:,.0f} s against {theirs:,.0f} s, {ours / theirs - 1:+.1%}{bound}")
    return target is None or abs(ours / theirs - 1) <= target


def venus(data: Path) -> bool:
    sizes = pd.read_csv(data / "helios-venus/vc_config.csv", index_col=0)["num"]
    published = pd.read_csv(data / "lucid-preemptive/results.csv").set_index(["policy", "vc"])
    columns = {"job_id": "id", "submit_time": "submit", "duration": "duration", "gpu_num": "gpus"}
    scheduler, met = {"placement": "best-fit", "options": {"preemption_cost": 40}}, True
    for order in ["srtf", "tiresias"]:
        theirs = published.xs(order).assign(ours=np.nan, exact=np.nan)
        for cluster, count in sizes.items():
            jobs = pd.read_csv(data / f"helios-venus/fifo/{cluster}.csv")[list(columns)].rename(
                columns=columns
            )
            nodes = {"count": count, "gpu": "V100", "gpus": 8}
            theirs.loc[str(cluster), "ours"] = mean_completion(order, jobs, nodes, scheduler=scheduler)
            longer = jobs.assign(duration=jobs["duration"] + 1)
            theirs.loc[str(cluster), "exact"] = mean_completion(Lucid(order), longer, nodes)
        whole, each = theirs["mean_jct_s"]["all"], theirs.drop(index="all")
        met &= report(f"{order} on Venus", float(np.average(each["ours"], weights=each["jobs"])), whole, 0.03)
        errors = each["ours"] / each["mean_jct_s"] - 1
        print(f"  its virtual clusters: from {errors.min():+.1%} to {errors.max():+.1%}")
        # The published means have two decimals.
        matches = int(((each["exact"] - each["mean_jct_s"]).abs() <= 0.0051).sum())
        print(
            f"  with Lucid's rules in Python, {matches} of {len(each)} virtual clusters have the published mean"
        )
        met &= matches == len(each)
    return met


def shockwave(data: Path) -> bool:
    columns = {"job": "id", "submit_s": "submit", "gpus": "gpus", "work_s": "duration"}
    jobs = (
        pd.read_csv(data / "shockwave/jobs.csv")[list(columns)]
        .rename(columns=columns)
        .assign(gpus_per_task=1)
    )
    real = pd.read_csv(data / "shockwave/runs.csv").groupby("policy")["real_jct_s"].mean()
    nodes, met = {"count": 8, "gpu": "V100", "gpus": 4}, True
    for ours, theirs in [("gavel", "max_min_fairness"), ("themis", "finish_time_fairness")]:
        for cost in [0, 20]:
            scheduler = {"options": {"round": 120, "preemption_cost": cost}}
            mean = mean_completion(ours, jobs, nodes, scheduler=scheduler)
            met &= report(
                f"{ours} with a cost of {cost} s, on Shockwave's cluster",
                mean,
                real[theirs],
                0.15 if cost else None,
            )
    return met


def pollux_speeds(data: Path) -> pd.DataFrame:
    """Jobs an hour, for each application, batch size and number of GPUs, on as few nodes as hold them and on more."""
    steps, rows = pd.read_csv(data / "pollux/step_times.csv"), []
    for job in pd.read_csv(data / "pollux/iterations.csv").to_dict("records"):
        for _, times in steps[steps["application"] == job["application"]].groupby(
            ["num_replicas", "num_nodes"]
        ):
            gpus, nodes = times["num_replicas"].iloc[0], times["num_nodes"].iloc[0]
            most = 8 if job["application"] == "yolov3" else times["local_bsz"].max()
            passes = math.ceil(job["batch_size"] / gpus / most)
            samples = job["batch_size"] / gpus / passes
            step, sync = (
                np.interp(samples, times["local_bsz"], times[key]) for key in ["step_time", "sync_time"]
            )
            seconds = job["iterations"] * (step + (passes - 1) * (step - sync))
            column = "T4" if nodes == math.ceil(gpus / 4) else "T4_unconsolidated"
            rows.append({**job, "gpus": gpus, column: 3600 / seconds})
    return (
        pd.DataFrame(rows).groupby(["application", "batch_size", "gpus"])[["T4", "T4_unconsolidated"]].mean()
    )


def pollux(data: Path) -> bool:
    speeds, met = pollux_speeds(data), True

    def duration(job: "pd.Series[Any]") -> float:
        """Pollux's simulator charges 30 s for the first start too."""
        curve = speeds["T4"].dropna()[job["application"], job["batch_size"]]
        return 30 + 3600 / float(np.interp(job["gpus"], curve.index, curve))

    for workload in ["workload-1", "workload-6"]:
        jobs = pd.read_csv(data / f"pollux/{workload}.csv")
        jobs = jobs.rename(columns={"name": "id", "time": "submit", "num_replicas": "gpus"})
        jobs = jobs.assign(duration=jobs.apply(duration, axis=1), gpus_per_task=1)
        published = pd.read_csv(data / f"pollux/{workload}_jct.csv").mean(numeric_only=True)
        cases: list[tuple[str, pd.DataFrame, dict[str, int], float | None]] = [
            ("tiresias", jobs, {"threshold": 57_600}, 0.15),
            ("optimus", jobs.assign(min_gpus=1, max_gpus=64), {"round": 60}, None),
        ]
        for policy, own, options, target in cases:
            scheduler = {"options": {"preemption_cost": 30, **options}}
            nodes = {"count": 16, "gpu": "T4", "gpus": 4}
            mean = mean_completion(policy, own, nodes, scheduler=scheduler, workload={"speeds": speeds})
            met &= report(f"{policy} on Pollux's {workload}", mean, published[policy], target)
    return met


def main() -> int:
    parts = {part.__name__: part for part in [venus, shockwave, pollux]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rackwise.RackwiseWarning)
    met = [part(arguments.data) for name, part in parts.items() if arguments.only in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
