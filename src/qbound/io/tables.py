"""Small tables that users give beside a log: policies, allowed pairs, cases, models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.core.labels import RESERVED
from qbound.io.columns import find_column, need_column
from qbound.io.formats.frames import is_frame
from qbound.io.formats.table import Batch, Cells, Table
from qbound.io.sources import open_tables


def read_table(
    source: Any, *, expected: Sequence[str] = (), encoding: str = "utf-8"
) -> pl.DataFrame:
    """A whole file or frame. Text files come back as text; `expected` helps to find the header."""
    return SmallTable.open(source, expected, encoding).frame()


@dataclass(frozen=True, eq=False)
class SmallTable:
    """A table in memory, whose columns are found as a log's are and name their faulty rows."""

    table: Table
    batch: Batch

    @classmethod
    def open(cls, source: Any, expected: Sequence[str], encoding: str = "utf-8") -> "SmallTable":
        """A frame as it is, or a file without its stray spaces and empty rows."""
        table, *others = open_tables(source, expected, encoding)
        if others:
            raise InputError(f"{table.origin} and {others[0].origin} were given. Give one table.")
        return cls.of(table) if is_frame(source) else cls.of(table).tidy()

    @classmethod
    def of(cls, table: Table) -> "SmallTable":
        """Every row of an open table."""
        return cls(table, _whole(table))

    def tidy(self) -> "SmallTable":
        """With null for every kind of empty cell, and no empty rows."""
        return SmallTable(self.table, self.batch.tidy())

    def frame(self) -> pl.DataFrame:
        """Every column but the empty ones with no name. A repeated name gains a number."""
        columns: dict[str, pl.Series] = {}
        for i, values in self.batch.columns.items():
            if name := self.table.names[i] or (f"column_{i + 1}" if values.count() else ""):
                while name in columns:
                    name += f"_{i + 1}"
                columns[name] = values
        return pl.DataFrame(columns)

    def optional(self, name: str) -> Cells | None:
        """A column that may be absent."""
        position = find_column(self.table, name)
        return None if position is None else self.batch[position]

    def column(self, name: str, remedy: str) -> Cells:
        """A column that must exist."""
        return self.batch[need_column(self.table, name, remedy)]

    def states(self, names: Sequence[str], remedy: str) -> list[Cells]:
        """The state columns. A lone one may be called `state`, as it is in our own tables."""
        if len(names) == 1 and (names[0] in RESERVED or self.optional(names[0]) is None):
            names = names if self.optional("state") is None else ["state"]
        return [self.column(name, remedy) for name in names]


def _whole(table: Table) -> Batch:
    positions = range(len(table.names))
    batches = list(table.batches(positions))
    if not batches:
        columns = {i: pl.Series(name, [], pl.String) for i, name in enumerate(table.names)}
        return Batch(table.origin, np.arange(0), columns)
    columns = {i: _joined([batch.columns[i] for batch in batches]) for i in positions}
    return Batch(table.origin, np.concatenate([batch.rows for batch in batches]), columns)


def _joined(parts: list[pl.Series]) -> pl.Series:
    alike = len({part.dtype for part in parts}) == 1
    return pl.concat(parts if alike else [part.cast(pl.String) for part in parts])
