"""The cluster and its jobs, as a policy sees them. Times are in seconds, and memory in bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ._errors import RackwiseError


@dataclass(eq=False, slots=True, kw_only=True)
class Domain:
    """A network domain. The whole cluster has no level and no parent."""

    index: int
    name: str | None
    level: str | None
    parent: Domain | None = field(default=None, repr=False)
    free: float = 0
    """The domain's free GPUs."""


@dataclass(eq=False, slots=True, kw_only=True)
class Supply:
    """A domain whose kind is "power" or "cooling"."""

    name: str
    kind: str
    headroom: float = math.inf
    """The watts that the domain has left, with every running job at its highest load."""


@dataclass(eq=False, slots=True, kw_only=True)
class Node:
    """One machine. `index` is its place in the scenario. CPUs and memory without a limit are infinite."""

    index: int
    name: str
    gpu: str | None
    gpus: int
    cpus: float
    memory: float
    labels: dict[str, str]
    domain: Domain = field(repr=False)
    """The node's network domain of the lowest level."""
    supplies: list[Supply] = field(repr=False)
    free: float = 0
    """The node's free GPUs, with what is left of shared ones."""
    free_cpus: float = 0
    free_memory: float = 0


@dataclass(unsafe_hash=True, slots=True)
class Job:
    """What a placement policy is told of a job. `time_limit` is its true duration if it has no limit."""

    number: int | None
    """A number that the job keeps throughout a run. The request of `rackwise capacity` has none."""
    id: str
    tenant: str | None
    priority: int
    submit: float
    time_limit: float
    gpus: float
    nodes: int
    cpus: float
    memory: float
    within: str | None
    prefer: str | None
    segment: int | None
    profile: str | None = None
    user: str | None = None
    columns: dict[str, Any] = field(default_factory=dict, hash=False)
    """The trace's own columns, each with the job's cell, unless that is empty."""


@dataclass(slots=True)
class Fill:
    """What `Room.fill` returns."""

    _room: int
    _prefer: list[Node]


@dataclass(eq=False, slots=True)
class Room:
    """A domain that holds the whole job, on GPUs of one model in one site."""

    id: int
    domain: Domain
    free: float = 0
    """The free GPUs of that model and site, on the domain's nodes that match the job."""
    pods: int = 0
    """How many nodes the job takes, or how many tasks it has."""
    nodes: list[Node] = field(default_factory=list, repr=False)
    """The nodes that could take a part of the job, in order of index."""

    def fill(self, key: Callable[[Node], Any] = lambda node: node.index) -> Fill:
        """Places the job on the nodes with the least keys, as far as its shape allows. That is always valid."""
        return Fill(self.id, [min(self.nodes, key=key)] if self.pods == 1 else sorted(self.nodes, key=key))


@dataclass(eq=False, slots=True, kw_only=True)
class JobState:
    """A job as a scheduler sees it. One object stands for the job throughout a run, and is kept up to date."""

    number: int
    """The job's place in the order of arrival."""
    id: str
    tenant: str | None = field(repr=False)
    user: str | None = field(repr=False)
    profile: str | None = field(repr=False)
    columns: dict[str, Any] = field(repr=False)
    """The trace's own columns, each with the job's cell, unless that is empty."""
    priority: int = field(repr=False)
    submit: float
    time_limit: float = field(repr=False)
    """Infinite if the job has none."""
    requested_gpus: float = field(repr=False)
    min_gpus: float = field(repr=False)
    max_gpus: float = field(repr=False)
    """An elastic job may have any whole number of GPUs from `min_gpus` to this."""
    cpus: float = field(repr=False)
    memory: float = field(repr=False)
    within: str | None = field(repr=False)
    prefer: str | None = field(repr=False)
    segment: int | None = field(repr=False)
    is_replica: bool = field(repr=False)
    """Whether the job is a replica of a service, which ends only when the service no longer wants it."""
    speeds: dict[str, float] = field(repr=False)
    """On each GPU model that the job can use: the seconds of its duration that it does in a second."""
    _duration: float | None = field(repr=False)
    _scaling: dict[str, list[float]] = field(repr=False)

    is_waiting: bool = False
    is_running: bool = False
    """A job that has asked to grow both waits and runs, and one that has ended does neither."""
    gpus: float = 0
    """The GPUs that the job runs on, or else waits for."""
    nodes: dict[Node, int] = field(default_factory=dict, repr=False)
    """The GPUs that the job holds on each node."""
    attained: float = 0
    """The attained service: the GPU-seconds that the job has held, restarts included."""
    run_time: float = field(default=0, repr=False)
    """For how long the job has held GPUs."""
    work_done: float = field(default=0, repr=False)
    """How much of its duration the job has done, and has not lost."""
    restart_left: float = field(default=0, repr=False)
    """The pause before the job works again: what is left of its restart, or what its next start will cost."""
    speed: float = field(default=0, repr=False)
    """The job's speed now, with all that slows it. It is 0 while the job waits."""

    @property
    def gpu(self) -> str | None:
        """The GPU model that the job runs on."""
        return next((node.gpu for node in self.nodes), None)

    @property
    def duration(self) -> float:
        """The job's true duration, which only an oracle may know."""
        if self._duration is None:
            raise RackwiseError(
                "only an oracle knows true durations; set oracle = True in the scheduler's class"
            )
        return self._duration

    @property
    def work_left(self) -> float:
        """How much of its duration the job has yet to do, which only an oracle may know."""
        return self.duration - self.work_done

    def speed_with(self, gpus: float, gpu: str | None = None) -> float:
        """The job's speed at one of its sizes. The default GPU model is the one that it runs on, or else its first."""
        gpu = gpu or self.gpu or next(iter(self.speeds))
        if gpus == self.requested_gpus:
            return self.speeds[gpu]
        if not self.min_gpus <= gpus <= self.max_gpus:
            raise ValueError(
                f"job {self.id} may have {self.min_gpus:g} to {self.max_gpus:g} GPUs, not {gpus:g}"
            )
        return self._scaling[gpu][int(gpus - self.min_gpus)]


class Cluster:
    """The jobs that run and wait, and what is free. Each list of jobs is a new one, in order of arrival."""

    def __init__(self, nodes: list[Node], domains: list[Domain]) -> None:
        self.now = 0.0
        self.nodes, self.domains = nodes.copy(), domains.copy()
        self._whole = next(domain for domain in domains if domain.parent is None)
        self._waiting: dict[int, JobState] = {}
        self._running: dict[int, JobState] = {}

    @property
    def free(self) -> float:
        """The free GPUs that are in service."""
        return self._whole.free

    @property
    def waiting(self) -> list[JobState]:
        return _in_order(self._waiting)

    @property
    def running(self) -> list[JobState]:
        return _in_order(self._running)

    @property
    def jobs(self) -> list[JobState]:
        return _in_order(self._running | self._waiting)

    def __repr__(self) -> str:
        jobs = f"{len(self._running):,} jobs run, {len(self._waiting):,} wait"
        return f"<Cluster at {self.now:,.0f} s: {jobs}, {self.free:,g} GPUs are free>"


def _in_order(jobs: dict[int, JobState]) -> list[JobState]:
    return [jobs[number] for number in sorted(jobs)]
