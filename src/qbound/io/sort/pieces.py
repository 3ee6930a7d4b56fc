"""A log's tables as pieces of work, and what is known of the log before its rows are coded."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

from qbound.core.errors import InputError
from qbound.core.log import Column
from qbound.core.parallel import run_each
from qbound.core.progress import announce, tracked
from qbound.io.cells import check_spaces
from qbound.io.columns import Roles
from qbound.io.formats.table import Batch, Cells, HeldTable, Origin, Table
from qbound.io.times import ISO_REMEDY, READINGS, Clock, first_clock, readings_of

OWN, AHEAD = "own ", "ahead "  # before a carried column's name: its array, and that of next_state

Out = TypeVar("Out")

ROW_BITS = 36  # a row's place in the log is its table's number, and then this many bits of row


@dataclass(frozen=True, eq=False)
class Piece:
    """All or part of one table, with the roles of its columns."""

    table: Table
    roles: Roles
    number: int  # of its table among the log's

    def batches(self, *roles: str) -> Iterator["RoleBatch"]:
        """The rows that are not empty, in the columns of these roles, or of all."""
        for batch in self.read(*roles):
            if "state" in (roles or self.roles):
                for position in self.roles["state"]:
                    check_spaces(batch[position])
            if len(tidy := batch.tidy()):
                yield RoleBatch(tidy, self.roles)

    def split(self) -> list["Piece"]:
        """Consecutive pieces that can be read side by side."""
        return [replace(self, table=table) for table in self.table.split()]

    def held(self) -> "Piece":
        """With the columns in use in memory, so that the file is no longer needed."""
        return self.holding(list(self.read()))

    def read(self, *roles: str) -> Iterator[Batch]:
        """Every row as it stands, in the columns of these roles, or of all."""
        positions = {i for role in roles or self.roles for i in self.roles[role]}
        return self.table.batches(sorted(positions))

    def holding(self, batches: Sequence[Batch]) -> "Piece":
        """The piece that has only these of its batches."""
        return replace(self, table=HeldTable(self.table.origin, self.table.names, batches))

    def names(self, role: str) -> list[str]:
        """The user's names for the columns of a role."""
        return [self.table.names[i] for i in self.roles[role]]

    def unused_names(self) -> list[str]:
        """Those of the columns that have no role."""
        used = {i for positions in self.roles.values() for i in positions}
        return [name for i, name in enumerate(self.table.names) if name and i not in used]


@dataclass(frozen=True, eq=False)
class RoleBatch:
    """A batch whose columns are found by role."""

    batch: Batch
    roles: Roles

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> Cells:
        return self.all(role)[0]

    def all(self, role: str) -> list[Cells]:
        """Each column of a role that may have several."""
        return [self.batch[i] for i in self.roles[role]]


@dataclass(frozen=True, eq=False)
class Plan:
    """What every task needs to know of the whole log."""

    origins: Sequence[Origin]
    roles: frozenset[str]
    state_names: Sequence[str]
    action_name: str
    unused_names: Sequence[str]
    columns: Sequence[Column]  # those that the rows carry
    clock: Clock
    ends: str | None

    @classmethod
    def of(
        cls,
        tables: Sequence[Piece],
        pieces: Sequence[Piece],
        measured: Collection[str],
        ends: str | None,
        executor: Executor | None,
    ) -> "Plan":
        """The plan for tables in these pieces, whose `measured` state columns are numbers."""
        first = tables[0]
        states = first.names("state")
        return cls(
            origins=[piece.table.origin for piece in tables],
            roles=frozenset(first.roles),
            state_names=states,
            action_name=first.names("action")[0],
            unused_names=first.unused_names(),
            columns=[Column(name, "state", "number") for name in states if name in measured],
            clock=learn_clock(pieces, executor),
            ends=ends,
        )

    @property
    def label_names(self) -> list[str]:
        """The state columns that are labels, and so are not carried."""
        carried = {column.name for column in self.columns}
        return [name for name in self.state_names if name not in carried]

    def at(self, place: int) -> str:
        """A row as a message names it."""
        table, row = divmod(int(place), 1 << ROW_BITS)
        return self.origins[table].at(row)


def read_each(
    stage: str,
    task: Callable[[Piece], Out],
    pieces: Sequence[Piece],
    executor: Executor | None,
    *roles: str,
) -> Iterator[Out]:
    """The results of a task that reads the columns of `roles`, or of all, over the whole log.

    A worker takes a whole piece. Threads take a batch each, so that one long text file still uses
    every core, shows its progress and can be interrupted.
    """
    if executor is None:
        return run_each(task, _batch_by_batch(stage, pieces, roles))
    return tracked(stage, run_each(task, pieces, executor), len(pieces))


def _batch_by_batch(stage: str, pieces: Sequence[Piece], roles: Sequence[str]) -> Iterator[Piece]:
    done, expected = 0, sum(piece.table.unread for piece in pieces)
    for piece in pieces:
        for batch in piece.read(*roles):
            announce(stage, done, max(expected, done + len(batch)))
            yield piece.holding([batch])
            done += len(batch)
    announce(stage, done, done)


def learn_clock(pieces: Sequence[Piece], executor: Executor | None) -> Clock:
    """Whether times are numbers or dates, and which readings fit every date."""
    if "time" not in pieces[0].roles:
        return Clock()
    first = next((batch["time"] for piece in pieces for batch in piece.batches("time")), None)
    clock = Clock() if first is None else first_clock(first.head(1000))
    if not clock.readings:
        return clock
    readings = reduce(_common, read_each("Reading dates", _readings, pieces, executor, "time"))
    if not readings:
        raise InputError(
            f"Some dates in '{pieces[0].names('time')[0]}' have the day first, and some the month. "
            + ISO_REMEDY
        )
    return Clock(tuple(readings) if any(readings.values()) else READINGS[:1])


def _readings(piece: Piece) -> dict[str, bool]:
    found = (readings_of(batch["time"]) for batch in piece.batches("time"))
    return reduce(_common, found, dict.fromkeys(READINGS, False))


def _common(first: dict[str, bool], second: dict[str, bool]) -> dict[str, bool]:
    return {reading: first[reading] or second[reading] for reading in first if reading in second}
