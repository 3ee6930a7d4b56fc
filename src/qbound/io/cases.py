"""Today's cases, with each column read as a policy's log had it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.core.log import Column
from qbound.core.text import shorten
from qbound.io.cells import as_labels, numbers_in
from qbound.io.formats.table import Batch, Cells
from qbound.io.keyed import same_column
from qbound.io.tables import SmallTable
from qbound.states.bins import binned, range_labels
from qbound.states.encoder import Encoder, Grid
from qbound.states.rules import Rules
from qbound.states.values import measurements

_LACKING = "Add it, or name the state with --state (state= in Python)."


@dataclass(frozen=True, eq=False)
class Cases:
    """A user's table of cases."""

    table: SmallTable
    renamed: Mapping[str, str]  # what it calls some of a policy's columns
    lone: str | None = None  # a table's only state column, which may be called `state`

    def __len__(self) -> int:
        return len(self.table.batch)

    def optional(self, name: str) -> Cells | None:
        """One of a policy's columns, without stray spaces and with null for an empty cell."""
        name = self.renamed.get(name, name)
        cells = self.table.optional(name)
        return _tidied(cells) if cells and same_column(name, cells.values.name) else None

    def column(self, name: str) -> Cells:
        """Likewise, for a column that must exist."""
        lone, name = name == self.lone, self.renamed.get(name, name)
        if lone:
            return _tidied(*self.table.states([name], _LACKING))
        cells = self.table.column(name, f"The policy reads it. {_LACKING}")
        if not same_column(name, cells.values.name):
            raise InputError(
                f"{cells.origin} has no column '{shorten(name)}'. The policy tells 'step' and "
                "'step_' apart: the second counts an episode's steps from 0. Add it."
            )
        return _tidied(cells)

    def read_by(self, encoder: Encoder, logged: Sequence[Column] = ()) -> list[pl.Series]:
        """The columns that an encoder reads. A function gets them as the `logged` ones were."""
        kinds = {column.name: column for column in logged}
        columns = []
        for name in encoder.names:
            cells = self.column(name)
            if name in encoder.edges:
                values = _ranges(cells, encoder.edges[name])
            elif isinstance(encoder, Grid):
                values = as_labels(cells, "state", optional=True)
            elif isinstance(encoder, Rules):
                values = (
                    typed(cells, encoder.cut_by[name]) if name in encoder.cut_by else cells.values
                )
            else:
                values = typed(cells, kinds[name]) if name in kinds else self._guessed(cells)
            columns.append(values.alias(name))
        return columns

    def whole(self) -> pl.DataFrame:
        """Every column, for a function that has met no log."""
        frame, batch = self.table.frame(), self.table.batch
        cells = (_tidied(Cells(batch.origin, batch.rows, values)) for values in frame)
        return pl.DataFrame([self._guessed(each) for each in cells])

    def _guessed(self, cells: Cells) -> pl.Series:
        """A frame's types decide, and in a file a column is a number if all of its cells are."""
        if cells.origin.from_zero or cells.values.dtype != pl.String:
            return cells.values
        for dtype in (pl.Int64, pl.Float64):
            if (cast := cells.values.cast(dtype, strict=False)).count() == cells.values.count():
                return cast
        return cells.values


def typed(cells: Cells, column: Column) -> pl.Series:
    """The cells as that kind of column."""
    if column.kind == "category":
        return as_labels(cells, "category", optional=True).cast(pl.String)
    if column.kind == "date":
        if cells.values.dtype in (pl.Date, pl.Datetime):
            return cells.values
        return column.decoded(measurements(cells.values, "date"))
    numbers = numbers_in(cells)
    cells.check(
        cells.values.is_not_null() & pl.Series(~np.isfinite(numbers)),
        "is '{}', which is not a finite number",
        "Correct the cell, or leave it empty.",
    )
    return pl.Series(cells.values.name, numbers, nan_to_null=True)


def _tidied(cells: Cells) -> Cells:
    """Every row stays."""
    kept = pl.repeat(True, len(cells.rows), eager=True)
    return Batch(cells.origin, cells.rows, {0: cells.values, 1: kept}).tidy()[0]


def _ranges(cells: Cells, edges: Sequence[float]) -> pl.Series:
    """The bin of each measurement. A value that is already a bin's label stays."""
    text = cells.values.cast(pl.String)
    is_label = text.is_in(range_labels(edges)).fill_null(False)
    measured = numbers_in(
        replace(cells, values=text.set(is_label, None)) if is_label.any() else cells
    )
    cells.check(
        text.is_not_null() & ~is_label & pl.Series(~np.isfinite(measured)),
        "is '{}', which is not a finite number",
        "The policy cuts this column into ranges: correct the cell, or leave it empty.",
    )
    return text.zip_with(is_label, binned(measured, edges).cast(pl.String))
