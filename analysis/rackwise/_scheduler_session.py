"""The session of a scheduler."""

from __future__ import annotations

import contextlib
import heapq
import math
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from ._errors import RackwiseError
from ._session import PROTOCOL, Hardware, Message, Session
from .cluster import Cluster, JobState
from .decisions import Command, Explain, WakeAt
from .scheduler import Decisions, Scheduler, SchedulerEvent

if TYPE_CHECKING:
    from ._guests import Guest


class Mirror:
    """Keeps a `Cluster` up to date from the simulator's messages."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware, self.jobs = hardware, dict[int, JobState]()
        self.cluster = Cluster(hardware.nodes, hardware.domains)

    def update(self, message: Message) -> list[SchedulerEvent]:
        """Returns the message's events."""
        cluster, jobs, placement = self.cluster, self.jobs, self.hardware.placement
        cluster.now = message["now"]
        if "free" not in message:
            return []
        self.hardware.update(message["free"])
        for description in message.get("jobs", ()):
            jobs[description["number"]] = _job(description)
        events = [
            SchedulerEvent(
                kind=it["kind"], time=it["time"], job=jobs[it["number"]], nodes=placement(it.get("nodes", []))
            )
            for it in message.get("events", ())
        ]
        for number, is_waiting, is_running, gpus, nodes in message.get("states", ()):
            job = jobs[number] if is_waiting or is_running else jobs.pop(number)
            job.is_waiting, job.is_running, job.gpus, job.nodes = (
                is_waiting,
                is_running,
                gpus,
                placement(nodes),
            )
            for members, is_member in [(cluster._waiting, is_waiting), (cluster._running, is_running)]:
                if is_member:
                    members[number] = job
                else:
                    members.pop(number, None)
        for number, attained, run_time, work_done, restart_left, speed in message.get("progress", ()):
            job = jobs[number]
            job.attained, job.run_time, job.work_done = attained, run_time, work_done
            job.restart_left, job.speed = restart_left, speed
        return events


def _job(description: Message) -> JobState:
    gpus: float = description["gpus"]
    limit = description["time_limit"]
    same = ["number", "id", "tenant", "user", "profile", "columns", "priority", "submit", "cpus", "memory"]
    return JobState(
        **{key: description[key] for key in [*same, "within", "prefer", "segment", "is_replica", "speeds"]},
        time_limit=math.inf if limit is None else limit,
        requested_gpus=gpus,
        min_gpus=description.get("min_gpus", gpus),
        max_gpus=description.get("max_gpus", gpus),
        _duration=description["duration"],
        _scaling=description.get("scaling", {}),
    )


def _takes_results(cycle: Any) -> bool:
    """A generator that is in `yield from` a list can be sent nothing but None."""
    while (inner := getattr(cycle, "gi_yieldfrom", None)) is not None:
        cycle = inner
    return hasattr(cycle, "send")


class SchedulerSession(Session):
    policy: Scheduler

    def __init__(self, policy: Scheduler, guest: Guest | None) -> None:
        self.policy, self.guest = policy, guest
        self.timers: list[float] = []
        self.warned = 0
        # These belong to the cycle that is under way.
        self.cycle: Decisions | None = None
        self.reasons: list[tuple[int, str]] = []

    def answer(self, message: Message) -> Message | None:
        if message["type"] == "start":
            self.policy.warnings = []
            self.start(message)
            self.mirror = Mirror(self.hardware)
            observes = self.overrides(Scheduler, "observe")
            return {"protocol": PROTOCOL, "oracle": bool(self.policy.oracle), "observes": observes}
        for event in self.mirror.update(message):
            self.policy.observe(event)
        if message["type"] == "end":
            self.policy.end()
            return None
        if message["type"] == "schedule":
            decisions = self.policy.schedule(self.mirror.cluster) or ()
            self.cycle = decisions if isinstance(decisions, Generator) else (it for it in decisions)
        result = message.get("result")
        return self.next_command(self.hardware.placement(result) if isinstance(result, list) else result)

    def next_command(self, result: Any) -> Message:
        """Lets `schedule` go on with the result of its last command, up to the next one or to its end."""
        now = self.mirror.cluster.now
        while self.cycle:
            try:
                command, result = self.cycle.send(result if _takes_results(self.cycle) else None), None
            except StopIteration:
                break
            if isinstance(command, Command):
                try:
                    return command._message()
                except (TypeError, ValueError) as fault:
                    self.refuse(f"at {now} s, the scheduler's {type(command).__name__} is not valid: {fault}")
            if isinstance(command, WakeAt) and not now < command.time:
                self.refuse(
                    f"at {now} s, the scheduler asked to be woken at {command.time} s, which is not later"
                )
            elif isinstance(command, WakeAt):
                self.set_timer(float(command.time))
            elif isinstance(command, Explain):
                self.reasons.append((command.job.number, command.reason))
            else:
                self.refuse(f"schedule must yield decisions such as Start(job), and not {command!r}")
        while self.timers and self.timers[0] <= now:
            heapq.heappop(self.timers)
        warnings, self.warned = self.policy.warnings[self.warned :], len(self.policy.warnings)
        reasons, self.reasons, self.cycle = self.reasons, [], None
        return {
            "do": "done",
            "wake_at": self.timers[0] if self.timers else None,
            "reasons": reasons,
            "warnings": warnings,
        }

    def set_timer(self, time: float) -> None:
        if time < math.inf and (not self.timers or time != self.timers[0]):
            heapq.heappush(self.timers, time)

    def refuse(self, fault: str) -> None:
        """Raises an error at the line of `schedule` that has just yielded. It cannot be caught there for good."""
        error = RackwiseError(fault)
        if self.cycle:
            with contextlib.suppress(StopIteration):
                self.cycle.throw(error)
        raise error
