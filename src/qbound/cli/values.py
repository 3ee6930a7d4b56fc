"""Flags whose text stands for a dict in Python."""

from collections.abc import Iterator, Mapping
from typing import Any

from qbound.core.errors import InputError
from qbound.core.text import shorten


def bins_of(texts: list[str] | None) -> dict[str, int | list[float]] | None:
    """age=5 is five bins. age=40,60 are edges, and so is one number with a point or a comma."""
    bins: dict[str, int | list[float]] = {}
    form = "give a number of bins, as in age=5, or their edges, as in age=40,60,80"
    for column, value in assignments("--bins", texts or [], form):
        edges = value.removesuffix(",").split(",")
        bins[column] = (
            int(value) if value.isdecimal() else [number_in("--bins", x, form) for x in edges]
        )
    return bins or None


def bins_texts(bins: Mapping[str, int | list[float]]) -> list[str]:
    """The inverse of `bins_of`."""
    return [
        f"{column}={cut if isinstance(cut, int) else ''.join(f'{edge},' for edge in cut)}"
        for column, cut in bins.items()
    ]


def limits_of(flag: str, texts: list[str] | None) -> dict[str, float | str] | None:
    """cost=40 is a limit of 40, and cost=practice one of what current practice has."""
    form = "give an outcome and its limit, as in cost=40 or cost=practice"
    return {
        outcome: "practice" if limit.casefold() == "practice" else number_in(flag, limit, form)
        for outcome, limit in assignments(flag, texts or [], form)
    } or None


def shares_of(texts: list[str] | None) -> dict[str, float] | None:
    """visit=0.3, or visit=30%."""
    flag, form = "--max-share", "give an action and its largest share, as in visit=0.3"
    return {
        action: number_in(flag, share.removesuffix("%"), form) / (100 if share.endswith("%") else 1)
        for action, share in assignments(flag, texts or [], form)
    } or None


def start_of(texts: list[str] | None, columns: int) -> str | dict[Any, float] | None:
    """first, all, or STATE=WEIGHT, where commas part the values of several state columns."""
    if not texts or texts in (["first"], ["all"]):
        return texts[0] if texts else None
    form = "give first, all, or a state and its weight, as in new=1"
    return {
        state if columns == 1 else tuple(state.split(",")): number_in("--start", weight, form)
        for state, weight in assignments("--start", texts, form)
    }


def assignments(flag: str, texts: list[str], form: str) -> Iterator[tuple[str, str]]:
    """The two sides of each KEY=VALUE. `form` tells a user how to write one."""
    seen = set()
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name:
            raise InputError(f"{flag} is '{shorten(text)}'; {form}.")
        if name in seen:
            raise InputError(f"{flag} names '{shorten(name)}' twice; give it once.")
        seen.add(name)
        yield name, value


def number_in(flag: str, text: str, form: str) -> float:
    """The number that a part of a flag's value spells."""
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} has '{shorten(text)}' where a number belongs; {form}.") from None
