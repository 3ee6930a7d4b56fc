"""A model held as a table, with one row for each thing that can happen."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask, offsets_of
from qbound.core.errors import InputError
from qbound.core.labels import Labels, spelled_like
from qbound.core.mdp import Outcomes
from qbound.core.pairs import END, Pairs
from qbound.core.text import shorten
from qbound.io.cells import as_flags, as_labels, numbers_in
from qbound.io.formats.frames import is_frame
from qbound.io.formats.table import Cells
from qbound.io.models.checks import Parts, checked
from qbound.io.models.names import column_of, terminal_mask
from qbound.io.tables import SmallTable

REQUIRED = ("state", "action", "next_state", "probability", "reward")
NUMBERS = ("probability", "reward", "reward_variance")


def parts_of_table(source: Any, start: Any, terminal: Any, encoding: str = "utf-8") -> Parts:
    """See `MDP.from_table`. `source` is a frame or a file."""
    if hasattr(source, "num_columns"):  # an Arrow table
        source = pl.DataFrame(source)
    table = SmallTable.open(source, REQUIRED, encoding)
    if not len(table.batch):
        raise InputError(f"{table.table.origin} has no rows; give one for each transition.")
    states, state, successor = _states(table)
    actions, action = Labels.of(as_labels(_column(table, "action"), "action").to_frame("action"))
    pairs, pair = Pairs.of(states, actions, state, action)
    is_terminal, order = terminal_mask(states, terminal), np.argsort(pair, kind="stable")
    columns = (_numbers(table, name, ~is_terminal[state])[order] for name in NUMBERS)
    outcomes = Outcomes(offsets_of(pair, len(pairs)), successor[order], *columns)
    try:
        return checked(pairs, outcomes, start, is_terminal)
    except InputError as error:
        if is_frame(source):
            raise
        raise InputError(f"{table.table.origin}: {error}") from None


def _column(table: SmallTable, name: str) -> Cells:
    return _without_nan(table.column(name, f"A model needs the columns {', '.join(REQUIRED)}."))


def _without_nan(cells: Cells) -> Cells:
    """pandas writes NaN for an empty cell."""
    values = cells.values
    return replace(cells, values=values.fill_nan(None)) if values.dtype.is_float() else cells


def _terminated(table: SmallTable) -> Mask:
    """A word for true or false, or a number, of which any but 0 is true."""
    cells = table.optional("terminated") or table.optional("done")
    if cells is None:
        return np.zeros(len(table.batch), np.bool_)
    if cells.values.dtype == pl.String or cells.values.dtype.is_numeric():
        numbers = cells.values.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.values.null_count():
            return (numbers.fill_nan(None).fill_null(0) != 0).to_numpy()
    return as_flags(cells)


def _numbers(table: SmallTable, role: str, used: Mask) -> Floats:
    """A column that is finite in the rows that are `used`. A refusal names the row and the pair."""
    cells = _column(table, role) if role in REQUIRED else table.optional(role)
    if cells is None:
        return np.zeros(len(used))
    numbers = numbers_in(cells)
    if (faulty := used & ~np.isfinite(numbers)).any():
        row = int(faulty.argmax())
        state, action = (shorten(str(_column(table, name).values[row])) for name in REQUIRED[:2])
        remedy = f"Give the {role} of state '{state}', action '{action}' as one."
        cells.refuse(pl.Series(faulty), "is not a finite number", remedy)
    return numbers


def _states(table: SmallTable) -> tuple[Labels, Ints, Ints]:
    """The states, each row's, and each row's successor."""
    here, goes_on = as_labels(_column(table, "state"), "state"), ~_terminated(table)
    following = _column(table, "next_state").where(goes_on)
    remedy = "Fill it in or, where the episode ends, mark the row in a terminated column."
    following.check(following.values.is_null(), "is missing", remedy)
    there = as_labels(following, "next_state")
    both = [column.to_frame("state") for column in _of_one_type(here, there)]
    states, codes = Labels.of(pl.concat(both, how="vertical_relaxed"))
    successor = np.full(len(here), END, np.int32)
    successor[goes_on] = codes[len(here) :]
    return states, codes[: len(here)], successor


def _of_one_type(here: pl.Series, there: pl.Series) -> tuple[pl.Series, pl.Series]:
    """States and next states in the type of the states if that holds them all, or else as text."""
    if here.dtype == there.dtype != pl.String or (
        here.dtype.is_integer() and there.dtype.is_integer()
    ):
        return here, there
    if here.dtype.is_numeric() and there.dtype.is_numeric():
        converted = there.cast(here.dtype, strict=False)
        if (converted == there).all(ignore_nulls=False):
            return here, converted
    return here.cast(pl.String), spelled_like(there.cast(pl.String), here)


def table_of(rows: list[tuple[Any, ...]]) -> pl.DataFrame:
    """Rows of state, action, next state, probability, reward and terminated, as a table."""
    columns = zip((*REQUIRED, "terminated"), zip(*rows, strict=True), strict=True)
    return pl.DataFrame(
        column_of(name, cells).to_series()
        if name in REQUIRED[:3]
        else pl.Series(name, np.array(cells, np.float64))
        for name, cells in columns
    )
