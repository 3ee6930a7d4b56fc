"""What every source looks like once it is open: a header, and rows that come in batches."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

import numpy as np
import polars as pl

from qbound.core.arrays import Ints, Mask
from qbound.core.errors import InputError
from qbound.core.text import plural, printable, shorten
from qbound.io.formats.extensions import unwrapped

BATCH_ROWS = 1 << 20
BATCH_CELLS = 1 << 23  # so a batch of many columns has fewer rows
_IGNORED = re.compile(r"[\s_-]")
FILE_BITS = 24  # in a table of several files, a row's number is its file's and then so many bits


def rows_within(most: int, columns: int) -> int:
    """How many rows of so many columns to hold at once."""
    return max(min(most, BATCH_CELLS // max(columns, 1)), 1)


@dataclass(frozen=True)
class Origin:
    """Where rows come from, as a message names it."""

    name: str
    from_zero: bool = False  # rows count as in Python, and not as a spreadsheet shows them
    untyped: bool = False  # its numbers come as text
    separator: str = ""  # that of a delimited file, which hints at its decimal mark
    categorical: frozenset[str] = frozenset()  # columns whose type says that they are labels
    levels: tuple[tuple[str, tuple[str, ...]], ...] = ()  # of those whose type also orders them
    unlabelled: frozenset[str] = frozenset()  # columns whose type is none that an id could have
    ordered: bool = True  # its rows come in an order that it promises
    generated: bool = False  # qbound wrote its rows, so no slip of a user's is looked for
    merged: frozenset[str] = frozenset()  # columns in which one cell may span several rows
    files: tuple[str, ...] = ()  # where it has several, of which `name` is the first

    def __str__(self) -> str:
        return printable(self.name)

    def at(self, row: int) -> str:
        """One of its rows."""
        name = self.name
        if self.files:
            name, row = self.files[row >> FILE_BITS], row % (1 << FILE_BITS)
        return f"{printable(name)}, row {row}" + (" (counting from 0)" if self.from_zero else "")

    def typed(self, schema: Mapping[str, pl.DataType]) -> "Origin":
        """With what the types of Polars say of its columns."""
        labels = (name for name, kind in schema.items() if kind in (pl.Categorical, pl.Enum))
        levels = ((n, tuple(k.categories)) for n, k in schema.items() if isinstance(k, pl.Enum))
        others = frozenset(name for name, kind in schema.items() if not may_be_id(kind))
        return replace(self, categorical=frozenset(labels), levels=tuple(levels), unlabelled=others)

    def file_of(self, rows: Ints) -> Ints:
        """The number of each row's file among `files`."""
        return rows >> FILE_BITS if self.files else np.zeros(len(rows), np.int8)


