"""A class for each code of a warning, by which Python's filters can tell them apart.

warnings.simplefilter("error", rackwise.warnings.NeverStartedWarning)
"""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from ._errors import PACKAGE, RackwiseWarning


class GrowingQueueWarning(RackwiseWarning):
    """The queue kept growing, so a longer run would show longer waits."""


class RejectedJobsWarning(RackwiseWarning):
    """Some jobs are rejected on arrival."""


class NeverStartedWarning(RackwiseWarning):
    """Some jobs never started, so the waits are lower bounds."""


class NeverFitsWarning(RackwiseWarning):
    """A job, a job's larger size or a shape can never get a place, even on the empty cluster."""


class KilledJobsWarning(RackwiseWarning):
    """Some jobs were killed at their time limit, and count as finished."""


class ExactTimeLimitsWarning(RackwiseWarning):
    """Most time limits equal the true run time, so the scheduler knew more than a real one would."""


class OverrunTimeLimitsWarning(RackwiseWarning):
    """Some jobs ran on past their time limit."""


class EndedEarlyWarning(RackwiseWarning):
    """The run was ended because its jobs could make no more progress."""


class ArrivalsCutOffWarning(RackwiseWarning):
    """The run ends before all of its jobs have arrived."""


class NothingMeasuredWarning(RackwiseWarning):
    """There were no jobs, requests or measured time, so some figures stand for nothing."""


class PoorReplayWarning(RackwiseWarning):
    """The simulated waits of a replay fit the recorded ones poorly."""


class ApproximateWarning(RackwiseWarning):
    """A figure is computed in a simpler way than usual, or leaves something out."""


class SkippedInputWarning(RackwiseWarning):
    """Rows, columns or objects of an input were not read."""


class AssumedValueWarning(RackwiseWarning):
    """An input does not say something, and a value was assumed."""


class SuspiciousInputWarning(RackwiseWarning):
    """An input is valid, but probably not what was meant."""


class NoEffectWarning(RackwiseWarning):
    """A setting has no effect."""


class RunningJobsChangedWarning(RackwiseWarning):
    """A job that runs at the start could not be placed as it was written."""


class NotSimulatedWarning(RackwiseWarning):
    """The real cluster has a setting that the scenario does not simulate."""


class FailedRunsWarning(RackwiseWarning):
    """Some runs of a study failed."""


class InconclusiveWarning(RackwiseWarning):
    """The answer of a study is not settled by the seeds or the range that were tried."""


class OtherVersionWarning(RackwiseWarning):
    """A result is compared or combined with one that another version of rackwise made."""


class UnwatchedChangeWarning(RackwiseWarning):
    """A figure changed, and no check watches it."""


class IncompleteOutputWarning(RackwiseWarning):
    """Something beside the answer went wrong: a browser did not start, or a file leaves detail out."""


class OtherWarning(RackwiseWarning):
    """The warning of a scheduler of your own."""


def _raise_all(result: Mapping[str, Any]) -> None:
    """Raises the warnings of a result, at the user's line that asked for it."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    for message, code in zip(result["warnings"], result["warning_codes"], strict=True):
        kind = globals().get(f"{code.title().replace('_', '')}Warning", RackwiseWarning)
        warnings.warn(kind(message, code), stacklevel=level)
