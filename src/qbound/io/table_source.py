"""The source of a log that was read from tables."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from qbound.core.arrays import Ints
from qbound.core.column import Edges, Kind
from qbound.core.errors import InputError
from qbound.core.log import CaseLog
from qbound.core.roles import Roles
from qbound.io.actions import costs_in, even_edges
from qbound.io.as_logged import with_spellings
from qbound.io.bins import Cut, state_column
from qbound.io.carried import ColumnReader
from qbound.io.cells import UnsettledMarkError, as_flags, as_numbers
from qbound.io.columns import KEYWORDS, unused_name
from qbound.io.events import check_events
from qbound.io.guards import judged
from qbound.io.guards.labels import id_features
from qbound.io.prescan import learn_readers, with_marks
from qbound.io.sort import Piece, RoleBatch, SortOptions, pieces_of, sort_log
from qbound.states.bins import edges_of, learn_edges

Out = TypeVar("Out")


@dataclass(eq=False)
class TableSource:
    """Sorts its tables on demand, and remembers their states under each set of edges."""

    tables: Sequence[Piece]
    on_disk: bool  # the rows are too many to hold
    fixed: Edges  # the columns for which edges were given
    quantiles: Mapping[str, int]
    kinds: Mapping[str, Kind]  # of the carried columns whose kind was given
    settings: Mapping[str, Any]
    declared: Roles  # with the costs as they were given
    action_edges: Sequence[float] | None = None
    _readers: Sequence[ColumnReader] | None = None
    _sorted: dict[frozenset[str], CaseLog] = field(default_factory=dict)
    _binned: dict[Any, CaseLog] = field(default_factory=dict)

    @property
    def roles(self) -> Roles:
        """What was said of the log, with each cost under the log's own text for its action."""
        if not self.declared.costs:
            return self.declared
        rows = next(iter(self._sorted.values()), None) or self.rows()
        return replace(self.declared, costs=costs_in(rows.actions, self.declared.costs))

    def cut_action(self, cut: Cut) -> None:
        """Make the actions ranges. The settings get their edges, by which a later log is cut."""
        edges = self._settled(lambda: self._even_edges(cut)) if isinstance(cut, int) else cut
        bins = {**self.settings["bins"], self._names("action")[0]: list(edges) or 1}
        self.action_edges, self.settings = edges, {**self.settings, "bins": bins}

    def rows(self, executor: Executor | None = None, edges: Edges | None = None) -> CaseLog:
        """The coded rows. `edges` overrides `bins`, and may name any state column."""
        given = {**self.fixed, **self._usable(edges or {})}
        if (rows := self._binned.get(_key(given))) is None:
            rows = self._bin(given, executor if self.on_disk else None)
            self._binned[_key(given)] = self._binned[_key(rows.edges)] = rows
        return rows

    def row_numbers(self) -> Ints:
        """For each of the coded rows in turn, its number in `table`. This sorts the log again."""
        options = replace(self._options(frozenset(self.rows().edges), None), placed=True)
        placed = sort_log(self.tables, options, self.on_disk, None)
        return np.concatenate([chunk.reward for chunk in placed.chunks()]).argsort().argsort()

    def table(self) -> pl.DataFrame:
        """The columns in use, named for their roles.

        Carried columns keep their names, and so do several state columns. An underscore follows
        a name that a role has taken for another column.
        """
        unordered = not all(each.table.origin.ordered for each in self.tables)
        if unordered and (rows := self.rows()).episodes < rows.rows and rows.unordered:
            raise InputError(rows.unordered)
        frames = self._settled(
            lambda: [self._renamed(batch) for table in self.tables for batch in table.batches()]
        )
        return pl.concat(frames, how="vertical_relaxed")

    def _settled(self, read: Callable[[], Out]) -> Out:
        """Decimal marks are sought in the whole log only if some batch leaves its own in doubt."""
        try:
            return read()
        except UnsettledMarkError:
            self.tables = with_marks(self.tables)
            return read()

    def _even_edges(self, count: int) -> tuple[float, ...]:
        batches = (batch for piece in self.tables for batch in piece.batches("action"))
        return even_edges((as_numbers(b["action"], "binned action") for b in batches), count)

    def _names(self, *roles: str) -> list[str]:
        return [name for role in roles for name in self.tables[0].names(role)]

    def _learned_readers(self, executor: Executor | None = None) -> Sequence[ColumnReader]:
        if self._readers is None and self._names(*KEYWORDS.values()):
            names = {keyword: self._names(keyword) for keyword in (*KEYWORDS.values(), "cluster")}
            pieces, time_format = pieces_of(self.tables), self.declared.time_format
            self._readers = learn_readers(pieces, names, self.kinds, time_format, executor)
        return self._readers or ()

    def _options(self, measured: frozenset[str], executor: Executor | None) -> SortOptions:
        said = self.declared
        return SortOptions(
            measured=measured,
            readers=self._learned_readers(executor),
            time_format=said.time_format,
            ends=said.ends,
            action_edges=self.action_edges,
            by_gaps=said.duration and not self._names("duration"),
            timed=said.duration or said.even_steps,
            minimize=said.minimize,
        )

    def _sort(self, measured: frozenset[str], executor: Executor | None) -> CaseLog:
        options = self._options(measured, executor)
        rows = self._settled(lambda: sort_log(self.tables, options, self.on_disk, executor))
        ids = id_features(rows, self._names("episode"), self._names("time", "date"))
        warnings = judged([*rows.warnings, *ids], self.declared.accept)
        costs_in(rows.actions, self.declared.costs)
        for event in self._names("event"):
            check_events(rows, event, self.declared.follow_up)
        return replace(with_spellings(rows, self.tables[0].table), warnings=warnings)

    def _bin(self, given: Edges, executor: Executor | None) -> CaseLog:
        measured = frozenset([*given, *self.quantiles])
        if measured not in self._sorted:
            self._sorted[measured] = self._sort(measured, executor)
        rows, names = self._sorted[measured], self._names("state")
        if not measured:
            return rows
        unknown = {name: count for name, count in self.quantiles.items() if name not in given}
        edges = {**given, **learn_edges(rows, unknown, executor)}
        ordered = {name: edges[name] for name in names if name in edges}
        return replace(rows, edges=ordered)

    def _usable(self, edges: Edges) -> Edges:
        """The edges under our own names, but for columns that already hold range labels."""
        if not (names := self._names("state")):
            return {}
        own = {state_column(name, names): tuple(map(float, cut)) for name, cut in edges.items()}
        binned = {*self.fixed, *self.quantiles}
        return {name: cut for name, cut in own.items() if name in binned or not self._ranges(name)}

    def _ranges(self, name: str) -> bool:
        place = self._names("state").index(name)
        batches = (batch for piece in self.tables for batch in piece.batches("state"))
        heads = (batch.at("state", place).values.head(1) for batch in batches)
        return edges_of(next(heads, ())) is not None

    def _renamed(self, batch: RoleBatch) -> pl.DataFrame:
        roles = [role for role in batch.roles if role not in (*KEYWORDS.values(), "unused")]
        holders = {role: batch.roles[role][0] for role in roles if len(batch.roles[role]) == 1}
        columns: dict[str, Any] = {}

        def add(name: str, position: int, values: pl.Series) -> None:
            taken = [other for other, held in holders.items() if held != position]
            holders[name := unused_name(name, taken)] = position
            columns[name] = values

        for role in roles:
            if len(parts := batch.all(role)) > 1:
                for name, i, cells in zip(
                    self._names("state"), batch.roles[role], parts, strict=True
                ):
                    add(role.removesuffix("state") + name, i, cells.values)
            elif role in ("terminated", "truncated"):
                columns[role] = as_flags(parts[0])
            elif role == "reward":
                rewards = as_numbers(parts[0], role, optional=self.declared.missing)
                columns[role] = pl.Series(rewards, nan_to_null=True)
            else:
                columns[role] = parts[0].values
        for reader in self._learned_readers():
            name, keyword = reader.column.name, KEYWORDS[reader.column.role]
            place = self._names(keyword).index(name)
            values = reader.column.decoded(reader.floats(batch.at(keyword, place)))
            if reader.column.ordered and values.dtype == pl.String:
                values = values.cast(pl.Enum(reader.column.categories))
            add(name, batch.roles[keyword][place], values)
        return pl.DataFrame(columns)


def _key(edges: Edges) -> frozenset[tuple[str, tuple[float, ...]]]:
    return frozenset(edges.items())
