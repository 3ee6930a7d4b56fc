"""A log of decisions, whose rows need not be in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.cases import Cases, HeldPart, Part, Selection
from qbound.core.column import CASE_ROLES, Column, Edges
from qbound.core.errors import Caveat, InputError
from qbound.core.labels import Labels
from qbound.core.pairs import CENSORED
from qbound.core.roles import Roles
from qbound.core.text import plural

_UNDECLARED_ENDS = (
    "The log does not say how its episodes end, and the two ways give different policies. Give "
    "ends='terminal' if nothing follows an episode's last row (the game was over, the patient "
    "discharged), or ends='truncated' if it went on and only the recording stopped. If some ended "
    "each way, add a terminated column."
)
_NO_EPISODES = (
    " No column names the episodes, so each row is taken to follow from the one before. If each "
    "stands alone, give gamma=0 instead. If the rows are several histories, first say whose each "
    "is with --episode (episode= in Python)."
)


@dataclass(frozen=True, eq=False)
class CaseLog:
    """A log that has been checked and coded: its columns, its totals and the way to its cases.

    Labelled episodes come in the order of their hashes, and others as they were logged, however
    the rows are cut into parts.
    """

    actions: Labels
    parts: tuple[Part, ...]
    held: bool  # the parts are in memory
    columns: tuple[Column, ...]
    labels: Labels | None  # the logged values of the state columns that are not carried, if any
    state_names: tuple[str, ...]  # the columns that the user gave as the state, without features
    edges: Edges  # where those of them that are cut into bins are cut

    rows: int
    transitions: int  # rows whose next state or ending is known
    episodes: int
    reward_range: tuple[float, float]

    labelled: bool  # episodes come from a column, and were not inferred
    clustered: bool
    breaks: int  # inferred episodes that stop with neither flag set, and count as truncated
    undeclared_ends: bool  # some episodes just stop, and nothing says how; coded as truncated
    warnings: tuple[Caveat, ...]
    unordered: str | None = None  # why rows cannot be taken to follow each other, as at γ > 0
    by_unit: bool = False  # its clusters or episodes confound, so rows are compared within them

    def chunks(self) -> Iterator[Cases]:
        """Every chunk in turn."""
        return (part() for part in self.parts)

    def check_successors(self) -> None:
        """Refuse a log that does not say what follows each row, as any γ above 0 needs."""
        if self.unordered:
            raise InputError(self.unordered)
        if self.undeclared_ends:
            message = _UNDECLARED_ENDS + ("" if self.labelled else _NO_EPISODES)
            raise InputError(message, "ends='terminal'", "ends='truncated'", "gamma=0")

    @property
    def raw_columns(self) -> list[Column]:
        """The carried columns, less those that only order the rows or serve a guard."""
        return [column for column in self.columns if column.role not in ("time", "unused")]

    @property
    def case_names(self) -> list[str]:
        """The state, feature and adjust columns."""
        carried = [column.name for column in self.columns if column.role in CASE_ROLES]
        return [*(self.labels.names if self.labels else ()), *carried]

    @property
    def features(self) -> list[str]:
        """The raw columns that a policy may use."""
        return [column.name for column in self.columns if column.role == "feature"]

    def column(self, role: str) -> Column | None:
        """The first carried column in that role."""
        return next((each for each in self.columns if each.role == role), None)

    def has_missing_rewards(self) -> bool:
        """Whether any was not recorded. It passes over the rows."""
        return any(np.isnan(chunk.reward).any() for chunk in self.chunks())

    def numbers(self, role: str, chunk: Cases) -> Floats | None:
        """Its values in a batch, if the log has one."""
        column = self.column(role)
        return None if column is None else chunk.columns[column.name]

    def discounts(self, gamma: float, chunk: Cases) -> Floats:
        """Of what follows each row: γ, to the power of the step's duration."""
        duration = self.numbers("duration", chunk)
        return np.full(len(chunk), gamma) if duration is None else gamma**duration

    def frame(
        self, chunk: Cases, rows: Selection = slice(None), names: Sequence[str] | None = None
    ) -> pl.DataFrame:
        """The state, feature and adjust columns as a user knows them, or only those `names`."""
        return self._decoded(chunk.label, chunk.columns.__getitem__, rows, names)

    def next_frame(
        self, chunk: Cases, rows: Selection, names: Sequence[str] | None = None
    ) -> pl.DataFrame:
        """The same for the cases that follow some rows, each of which must have a successor."""
        return self._decoded(chunk.successor, chunk.following, rows, names)

    def _decoded(
        self,
        codes: Ints,
        values: Callable[[str], Floats],
        rows: Selection,
        names: Sequence[str] | None,
    ) -> pl.DataFrame:
        if not (names := self.case_names if names is None else names):
            return pl.DataFrame(height=len(codes[rows]))
        carried = {column.name: column for column in self.columns}
        logged = self.labels.frame if self.labels else pl.DataFrame()
        return pl.DataFrame(
            [
                logged[name].gather(codes[rows])
                if name in logged.columns
                else carried[name].decoded(values(name)[rows])
                for name in names
            ]
        )


class Source(Protocol):
    """Where a log's rows come from."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """`source` and the other arguments of read_log that would read it again, as JSON values."""

    @property
    def quantiles(self) -> Mapping[str, int]:
        """The columns for which a number of bins was asked, so that their edges are learned."""

    @property
    def roles(self) -> Roles:
        """What was said of the log, beyond its columns."""

    def rows(self, executor: Executor | None = None, edges: Edges | None = None) -> CaseLog:
        """The coded rows, sorted at most once. `edges` overrides `bins`."""

    def row_numbers(self) -> Ints:
        """For each of the coded rows in turn, its number in `table`."""

    def table(self) -> pl.DataFrame:
        """The columns in use, under names that read_log finds by itself."""


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A log of decisions, made by `read_log` or `simulate`.

    Example:
        >>> log = qbound.simulate(qbound.problems.inventory(), rows=1_000, horizon=50)
        >>> len(log), log.table()
    """

    source: Source

    def table(self) -> pl.DataFrame:
        """Every row, in memory."""
        return self.source.table()

    def __len__(self) -> int:
        return self.source.rows().rows

    def __repr__(self) -> str:
        rows = self.source.rows()
        known = len(rows.features), "feature"
        if rows.state_names:
            plain = rows.labels is not None and not rows.edges
            known = (
                (len(rows.labels or ()), "state") if plain else (len(rows.state_names), "column")
            )
        actions = len(rows.actions), "action"
        sizes = (rows.rows, "row"), (rows.episodes, "episode"), known, actions
        return f"Log({', '.join(plural(*size) for size in sizes)})"


def some_rows(log: CaseLog, keep: Callable[[Cases], Mask]) -> CaseLog:
    """The rows that `keep` marks. Workers need it to be picklable."""
    parts: list[Part] = []
    rows = transitions = episodes = 0
    for part in log.parts:
        if len(chunk := _kept(keep, rows, part)):
            parts.append(HeldPart(chunk) if log.held else partial(_kept, keep, rows, part))
            rows += len(chunk)
            transitions += int((chunk.successor != CENSORED).sum())
            episodes += len(chunk.episode) - (chunk.first_step > 0)
    episodes = max(episodes, 1)
    return replace(log, parts=tuple(parts), rows=rows, transitions=transitions, episodes=episodes)


def _kept(keep: Callable[[Cases], Mask], first_row: int, part: Part) -> Cases:
    chunk = part()
    return replace(chunk.where(keep(chunk)), first_row=first_row)