@dataclass(frozen=True, eq=False)
class Cells:
    """One column of a batch, which knows where each of its values came from."""

    origin: Origin
    rows: Ints
    values: pl.Series
    mark: str | None = ""  # the decimal marks in the rest of the column; None if not yet sought

    def head(self, count: int) -> "Cells":
        """The first few."""
        return replace(self, rows=self.rows[:count], values=self.values.head(count))

    def where(self, keep: Mask) -> "Cells":
        """Some of them."""
        return replace(self, rows=self.rows[keep], values=self.values.filter(keep))

    def filled(self) -> "Cells":
        """Those that are not null."""
        return self.where(self.values.is_not_null().to_numpy()) if self.values.has_nulls() else self

    def tidy(self) -> "Cells":
        """With categories as text, no stray spaces, and null for every kind of empty cell."""
        return replace(self, values=_plain(self.values))

    def named(self, faulty: pl.Series, problem: str = "is '{}'") -> str:
        """The first faulty cell, and its problem, in which `{}` stands for its value."""
        first, *rest = faulty.arg_true().head(1000)
        value = shorten(str(self.values[first]))
        others = f" (as in at least {plural(len(rest), 'more row')})" if rest else ""
        return (
            f"{self.origin.at(self.rows[first])}: '{shorten(self.values.name)}' "
            f"{problem.format(value)}{others}"
        )

    def refuse(self, faulty: pl.Series, problem: str, remedy: str) -> NoReturn:
        """Raise the error for the first faulty cell."""
        raise InputError(f"{self.named(faulty, problem)}. {remedy}")

    def check(self, faulty: pl.Series, problem: str, remedy: str) -> None:
        """Refuse the first faulty cell, if there is one."""
        if faulty.any():
            self.refuse(faulty, problem, remedy)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of some columns of a table."""

    origin: Origin
    rows: Ints  # the number by which a message names each row
    columns: Mapping[int, pl.Series]  # by position in the header

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> Cells:
        return Cells(self.origin, self.rows, self.columns[position])

    def tidy(self, unused: Collection[int] = ()) -> "Batch":
        """With categories as text, null for every kind of empty cell, and no empty rows.

        A row that has something only in `unused` columns is empty.
        """
        columns = {position: _plain(values) for position, values in self.columns.items()}
        used = [values for position, values in columns.items() if position not in unused]
        if not all(values.has_nulls() for values in used):
            return replace(self, columns=columns)
        filled = np.any([values.is_not_null().to_numpy() for values in used], axis=0)
        kept = {position: values.filter(filled) for position, values in columns.items()}
        return Batch(self.origin, self.rows[filled], kept)


class Table(Protocol):
    """An open source. It is picklable, so that a worker can read it."""

    @property
    def origin(self) -> Origin:
        """Its name in messages."""

    @property
    def names(self) -> Sequence[str]:
        """Its header, in which a name may be empty or repeated."""

    @property
    def in_memory(self) -> bool:
        """Whether its rows are."""

    @property
    def height(self) -> int:
        """Roughly how many rows it has."""

    def split(self) -> Sequence["Table"]:
        """Consecutive pieces that can be read side by side."""

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        """Those columns of every row, in order."""


@dataclass(frozen=True, eq=False)
class HeldTable:
    """A table whose rows are in memory."""

    origin: Origin
    names: Sequence[str]
    held: Sequence[Batch]
    in_memory = True

    @classmethod
    def of(cls, origin: Origin, columns: Sequence[pl.Series], first_row: int = 0) -> "HeldTable":
        """The table with these columns."""
        height = len(columns[0]) if columns else 0
        batches = [
            Batch(
                origin,
                first_row + np.arange(start, min(start + BATCH_ROWS, height)),
                {i: values.slice(start, BATCH_ROWS) for i, values in enumerate(columns)},
            )
            for start in range(0, height, BATCH_ROWS)
        ]
        return cls(origin, [values.name for values in columns], batches)

    @property
    def height(self) -> int:
        return sum(map(len, self.held))

    def split(self) -> Sequence[Table]:
        return [replace(self, held=[batch]) for batch in self.held]

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        size = rows_within(BATCH_ROWS, len(positions))
        for batch in self.held:
            for start in range(0, max(len(batch), 1), size):
                columns = {i: batch.columns[i].slice(start, size) for i in positions}
                yield Batch(batch.origin, batch.rows[start : start + size], columns)


def may_be_id(kind: pl.DataType) -> bool:
    """Whether ids come in this type."""
    return kind.is_integer() or kind.is_float() or kind in (pl.String, pl.Categorical, pl.Enum)


def _plain(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.BaseExtension | pl.Binary | pl.Object):
        values = unwrapped(values)
    if values.dtype in (pl.Categorical, pl.Enum, pl.Null):
        values = values.cast(pl.String)
    if values.dtype.is_float():
        return values.fill_nan(None)
    if values.dtype == pl.String:
        text = values.str.strip_chars()
        return text.replace("", None) if (text == "").any() else text
    return values


def simplified(name: str) -> str:
    """A column name without its letter case, spaces, hyphens and underscores."""
    return _IGNORED.sub("", name).casefold()
