"""Runs: whole ones, and those that are stepped."""

from __future__ import annotations

import copy
import json
import warnings
from datetime import date, timedelta
from typing import Any, Unpack

from . import _native, _values
from ._call import Call, Choice, Overrides, Scenario
from ._guests import watching_imports
from ._runs import Run
from ._scheduler_session import Mirror
from ._session import Hardware
from ._values import File
from .cluster import Cluster
from .policy import OwnPolicy
from .warnings import ApproximateWarning


def run(
    scenario: Scenario | None = None,
    *,
    policy: Choice | None = None,
    out: File | None = None,
    **overrides: Unpack[Overrides],
) -> Run:
    """Simulates a scenario, or else the built-in one. `out` keeps its files and its report."""
    if out is not None:
        Call("run").options(policy=policy, out=out).about(scenario, **overrides).answer()
        return Run.read(out)
    call = Call().options(policy=policy).about(scenario, **overrides)
    with watching_imports(call.guests):
        return Run._of(*(_native.Run(call).finish() if call.guests else _native.record(call)))


class Simulation:
    """A run that is stepped, changed and forked. However it is stepped, it ends as `run` does.

    It belongs to the thread that made it.
    """

    policy: OwnPolicy | None
    """This run's copy of your own `Policy` or `Scheduler`, with all that it has learnt."""

    def __init__(
        self,
        scenario: Scenario | None = None,
        *,
        policy: Choice | None = None,
        **overrides: Unpack[Overrides],
    ) -> None:
        self._call = Call().options(policy=policy).about(scenario, **overrides)
        self._run = _native.Run(self._call)
        self._take_policy()

    def _take_policy(self) -> None:
        self.policy = self._call.guests[0].latest if self._call.guests else None

    @property
    def now(self) -> float:
        """The seconds since the run began."""
        return self._run.now()

    @property
    def cluster(self) -> Cluster:
        """The jobs and the nodes at this moment, true durations included. It does not follow later steps."""
        start, changes = self._run.cluster()
        mirror = Mirror(Hardware(start))
        mirror.update(changes)
        return mirror.cluster

    def step(self) -> bool:
        """Plays the next moment at which anything happens. Returns False if the run is over."""
        return self._run.step()

    def run_until(self, moment: float | str | timedelta | date) -> None:
        """Plays all that happens up to and including a moment, such as 3600 or "2d"."""
        self._run.run_until(_values.text(moment))

    def submit(self, id: str, **keys: Any) -> None:
        """Adds a job with these job keys. It arrives when the run is next played: now, or at its `submit`."""
        self._run.submit(id, [(key, _values.text(value)) for key, value in keys.items()])

    def cancel(self, id: str) -> None:
        """Ends a job that runs or waits, when the run is next played."""
        self._run.cancel(id)

    def fork(self) -> Simulation:
        """A copy of the run as it is now, with a deep copy of its policy."""
        fork = copy.copy(self)
        fork._run, is_exact = self._run.fork()
        fork._take_policy()
        if not is_exact:
            message = "a policy could not be copied, so the fork has a new one, which may decide otherwise"
            warnings.warn(ApproximateWarning(message, "approximate"), stacklevel=2)
        return fork

    def summary(self) -> dict[str, Any]:
        """What has been measured so far, as if the run ended now. It can go on."""
        summary: dict[str, Any] = json.loads(self._run.summary())
        return summary

    def finish(self) -> Run:
        """Plays the run to its end."""
        return Run._of(*self._run.finish())
