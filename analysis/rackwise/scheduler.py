"""The base class of schedulers."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._session import Session
from .cluster import Cluster, JobState, Node
from .decisions import Command, Explain, WakeAt
from .policy import OwnPolicy

if TYPE_CHECKING:
    from ._guests import Guest

Decisions: TypeAlias = Generator[Command | WakeAt | Explain, Any, None]
"""The type of `Scheduler.schedule`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SchedulerEvent:
    """What happened to a job: "arrived", "requeued" or "withdrawn"; or "started" or "stopped", with its nodes."""

    kind: str
    time: float
    job: JobState
    """The job as it is now, after all events so far."""
    nodes: Mapping[Node, int]


class Scheduler(OwnPolicy):
    """Decides which jobs run. Override `schedule`, and if you like `observe`, `start` and `end`."""

    oracle: bool = False
    """Whether the scheduler may read jobs' `duration` and `work_left`. The summary lists that as an assumption."""
    warnings: list[str]
    """What `schedule` appends to this goes into the summary's warnings."""

    def schedule(self, cluster: Cluster) -> Iterable[Command | WakeAt | Explain] | None:
        """Yields the decisions of one scheduling cycle. Each is checked and carried out before the next line runs.

        A cycle follows each moment at which a job ends, a timer is up, or anything changes while a job waits.
        """
        raise NotImplementedError(f"{type(self).__name__} has no method schedule")

    def observe(self, event: SchedulerEvent) -> None:
        """Hears what has happened to a job, before `schedule` goes on."""

    def _session(self, guest: Guest | None) -> Session:
        from ._scheduler_session import SchedulerSession

        return SchedulerSession(self, guest)
