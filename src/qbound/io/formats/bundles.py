"""Tables that are made of files' names as well as their rows: partitions, and many small files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from urllib.parse import unquote

import numpy as np
import polars as pl

from qbound.io.formats.delimited import DelimitedTable
from qbound.io.formats.table import FILE_BITS, Batch, Origin, Table, rows_within, simplified

SMALL_ROWS = 1 << 15  # a table with fewer is read together with its neighbours
BUNDLE_ROWS = 1 << 18
_MOST_FILES = 1 << 12
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

Partition = Mapping[str, str | None]


def partition_in(folders: Sequence[str]) -> Partition:
    """The columns in folders' names, such as region=north."""
    named = (folder.partition("=") for folder in folders)
    return {
        unquote(name): None if value == _NO_VALUE else unquote(value)
        for name, sign, value in named
        if name and sign
    }


def assembled(
    tables: Sequence[Table], partitions: Sequence[Partition], bundle: bool
) -> list[Table]:
    """The tables with the columns of their partitions. With `bundle`, small ones are joined."""
    names = dict.fromkeys(name for each in partitions for name in each)
    columns = {name: _typed(name, [each.get(name) for each in partitions]) for name in names}
    found = []
    for start, stop in (
        _runs(tables, partitions) if bundle else enumerate(range(1, len(tables) + 1))
    ):
        table = tables[start] if stop - start == 1 else _bundled(tables[start:stop])
        own = set(map(simplified, table.names))
        added = [
            columns[name][start:stop] for name in partitions[start] if simplified(name) not in own
        ]
        found.append(_Partitioned(table, added) if added else table)
    return found


def _typed(name: str, values: list[str | None]) -> pl.Series:
    """As numbers, if that changes the spelling of none."""
    text = pl.Series(name, values, pl.String)
    numbers = (text.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64))
    return next((each for each in numbers if each.cast(pl.String).equals(text)), text)


def _runs(tables: Sequence[Table], partitions: Sequence[Partition]) -> Iterator[tuple[int, int]]:
    """The ranges of consecutive tables that can be read as one."""

    def likeness(i: int) -> object:
        table, opening = tables[i], getattr(tables[i], "opening", ())
        if table.height >= SMALL_ROWS or opening is None or table.origin.merged:
            return i
        return (
            type(table),
            table.names,
            opening,
            replace(table.origin, name=""),
            list(partitions[i]),
        )

    for _, group in groupby(range(len(tables)), likeness):
        alike = list(group)
        start, rows = alike[0], 0
        for i in alike:
            rows += tables[i].height
            full = (
                rows >= rows_within(BUNDLE_ROWS, len(tables[i].names))
                or i + 1 - start == _MOST_FILES
            )
            if full or i == alike[-1]:
                yield start, i + 1
                start, rows = i + 1, 0


def _bundled(tables: Sequence[Table]) -> Table:
    first, height = tables[0], sum(table.height for table in tables)
    origin = replace(first.origin, files=tuple(table.origin.name for table in tables))
    if isinstance(first, DelimitedTable):
        files = [table.files[0] for table in tables if isinstance(table, DelimitedTable)]
        return replace(first, files=files, origin=origin, height=height)
    return _Bundle(tables, origin, first.names, height, first.in_memory)


@dataclass(frozen=True, eq=False)
class _Bundle:
    """Small tables with the same header, whose batches are joined where their types agree."""

    tables: Sequence[Table]
    origin: Origin
    names: Sequence[str]
    height: int
    in_memory: bool

    def split(self) -> Sequence[Table]:
        return [self]

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        numbered = (
            replace(batch, rows=batch.rows + (file << FILE_BITS))
            for file, table in enumerate(self.tables)
            for batch in table.batches(positions)
        )
        for _, group in groupby(numbered, lambda b: [b.columns[i].dtype for i in positions]):
            alike = list(group)
            columns = {i: pl.concat([b.columns[i] for b in alike], rechunk=True) for i in positions}
            yield Batch(self.origin, np.concatenate([batch.rows for batch in alike]), columns)


@dataclass(frozen=True, eq=False)
class _Partitioned:
    """A table with more columns, each of which has one value for each of its files."""

    table: Table
    added: Sequence[pl.Series]

    @property
    def origin(self) -> Origin:
        return self.table.origin

    @property
    def names(self) -> Sequence[str]:
        return [*self.table.names, *(column.name for column in self.added)]

    @property
    def height(self) -> int:
        return self.table.height

    @property
    def in_memory(self) -> bool:
        return self.table.in_memory

    def split(self) -> Sequence[Table]:
        return [replace(self, table=table) for table in self.table.split()]

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        width = len(self.table.names)
        for batch in self.table.batches([i for i in positions if i < width] or [0]):
            file = self.origin.file_of(batch.rows)
            columns = {
                i: batch.columns[i] if i < width else self.added[i - width].gather(file)
                for i in positions
            }
            yield replace(batch, columns=columns)
