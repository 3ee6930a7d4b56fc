"""Flags whose text stands for a dict in Python."""

from collections.abc import Iterator
from typing import Any

from qbound.core.errors import InputError
from qbound.core.text import shorten


def bins_of(texts: list[str] | None) -> dict[str, int | list[float]] | None:
    """age=5 is five bins. age=40,60 are edges, and so is one number with a point or a comma."""
    bins: dict[str, int | list[float]] = {}
    form = "give a number of bins, as in age=5, or their edges, as in age=40,60,80"
    for column, value in _assignments("--bins", texts or [], form):
        edges = value.removesuffix(",").split(",")
        bins[column] = (
            int(value) if value.isdecimal() else [_number("--bins", x, form) for x in edges]
        )
    return bins or None


def start_of(texts: list[str] | None, columns: int) -> str | dict[Any, float] | None:
    """first, all, or STATE=WEIGHT, where commas part the values of several state columns."""
    if not texts or texts in (["first"], ["all"]):
        return texts[0] if texts else None
    form = "give first, all, or a state and its weight, as in new=1"
    return {
        state if columns == 1 else tuple(state.split(",")): _number("--start", weight, form)
        for state, weight in _assignments("--start", texts, form)
    }


def _assignments(flag: str, texts: list[str], form: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name:
            raise InputError(f"{flag} is '{shorten(text)}'; {form}.")
        if name in seen:
            raise InputError(f"{flag} names '{shorten(name)}' twice; give it once.")
        seen.add(name)
        yield name, value


def _number(flag: str, text: str, form: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} has '{shorten(text)}' where a number belongs; {form}.") from None
