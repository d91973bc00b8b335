"""Errors and warnings."""

import os
import traceback
from types import TracebackType

PACKAGE = os.path.dirname(__file__) + os.sep


class RackwiseError(Exception):
    """The simulator refused its input, or a policy failed. A policy's own exception is the `__cause__`."""


class RackwiseWarning(UserWarning):
    """Why a result may mislead. `code` names the kind of warning, and `rackwise.warnings` has a subclass for each."""

    def __init__(self, message: str, code: str = "other") -> None:
        super().__init__(message)
        self.code = code


def line_of(frames: TracebackType | None) -> str | None:
    """The innermost line of a traceback that is not of this package."""
    places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(frames))
    lines = [f"{file}:{line}" for file, line in places if not file.startswith(PACKAGE)]
    return lines[-1] if lines else None
