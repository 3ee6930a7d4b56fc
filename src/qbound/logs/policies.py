"""Policies, allowed pairs and start weights, as users give them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, sum_by
from qbound.core.bins import edges_of
from qbound.core.errors import InputError, check_number
from qbound.core.labels import Labels
from qbound.core.pairs import Pairs
from qbound.core.policy import Policy
from qbound.core.text import listing, shorten
from qbound.logs.cells import as_flags, as_labels, as_numbers
from qbound.logs.formats.frames import series_of
from qbound.logs.formats.header import simplified
from qbound.logs.formats.table import Cells, HeldTable, Origin
from qbound.logs.tables import SmallTable

_ROUNDING = 0.005  # how far typed probabilities, such as three of 0.333, may sum from 1


def read_policy(source: Any, state_columns: Sequence[str], *, encoding: str = "utf-8") -> Policy:
    """A Policy, a table or its file, or a dict from state to an action or to {action: probability}.

    The result has `state_columns` as its own, and the edges that its range labels spell. A state
    with an empty action keeps current practice, like one that is not listed.
    """
    if isinstance(source, Policy):
        return _renamed(source, state_columns)
    if isinstance(source, list | tuple | np.ndarray) or source is None:
        raise InputError(
            f"The policy is of type {type(source).__name__}. Give a Policy, a table of state and "
            "action or its file, or a dict from state to action."
        )
    table = _opened(source, state_columns, "policy", ["probability"], encoding)
    states, state = _states(table, state_columns, "policy")
    action = table.column("action", _remedy("policy", state_columns))
    decided = action.values.is_not_null().to_numpy()
    pairs, pair = _pairs(states, state[decided], action.where(decided))
    if (given := table.optional("probability")) is None:
        probability = _certain(pairs, table.table.origin)
    else:
        probability = _probabilities(given.where(decided), pairs, pair)
    edges = {column.name: edges_of(column) for column in states.frame}
    cuts = {name: cut for name, cut in edges.items() if cut is not None}
    return replace(Policy.over(pairs, probability), edges=cuts)


def read_allowed(source: Any, state_columns: Sequence[str], *, encoding: str = "utf-8") -> Pairs:
    """A table of pairs or its file, or a dict from state to its actions.

    Where the table has an `allowed` column, the rows marked false name a state and allow nothing.
    """
    table = _opened(source, state_columns, "allowed", ["allowed"], encoding)
    states, state = _states(table, state_columns, "table of allowed pairs")
    action = table.column("action", _remedy("table of allowed pairs", state_columns))
    marks = table.optional("allowed")
    allowed = np.ones(len(state), np.bool_) if marks is None else as_flags(marks)
    return _pairs(states, state[allowed], action.where(allowed))[0]


def read_start(weights: Mapping[Any, Any], state_columns: Sequence[str]) -> tuple[Labels, Floats]:
    """The states of a dict of weights, and the probability of each."""
    given = [
        check_number(f"The weight of {shorten(repr(state))} in start", weight, 0, math.inf, "[)")
        for state, weight in weights.items()
    ]
    if not any(given):
        raise InputError("start has no state with a weight above 0. Give at least one.")
    table = _table_of("start", _key_columns(list(weights), state_columns, "start"))
    states, state = _states(table, state_columns, "start")
    total = sum_by(state, np.array(given) / max(given), len(states))
    return states, total / total.sum()


def _opened(
    source: Any, state_columns: Sequence[str], role: str, optional: list[str], encoding: str
) -> SmallTable:
    if not isinstance(source, Mapping):
        expected = [*state_columns, "state", "action", *optional]
        return SmallTable.open(source, expected, encoding).tidy()
    rows = [(state, *entry) for state, choice in source.items() for entry in _entries(choice, role)]
    states, actions, values = ([row[i] for row in rows] for i in range(3))
    columns = _key_columns(states, state_columns, role)
    return _table_of(role, [*columns, series_of("action", actions), series_of(optional[0], values)])


def _entries(choice: Any, role: str) -> Iterator[tuple[Any, Any]]:
    """The actions in one value of a dict, each with its probability or whether it is allowed."""
    if isinstance(choice, Mapping):
        yield from choice.items()
    elif role == "allowed" and isinstance(choice, Collection) and not isinstance(choice, str):
        yield from [(action, True) for action in choice] or [(None, False)]
    elif isinstance(choice, list | set):
        raise InputError(
            f"The policy gives a state several actions, {shorten(repr(choice))}. Give one, or a "
            "dict from action to probability."
        )
    else:
        yield choice, 1


def _key_columns(keys: Sequence[Any], state_columns: Sequence[str], role: str) -> list[pl.Series]:
    if len(state_columns) == 1:
        return [series_of("state", keys)]
    for key in keys:
        if not isinstance(key, tuple) or len(key) != len(state_columns):
            raise InputError(
                f"The key {shorten(repr(key))} in {role} is not a state. Give a tuple with a value "
                f"for each of {_shown(state_columns)}."
            )
    return [series_of(name, [key[i] for key in keys]) for i, name in enumerate(state_columns)]


def _table_of(role: str, columns: Sequence[pl.Series]) -> SmallTable:
    return SmallTable.of(HeldTable.of(Origin(f"the {role} dict", from_zero=True), columns)).tidy()


def _states(table: SmallTable, state_columns: Sequence[str], noun: str) -> tuple[Labels, Ints]:
    cells = table.states(state_columns, _remedy(noun, state_columns))
    labels = [as_labels(column, "state") for column in cells]
    return Labels.of(pl.DataFrame(dict(zip(state_columns, labels, strict=True))))


def _pairs(states: Labels, state: Ints, cells: Cells) -> tuple[Pairs, Ints]:
    actions, action = Labels.of(as_labels(cells, "action").to_frame("action"))
    return Pairs.of(states, actions, state, action)


def _certain(pairs: Pairs, origin: Origin) -> Floats:
    if len(several := np.flatnonzero(np.diff(pairs.offsets) > 1)):
        raise InputError(
            f"{origin} has several actions for {pairs.states.describe_some(several)}. Keep one "
            "action a state, or add a column `probability`."
        )
    return np.ones(len(pairs))


def _probabilities(cells: Cells, pairs: Pairs, pair: Ints) -> Floats:
    given = as_numbers(cells, "probability")
    cells.check(pl.Series((given < 0) | (given > 1 + _ROUNDING)), "is {}", "Give one from 0 to 1.")
    cells.check(
        ~pl.Series(pair).is_first_distinct(),
        "is given a second time for the same state and action",
        "Keep one row for each.",
    )
    probability = sum_by(pair, given, len(pairs))
    total = pairs.total(probability)[pairs.state]
    if len(wrong := np.flatnonzero(abs(total - 1) > _ROUNDING)):
        raise InputError(
            f"In {cells.origin}, the probabilities for the state "
            f"{pairs.states.describe(pairs.state[wrong[0]])} sum to {total[wrong[0]]:g}. Make them "
            "sum to 1, or leave the state out to keep current practice there."
        )
    return np.where(abs(total - 1) > 1e-12, probability / total, probability)


def _renamed(policy: Policy, state_columns: Sequence[str]) -> Policy:
    """The same policy, with its state columns spelled and ordered as `state_columns`."""
    own = policy.pairs.states.names
    if own == list(state_columns):
        return policy
    spelled = {simplified(name): name for name in state_columns}
    lone = state_columns[0] if len(own) == len(state_columns) == 1 else None
    names = {name: lone or spelled.get(simplified(name), name) for name in own}
    if sorted(names.values()) != sorted(state_columns):
        raise InputError(
            f"The policy's state is {_shown(own)}, but here the state is {_shown(state_columns)}. "
            "Use the same state columns for both."
        )
    states = Labels(policy.pairs.states.frame.rename(names)[list(state_columns)])
    edges = {names[name]: cut for name, cut in policy.edges.items()}
    return replace(policy, pairs=replace(policy.pairs, states=states), edges=edges)


def _remedy(noun: str, state_columns: Sequence[str]) -> str:
    state = "state" if len(state_columns) == 1 else _shown(state_columns)
    return f"A {noun} has the columns {state} and action."


def _shown(columns: Sequence[str]) -> str:
    return listing([shorten(name) for name in columns], most=20)
