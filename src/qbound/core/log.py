"""A log of decisions, whose rows need not be in memory."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Protocol

import polars as pl

from qbound.core.arrays import Floats, Ints, Keys
from qbound.core.errors import Caveat
from qbound.core.pairs import Pairs

Edges = Mapping[str, tuple[float, ...]]  # for each binned state column, where its bins meet


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive coded rows of a log: episode after episode, each in time order.

    Only an episode too long for one chunk continues in the next.
    """

    # One entry a row.
    pair: Ints  # int32
    reward: Floats
    successor: Ints  # int32: a state, END or CENSORED
    measured: Floats  # rows × binned columns: the values before binning

    # One entry an episode. The rows of episode e are bounds[e]:bounds[e + 1].
    bounds: Ints  # int64
    episode: Keys  # a hash of the label's text, or of its number where the log has no labels
    unit: Keys  # likewise for its cluster; the same as `episode` where there are none

    first_row: int  # the rows of the log before this chunk
    first_step: int  # the rows of its first episode before this chunk


Part = Callable[[], Chunk]  # picklable, so that a worker can fetch its own rows


@dataclass(frozen=True, eq=False)
class EncodedLog:
    """A log that has been checked and coded: its labels, its totals and the way to its chunks.

    The states are those of the rows and their non-terminal next states. Labelled episodes come in
    the order of their hashes, and others as they were logged, however the rows are cut into parts.
    """

    pairs: Pairs
    parts: tuple[Part, ...]
    edges: Edges  # in the order of the columns of Chunk.measured

    rows: int
    transitions: int  # rows whose next state or ending is known
    episodes: int
    reward_range: tuple[float, float]

    labelled: bool  # episodes come from a column, and were not inferred
    clustered: bool
    breaks: int  # inferred episodes that stop with neither flag set, and count as truncated
    undeclared_ends: bool  # some episodes just stop, and nothing says how; coded as truncated
    warnings: tuple[Caveat, ...]

    def chunks(self) -> Iterator[Chunk]:
        """Every chunk in turn."""
        return (part() for part in self.parts)


class Source(Protocol):
    """Where a log's rows come from."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """`source` and the other arguments of read_log that would read it again, as JSON values."""

    @property
    def quantiles(self) -> Mapping[str, int]:
        """The columns for which a number of bins was asked, so that their edges are learned."""

    def rows(self, executor: Executor | None = None, edges: Edges | None = None) -> EncodedLog:
        """The coded rows, read at most once for the same edges. `edges` overrides `bins`."""

    def table(self) -> pl.DataFrame:
        """The columns in use, under names that read_log finds by itself."""


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A log of decisions, made by `read_log` or `simulate`."""

    source: Source

    def table(self) -> pl.DataFrame:
        """Every row, in memory."""
        return self.source.table()

    def __len__(self) -> int:
        return self.source.rows().rows

    def __repr__(self) -> str:
        rows = self.source.rows()
        return (
            f"Log({rows.rows:,} rows, {rows.episodes:,} episodes, "
            f"{len(rows.pairs.states):,} states, {len(rows.pairs.actions):,} actions)"
        )
