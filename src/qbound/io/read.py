"""`read_log`: a user's files or frames as a `Log`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from qbound.core.column import Kind
from qbound.core.errors import InputError, check_accept, check_number
from qbound.core.log import Log
from qbound.core.roles import Roles
from qbound.core.scalars import check_switch
from qbound.io.actions import checked_costs
from qbound.io.bins import Cut, checked_bins
from qbound.io.columns import (
    KEYWORDS,
    LISTS,
    SEQUENCE_ROLES,
    argument,
    asked_for,
    carried_roles,
    expected_names,
    roles_in,
)
from qbound.io.missing import Missing
from qbound.io.sort import Piece
from qbound.io.sources import open_tables, paths_in
from qbound.io.table_source import TableSource
from qbound.io.unused import held_with_ids

HELD_ROWS = 1 << 21  # files with more rows than about this are streamed
HELD_CELLS = 1 << 24  # and so is any log with more cells than this in its carried columns


def read_log(
    source: Any,
    *,
    episode: str | None = None,
    time: str | None = None,
    state: str | Sequence[str] | None = None,
    action: str | None = None,
    reward: str | None = None,
    next_state: str | Sequence[str] | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    cluster: str | None = None,
    ends: Literal["terminal", "truncated"] | None = None,
    bins: Mapping[str, int | Sequence[float]] | None = None,
    features: str | Sequence[str] | None = None,
    adjust: str | Sequence[str] | None = None,
    categories: str | Sequence[str] | None = None,
    propensity: str | None = None,
    date: str | None = None,
    outcomes: str | Sequence[str] | None = None,
    randomized: bool = False,
    minimize: bool = False,
    costs: Mapping[Any, float] | None = None,
    weight: str | None = None,
    missing: Sequence[Any] | None = None,
    event: str | None = None,
    follow_up: float | None = None,
    duration: str | None = None,
    time_format: str | None = None,
    encoding: str = "utf-8",
    accept: str | Sequence[str] | None = None,
) -> Log:
    """Read a log of decisions, with one row for each.

    Each column argument up to `cluster` defaults to the column of its own name, matched without
    regard to case, spaces, hyphens and underscores; "" leaves such a column out. Action and reward
    must exist, and so must a state, unless the log has features, adjust or propensity, or is
    randomized.

    Example:
        >>> log = qbound.read_log("mailing.csv", action="offer", reward="spend",
        ...                       features=["recency", "age", "region"], adjust=["branch"])

    Args:
        source: A file, a folder, a pattern, a list of them, a Polars or pandas frame,
            or a Minari dataset.
        episode: Whose history the row belongs to. Without it, an episode stops at a terminated
            or truncated row, and wherever next_state differs from the next row's state.
        time: A step, date or time that orders the rows; also found as `step`. Without it, rows
            are in file order.
        state: What was known when the decision was taken: one column or several.
        action: What was decided.
        reward: What came of it; a cost is negative.
        next_state: The state that followed. Without it, that of the episode's next row.
        terminated: True where the episode has no future; also found as `done`.
        truncated: True where the episode has a future that was not recorded.
        cluster: Groups episodes that are not independent, such as one patient's stays.
        ends: How episodes that just stop have ended, where there is no terminated column.
        bins: For a numeric state column or action, a number of quantile bins or a list of edges.
            An action is then a range, within which the amount is chosen as practice chooses it.
        features: Raw columns known before the decision: numbers, dates or categories, which may
            have empty cells. The policy may use them, and the test adjusts for them. With
            features, `state` is optional and counts as categories, and `next_state` is refused.
        adjust: More such columns, for the test alone.
        categories: Those of the features and adjust columns that are labels, though they look
            like numbers.
        propensity: The logged chance of the action that was taken, in (0, 1]. Empty cells are
            estimated.
        date: The calendar time of each row. The test adjusts for it; the policy never uses it.
        outcomes: More numeric columns, recorded like the reward.
        randomized: Every row had the same chances of the actions.
        minimize: A smaller reward is better. Values stay in the column's own units and sign.
        costs: What each use of an action costs, in the reward's units.
        weight: Positive sampling weights, one for each episode.
        missing: Cell values that mean "not recorded", such as -999, "?" or "". In a feature they
            are empty cells, and a row with such a reward is censored.
        event: A flag. The reward is then the time until an event, and where the flag is false it
            is only known to be longer. For logs of one step.
        follow_up: With `event`, a value is the mean time without the event within this span.
        duration: How long each step lasted, or the `time` column for the gap to the next row.
            gamma is then for one unit of it, which for dates is a day. "" says that every row is
            one step, whatever the gaps.
        time_format: A strftime format, such as "%d/%m/%y", for dates whose spelling is ambiguous
            or unknown.
        encoding: That of text files.
        accept: The codes of warnings that you have judged for this log. They are still shown, but
            no longer refuse it or block its verdict.

    Raises:
        InputError: The message names the file, the row or column, and the remedy. Large files
            are read when the log is first used, so a fault in their rows is raised then.
    """
    if ends not in (None, "terminal", "truncated"):
        raise InputError(f'ends is {ends!r}; give "terminal" or "truncated".', "ends")
    if time_format is not None and not (isinstance(time_format, str) and "%" in time_format):
        raise InputError(
            f"time_format is {time_format!r}; give a strftime format, as in '%d/%m/%Y'.",
            "time_format",
        )
    asked = asked_for(
        episode=episode,
        time=time,
        state=state,
        action=action,
        reward=reward,
        next_state=next_state,
        terminated=terminated,
        truncated=truncated,
        cluster=cluster,
        features=features,
        adjust=adjust,
        categories=categories,
        propensity=propensity,
        date=date,
        outcomes=outcomes,
        weight=weight,
        event=event,
        duration=duration,
    )
    listed = Missing.of(missing)
    declared = Roles(
        randomized=check_switch("randomized", randomized),
        minimize=check_switch("minimize", minimize),
        costs=checked_costs({} if costs is None else costs),
        follow_up=_checked_follow_up(follow_up, bool(asked["event"])),
        accept=check_accept(accept),
        even_steps=asked["duration"] == (),
        missing=bool(listed.listed),
        ends=ends,
        time_format=time_format,
        duration=bool(asked["duration"]),
        state=asked["state"] or (),
    )
    tables = open_tables(source, expected_names(asked), encoding, bundle=True)
    found = zip(tables, roles_in(tables, asked, declared.randomized), strict=True)
    pieces = [Piece(table, roles, i, listed) for i, (table, roles) in enumerate(found)]
    first, action_name = pieces[0], pieces[0].names("action")[0]
    cuts = checked_bins({} if bins is None else bins, first.names("state"), action_name)
    settings = {
        "source": paths_in(source) or None,
        **{role: _as_given(names) for role, names in asked.items()},
        **{role: first.names(role) or None for role in LISTS},
        "ends": ends,
        "bins": {n: cut if isinstance(cut, int) else list(cut) for n, cut in cuts.items()} or None,
        "randomized": declared.randomized or None,
        "minimize": declared.minimize or None,
        "costs": declared.costs or None,
        "missing": list(listed.listed) or None,
        "follow_up": declared.follow_up,
        "time_format": time_format,
        "encoding": None if encoding == "utf-8" else encoding,
        "accept": list(declared.accept) or None,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    one_step = ends is None and first.roles.keys().isdisjoint(["time", *SEQUENCE_ROLES])
    return Log(_source(pieces, cuts, given, replace(declared, one_step=one_step)))


def _source(
    pieces: Sequence[Piece], cuts: Mapping[str, Cut], settings: Mapping[str, Any], declared: Roles
) -> TableSource:
    """Large files are left for the log's first use, which may bring an executor."""
    first, cuts = pieces[0], dict(cuts)
    action_cut = cuts.pop(first.names("action")[0], None)
    kinds: dict[str, Kind] = dict.fromkeys(first.names("categories"), "category")
    if "features" in first.roles:
        kinds |= dict.fromkeys(first.names("state"), "category")
        kinds |= dict.fromkeys(cuts, "number")
        cuts = {}
    fixed = {name: cut for name, cut in cuts.items() if not isinstance(cut, int)}
    quantiles = {name: cut for name, cut in cuts.items() if isinstance(cut, int)}
    pieces = [replace(piece, roles=carried_roles(piece.roles)) for piece in pieces]
    if not (on_disk := _is_large(pieces)):
        pieces = held_with_ids(pieces)
    source = TableSource(pieces, on_disk, fixed, quantiles, kinds, settings, declared)
    if action_cut is not None:
        source.cut_action(action_cut)
    if all(piece.table.in_memory for piece in pieces):
        source.rows()
    return source


def _is_large(pieces: Sequence[Piece]) -> bool:
    unread = sum(piece.table.height for piece in pieces if not piece.table.in_memory)
    carried = sum(len(pieces[0].names(keyword)) for keyword in KEYWORDS.values())
    return unread > HELD_ROWS or carried * sum(piece.table.height for piece in pieces) > HELD_CELLS


def _checked_follow_up(span: object, has_event: bool) -> float | None:
    if span is not None and not has_event:
        raise InputError(
            "follow_up is the span of a time to an event, but no column says whether the event "
            f"was seen. Name it with {argument('event')}, or leave follow_up out."
        )
    return None if span is None else check_number("follow_up", span, 0, math.inf, "()")


def _as_given(names: tuple[str, ...] | None) -> str | list[str] | None:
    if names is None:
        return None
    return list(names) if len(names) > 1 else "".join(names)
