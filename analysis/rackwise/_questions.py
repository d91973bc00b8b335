"""The other questions about a scenario. Each returns what its command prints with `--json`, as a dict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any, TypeAlias, Unpack

from ._call import Call, Choice, Overrides, Scenario
from ._values import File

Moment: TypeAlias = float | str | timedelta | date


def validate(
    scenario: Scenario | None = None, *, policy: Choice | None = None, **overrides: Unpack[Overrides]
) -> dict[str, Any]:
    """Checks a scenario and its trace without running it, and says what it holds."""
    return Call("validate").options(policy=policy).about(scenario, **overrides).answer()


def capacity(
    scenario: Scenario | None = None,
    *,
    request: Mapping[str, Any],
    at: Moment = 0,
    policy: Choice | None = None,
    **overrides: Unpack[Overrides],
) -> dict[str, Any]:
    """How many GPUs a request of job keys could use at one moment, and what takes the rest."""
    return Call("capacity").job(request).options(at=at, policy=policy).about(scenario, **overrides).answer()


def explain(
    scenario: Scenario | None = None,
    *,
    job: str | None = None,
    service: str | None = None,
    policy: Choice | None = None,
    **overrides: Unpack[Overrides],
) -> dict[str, Any]:
    """The story of one job or one service."""
    return (
        Call("explain").options(job=job, service=service, policy=policy).about(scenario, **overrides).answer()
    )


def failover(
    scenario: Scenario | None = None,
    *,
    at: Moment = 0,
    lose: str | None = None,
    each: str | Sequence[str] = (),
    depth: int | None = None,
    without: str | None = None,
    min_priority: int | None = None,
    preempt: bool = False,
    effort: int | None = None,
    hold: float | str | timedelta | None = None,
    policy: Choice | None = None,
    out: File | None = None,
    **overrides: Unpack[Overrides],
) -> dict[str, Any]:
    """What would restart if a place, or each domain of a table in turn, were lost at one moment."""
    call = Call("failover").options(at=at, lose=lose, each=each, depth=depth, without=without, hold=hold)
    call.options(min_priority=min_priority, preempt=preempt, effort=effort, policy=policy, out=out)
    return call.about(scenario, **overrides).answer()


def plan(
    scenario: Scenario | None = None,
    *,
    vary: Mapping[str, str] | None = None,
    most: bool = False,
    seeds: int | None = None,
    policy: Choice | None = None,
    out: File | None = None,
    **overrides: Unpack[Overrides],
) -> dict[str, Any]:
    """The orders that meet the checks; or with `vary={"nodes.gb.count": "72..288:18"}` the least value that does."""
    call = Call("plan").vary(vary or {}).options(most=most, seeds=seeds, policy=policy, out=out)
    return call.about(scenario, **overrides).answer()


def remedies(
    scenario: Scenario | None = None,
    *,
    goal: str | None = None,
    seeds: int | None = None,
    patch: File | None = None,
    timezone: str | None = None,
    policy: Choice | None = None,
    out: File | None = None,
    **overrides: Unpack[Overrides],
) -> dict[str, Any]:
    """Eases one thing at a time, and ranks the changes by what they win back."""
    call = Call("remedies").options(
        goal=goal, seeds=seeds, patch=patch, timezone=timezone, policy=policy, out=out
    )
    return call.about(scenario, **overrides).answer()


def check(
    scenario: Scenario | None = None,
    *,
    against: Scenario | None = None,
    baseline: File | None = None,
    save_baseline: File | None = None,
    seeds: int | None = None,
    runs: int | None = None,
    waive: str | Sequence[str] = (),
    timezone: str | None = None,
    policy: Choice | None = None,
    **overrides: Unpack[Overrides],
) -> dict[str, Any]:
    """Holds a scenario to its checks, and to an earlier version. The verdict is the key "passed"."""
    call = Call("check").options(policy=policy).about(scenario, **overrides)
    call.options(
        against=None if against is None else call.path(against),
        baseline=baseline,
        save_baseline=save_baseline,
    )
    return call.options(seeds=seeds, runs=runs, waive=waive, timezone=timezone).answer()
