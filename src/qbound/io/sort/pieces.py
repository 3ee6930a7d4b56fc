"""A log's tables as pieces of work, and what is known of the log before its rows are coded."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TypeVar

from qbound.core.log import Edges
from qbound.core.parallel import run_each
from qbound.core.progress import announce, tracked
from qbound.io.cells import check_spaces
from qbound.io.columns import Roles
from qbound.io.formats.table import Batch, Cells, HeldTable, Origin, Table
from qbound.io.times import Clock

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
    edges: Edges
    clock: Clock
    ends: str | None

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
