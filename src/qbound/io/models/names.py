"""Python objects as labels, and the arguments that name states."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask, sum_by
from qbound.core.errors import InputError
from qbound.core.labels import Labels
from qbound.core.scalars import plain
from qbound.core.text import shorten

LARGEST_REWARD = 1e100  # so that the square of a value is still finite
SUM_TOLERANCE = 1e-5  # lets single precision and six written decimals through


def column_of(name: str, values: Iterable[Any]) -> pl.DataFrame:
    """Labels as one column: of their own type where they share one, and otherwise text."""
    cells = [plain(value) for value in values]
    mixed = len({type(cell) for cell in cells}) != 1
    return pl.Series(name, [str(cell) for cell in cells] if mixed else cells).to_frame()


def labels_of(name: str, values: Iterable[Any]) -> Labels:
    """Distinct labels, in the order given."""
    labels = Labels(column_of(name, values))
    if len(labels) == 0:
        raise InputError(f"There are no {name}s; give at least one.")
    if len(twice := labels.text.is_duplicated().arg_true()):
        raise InputError(f"The {name} {labels.describe(twice[0])} is listed twice; list it once.")
    return labels


def codes_of(states: Labels, values: Iterable[Any], argument: str) -> Ints:
    """The codes of the states that an argument names."""
    named = column_of("state", values)
    codes = states.find(named)
    if (codes < 0).any():
        raise InputError(
            f"{argument} names '{shorten(str(named.item(int(codes.argmin()), 0)))}', which is not "
            f"a state. The states are {states.describe_some(np.arange(len(states)))}."
        )
    return codes


def listed(values: Any) -> list[Any]:
    """None, one label or several, as a list."""
    if values is None:
        return []
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def terminal_mask(states: Labels, terminal: Any) -> Mask:
    """Marks the states of `terminal`: their labels, or one true or false a state."""
    values = listed(terminal)
    if len(values) == len(states) and all(isinstance(v, bool | np.bool_) for v in values):
        return np.array(values, np.bool_)
    mask = np.zeros(len(states), np.bool_)
    if values:
        mask[codes_of(states, values, "terminal")] = True
    return mask


def start_distribution(states: Labels, start: Any, live: Mask) -> Floats:
    """`start` as one probability a state; without one, uniform over the `live` states."""
    if start is None:
        weights = live.astype(np.float64) if live.any() else np.ones(len(states))
    elif isinstance(start, Mapping):
        given = numbers("start", list(start.values()))
        weights = sum_by(codes_of(states, start, "start"), given, len(states))
    else:
        weights = numbers("start", start)
        if weights.shape != (len(states),) or not abs(weights.sum() - 1) <= SUM_TOLERANCE:
            raise InputError(
                f"start must be {len(states):,} probabilities, one a state, that sum to 1, or a "
                "dict of states and weights."
            )
    if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
        raise InputError("The weights of start must be finite, not negative, and not all zero.")
    return weights / float(weights.sum())


def terminal_rewards(states: Labels, given: Any) -> Floats:
    """`terminal_reward` as one number a state. A state that a dict leaves out is paid 0."""
    if hasattr(given, "items"):
        named = dict(given.items())
        paid = numbers("terminal_reward", list(named.values()))
        if paid.shape == (len(named),):
            paid = sum_by(codes_of(states, named, "terminal_reward"), paid, len(states))
    else:
        paid = numbers("terminal_reward", 0 if given is None else given)
    if paid.shape not in ((), (len(states),)) or not (np.abs(paid) < LARGEST_REWARD).all():
        raise InputError(
            f"terminal_reward must be a dict of states and finite numbers, or {len(states):,} such "
            "numbers, one a state."
        )
    return np.zeros(len(states)) + paid


def numbers(name: str, values: Any) -> Floats:
    """An argument as an array of floats."""
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
