"""The source of a log that was read from tables."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from qbound.core.errors import InputError
from qbound.core.log import Edges, EncodedLog
from qbound.core.text import listing, shorten
from qbound.io.cells import as_flags, as_numbers
from qbound.io.formats.table import simplified
from qbound.io.sort import Piece, RoleBatch, sort_log
from qbound.states.bins import edges_of, learn_edges
from qbound.states.encoder import Grid, encode


@dataclass(frozen=True, eq=False)
class TableSource:
    """Sorts its tables on demand, and remembers their states under each set of edges."""

    tables: Sequence[Piece]
    on_disk: bool  # the rows are too many to hold
    fixed: Edges  # the columns for which edges were given
    quantiles: Mapping[str, int]
    ends: str | None
    settings: Mapping[str, Any]
    _sorted: dict[frozenset[str], EncodedLog] = field(default_factory=dict)
    _encoded: dict[Any, EncodedLog] = field(default_factory=dict)

    def rows(self, executor: Executor | None = None, edges: Edges | None = None) -> EncodedLog:
        """The coded rows. `edges` overrides `bins`, and may name any state column."""
        given = {**self.fixed, **self._usable(edges or {})}
        if (rows := self._encoded.get(_key(given))) is None:
            rows = self._encode(given, executor if self.on_disk else None)
            self._encoded[_key(given)] = self._encoded[_key(rows.encoder.edges)] = rows
        return rows

    def table(self) -> pl.DataFrame:
        """The columns in use, named for their roles. Several state columns keep their names."""
        frames = [self._renamed(batch) for piece in self.tables for batch in piece.batches()]
        return pl.concat(frames, how="vertical_relaxed")

    @property
    def _state_names(self) -> list[str]:
        return self.tables[0].names("state")

    def _encode(self, given: Edges, executor: Executor | None) -> EncodedLog:
        measured = frozenset([*given, *self.quantiles])
        if measured not in self._sorted:
            rows = sort_log(self.tables, measured, self.ends, self.on_disk, executor)
            self._sorted[measured] = rows
        rows = self._sorted[measured]
        if not measured:
            return rows
        unknown = {name: count for name, count in self.quantiles.items() if name not in given}
        edges = {**given, **learn_edges(rows, unknown, executor)}
        ordered = {name: edges[name] for name in self._state_names if name in edges}
        return encode(rows, Grid(tuple(self._state_names), ordered), executor)

    def _usable(self, edges: Edges) -> Edges:
        """The edges under our own names, but for columns that already hold range labels."""
        names = self._state_names
        own = {state_column(name, names): tuple(map(float, cut)) for name, cut in edges.items()}
        binned = {*self.fixed, *self.quantiles}
        return {name: cut for name, cut in own.items() if name in binned or not self._ranges(name)}

    def _ranges(self, name: str) -> bool:
        column = self._state_names.index(name)
        batches = (batch for piece in self.tables for batch in piece.batches("state"))
        heads = (batch.all("state")[column].values.head(1) for batch in batches)
        return edges_of(next(heads, ())) is not None

    def _renamed(self, batch: RoleBatch) -> pl.DataFrame:
        columns: dict[str, Any] = {}
        for role in batch.roles:
            if len(parts := batch.all(role)) > 1:
                prefix = role.removesuffix("state")
                named = zip(self._state_names, parts, strict=True)
                columns |= {prefix + name: cells.values for name, cells in named}
            elif role in ("terminated", "truncated"):
                columns[role] = as_flags(parts[0])
            else:
                columns[role] = as_numbers(parts[0], role) if role == "reward" else parts[0].values
        return pl.DataFrame(columns)


def state_column(name: str, columns: Sequence[str]) -> str:
    """The state column that `name` means. A lone one also answers to 'state'."""
    alike = [column for column in columns if simplified(column) == simplified(str(name))]
    if name in columns:
        return name
    if alike or (len(columns) == 1 and name == "state"):
        return (alike or columns)[0]
    raise InputError(
        f"There are bins for '{shorten(str(name))}', which is not a state column. The state is "
        f"{listing([shorten(column) for column in columns])}; add the column to it, or bin another."
    )


def _key(edges: Edges) -> frozenset[tuple[str, tuple[float, ...]]]:
    return frozenset(edges.items())
