"""One call of the simulator: Python's arguments as a command's, with the objects that those name."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from . import _native, _values
from ._guests import Guest, watching_imports
from ._values import File
from .policy import OwnPolicy
from .warnings import NoEffectWarning, _raise_all

if TYPE_CHECKING:
    import pandas as pd

# A TOML file, or the same keys as a dict.
Scenario: TypeAlias = File | Mapping[str, Any]
# The name of a placement policy, of a scheduler or of a `[policies]` table; or a `Policy` or a `Scheduler` of your own.
Choice: TypeAlias = str | OwnPolicy | type[OwnPolicy]


class Overrides(TypedDict, total=False):
    """The arguments that every question about a scenario takes."""

    set: Mapping[str, Any] | None
    """Values by their dotted keys."""
    seed: int | None
    trace: File | pd.DataFrame | None
    """The jobs, as a file or as a frame with a column for each job key."""
    programs: Mapping[str, str] | None
    """The commands of placement policies, by name."""
    schedulers: Mapping[str, str] | None
    """The commands of schedulers, by name."""


class Call:
    """The simulator reads `arguments`, `guests`, `scenarios`, `environment` and `threads`."""

    def __init__(self, *arguments: str) -> None:
        self.flags, self.paths = list(arguments), list[str]()
        # The values of `--vary`, by key.
        self.varied: dict[str, list[str]] = {}
        self.guests: list[Guest] = []
        self.scenarios: dict[str, str] = {}
        self.threads = 0
        # A program that is a Python script then has this interpreter, and finds what it finds.
        self.environment = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
            "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path),
        }
        if os.environ.get("RACKWISE_BINARY"):
            message = "RACKWISE_BINARY is not read, since the simulator runs in this process"
            warnings.warn(NoEffectWarning(message, "no_effect"), stacklevel=3)

    @property
    def arguments(self) -> list[str]:
        varied = (f"--vary={key}={','.join(items)}" for key, items in self.varied.items())
        return [*self.flags, *varied, "--", *self.paths]

    @cached_property
    def scratch(self) -> Path:
        """A folder that lasts as long as the call's object."""
        folder = tempfile.mkdtemp(prefix="rackwise-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def options(self, **options: Any) -> Call:
        """Adds a flag for each value but None and False. A list repeats its flag."""
        for name, given in options.items():
            flag = f"--{name.replace('_', '-')}"
            for value in given if isinstance(given, list | tuple) else [given]:
                if value is not None and value is not False:
                    self.flags.append(flag if value is True else f"{flag}={_values.text(self.plain(value))}")
        return self

    def job(self, keys: Mapping[str, Any]) -> Call:
        """Adds the flags of a job's keys, each of which has a value."""
        return self.options(**{key: _values.text(value) for key, value in keys.items() if value is not None})

    def about(
        self,
        *scenarios: Scenario | None,
        set: Mapping[str, Any] | None = None,
        seed: int | None = None,
        trace: File | pd.DataFrame | None = None,
        programs: Mapping[str, str] | None = None,
        schedulers: Mapping[str, str] | None = None,
    ) -> Call:
        """Adds scenarios, and what overrides them."""
        self.paths += [self.path(scenario) for scenario in scenarios if scenario is not None]
        settings, programs_, schedulers_ = (
            [f"{key}={_values.text(self.plain(value))}" for key, value in (pairs or {}).items()]
            for pairs in [set, programs, schedulers]
        )
        return self.options(set=settings, exec=programs_, exec_scheduler=schedulers_, seed=seed, trace=trace)

    def vary(self, vary: Mapping[str, Any]) -> Call:
        for key, given in vary.items():
            values = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
            self.varied[key] = [_values.item(self.plain(value)) for value in values]
        return self

    def copy(self) -> Call:
        """A call that can be given more flags, while this one keeps its files."""
        call = Call(*self.flags)
        call.paths, call.varied, call.guests, call.scenarios = (
            self.paths,
            self.varied,
            self.guests,
            self.scenarios,
        )
        return call

    def path(self, scenario: Scenario) -> str:
        """What the arguments call a scenario."""
        if not isinstance(scenario, Mapping):
            return os.fspath(scenario)
        name = f"<dict {len(self.scenarios) + 1}>"
        self.scenarios[name] = _values.document(self.plain(scenario))
        return name

    def plain(self, value: Any) -> Any:
        """A value with each policy of your own as its name, and each frame as a file."""
        if isinstance(value, Mapping):
            return {key: self.plain(inner) for key, inner in value.items()}
        if isinstance(value, type) and issubclass(value, OwnPolicy):
            value = value()
        if isinstance(value, OwnPolicy):
            stem, taken = value.name or type(value).__name__, {guest.name for guest in self.guests}
            names = (stem if count == 1 else f"{stem}-{count}" for count in range(1, len(taken) + 2))
            self.guests.append(Guest(next(name for name in names if name not in taken), value))
            return self.guests[-1].name
        if "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame):
            return self.save(value)
        return value

    def save(self, frame: pd.DataFrame) -> Path:
        """Writes a frame as a CSV file. An index that has a name is a column too."""
        table = frame.reset_index(drop=not any(frame.index.names)).infer_objects()
        if "time_limit" in table:
            table["time_limit"] = table["time_limit"].mask(table["time_limit"] == float("inf"))
        for column in table.select_dtypes("timedelta"):
            table[column] = table[column].dt.total_seconds()
        path = self.scratch / f"frame-{len(list(self.scratch.glob('frame-*'))) + 1}.csv"
        table.to_csv(path, index=False)
        return path

    def execute(self) -> str:
        with watching_imports(self.guests):
            return _native.execute(self)

    def answer(self, quiet: bool = False) -> dict[str, Any]:
        """Runs the command, and returns its JSON. Its warnings become Python's."""
        result: dict[str, Any] = json.loads(self.options(json=True).execute())
        if not quiet:
            _raise_all(result)
        return result
