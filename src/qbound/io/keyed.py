"""Tables and dicts that users key by state, and perhaps by action."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from qbound.core.arrays import Ints, Mask
from qbound.core.errors import InputError
from qbound.core.labels import Labels
from qbound.core.log import EncodedLog
from qbound.core.pairs import Pairs
from qbound.core.text import listing, shorten
from qbound.io.cells import as_labels
from qbound.io.formats.frames import is_frame, series_of
from qbound.io.formats.table import Cells, HeldTable, Origin
from qbound.io.sources import paths_in
from qbound.io.tables import SmallTable
from qbound.states.bins import respelled

Entries = Callable[[Any], Iterable[tuple[Any, Any]]]  # a dict's value as actions, each with a value


@dataclass(frozen=True)
class Naming:
    """What a log or a model calls its columns."""

    states: Sequence[str]
    action: str = "action"
    binned: Collection[str] = ()

    @classmethod
    def of(cls, rows: EncodedLog) -> "Naming":
        """That of a log."""
        return cls(rows.pairs.states.names, rows.pairs.actions.names[0], list(rows.encoder.edges))

    def __str__(self) -> str:
        return listing([shorten(name) for name in self.states], most=20)


@dataclass(frozen=True, eq=False)
class Keyed:
    """A user's table, whose key columns are found by a `Naming`."""

    table: SmallTable
    naming: Naming
    noun: str

    @classmethod
    def open(cls, source: Any, naming: Naming, noun: str, value: str, entries: Entries) -> "Keyed":
        """A file, a frame or a dict, which may have the column `value` beside its pairs."""
        if isinstance(source, Mapping):
            rows = [(state, *entry) for state, each in source.items() for entry in entries(each)]
            states, actions, values = ([row[i] for row in rows] for i in range(3))
            more = series_of("action", actions), series_of(value, values)
            return cls.of_keys(states, naming, noun, *more)
        if isinstance(source, list | tuple) or not (is_frame(source) or paths_in(source)):
            raise InputError(
                f"The {noun} is of type {type(source).__name__}. Give a table of state and action, "
                "its file, or a dict from state to action."
            )
        expected = [*naming.states, "state", naming.action, "action", value]
        return cls(SmallTable.open(source, expected).tidy(), naming, noun)

    @classmethod
    def of_keys(cls, keys: Sequence[Any], naming: Naming, noun: str, *more: pl.Series) -> "Keyed":
        """The keys of a dict, and other columns."""
        held = HeldTable.of(
            Origin(f"the {noun} dict", from_zero=True), [*_key_columns(keys, naming, noun), *more]
        )
        return cls(SmallTable.of(held).tidy(), naming, noun)

    def states(self) -> tuple[Labels, Ints]:
        """The distinct states, and that of each row."""
        columns = {}
        cells = self.table.states(self.naming.states, self._remedy())
        for name, column in zip(self.naming.states, cells, strict=True):
            labels = as_labels(column, "state")
            columns[name] = respelled(labels) if name in self.naming.binned else labels
        return Labels.of(pl.DataFrame(columns))

    @cached_property
    def _actions(self) -> Cells:
        """The column `action`, or else that of the log's own name for it."""
        own = None if self.table.optional("action") else self.table.optional(self.naming.action)
        return own or self.table.column("action", self._remedy())

    def has_action(self) -> Mask:
        """The rows whose action is not empty."""
        return self._actions.values.is_not_null().to_numpy()

    def pairs(self, rows: Mask) -> tuple[Pairs, Ints]:
        """The distinct pairs in some rows, and that of each. Every row's state keeps its label."""
        states, state = self.states()
        labels = as_labels(self._actions.where(rows), "action")
        actions, action = Labels.of(labels.to_frame("action"))
        return Pairs.of(states, actions, state[rows], action)

    def _remedy(self) -> str:
        state = "state" if len(self.naming.states) == 1 else self.naming
        return f"The {self.noun} needs the columns {state} and action."


def _key_columns(keys: Sequence[Any], naming: Naming, noun: str) -> list[pl.Series]:
    if len(naming.states) == 1:
        return [series_of("state", keys)]
    for key in keys:
        if not isinstance(key, tuple) or len(key) != len(naming.states):
            raise InputError(
                f"The key {shorten(repr(key))} in the {noun} dict is not a state. Give a tuple "
                f"with a value for each of {naming}."
            )
    return [series_of(name, [key[i] for key in keys]) for i, name in enumerate(naming.states)]
