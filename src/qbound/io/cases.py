"""Today's cases, with each column read as a policy's log had it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from qbound.core.column import Column
from qbound.core.errors import Caveat, InputError
from qbound.core.text import shorten
from qbound.io.as_logged import read_as, without_missing
from qbound.io.carried import ColumnReader, Profile
from qbound.io.cells import as_labels
from qbound.io.formats.table import Cells, Origin
from qbound.io.guards.batches import totals
from qbound.io.keyed import same_column
from qbound.io.tables import SmallTable
from qbound.states.bins import binned, range_labels
from qbound.states.encoder import Encoder, Grid
from qbound.states.rules import Rules
from qbound.states.step import STEP_NAMES
from qbound.states.values import as_written

FEWEST_SUMMED = 2  # rows above a total
_LACKING = "Add it, or name the state with --state (state= in Python)."
_STEP = "Add it: after a fit with a horizon, it counts the steps of a case's episode from 0."


@dataclass(frozen=True, eq=False)
class Cases:
    """A user's table of cases."""

    table: SmallTable
    renamed: Mapping[str, str]  # what it calls some of a policy's columns
    lone: str | None = None  # a table's only state column, which may be called `state`
    labelled: bool = False  # the policy is a table over state columns

    def __len__(self) -> int:
        return len(self.table.batch)

    def optional(self, name: str) -> Cells | None:
        """One of a policy's columns, without stray spaces and with null for an empty cell."""
        name = self.renamed.get(name, name)
        cells = self.table.optional(name)
        return _tidy(cells) if cells and same_column(name, cells.values.name) else None

    def column(self, name: str) -> Cells:
        """Likewise, for a column that must exist."""
        lone, name = name == self.lone, self.renamed.get(name, name)
        if lone:
            return _tidy(self.table.states([name], _LACKING)[0])
        remedy = _STEP if name in STEP_NAMES else _LACKING if self.labelled else "Add it."
        cells = self.table.column(name, f"The policy reads it. {remedy}")
        if not same_column(name, cells.values.name):
            raise InputError(
                f"{cells.origin} has no column '{shorten(name)}'. The policy tells 'step' and "
                "'step_' apart: the second counts an episode's steps from 0. Add it."
            )
        return _tidy(cells)

    def read_by(self, encoder: Encoder, logged: Sequence[Column] = ()) -> list[pl.Series]:
        """The columns that an encoder reads. `logged` are those of its log, if they are known."""
        known = {column.name: column for column in logged}
        return [
            _read(self.column(name), encoder, name, known.get(name)).alias(name)
            for name in encoder.names
        ]

    def check_no_total(self, read: pl.DataFrame) -> None:
        """Refuse a row of totals. `read` has the columns that the policy reads, as it does.

        Nothing lifts this refusal, so a word such as Total counts only in a last row whose cells
        are all empty, or hold a sum.
        """
        if read.height <= FEWEST_SUMMED or not read.width:
            return
        batch = self.table.batch
        words = [batch[i] for i in batch.columns]
        found: list[Caveat] = []
        if all(cell is None for cell in read.row(-1)):
            found += totals((), words, words[0], np.zeros(read.height))
        for values in read.select(pl.selectors.float()):
            numbers = values.to_numpy()
            is_sum = numbers[-1] and np.isclose(numbers[-1], np.nansum(numbers[:-1]), rtol=1e-3)
            found += totals((), words if is_sum else (), self.column(values.name), numbers)
        if found:
            raise InputError(found[0].message)

    def whole(self) -> pl.DataFrame:
        """Every column, for a function that has met no log."""
        frame, batch = self.table.frame(), self.table.batch
        cells = (_tidy(Cells(batch.origin, batch.rows, values)) for values in frame)
        return pl.DataFrame([_as_a_log_would(each) for each in cells])


def read_cell(cell: pl.Series, encoder: Encoder, logged: Column | None) -> pl.Series:
    """One column of a single case, as `Cases.read_by` gives it."""
    cells = _tidy(Cells(Origin("the case"), np.ones(1, np.int64), cell))
    return _read(cells, encoder, cell.name, logged).alias(cell.name)


def _tidy(cells: Cells) -> Cells:
    return replace(cells, values=as_written(cells.tidy().values))


def _read(cells: Cells, encoder: Encoder, name: str, logged: Column | None) -> pl.Series:
    cells = without_missing(cells, logged) if logged else cells
    if name in encoder.edges:
        return _ranges(cells, encoder.edges[name], logged or Column(name, "state", "number"))
    if isinstance(encoder, Grid):
        return as_labels(cells, "state", optional=True)
    if not isinstance(encoder, Rules):
        return _for_function(cells, logged) if logged else _as_a_log_would(cells)
    column = encoder.cut_by.get(name, logged)
    if column is None or column.kind == "category":
        return as_labels(cells, "category", optional=True)
    return read_as(cells, logged if logged and logged.kind == column.kind else column)


def _for_function(cells: Cells, column: Column) -> pl.Series:
    """In the type that the function met in its log, where today's values fit that."""
    values = read_as(cells, column)
    if not column.whole:
        return values
    short = values.cast(pl.Date if column.kind == "date" else pl.Int64, strict=False)
    return short if short.cast(values.dtype).equals(values) else values


def _as_a_log_would(cells: Cells) -> pl.Series:
    """A frame's types decide. A text file's column is numbers or dates if all of its cells are."""
    if cells.origin.untyped:
        with suppress(InputError):  # such as an id with too many labels, which stays text
            profile = Profile.of(cells, "feature", False, None)
            reader = ColumnReader.of(cells.values.name, "feature", profile, False)
            return reader.column.decoded(reader.floats(cells))
    return cells.values


def _ranges(cells: Cells, edges: Sequence[float], column: Column) -> pl.Series:
    """The bin of each measurement. A value that is already a bin's label stays."""
    text = cells.values.cast(pl.String)
    is_label = text.is_in(range_labels(edges)).fill_null(False)
    measured = replace(cells, values=text.set(is_label, None)) if is_label.any() else cells
    return text.zip_with(is_label, binned(read_as(measured, column), edges).cast(pl.String))
