"""A *session* speaks the protocol of docs/programs.md on behalf of one run's copy of a policy.

The simulator in this process calls it with objects, and `serve` with what it reads from standard input.
"""

from __future__ import annotations

import copy
import json
import math
import os
import sys
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from ._modules import OwnModules
from .cluster import Domain, Node, Supply

if TYPE_CHECKING:
    from ._guests import Guest
    from .policy import OwnPolicy

Message: TypeAlias = dict[str, Any]
PROTOCOL = 1


def _amount(value: float | None) -> float:
    return math.inf if value is None else value


class Hardware:
    """The nodes and their domains, from the message `start`."""

    def __init__(self, message: Message) -> None:
        self.domains = [
            Domain(index=index, name=description["name"], level=description["level"])
            for index, description in enumerate(message["domains"])
        ]
        for domain, description in zip(self.domains, message["domains"], strict=True):
            domain.parent = None if description["parent"] is None else self.domains[description["parent"]]
        self.supplies = [
            Supply(name=description["name"], kind=description["kind"]) for description in message["supplies"]
        ]
        self.nodes = [
            Node(
                index=index,
                name=description["name"],
                gpu=description["gpu"],
                gpus=description["gpus"],
                cpus=_amount(description["cpus"]),
                memory=_amount(description["memory"]),
                labels=description["labels"],
                domain=self.domains[description["domain"]],
                supplies=[self.supplies[supply] for supply in description["supplies"]],
            )
            for index, description in enumerate(message["nodes"])
        ]

    def update(self, free: Message) -> None:
        for index, gpus, cpus, memory in free["nodes"]:
            node = self.nodes[index]
            node.free, node.free_cpus, node.free_memory = gpus, _amount(cpus), _amount(memory)
        for index, gpus in free["domains"]:
            self.domains[index].free = gpus
        for index, watts in free["supplies"]:
            self.supplies[index].headroom = watts

    def placement(self, pairs: list[tuple[int, int]]) -> dict[Node, int]:
        return {self.nodes[index]: gpus for index, gpus in pairs}


class Session:
    policy: OwnPolicy
    hardware: Hardware
    guest: Guest | None

    def answer(self, message: Message) -> Message | None:
        """The answer to a question, without its id. `end` has none."""
        raise NotImplementedError

    def start(self, message: Message) -> None:
        policy, self.hardware = self.policy, Hardware(message)
        policy.seed, policy.options = message["seed"], message["options"]
        policy.nodes, policy.domains = self.hardware.nodes.copy(), self.hardware.domains.copy()
        policy.start()

    def overrides(self, base: type, method: str) -> bool:
        return getattr(getattr(self.policy, method), "__func__", None) is not getattr(base, method)

    def fork(self) -> Self:
        session = copy.deepcopy(self, {id(self.guest): self.guest})
        if self.guest:
            self.guest.latest = session.policy
        return session


def serve(session: Session) -> None:
    # From here on, even what a library prints goes to standard error.
    output = os.dup(1)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    modules = OwnModules()
    with open(output, "wb") as answers:
        for line in sys.stdin.buffer:
            message = json.loads(line)
            if (answer := session.answer(message)) is None:
                return
            if files := modules.new_files():
                answer["files"] = files
            answers.write(json.dumps({"id": message["id"], **answer}).encode() + b"\n")
            answers.flush()
