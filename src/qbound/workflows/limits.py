"""The limits that a user asks for, checked against the log."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from qbound.core.errors import InputError, check_number
from qbound.core.labels import spelled_like
from qbound.core.log import CaseLog
from qbound.core.text import listing, shorten
from qbound.evaluation.limits import Limit, LimitKind
from qbound.evaluation.outcomes import outcome_names

Sizes = Mapping[Any, float | str] | None

PRACTICE = "practice"


def read_limits(rows: CaseLog, at_most: Sizes, at_least: Sizes, max_share: Sizes) -> list[Limit]:
    """Under the log's own names. Those that contradict each other are refused."""
    asked: dict[LimitKind, Sizes] = {
        "at_most": at_most,
        "at_least": at_least,
        "max_share": max_share,
    }
    limits = []
    for kind, sizes in asked.items():
        if not isinstance(sizes, Mapping | None):
            example = "{'visit': 0.3}" if kind == "max_share" else "{'cost': 100}"
            raise InputError(f"{kind} is {sizes!r}; give names with limits, such as {example}.")
        limits += [Limit(kind, _text(n), _size(kind, n, size)) for n, size in (sizes or {}).items()]
    ceilings = {each.name: each.size for each in limits if each.kind == "at_most"}
    for floor in (each for each in limits if each.kind == "at_least"):
        ceiling = ceilings.get(floor.name)
        if floor.size is not None and ceiling is not None and ceiling < floor.size:
            raise InputError(
                f"No policy can meet the limits that keep {floor} and at most {ceiling:g}. "
                "Give at_least the lower number.",
                "at_least",
            )
    return _on(rows, limits)


def _text(name: Any) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)


def _size(kind: LimitKind, name: Any, size: float | str) -> float | None:
    what = f"{kind} for '{shorten(str(name))}'"
    if kind == "max_share":
        return check_number(what, size, 0, 1)
    if isinstance(size, str):
        if size == PRACTICE:
            return None
        raise InputError(f"{what} is {size!r}; give a number, or '{PRACTICE}'.")
    return check_number(what, size, -math.inf, math.inf, "()")


def limits_as_json(limits: Sequence[Limit]) -> dict[str, Any]:
    """The keywords that were used."""
    sizes: dict[str, Any] = {limit.kind: {} for limit in limits}
    for limit in limits:
        sizes[limit.kind][limit.name] = PRACTICE if limit.size is None else limit.size
    return sizes


def _on(rows: CaseLog, limits: Sequence[Limit]) -> list[Limit]:
    found = [
        _on_action(rows, limit) if limit.kind == "max_share" else _on_outcome(rows, limit)
        for limit in limits
    ]
    shares = {limit.name: limit.size or 0 for limit in found if limit.kind == "max_share"}
    if len(shares) == len(rows.actions) and sum(shares.values()) < 1 - 1e-9:
        raise InputError(
            "No policy can meet the limits in max_share: they cover every action, and add up to "
            f"{sum(shares.values()):g}. Leave an action out, or let the shares add up to 1 or "
            "more.",
            "max_share",
        )
    return found


def _on_action(rows: CaseLog, limit: Limit) -> Limit:
    actions = rows.actions
    name = spelled_like(pl.Series([limit.name]), actions.text)[0]
    if name not in actions.text:
        raise InputError(
            f"max_share names the action '{shorten(name)}', which the log lacks. "
            f"Its actions are {_quoted(actions.text.to_list())}.",
            "max_share",
        )
    return replace(limit, name=name)


def _on_outcome(rows: CaseLog, limit: Limit) -> Limit:
    if limit.name not in (names := outcome_names(rows)):
        known = f"Its outcomes are {_quoted(names)}" if names else "It has none"
        raise InputError(
            f"{limit.kind} names '{shorten(limit.name)}', which is not among the log's outcomes. "
            f"{known}. Name the column with --outcomes (outcomes= in read_log).",
            limit.kind,
        )
    return limit


def _quoted(names: Sequence[str]) -> str:
    return listing([f"'{shorten(name)}'" for name in names], most=10)
