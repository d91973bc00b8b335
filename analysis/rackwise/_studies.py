"""Comparisons and sweeps, as frames."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _flags
from ._command import call
from ._flags import Choice, File
from ._runs import read_table
from ._sweep import Sweep

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client


def compare(
    scenarios: File | Sequence[File] | None = None,
    *,
    policies: Sequence[Choice] = (),
    seeds: int = 10,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    trace: File | None = None,
    programs: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A row for each variant and metric: its `mean`, `low` and `high`, and against the first variant its
    `difference`, `difference_low`, `difference_high` and `verdict`."""
    import pandas as pd

    paths = [scenarios] if scenarios is None or isinstance(scenarios, str | os.PathLike) else scenarios
    with tempfile.TemporaryDirectory() as scratch:
        own = _flags.Policies(Path(scratch))
        chosen = [
            f"--policy={own.name(policy)}"
            for policy in ([policies] if isinstance(policies, str) else policies)
        ]
        result = call(
            "compare",
            [
                f"--seeds={seeds}",
                *chosen,
                *own.flags(),
                *_flags.overrides(set, seed, trace, programs),
                *_flags.files(*paths),
            ],
        )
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
    scenario: File | None = None,
    *,
    vary: Mapping[str, Any],
    seeds: int = 1,
    policy: Choice | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    trace: File | None = None,
    programs: Mapping[str, str] | None = None,
    out: File | None = None,
    retry: bool = False,
    client: Client | None = None,
) -> pd.DataFrame:
    """A row for each combination of values and each seed. The key "policy" varies the policy.

    With `out`, a sweep that was begun there is resumed. With a Dask `client`, its workers do the runs.
    """
    with tempfile.TemporaryDirectory() as scratch:
        own, folder = _flags.Policies(Path(scratch), resumes=True), Path(out or Path(scratch, "out"))
        values = {}
        for key, given in vary.items():
            listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
            values[key] = [own.name(value) if key == "policy" else _flags.item(value) for value in listed]
        chosen = [] if policy is None else [f"--policy={own.name(policy)}"]
        settings = {key: _flags.text(value) for key, value in (set or {}).items()}
        if trace is not None:
            settings["workload.trace"] = os.fspath(trace)
        plan = Sweep(
            None if scenario is None else os.fspath(scenario),
            values,
            settings,
            [f"--seeds={seeds}", *chosen, *_flags.overrides(None, seed, None, programs)],
            own.pickles,
            trace is not None,
        )
        if client is not None:
            from . import _dask

            _dask.distribute(client, plan, own.folder, folder, retry)
        again = ["--retry"] if retry and client is None else []
        call("sweep", [f"--out={folder}", *again, *plan.arguments(own.folder)])
        return read_table(folder / "results.csv", ["digest", "warnings", "error"])
