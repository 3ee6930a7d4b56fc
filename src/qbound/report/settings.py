"""A run's settings, as a table and as the command that repeats it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from qbound.core.text import listing, printable, shorten

Settings = Mapping[str, Any]
LONGEST = 300


def subject_of(settings: Settings) -> str:
    """The names of the files that the log came from."""
    return listing([shorten(PurePath(file).name) for file in _files(settings)], most=2)


def rows_of(settings: Settings) -> dict[str, str]:
    """Every setting that has a value, as text."""
    return {name: shorten(_text(value), LONGEST) for name, value in _flat(settings)}


def command_of(settings: Settings) -> str:
    """The command line for the run; empty where an input was an object and not a file."""
    files = _files(settings)
    if not files:
        return ""
    words = ["qbound", settings["command"], *files]
    for name, value in _flat(settings):
        if name not in ("command", "source"):
            words += _flag(name, value)
    return printable(shlex.join(words))


def _files(settings: Settings) -> list[str]:
    source = settings.get("log", {}).get("source") or []
    return [source] if isinstance(source, str) else list(source)


def _flat(settings: Settings) -> Iterator[tuple[str, Any]]:
    """The settings, with those of the log and the method among the others, as flags have them."""
    for name, value in settings.items():
        if name == "log":
            yield from _flat(value)
        elif name == "method" and isinstance(value, Mapping):
            yield from _flat({"method" if key == "name" else key: x for key, x in value.items()})
        elif value not in (None, {}, [], ()):
            yield name, value


def _flag(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if name.endswith("_range"):
        return [flag, *map(str, value)]
    if isinstance(value, Mapping):
        value = [f"{key}={_text(item, ',')}" for key, item in value.items()]
    return [
        w for item in (value if isinstance(value, list) else [value]) for w in (flag, str(item))
    ]


def _text(value: Any, separator: str = ", ") -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_text(item)}" for key, item in value.items())
    return separator.join(map(_text, value)) if isinstance(value, list | tuple) else str(value)
