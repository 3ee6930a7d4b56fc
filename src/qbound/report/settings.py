"""A run's settings, as a table and as the command that repeats it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from qbound.core.text import listing, printable, shorten

Settings = Mapping[str, Any]

LONGEST = 300  # of one setting in the table
LONGEST_COMMAND = 4_000
POSITIONAL = {  # where a command has more than its model or its log
    "evaluate": ["policy", "source"],
    "play": ["model", "policy"],
}
IMPLIED = ("command", "optimal")


def subject_of(settings: Settings) -> str:
    """The name of the model, or those of the files that the log came from."""
    flat = dict(_flat(settings))
    if "model" in flat:
        return shorten(flat["model"])
    files = flat.get("source", [])
    return listing([shorten(PurePath(file).name) for file in files], most=2)


def rows_of(settings: Settings) -> dict[str, str]:
    """Every setting that has a value, as text."""
    flat = dict(_flat(settings))
    if isinstance(start := flat.get("start"), list):
        flat["start"] = {_text(state): weight for state, weight in start}
    return {name: shorten(_text(value) or '""', LONGEST) for name, value in flat.items()}


def command_of(settings: Settings) -> list[str]:
    """The words of the run's command, each flag with its value; none if it took an object."""
    flat = dict(_flat(settings))
    positional = POSITIONAL.get(flat["command"], ["model" if "model" in flat else "source"])
    objects = (flat.get(name, "") for name in ("policy", "baseline", "allowed", "method"))
    if not flat.keys() >= set(positional) or any(name.startswith("<") for name in objects):
        return []
    words = [["qbound", flat["command"]]]
    words += [[str(word)] for name in positional for word in _listed(flat.pop(name))]
    quoted = [*map(_quoted, words), *flags_of({n: x for n, x in flat.items() if n not in IMPLIED})]
    return quoted if sum(map(len, quoted)) <= LONGEST_COMMAND else []


def flags_of(keywords: Settings) -> list[str]:
    """Each keyword as its flag and value, quoted for a shell."""
    return [_quoted(flag) for name, value in keywords.items() for flag in _flags(name, value)]


def _quoted(words: list[str]) -> str:
    return printable(shlex.join(words))


def _flat(settings: Settings) -> Iterator[tuple[str, Any]]:
    """The settings, with those of the log and the method among the others, as flags have them."""
    for name, value in settings.items():
        if name in ("log", "method"):
            yield from _flat(value)
        elif value is not None:
            yield "method" if name == "name" else name, value


def _flags(name: str, value: Any) -> list[list[str]]:
    flag = "--" + name.replace("_", "-")
    match name, value:
        case "correction", _:
            return [] if value else [["--no-correction"]]
        case _, bool():
            return [[flag]] if value else []
        case "reward_range" | "return_range", _:
            return [[flag, *map(str, value)]]
        case _, Mapping():
            return [[flag, f"{key}={_text(item, ',')}"] for key, item in value.items()]
        case "features" | "adjust" | "categories" | "outcomes" | "by", list() if "," not in "".join(
            value
        ):
            return [[flag, ",".join(value)]]
        case "start", list():
            return [[flag, f"{_text(state, ',')}={weight}"] for state, weight in value]
        case _, float():
            return [[flag, str(value).removesuffix(".0")]]
    return [[flag, str(item)] for item in _listed(value)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any, separator: str = ", ") -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_text(item)}" for key, item in value.items())
    return separator.join(map(str, _listed(value)))
