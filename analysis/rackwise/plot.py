"""The usual figures. Each draws on the axes that it is given, or else on new ones, and returns them."""

import re
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ._runs import Run

__all__ = ["completion", "differences", "ledger", "sweep", "timeline", "waits"]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"]
GROUPS = {
    "productive": "#009E73",
    "application": "#56B4E9",
    "slowed": "#E69F00",
    "overhead": "#CC79A7",
    "down": "#D55E00",
    "idle": "#BBBBBB",
}
VERDICTS = {"better": "#009E73", "worse": "#D55E00"}
UNITS = {
    r"end|makespan|(measured|wait|queue_time|completion)\..*|.*\.throttled|failover\.at": "seconds",
    r"work|(gpu_hours|of_productive)\..*": "GPU-hours",
    r".*peak_power": "watts",
    r".*peak_temperature": "°C",
    r"uptime|utilization|goodput|(shapes|states|failover)\..*": "share",
}


def _axes(ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(figsize=(8, 4.5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _literal(text: object) -> str:
    """A dollar sign would begin a formula."""
    return str(text).replace("$", r"\$")


def _label(metric: str) -> str:
    return _literal(metric) + next(
        (f" ({unit})" for paths, unit in UNITS.items() if re.fullmatch(paths, metric)), ""
    )


def _legend(ax: Axes, title: str = "") -> None:
    ax.legend(title=_literal(title), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def ledger(run: Run, ax: Axes | None = None) -> Axes:
    """Where the installed GPU time went."""
    ax, entries = (
        _axes(ax),
        run.metrics.filter(regex=r"^gpu_hours\.").rename(lambda path: path.removeprefix("gpu_hours.")),
    )
    shares = (entries.drop("installed") / entries["installed"]).loc[lambda shares: shares > 0].sort_values()
    bars = ax.barh(shares.index, shares, color=[GROUPS[entry.split(".")[0]] for entry in shares.index])
    ax.bar_label(bars, [f"{share:.1%}" if share >= 0.0005 else "<0.1%" for share in shares], padding=3)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("share of installed GPU time")
    return ax


def waits(run: Run, ax: Axes | None = None) -> Axes:
    """The share of jobs that had started after each wait, by size. Like the summary, it leaves out the warm-up."""
    ax = _axes(ax)
    jobs = run._measured_jobs().dropna(subset="wait")
    # Powers of four keep the lines few.
    sizes = 4 ** np.ceil(np.log2(jobs["gpus"].clip(lower=1)) / 2)
    for index, (size, own) in enumerate(jobs.groupby(sizes)):
        ax.ecdf(
            own["wait"] / 60,
            label=f"up to {size:,.0f} ({len(own):,} jobs)",
            color=COLOURS[index % len(COLOURS)],
        )
    ax.set_xscale("symlog", linthresh=1)
    ax.set(xlabel="wait (minutes)", ylabel="jobs that waited no longer", xlim=(0, None), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, "GPUs")
    return ax


def timeline(run: Run, ax: Axes | None = None) -> Axes:
    """What the installed GPUs did over time."""
    ax, rows = _axes(ax), run.timeline
    unit, seconds = ("days", 86400) if run.summary["end"] > 3 * 86400 else ("hours", 3600)
    groups = [group for group in GROUPS if rows[group].any()]
    times = [*rows["start"] / seconds, run.summary["end"] / seconds]
    levels = [[*rows[group], rows[group].iloc[-1]] for group in groups]
    ax.stackplot(
        times, levels, labels=groups, colors=[GROUPS[group] for group in groups], step="post", linewidth=0
    )
    ax.set(xlabel=f"time ({unit})", ylabel="GPUs", xlim=(0, times[-1]))
    _legend(ax)
    return ax


def completion(runs: Run | Sequence[Run] | Mapping[str, Run | Sequence[Run]], ax: Axes | None = None) -> Axes:
    """The CDF of job completion time, for each name. Several runs give their mean, in a band from the least to the most."""
    ax = _axes(ax)
    for index, (name, given) in enumerate(
        runs.items() if isinstance(runs, Mapping) else [("all jobs", runs)]
    ):
        cdfs = [run.completion_cdf for run in ([given] if isinstance(given, Run) else given)]
        shares = pd.concat(cdfs, axis=1).sort_index().ffill().fillna(0)
        colour = COLOURS[index % len(COLOURS)]
        ax.step(shares.index, shares.mean(axis=1), where="post", color=colour, label=_literal(name))
        ax.fill_between(
            shares.index, shares.min(axis=1), shares.max(axis=1), step="post", color=colour, alpha=0.2, lw=0
        )
    ax.set(xscale="log", xlabel="job completion time (seconds)", ylabel="share of jobs", ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax)
    return ax


def differences(
    comparison: pd.DataFrame,
    metrics: Sequence[str] = ("work", "queue_time.mean", "queue_time.p95", "completion.mean"),
    ax: Axes | None = None,
) -> Axes:
    """How each variant of `compare` differs from the first, with the 95% intervals, as shares of the first's mean.

    A metric that is 0 or missing in the first variant has no such share, and is left out.
    """
    ax, first = _axes(ax), comparison["variant"].iloc[0]
    bases = comparison[comparison["variant"] == first].set_index("metric")["mean"].reindex(list(metrics))
    rows = comparison[comparison["metric"].isin(bases.index[bases > 0])].dropna(subset="difference")
    for place, row in enumerate(rows.to_dict("records")):
        mean, high = (row[column] / bases[row["metric"]] for column in ["difference", "difference_high"])
        ax.errorbar(
            mean, place, xerr=high - mean, fmt="o", capsize=3, color=VERDICTS.get(row["verdict"], "#777777")
        )
    labels = [
        _literal(f"{row.variant}: {row.metric} ({row.verdict})")
        for row in rows.fillna({"verdict": "no verdict"}).itertuples()
    ]
    ax.set_yticks(range(len(rows)), labels)
    ax.invert_yaxis()
    ax.axvline(0, color="black", linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel(_literal(f"change from {first}"))
    return ax


def sweep(results: pd.DataFrame, x: str, y: str, by: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric against a varied key: its mean over the seeds, in a band from the least to the most."""
    ax, keys = _axes(ax), list(results.columns[: list(results.columns).index("seed")])
    if others := [key for key in keys if key not in (x, by) and results[key].nunique() > 1]:
        raise ValueError(
            f"{', '.join(others)} would be averaged away; select one value of each, or pass it as `by`"
        )
    groups = (
        [("", results)]
        if by is None
        else [(_literal(name), rows) for name, rows in results.groupby(by, sort=False)]
    )
    for index, (name, rows) in enumerate(groups):
        is_number = pd.api.types.is_numeric_dtype(rows[x])
        figures = rows.groupby(x, sort=is_number)[y].agg(["mean", "min", "max"])
        values, colour = (
            list(figures.index if is_number else map(_literal, figures.index)),
            COLOURS[index % len(COLOURS)],
        )
        ax.plot(values, figures["mean"], marker="o", label=name, color=colour)
        ax.fill_between(values, figures["min"], figures["max"], alpha=0.15, color=colour, linewidth=0)
    ax.set(xlabel=_literal(x), ylabel=_label(y))
    if by is not None:
        _legend(ax, by)
    return ax
