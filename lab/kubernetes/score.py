"""Replays recordings with rackwise, and prints how far its waits are from the real ones.

    python3 -m kubernetes.score ../target/release/rackwise ../tests/recordings/kubernetes/*/

What was decided is blanked first: rackwise reads a history of finished pods, or for Kueue of finished
Workloads, that all start as soon as they are created, on no named node. Each job's first wait is then
averaged over five seeds.
"""

import sys
from collections import Counter
from pathlib import Path
from statistics import StatisticsError, correlation, fmean

from score import SEEDS, argument_parser, report_each

from .jobs import Job, timestamp
from .plane import Json
from .recording import Recording, condition, pod

SLICE_LEVEL = "example.com/rack"
SAME_START = 5  # seconds
# A job that Kueue evicts so often at one instant is in a loop, and the recording counts only until then.
LOOP_EVICTIONS = 3


def finished_pods(job: Job) -> list[Json]:
    start, end = timestamp(job.submit), timestamp(job.submit + job.duration)
    state = {"terminated": {"exitCode": 0, "startedAt": start, "finishedAt": end}}
    status = {
        "phase": "Succeeded",
        "startTime": start,
        "conditions": [condition("PodScheduled", job.submit)],
        "containerStatuses": [{"name": "main", "state": state}],
    }
    names = [job.id] if job.pods == 1 else [f"{job.id}-{index}" for index in range(job.pods)]
    return [pod(job, name, job.submit, status, owner=job.id) for name in names]


def finished_workload(job: Job) -> Json:
    pod_set: Json = {"name": "main", "count": job.pods, "template": {"spec": job.pod_spec()}}
    if job.topology:
        kind, _, level = job.topology.partition("=")
        slices = {"podSetSliceRequiredTopology": SLICE_LEVEL, "podSetSliceSize": job.slice_size}
        pod_set["topologyRequest"] = {kind: level or True} | (slices if job.slice_size else {})
    conditions = [condition("QuotaReserved", job.submit), condition("Admitted", job.submit)]
    conditions.append(condition("Finished", job.submit + job.duration, "Succeeded"))
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"name": job.id, "namespace": job.queue, "creationTimestamp": timestamp(job.submit)},
        "spec": {"queueName": job.queue, "priority": job.priority, "podSets": [pod_set]},
        "status": {"admission": {"clusterQueue": job.queue}, "conditions": conditions},
    }


def first_waits(recording: Recording) -> dict[str, int]:
    evictions = Counter((row["time"], row["id"]) for row in recording.decisions if row["event"] == "evict")
    loops = {time for (time, _), count in evictions.items() if count >= LOOP_EVICTIONS}
    waits: dict[str, int] = {}
    for row in recording.decisions:
        if row["time"] in loops:
            break
        if row["event"] == "start":
            waits.setdefault(row["id"], int(row["time"]) - recording.jobs[row["id"]].submit)
    return waits


def score(binary: Path, folder: Path) -> str:
    recording = Recording(folder)
    history = []
    for job in recording.jobs.values():
        history += [finished_workload(job)] if job.queue else finished_pods(job)
    real, runs = first_waits(recording), recording.simulate(binary, history, SEEDS)
    # A pod that requests nothing takes no room, and the import leaves it out.
    real = {
        job: wait
        for job, wait in real.items()
        if any(c["resources"].get("requests") for c in recording.jobs[job].pod_spec()["containers"])
    }
    if missing := {job for run in runs for job in real if not run.get(job, {}).get("start")}:
        raise ValueError(f"{len(missing)} of {len(real)} jobs did not start, such as {min(missing)}")
    waits = [[float(run[job]["wait"]) for job in real] for run in runs]
    means, real_waits = [fmean(of_job) for of_job in zip(*waits, strict=True)], list(real.values())
    try:
        agreement = f"{correlation(real_waits, means):.2f}"
    except StatisticsError:
        agreement = "undefined"
    mean, by_seed = fmean(real_waits), [fmean(of_run) for of_run in waits]
    same = fmean(
        abs(a - b) <= SAME_START for of_run in waits for a, b in zip(of_run, real_waits, strict=True)
    )
    return (
        f"mean wait {fmean(means):.0f} s ({min(by_seed):.0f} to {max(by_seed):.0f} by seed) against the real "
        f"{mean:.0f} s ({(fmean(means) - mean) / max(mean, 1):+.0%}), correlation {agreement}, "
        f"{same:.0%} of starts within {SAME_START} s"
    )


if __name__ == "__main__":
    sys.exit(report_each(argument_parser(__doc__).parse_args(), score))
