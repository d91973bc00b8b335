"""The base class of placement policies, and what they share with schedulers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._session import Session, serve
from .cluster import Domain, Fill, Job, Node, Room

if TYPE_CHECKING:
    from ._guests import Guest

Placement: TypeAlias = Fill | Mapping[Node, int] | None
"""A filled room; or the GPUs to take on each node; or None, to decline for now."""


@dataclass(slots=True)
class Offer:
    """A job that fits, and each room that holds it, in the scenario's order. There is at least one."""

    now: float
    job: Job
    rooms: list[Room]


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """What happened to a job: "arrived", "requeued" or "withdrawn"; or "started" or "stopped", with its nodes."""

    kind: str
    time: float
    job: Job
    nodes: Mapping[Node, int]


class OwnPolicy:
    """A `Policy` or a `Scheduler`. Each run has a deep copy of it."""

    name: str = ""
    """The policy's name in results. The default is the name of its class."""

    # These are set before `start`. What they show as free is up to date whenever the policy is asked to decide.
    nodes: list[Node]
    domains: list[Domain]
    seed: int
    options: dict[str, Any]

    def start(self) -> None:
        """Is called once, before any other method. Draw any randomness from `self.seed`, so that runs repeat."""

    def end(self) -> None:
        """Is called once the run is over."""

    def serve(self) -> None:
        """Answers rackwise on standard input and output. Call it last in a script for `--exec` or `--exec-scheduler`."""
        serve(self._session(None))

    def _session(self, guest: Guest | None) -> Session:
        raise NotImplementedError


class Policy(OwnPolicy):
    """Chooses jobs' nodes. Override `place`, and if you like `rank`, `observe`, `start` and `end`."""

    treats_equals_alike: bool = False
    """Whether the answer for one job may stand for all that ask for the same, which is faster on a long queue."""
    reranks: bool = False
    """Whether `rank` is asked about every waiting job before each pass, and not only once as it joins the queue."""

    def place(self, offer: Offer) -> Placement:
        """Chooses a job's nodes: by default, the tightest nodes of the tightest room.

        The answer is a proposal: backfill or admission may drop it, and ask again with less on offer.
        """
        domain = min((room.domain for room in offer.rooms), key=lambda domain: (domain.free, domain.index))
        rooms = [room for room in offer.rooms if room.domain is domain]
        if all(room.pods == 1 for room in rooms) and len(rooms) > 1:
            room = min(rooms, key=lambda room: min((node.free, node.index) for node in room.nodes))
        else:
            room = min(rooms, key=lambda room: room.free)
        return room.fill(key=lambda node: node.free)

    def rank(self, job: Job, now: float) -> float:
        """If overridden, it orders the queue: among jobs of one priority, the lowest goes first."""
        return 0

    def observe(self, event: Event) -> None:
        """Hears what has happened to a job, before the next call of `place` or `rank`."""

    def _session(self, guest: Guest | None) -> Session:
        from ._policy_session import PolicySession

        return PolicySession(self, guest)
