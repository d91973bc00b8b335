"""Python's values as TOML."""

import json
import os
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any, TypeAlias

File: TypeAlias = str | os.PathLike[str]


def text(value: Any) -> str:
    """A value as `--set` reads it. Text is passed as it is, so "7d" and "{ exponential = '2h' }" both work."""
    return os.fspath(value) if isinstance(value, str | os.PathLike) else toml(value)


def item(value: Any) -> str:
    """A value as a list of `--vary` reads it, where a bare comma would split it."""
    plain = text(value)
    return toml(plain) if "," in plain and plain[0] not in '[{"' else plain


def document(scenario: Mapping[str, Any]) -> str:
    """A scenario with a line for each key, so that an error can quote the one at fault."""

    def lines(path: list[str], value: Any) -> list[str]:
        if isinstance(value, Mapping) and value:
            return [line for key, inner in value.items() for line in lines([*path, _key(key)], inner)]
        return [f"{'.'.join(path)} = {toml(value)}\n"] if path else []

    return "".join(lines([], scenario))


def _key(key: object) -> str:
    name = str(key)
    return name if name.isascii() and name.replace("-", "_").isidentifier() else toml(name)


def toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{toml(str(key))} = {toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    if isinstance(value, timedelta):
        return toml(value.total_seconds())
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return toml(os.fspath(value))
    if value is None:
        raise TypeError("a scenario has no null; leave the key out")
    # NumPy's values become Python's.
    return toml(value.tolist()) if hasattr(value, "tolist") else json.dumps(value, ensure_ascii=False)
