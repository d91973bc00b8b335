"""What a scheduler can yield. Each says what the `yield` returns.

A `cost` is the seconds for which a job then pauses before it works again, while it holds its GPUs. The default is the
scenario's `options.preemption_cost`, or 0. `gpus` is one of an elastic job's sizes, and `gpu` a GPU model.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from .cluster import JobState, Node


def _whole(gpus: float) -> int:
    """A job's `gpus` is a float, since it may be a share, and must do as a count too."""
    if isinstance(gpus, str) or not float(gpus).is_integer():
        raise ValueError(f"{gpus!r} is not a whole number of GPUs")
    return int(gpus)


def _seconds(cost: float) -> float:
    if not math.isfinite(cost):
        raise ValueError(f"{cost} is not a number of seconds")
    return float(cost)


def _pairs(nodes: Mapping[Node, float]) -> list[tuple[int, int]]:
    if not isinstance(nodes, Mapping) or not all(isinstance(node, Node) for node in nodes):
        raise TypeError("it takes a dict of GPUs, whose keys are from cluster.nodes")
    return [(node.index, _whole(gpus)) for node, gpus in nodes.items()]


def _number(job: JobState) -> int:
    if not isinstance(job, JobState):
        raise TypeError(f"{job!r} is not one of cluster.jobs")
    return job.number


def _numbers(jobs: Iterable[JobState]) -> list[int]:
    return [_number(job) for job in jobs]


# How each field is written in the protocol.
_WRITERS: dict[str, Any] = {
    "job": _number,
    "nodes": _pairs,
    "gpus": _whole,
    "gpu": str,
    "cost": _seconds,
    "suspend": _numbers,
    "without": _numbers,
    "beside": lambda jobs: [(_number(job), _pairs(nodes)) for job, nodes in jobs.items()],
}


@dataclass
class Command:
    """A decision about a job, or a question."""

    job: JobState
    _name: ClassVar[str]

    def _message(self) -> dict[str, Any]:
        given = {key: _WRITERS[key](value) for key, value in vars(self).items() if value is not None}
        return {"do": self._name, **given}


@dataclass
class Start(Command):
    """Starts a waiting job, and returns whether it has started.

    Without `nodes`, the placement policy chooses them, and nothing happens if the job does not fit. `nodes` that will not
    do are an error. The running jobs in `suspend` make way, but only if the job then starts, and `cost` is theirs.
    """

    nodes: Mapping[Node, float] | None = None
    _: KW_ONLY
    gpus: float | None = None
    gpu: str | None = None
    suspend: Iterable[JobState] = ()
    cost: float | None = None
    _name = "start"


@dataclass
class Suspend(Command):
    """Stops a running job, which keeps all its work and waits again."""

    cost: float | None = None
    _name = "suspend"


@dataclass
class Preempt(Command):
    """Evicts a running job, which falls back to its last checkpoint and waits again."""

    _name = "preempt"


@dataclass
class Move(Command):
    """Gives a running job other GPUs, which may include its own, and returns whether it has moved. It keeps its work.

    Without `nodes`, the placement policy chooses them, and nothing happens if it finds no other place.
    """

    nodes: Mapping[Node, float] | None = None
    _: KW_ONLY
    gpu: str | None = None
    cost: float | None = None
    _name = "move"


@dataclass
class Resize(Command):
    """Like `Move`, to another number of GPUs."""

    gpus: float
    _: KW_ONLY
    nodes: Mapping[Node, float] | None = None
    gpu: str | None = None
    cost: float | None = None
    _name = "move"


@dataclass
class Reject(Command):
    """Turns away a waiting job that has never started."""

    _name = "reject"


@dataclass
class Cancel(Command):
    """Ends a job that waits or runs."""

    _name = "cancel"


@dataclass
class Propose(Command):
    """Returns the nodes that the placement policy would give a job, or None. Nothing changes.

    It looks at the cluster `without` some running jobs, and as if the waiting jobs in `beside` had their nodes.
    """

    _: KW_ONLY
    gpus: float | None = None
    gpu: str | None = None
    without: Iterable[JobState] = ()
    beside: Mapping[JobState, Mapping[Node, float]] = field(default_factory=dict)
    _name = "propose"


@dataclass
class Refusal(Command):
    """Returns why a waiting job could not start, such as "quota"; or None if it could. It looks as `Propose` does."""

    without: Iterable[JobState] = ()
    beside: Mapping[JobState, Mapping[Node, float]] | None = None
    _name = "refusal"


@dataclass
class WakeAt:
    """Sets a timer for a cycle at a later time, in seconds since the run began."""

    time: float


@dataclass
class Explain:
    """Gives a waiting job a wait reason, such as "policy", until the next cycle. The first that is explained heads the queue.

    By default a job has the reason for which it does not fit, or else "queue".
    """

    job: JobState
    reason: str
