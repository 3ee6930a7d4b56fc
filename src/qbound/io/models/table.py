"""A model held as a table, with one row for each thing that can happen."""

import re
from typing import Any

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask, offsets_of
from qbound.core.errors import InputError
from qbound.core.labels import Labels
from qbound.core.mdp import Outcomes
from qbound.core.pairs import END, Pairs
from qbound.core.text import listing, shorten
from qbound.io.models.checks import Parts, checked
from qbound.io.models.names import column_of, terminal_mask

REQUIRED = ("state", "action", "next_state", "probability", "reward")
OPTIONAL = ("terminated", "reward_variance")


def parts_of_table(table: Any, start: Any, terminal: Any) -> Parts:
    """See `MDP.from_table`."""
    frame = model_columns(table)
    ends = _flags(frame)
    _check_filled(frame, ends)
    states, state, successor = _states(frame, ends)
    actions, action = Labels.of(frame.select("action"))
    pairs, pair = Pairs.of(states, actions, state, action)
    columns = (_numbers(frame, name) for name in ("probability", "reward", "reward_variance"))
    order = np.argsort(pair, kind="stable")
    outcomes = Outcomes(
        offsets_of(pair, len(pairs)), successor[order], *(column[order] for column in columns)
    )
    return checked(pairs, outcomes, start, terminal_mask(states, terminal))


def model_columns(table: Any) -> pl.DataFrame:
    """The columns that make a model, under our names, however their headers are spelled."""
    table = table.collect() if isinstance(table, pl.LazyFrame) else table
    if not hasattr(table, "columns"):
        raise InputError(f"The table is a {type(table).__name__}; give a Polars or pandas frame.")
    frame = pl.DataFrame(table)
    ours = {_bare(name): name for name in REQUIRED + OPTIONAL} | {"done": "terminated"}
    found = {header: ours[_bare(header)] for header in frame.columns if _bare(header) in ours}
    for name in REQUIRED + OPTIONAL:
        count = list(found.values()).count(name)
        if count > 1 or (count == 0 and name in REQUIRED):
            raise InputError(
                f"The table has {'several columns' if count else 'no column'} for {name}. A model "
                f"needs one each of {', '.join(REQUIRED)}; the table has "
                f"{listing([shorten(header) for header in frame.columns], most=8)}."
            )
    if frame.is_empty():
        raise InputError("The table has no rows; give one for each transition.")
    return frame.select(pl.nth(frame.columns.index(h)).alias(name) for h, name in found.items())


def _bare(header: str) -> str:
    return re.sub(r"[\s_-]", "", header).casefold()


def _flags(frame: pl.DataFrame) -> Mask:
    if "terminated" not in frame.columns:
        return np.zeros(frame.height, np.bool_)
    return np.nan_to_num(_numbers(frame, "terminated")).astype(np.bool_)


def _numbers(frame: pl.DataFrame, name: str) -> Floats:
    """A column as floats, with NaN for an empty cell and 0 where the column is absent."""
    if name not in frame.columns:
        return np.zeros(frame.height)
    values = frame[name].cast(pl.Float64, strict=False)
    if len(wrong := (values.is_null() & frame[name].is_not_null()).arg_true()):
        cell = shorten(str(frame[name][wrong[0]]))
        wanted = "true or false" if name == "terminated" else "a number"
        raise InputError(f"Row {wrong[0] + 1:,} has '{cell}' for {name}; give {wanted}.")
    return values.to_numpy()


def _check_filled(frame: pl.DataFrame, ends: Mask) -> None:
    for name in ("state", "action", "next_state"):
        empty = frame[name].is_null().to_numpy() & ~(ends & (name == "next_state"))
        if empty.any():
            unless = ", or mark the row in a terminated column" * (name == "next_state")
            raise InputError(f"Row {empty.argmax() + 1:,} has no {name}. Fill it in{unless}.")


def _states(frame: pl.DataFrame, ends: Mask) -> tuple[Labels, Ints, Ints]:
    """The states, each row's, and each row's successor."""
    here, there = frame["state"], frame["next_state"].filter(~ends)
    if here.dtype.is_integer() and there.dtype.is_float() and (there == there.round()).all():
        there = there.cast(pl.Int64)  # pandas makes floats of integers that have gaps
    both = [column.alias("state").to_frame() for column in (here, there)]
    if here.dtype != there.dtype and not (here.dtype.is_integer() and there.dtype.is_integer()):
        both = [column.cast(pl.String) for column in both]
    states, codes = Labels.of(pl.concat(both, how="vertical_relaxed"))
    successor = np.full(frame.height, END, np.int32)
    successor[~ends] = codes[frame.height :]
    return states, codes[: frame.height], successor


def table_of(rows: list[tuple[Any, ...]]) -> pl.DataFrame:
    """Rows of state, action, next state, probability, reward and terminated, as a table."""
    columns = zip((*REQUIRED, "terminated"), zip(*rows, strict=True), strict=True)
    return pl.DataFrame(
        column_of(name, cells).to_series()
        if name in REQUIRED[:3]
        else pl.Series(name, np.array(cells, np.float64))
        for name, cells in columns
    )
