"""Time policies in Python against those in Rust, and the Gymnasium environment against the protocol.

It needs the rackwise package, with Gymnasium. All runs are of the built-in scenario, through the same calls. The exit
status is 1 if a target is missed.
"""

import runpy
import shlex
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rackwise
from rackwise import Job, Offer, Placement, Policy

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 5


class BestFit(Policy):
    """The default placement, in Python."""

    treats_equals_alike = True
    decisions = 0

    def place(self, offer: Offer) -> Placement:
        self.decisions += 1
        return super().place(offer)


class Shortest(Policy):
    reranks = treats_equals_alike = True

    def rank(self, job: Job, now: float) -> float:
        return job.time_limit


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def ratio(slow: Callable[[], object], fast: Callable[[], object]) -> float:
    """A machine's speed drifts, so each run is set against its neighbour."""
    return statistics.median(timed(slow) / timed(fast) for _ in range(REPEATS))


def summary_only(policy: Any, **overrides: Any) -> Callable[[], object]:
    """One run that keeps no record of each job, as `rackwise run --json` does."""
    return lambda: rackwise.compare(policies=[policy], seeds=1, **overrides)


def episode(environment: Any) -> int:
    """Always takes the first job that fits, and returns the number of steps."""
    (_, info), steps, is_over = environment.reset(seed=1), 0, False
    while not is_over:
        _, _, terminated, truncated, info = environment.step(info["action_mask"].argmax())
        steps, is_over = steps + 1, terminated or truncated
    return steps


def main() -> int:
    import gymnasium

    warnings.simplefilter("ignore")
    simulation = rackwise.Simulation(policy=BestFit)
    is_same = simulation.finish().summary["digest"] == rackwise.run(policy="best-fit").summary["digest"]
    assert isinstance(simulation.policy, BestFit)
    decisions = simulation.policy.decisions
    placing = ratio(summary_only(BestFit), summary_only("best-fit"))
    print(
        f"best-fit in Python, {decisions:,} decisions: {placing:.1f} times as long as in Rust (target: at most 10)"
    )
    print(f"the same digest: {is_same}")
    ranking = ratio(summary_only(Shortest), summary_only("best-fit", set={"scheduler.order": "sjf"}))
    print(f"ranking all waiting jobs before each pass: {ranking:.1f} times as long as the order sjf")
    tiresias = runpy.run_path(str(ROOT / "examples/tiresias.py"))["Tiresias"]
    print(
        f"Tiresias in Python: {ratio(summary_only(tiresias), summary_only('tiresias')):.1f} times as long as in Rust"
    )

    environment = gymnasium.make("rackwise.gym:rackwise/Schedule-v0", scenario=ROOT / "scenarios/nvl72.toml")
    steps = episode(environment)
    protocol = summary_only("mine", programs={"mine": shlex.join([sys.executable, __file__, "--serve"])})
    stepping = ratio(protocol, lambda: episode(environment)) * steps / decisions
    print(f"the environment: {steps / timed(lambda: episode(environment)):,.0f} steps a second")
    print(
        f"that is {stepping:.0f} times the decisions of best-fit through the protocol (target: at least 20)"
    )
    return 0 if is_same and placing <= 10 and stepping >= 20 else 1


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        BestFit().serve()
    else:
        sys.exit(main())
