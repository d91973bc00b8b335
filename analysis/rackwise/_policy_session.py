"""The session of a placement policy."""

from __future__ import annotations

import bisect
import dataclasses
import math
import operator
from collections import defaultdict
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING

from ._session import PROTOCOL, Message, Session
from .cluster import Fill, Job, Node, Room
from .policy import Event, Offer, Placement, Policy

if TYPE_CHECKING:
    from ._guests import Guest

JOB_FIELDS = operator.itemgetter(*(field.name for field in dataclasses.fields(Job)))
INDEX = operator.attrgetter("index")


class PolicySession(Session):
    policy: Policy

    def __init__(self, policy: Policy, guest: Guest | None) -> None:
        self.policy, self.guest = policy, guest
        self.observes = self.overrides(Policy, "observe")
        self.lists: defaultdict[int, dict[int, Room]] = defaultdict(dict)
        # These are keyed by job number. The simulator describes a job that has stopped again if it is requeued.
        self.jobs: dict[int, tuple[Job, dict[Node, int]]] = {}
        self.unranked: dict[int, Job] = {}
        self.ranks: dict[int, float] = {}
        self.stopped: tuple[Job, dict[Node, int]] | None = None

    def answer(self, message: Message) -> Message | None:
        if message["type"] == "start":
            self.start(message)
            return {
                "protocol": PROTOCOL,
                "observes": self.observes,
                "ranks": self.overrides(Policy, "rank"),
                "ranks_by_free": True,
                "treats_equals_alike": self.policy.treats_equals_alike,
            }
        if "free" in message:
            self.hardware.update(message["free"])
        self.hear(message["events"])
        if message["type"] == "rank":
            return {"ranks": self.new_ranks(message["now"])}
        if message["type"] == "place":
            offer = Offer(message["now"], Job(*JOB_FIELDS(message["job"])), self.rooms(message["rooms"]))
            return self.choice(self.policy.place(offer))
        self.policy.end()
        return None

    def objects(self) -> SimpleNamespace:
        """What the simulator in this process needs, to make offers by itself."""
        place = self.policy.place if self.overrides(Policy, "place") else None
        return SimpleNamespace(**vars(self.hardware), place=place, job=Job, room=Room, offer=Offer, fill=Fill)

    def hear(self, events: list[Message]) -> None:
        for description in events:
            number, kind = description["number"], description["kind"]
            if kind == "stopped":
                # A job that moves or grows starts again at once, and is not described again in between.
                job, nodes = self.stopped = self.jobs.pop(number)
            elif kind == "withdrawn":
                job, nodes = self.jobs.pop(number)
            elif kind == "started":
                job, _ = self.jobs.get(number) or self.stopped or self.jobs[number]
                nodes = self.hardware.placement(description["nodes"])
                self.jobs[number] = job, nodes
            else:
                job, nodes = self.jobs[number] = Job(*JOB_FIELDS(description["job"])), {}
                self.unranked[number] = job
            if kind in ("started", "withdrawn"):
                self.unranked.pop(number, None)
                self.ranks.pop(number, None)
            if self.observes:
                self.policy.observe(Event(kind=kind, time=description["time"], job=job, nodes=nodes))

    def new_ranks(self, now: float) -> list[tuple[int, float]]:
        rank, known = self.policy.rank, self.ranks.get
        ranks = [
            (number, float(new))
            for number, job in self.unranked.items()
            if (new := rank(job, now)) != known(number, math.nan)
        ]
        if not all(math.isfinite(rank) for _, rank in ranks):
            raise ValueError("rank must return a finite number")
        if self.policy.reranks:
            self.ranks.update(ranks)
        else:
            self.unranked.clear()
        return ranks

    def choice(self, placement: Placement) -> Message:
        match placement:
            case None:
                return {"decline": True}
            case Fill(_room=room, _prefer=nodes):
                return {"room": room, "prefer": [node.index for node in nodes]}
            case Mapping():
                return {"nodes": [(node.index, operator.index(gpus)) for node, gpus in placement.items()]}
        raise TypeError(f"place must return room.fill(), the GPUs by node, or None; not {placement!r}")

    def rooms(self, changes: Message) -> list[Room]:
        """The rooms of the present offer. The policy gets copies, which it is free to sort."""
        rooms = self.lists[changes["list"]]
        for id in changes["gone"]:
            del rooms[id]
        for description in changes["changed"]:
            room = rooms.setdefault(
                description["id"], Room(description["id"], self.hardware.domains[description["domain"]])
            )
            room.free, room.pods = description["free"], description["pods"]
            for index in description["remove"]:
                del room.nodes[bisect.bisect_left(room.nodes, index, key=INDEX)]
            for index in description["add"]:
                bisect.insort(room.nodes, self.hardware.nodes[index], key=INDEX)
        copies = [
            Room(room.id, room.domain, room.free, room.pods, room.nodes.copy()) for room in rooms.values()
        ]
        return sorted(copies, key=lambda room: (room.domain.index, room.id))
