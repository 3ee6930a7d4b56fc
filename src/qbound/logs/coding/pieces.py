"""A log's tables as pieces of work, and what is known of the log before its rows are coded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from qbound.core.log import Edges
from qbound.logs.columns import Roles
from qbound.logs.formats.table import Batch, Cells, HeldTable, Origin, Table
from qbound.logs.times import Clock

ROW_BITS = 36  # a row's place in the log is its table's number, and then this many bits of row


@dataclass(frozen=True, eq=False)
class Piece:
    """All or part of one table, with the roles of its columns."""

    table: Table
    roles: Roles
    number: int  # of its table among the log's

    def batches(self, *roles: str) -> Iterator["RoleBatch"]:
        """The rows that are not empty, in the columns of these roles, or of all."""
        for batch in self.table.batches(self._positions(roles or tuple(self.roles))):
            if len(tidy := batch.tidy()):
                yield RoleBatch(tidy, self.roles)

    def split(self) -> list["Piece"]:
        """Consecutive pieces that can be read side by side."""
        return [replace(self, table=table) for table in self.table.split()]

    def held(self) -> "Piece":
        """With the columns in use in memory, so that the file is no longer needed."""
        batches = list(self.table.batches(self._positions(tuple(self.roles))))
        return replace(self, table=HeldTable(self.table.origin, self.table.names, batches))

    def names(self, role: str) -> list[str]:
        """The user's names for the columns of a role."""
        return [self.table.names[i] for i in self.roles[role]]

    def _positions(self, roles: Sequence[str]) -> list[int]:
        return sorted({i for role in roles for i in self.roles[role]})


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
    edges: Edges
    clock: Clock
    ends: str | None

    def at(self, place: int) -> str:
        """A row as a message names it."""
        table, row = divmod(int(place), 1 << ROW_BITS)
        return self.origins[table].at(row)
