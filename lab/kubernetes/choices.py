"""Puts each of kube-scheduler's recorded decisions to rackwise, and counts how often the two agree.

    python3 -m kubernetes.choices ../target/release/rackwise ../tests/recordings/kubernetes/kube-*/

rackwise imports the pods that were running and the one new pod. With each of three seeds, it must bind the
pod to one of the nodes that tied for the best score, or must evict the very victims.

Two kinds of decision are counted apart, since the recorded state does not settle them. In one,
kube-scheduler stopped at a sample of the feasible nodes. The other came amid another pod's preemption, while
victims were going and a node was held for the preemptor.
"""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from score import Row, argument_parser, report_each

from .jobs import Job, timestamp
from .plane import Json
from .recording import Recording, condition, pod

SEEDS = 3
NODES, VICTIMS = "node choices", "choices of victims"
SAMPLED, AMID_PREEMPTION = "node choices from a sample", "choices amid another preemption"


@dataclass
class Decision:
    kind: str
    time: int
    job: Job
    # The rows in which the pods that were running had been bound.
    running: list[Row]
    best_nodes: set[str]
    victims: set[str]


def decisions(recording: Recording) -> Iterator[Decision]:
    nodes = len(json.loads(recording.text("nodes.json"))["items"])
    victims: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))  # by time and preemptor
    for row in recording.decisions:
        if row["event"] == "evict":
            victims[row["time"]][row["by"]].add(row["id"])
    running: list[Row] = []
    asked: set[tuple[str, str]] = set()
    for row in recording.decisions:
        time, preemptions = int(row["time"]), victims[row["time"]]
        if row["event"] == "evict" and (row["time"], row["by"]) not in asked:
            asked.add((row["time"], row["by"]))
            kind = VICTIMS if next(iter(preemptions)) == row["by"] else AMID_PREEMPTION
            yield Decision(
                kind, time, recording.jobs[row["by"]], running, {row["node"]}, preemptions[row["by"]]
            )
        if row["event"] in ("evict", "finish"):
            gone = next(held for held in running if (held["id"], held["node"]) == (row["id"], row["node"]))
            running = [held for held in running if held is not gone]
        elif row["event"] in ("bind", "start"):
            # A preemptor's node was settled with its victims.
            if row["id"] not in preemptions:
                is_sampled = int(row["feasible"]) > 1 and int(row.get("evaluated", nodes)) < nodes
                is_amid = any(asked_at == row["time"] for asked_at, _ in asked)
                kind = SAMPLED if is_sampled else AMID_PREEMPTION if is_amid else NODES
                yield Decision(
                    kind, time, recording.jobs[row["id"]], running, set(row["best_nodes"].split()), set()
                )
            running = [*running, row]


def state(recording: Recording, decision: Decision) -> Iterator[Json]:
    """The pods that were running, as `p0`, `p1` and so on, and the pod `new`."""
    for index, row in enumerate(decision.running):
        start = int(row["time"])
        status = {
            "phase": "Running",
            "startTime": timestamp(start),
            "conditions": [condition("PodScheduled", start)],
        }
        held = pod(recording.jobs[row["id"]], f"p{index}", start, status)
        # A victim that comes back must not evict others in turn.
        held["spec"] |= {"nodeName": row["node"], "preemptionPolicy": "Never"}
        yield held
    yield pod(decision.job, "new", decision.time, {"phase": "Pending"})


def disagreement(binary: Path, recording: Recording, decision: Decision) -> str | None:
    for run in recording.simulate(binary, state(recording, decision), SEEDS):
        if "new" not in run:
            return f"{decision.job.id} at {decision.time} s: the import left the pod out"
        node = run["new"]["hosts"] if run["new"]["start"] and float(run["new"]["wait"]) == 0 else "no node"
        evicted = {name for name, row in run.items() if row["evictions"] != "0"}
        victims = {row["id"] for index, row in enumerate(decision.running) if f"p{index}" in evicted}
        if node not in decision.best_nodes or victims != decision.victims:
            chosen, real = describe({node}, victims), describe(decision.best_nodes, decision.victims)
            return f"{decision.job.id} at {decision.time} s: {chosen}, not {real}"
    return None


def describe(nodes: set[str], victims: set[str]) -> str:
    return " or ".join(sorted(nodes)) + (f" by evicting {' '.join(sorted(victims))}" if victims else "")


def compare(binary: Path, folder: Path) -> str:
    """The counts, and a line for each settled decision that differs."""
    recording = Recording(folder)
    if "best_nodes" not in recording.decisions[0]:
        return "no recording of kube-scheduler"
    made = list(decisions(recording))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(lambda decision: disagreement(binary, recording, decision), made))
    counts, misses = [], []
    for kind in (NODES, VICTIMS, SAMPLED, AMID_PREEMPTION):
        of_kind = [outcome for decision, outcome in zip(made, outcomes, strict=True) if decision.kind == kind]
        if of_kind:
            counts.append(f"{of_kind.count(None)} of {len(of_kind)} {kind}")
        if kind in (NODES, VICTIMS):
            misses += [f"\n  {outcome}" for outcome in of_kind if outcome]
    return "agrees in " + "; ".join(counts) + "".join(misses)


if __name__ == "__main__":
    sys.exit(report_each(argument_parser(__doc__).parse_args(), compare))
