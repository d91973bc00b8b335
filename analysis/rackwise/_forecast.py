"""Forecasts of starts, as a frame."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from ._call import Call
from ._values import File

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["id", "user", "tenant", "gpus", "status", "started", "waits_for", "reason", "obstacle"]
SUFFIXES = {"median": "", "low": "_low", "high": "_high"}


def forecast(
    snapshot: File | Sequence[File],
    *,
    jobs: str | Sequence[str] = (),
    user: str | None = None,
    new_job: Mapping[str, Any] | None = None,
    manifest: File | None = None,
    trace: File | None = None,
    timezone: str | None = None,
    taken: str | None = None,
    horizon: str | timedelta | None = None,
    runs: int | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """A row for each waiting job: its likely `start` and `wait`, each with the `_low` and `_high` of an 80% range.

    `new_job` has the job keys of a job that is not yet submitted.
    """
    import pandas as pd

    call = Call("forecast").options(
        job=[jobs] if isinstance(jobs, str) else list(jobs), user=user, manifest=manifest
    )
    call.options(timezone=timezone, taken=taken, horizon=horizon, runs=runs).job(new_job or {})
    paths = [snapshot] if isinstance(snapshot, str | os.PathLike) else snapshot
    result = call.about(*paths, trace=trace, seed=seed).answer()
    frame = pd.DataFrame(result["jobs"], columns=COLUMNS).astype({"gpus": float, "started": float})
    # The offsets of one zone may differ within a forecast.
    has_zone = result["taken"] is not None and pd.Timestamp(result["taken"]).tzinfo is not None
    for quantile, suffix in SUFFIXES.items():
        dates = pd.to_datetime([job["start"][quantile] for job in result["jobs"]], utc=has_zone)
        frame[f"start{suffix}"] = dates.tz_convert(timezone) if has_zone and timezone else dates
        frame[f"wait{suffix}"] = pd.Series([job["wait"][quantile] for job in result["jobs"]], dtype=float)
    return frame
