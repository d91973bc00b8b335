"""Tiresias (Gu et al., NSDI'19), which decides exactly as the built-in one does."""

from collections.abc import Generator
from typing import Any

from rackwise import Cluster, Decisions, JobState, Propose, Refusal, Scheduler, Start, Suspend, WakeAt


def all_fit(jobs: list[JobState], without: list[JobState]) -> Generator[Any, Any, bool]:
    """Whether the jobs could start in turn, but for scattered GPUs. A quota or a GPU model may forbid it."""
    beside: dict[JobState, Any] = {}
    for job in jobs:
        if nodes := (yield Propose(job, without=without, beside=beside)):
            beside[job] = nodes
        elif (yield Refusal(job, without, beside)) not in (None, "topology"):
            return False
    return True


class Tiresias(Scheduler):
    def __init__(self, threshold: float = 18_000, round: float = 60) -> None:
        self.threshold, self.round = threshold, round

    def schedule(self, cluster: Cluster) -> Decisions:
        if cluster.waiting and cluster.now % self.round == 0:
            chosen, unchosen = yield from self.choose(cluster, is_careful=False)
            if not (yield from all_fit([job for job in chosen if not job.is_running], unchosen)):
                chosen, unchosen = yield from self.choose(cluster, is_careful=True)
            yield from map(Suspend, unchosen)
            yield from (Start(job) for job in chosen if job.is_waiting)
        if cluster.waiting:
            yield WakeAt((cluster.now // self.round + 1) * self.round)

    def choose(self, cluster: Cluster, is_careful: bool) -> Generator[Any, Any, tuple[list[Any], list[Any]]]:
        """The replicas of services go first, and then the jobs that have had little GPU time."""
        unchosen = [job for job in cluster.running if not job.is_replica]
        left, chosen = cluster.free + sum(job.gpus for job in unchosen), list[JobState]()
        for job in sorted(
            cluster.jobs, key=lambda it: 0 if it.is_replica else 1 + (it.attained > self.threshold)
        ):
            if job.gpus > left + 1e-9 or (job.is_replica and job.is_running):
                continue
            if not job.is_running and (yield Refusal(job, unchosen)) not in (None, "topology"):
                continue
            if is_careful:
                starting = [it for it in [*chosen, job] if not it.is_running]
                if not (yield from all_fit(starting, [it for it in unchosen if it is not job])):
                    continue
            if job.is_running:
                unchosen.remove(job)
            left -= job.gpus
            chosen.append(job)
        return chosen, unchosen


if __name__ == "__main__":
    Tiresias().serve()
