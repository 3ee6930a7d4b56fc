"""Policies and start weights, as users give them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, sum_by
from qbound.core.errors import InputError, check_number
from qbound.core.labels import Labels
from qbound.core.pairs import Pairs
from qbound.core.text import shorten
from qbound.io.cells import as_numbers
from qbound.io.formats.table import Cells, Origin, simplified
from qbound.io.keyed import Keyed, Naming
from qbound.policies.policy import Policy
from qbound.states.bins import edges_of
from qbound.states.encoder import Grid

_ROUNDING = 0.005  # how far typed probabilities, such as three of 0.333, may sum from 1


def read_policy(source: Any, naming: Naming) -> Policy:
    """A Policy, a table or its file, or a dict from state to an action or to {action: probability}.

    The result has the state columns of `naming`, and the edges that its range labels spell. A state
    with an empty action keeps current practice, like one that is not listed.
    """
    if isinstance(source, Policy):
        return _renamed(source, naming)
    keyed = Keyed.open(source, naming, "policy", "probability", _entries)
    decided = keyed.has_action()
    pairs, pair = keyed.pairs(decided)
    if (given := keyed.table.optional("probability")) is None:
        probability = _certain(pairs, keyed.table.table.origin)
    else:
        probability = _probabilities(given.where(decided), pairs, pair)
    edges = {column.name: edges_of(column) for column in pairs.states.frame}
    cuts = {name: cut for name, cut in edges.items() if cut is not None}
    return Policy.over(pairs, probability, Grid(tuple(edges), cuts))


def read_start(weights: Mapping[Any, Any], naming: Naming) -> tuple[Labels, Floats]:
    """The states of a dict of weights, and the probability of each."""
    given = [
        check_number(f"The weight of {shorten(repr(state))} in start", weight, 0, math.inf, "[)")
        for state, weight in weights.items()
    ]
    if not any(given):
        raise InputError("start has no state with a weight above 0. Give at least one.")
    states, state = Keyed.of_keys(list(weights), naming, "start").states()
    total = sum_by(state, np.array(given) / max(given), len(states))
    return states, total / total.sum()


def _entries(choice: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(choice, list | set):
        raise InputError(
            f"The policy gives a state several actions, {shorten(repr(choice))}. Give one, or a "
            "dict from action to probability."
        )
    return choice.items() if isinstance(choice, Mapping) else [(choice, 1)]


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


def _renamed(policy: Policy, naming: Naming) -> Policy:
    """The same policy, with its state columns spelled and ordered as in `naming`."""
    own, wanted = policy.pairs.states.names, list(naming.states)
    if own == wanted:
        return policy
    spelled = {simplified(name): name for name in wanted}
    lone = wanted[0] if len(own) == len(wanted) == 1 else None
    names = {name: lone or spelled.get(simplified(name), name) for name in own}
    if sorted(names.values()) != sorted(wanted):
        raise InputError(
            f"The policy's state is {Naming(own)}, but here the state is {naming}. "
            "Use the same state columns for both."
        )
    states = Labels(policy.pairs.states.frame.rename(names)[wanted])
    edges = {names[name]: cut for name, cut in policy.encoder.edges.items()}
    return replace(
        policy, pairs=replace(policy.pairs, states=states), encoder=Grid(tuple(wanted), edges)
    )
