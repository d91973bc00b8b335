"""Comparisons and sweeps, as frames."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ._call import Call, Choice, Overrides, Scenario
from ._runs import read_table
from ._values import File

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client


def compare(
    scenarios: Scenario | Sequence[Scenario] | None = None,
    *,
    policies: Sequence[Choice] = (),
    seeds: int = 10,
    out: File | None = None,
    **overrides: Unpack[Overrides],
) -> pd.DataFrame:
    """A row for each variant and metric: its `mean`, `low` and `high`, and against the first variant its
    `difference`, `difference_low`, `difference_high` and `verdict`."""
    import pandas as pd

    is_one = scenarios is None or isinstance(scenarios, str | os.PathLike | Mapping)
    listed: Any = [scenarios] if is_one else scenarios
    chosen = [policies] if isinstance(policies, str) else list(policies)
    result = Call("compare").options(policy=chosen, seeds=seeds, out=out).about(*listed, **overrides).answer()
    ends = ["mean", "low", "high"]
    rows = []
    for variant in result["variants"]:
        for metric, interval in variant["metrics"].items():
            difference = variant.get("differences", {}).get(metric, {})
            rows.append(
                [
                    variant["name"],
                    metric,
                    interval["seeds"],
                    *map(interval.get, ends),
                    *map(difference.get, [*ends, "verdict"]),
                ]
            )
    numbers = [*ends, "difference", "difference_low", "difference_high"]
    frame = pd.DataFrame(rows, columns=["variant", "metric", "seeds", *numbers, "verdict"])
    return frame.astype(dict.fromkeys(numbers, float))


def sweep(
    scenario: Scenario | None = None,
    *,
    vary: Mapping[str, Any],
    seeds: int = 1,
    policy: Choice | None = None,
    out: File | None = None,
    retry: bool = False,
    client: Client | None = None,
    **overrides: Unpack[Overrides],
) -> pd.DataFrame:
    """A row for each combination of values and each seed. The key "policy" varies the policy.

    With `out`, a sweep that was begun there is resumed. With a Dask `client`, its workers do the runs.
    """
    call = Call("sweep").vary(vary).options(seeds=seeds, policy=policy).about(scenario, **overrides)
    folder = Path(out or call.scratch / "out")
    if out is not None and call.guests:
        from ._identity import identity

        for guest in call.guests:
            guest.identity = identity(guest.policy)
    if client is not None:
        from . import _dask

        _dask.distribute(client, call, folder, retry)
    call.options(out=folder, retry=retry and client is None).answer()
    return read_table(folder / "results.csv", ["digest", "warnings", "error"])
