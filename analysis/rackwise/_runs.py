"""One run, and its files as frames."""

from __future__ import annotations

import io
import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import RackwiseError
from ._values import File
from .warnings import _raise_all

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
TABLES = ["jobs", "episodes", "placements", "timeline", "notices"]
SERVED = b"service,time,input_tokens,output_tokens,ttft,tpot,latency"
TEXTS = [
    "id",
    "job",
    "tenant",
    "status",
    "hosts",
    "state",
    "cause",
    "place",
    "policy",
    "move",
    "contract",
    "kind",
    "service",
]


def read_table(path: Path | io.BytesIO, texts: Collection[str] = TEXTS) -> pd.DataFrame:
    """Reads a CSV file of results. An id such as 007 or NA stays what it is, and loses only the apostrophe that guards it in a spreadsheet."""
    import pandas as pd

    table = pd.read_csv(path, dtype=dict.fromkeys(texts, "str"), keep_default_na=False, na_values=[""])
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].str.removeprefix("'")
    return table


@dataclass(frozen=True, repr=False, kw_only=True)
class Run:
    """The summary of a run, and a frame for each of its CSV files. Times are in seconds."""

    summary: dict[str, Any]
    jobs: pd.DataFrame
    episodes: pd.DataFrame
    placements: pd.DataFrame
    timeline: pd.DataFrame
    notices: pd.DataFrame
    served: pd.DataFrame

    @classmethod
    def read(cls, folder: File) -> Run:
        """Reads a run from a folder that `rackwise run --out` has written."""
        summary = json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))
        if summary["format"] > FORMAT:
            raise RackwiseError(
                f"{folder}: this version of rackwise reads results of format {FORMAT}, not {summary['format']}; "
                "a newer format needs a newer rackwise"
            )
        tables = {name: read_table(Path(folder, f"{name}.csv")) for name in TABLES}
        # A folder of format 1 may have been written without this file.
        served = Path(folder, "served.csv")
        return cls(
            summary=summary, served=read_table(served if served.exists() else io.BytesIO(SERVED)), **tables
        )

    @classmethod
    def _of(cls, summary: str, tables: list[tuple[str, bytes]]) -> Run:
        """Makes a run of what the simulator returns, and raises its warnings."""
        run = cls(
            summary=json.loads(summary), **{name: read_table(io.BytesIO(text)) for name, text in tables}
        )
        _raise_all(run.summary)
        return run

    @property
    def completion_cdf(self) -> pd.Series[float]:
        """The share of jobs that finished within each job completion time. Like the summary, it leaves out the warm-up."""
        times = self._measured_jobs()["completion"]
        return (times.value_counts().sort_index().cumsum() / len(times)).rename("share")

    def _measured_jobs(self) -> pd.DataFrame:
        return self.jobs.sort_values("submit").tail(self.summary["jobs"]["submitted"])

    @property
    def metrics(self) -> pd.Series[float]:
        """The summary's numbers by their dotted paths, such as "wait.p95"."""
        import pandas as pd

        # With no finished job these are 0, which would pass for excellent.
        of_finished = ["completion", "slowdown", "finish_time_fairness"]
        void = ["format", "seed", *([] if self.summary["jobs"]["finished"] else of_finished)]
        figures = {key: value for key, value in self.summary.items() if key not in void}
        numbers = pd.json_normalize(figures).select_dtypes("number")
        # With no request these are 0, which would pass for a disaster.
        unmeasured = [
            f"{table}.{name}.attainment"
            for table in ["services", "contracts"]
            for name, own in self.summary.get(table, {}).items()
            if not own["requests"]
        ]
        return numbers.drop(columns=unmeasured).iloc[0].astype(float).rename("value")

    def __repr__(self) -> str:
        return f"<Run of {len(self.jobs):,} jobs: goodput {self.summary['goodput']:.1%}, mean wait {self.summary['wait']['mean']:,.0f} s>"
