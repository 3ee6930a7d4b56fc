"""Learning on what came before a date, and testing on the rest.

An episode that spans the date is cut in two. The earlier part is censored, so that no later row
teaches even as a next state, and the later part starts where the episode stood on that date.
"""

import datetime
import numbers
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qbound.core.arrays import Ints, Keys, Mask
from qbound.core.cases import Cases, HeldPart, Part
from qbound.core.column import DAY, Column
from qbound.core.errors import InputError
from qbound.core.hashing import mixed
from qbound.core.log import CaseLog
from qbound.core.pairs import CENSORED
from qbound.core.parallel import run_each
from qbound.core.text import shorten
from qbound.io.dates import ORDERS, by_format, moments_of
from qbound.splits.at_random import GROUPS, TicketSplit, block_length, units_of
from qbound.splits.split import TRAINING, Split, Unit


@dataclass(frozen=True)
class ByDate:
    """The splitter that holds out every row from `day` on."""

    column: Column
    day: float  # as the column carries it
    whole: bool  # values start only at true first rows, so an episode's later part is left out

    @classmethod
    def of(cls, given: Any, log: CaseLog, time_format: str | None, whole: bool) -> "ByDate":
        """For a user's `holdout_after`."""
        column = next((each for each in log.columns if each.role == "date"), None)
        if column is None:
            raise InputError(
                "holdout_after needs each row's date, and the log was read without one. Name that "
                "column with --date (date= in read_log).",
                "holdout_after",
            )
        return cls(column, _day(given, column, time_format), whole)

    def later(self, chunk: Cases) -> Mask:
        """Marks the rows that are not known to be before the day."""
        return ~(chunk.columns[self.column.name] < self.day)

    def recut(self, log: CaseLog, executor: Executor | None = None) -> CaseLog:
        """The log, with each episode on one side of the day."""
        outlines = list(run_each(partial(_Outline.of, self), log.parts, executor))
        cuts = [
            partial(cut.of, part)
            for cut, part in zip(_cuts(self, outlines), log.parts, strict=True)
        ]
        sizes = np.array(list(run_each(partial(_sizes, self), cuts, executor)))
        rows, later, episodes, transitions = sizes.sum(axis=0).tolist()
        if later in (0, rows):
            raise InputError(self._empty_side(outlines, later > 0), "holdout_after")
        first_rows = (np.cumsum(sizes[:, 0]) - sizes[:, 0]).tolist()
        kept = [
            partial(cut, first)
            for cut, first, size in zip(cuts, first_rows, sizes[:, 0], strict=True)
            if size
        ]
        parts = tuple(HeldPart(part()) if log.held else part for part in kept)
        return replace(log, parts=parts, rows=rows, episodes=episodes, transitions=transitions)

    def split(self, log: CaseLog, executor: Executor | None = None) -> Split:
        """The later rows form groups as a whole log's would: by cluster, episode or block."""
        counted = run_each(partial(_later_size, self), log.parts, executor)
        rows, episodes = np.sum(list(counted), axis=0).tolist()
        block_rows = 0 if log.clustered else block_length(rows, episodes)
        unit: Unit = "block" if block_rows else "cluster" if log.clustered else "episode"
        if unit == "episode" and episodes > GROUPS:
            groups = TicketSplit(unit, 0, 0, 2**64 - 1, None, episodes)
        else:
            keys = run_each(partial(_later_units, self, block_rows), log.parts, executor)
            groups = TicketSplit.of_all(unit, block_rows, np.unique(np.concatenate(list(keys))))
        return DateSplit(self, groups, unit, groups.units)

    def _empty_side(self, outlines: Sequence["_Outline"], none_before: bool) -> str:
        days = [min(each.earliest for each in outlines), max(each.latest for each in outlines)]
        first, last = self.column.decoded(np.array(days))
        day = replace(self.column, whole=self.day % 1 == 0).decoded(np.array([self.day]))[0]
        lack = "no row is before it, so there is nothing to learn from"
        if not none_before:
            what = "no episode begins" if days[1] >= self.day else "no row is"
            lack = f"{what} on or after it, so there is nothing to test on"
        return (
            f"holdout_after is {day}, but {lack}. The log's dates run from {first} to {last}; "
            "give one well inside that range."
        )


@dataclass(frozen=True, eq=False)
class DateSplit(Split):
    """The rows before the day teach, and the others fall into the groups of `tickets`."""

    date: ByDate
    tickets: TicketSplit
    unit: Unit
    units: int

    at_random = False

    @property
    def size(self) -> int:
        return self.tickets.size

    def unit_keys(self, chunk: Cases) -> Keys:
        return self.tickets.unit_keys(chunk)

    def runs(self, chunk: Cases) -> tuple[Ints, Ints]:
        bounds, group = self.tickets.runs(chunk)
        if self.unit == "block":
            blocks, bounds = bounds, np.union1d(bounds, chunk.bounds)
            group = group[blocks.searchsorted(bounds[:-1], "right") - 1]
        return bounds, np.where(self.date.later(chunk)[bounds[:-1]], group, TRAINING)


def _day(given: Any, column: Column, time_format: str | None) -> float:
    """The value that the column would carry for that date."""
    if isinstance(given, np.datetime64):
        given = given.astype("datetime64[us]").item()
    value = pl.Series([given if isinstance(given, datetime.date) else str(given).strip()])
    if column.kind == "number":
        days = value.cast(pl.String).cast(pl.Float64, strict=False).to_numpy()
    elif (
        value.dtype == pl.String
        and time_format
        and not np.isnan(own := by_format(value, time_format).micro)
    ):
        days = own / DAY
    else:
        compact = isinstance(given, numbers.Integral | str) and str(given).isdigit()
        readings = moments_of(value, ["%Y%m%d"] if compact else ORDERS[:3]).values()
        days = np.unique([each.micro[0] for each in readings if not each.bare[0]]) / DAY
    if len(days := days[np.isfinite(days)]) != 1:
        fault = "could be read as two dates" if len(days) else "cannot be read as a date"
        remedy = "Write it as 2024-01-31."
        if column.kind == "number":
            remedy = f"The column '{shorten(column.name)}' holds numbers, so give one of those."
        raise InputError(
            f"holdout_after is '{shorten(str(given))}', which {fault}. {remedy}", "holdout_after"
        )
    return float(days[0])


class _Outline(NamedTuple):
    """What a chunk's neighbours must know of it, where an episode runs through several."""

    resumed: bool  # its first episode began in an earlier chunk
    opens_later: bool
    alone: bool  # it holds one episode
    last_rows: int  # those of its last episode
    last_later: int  # and those of them from the first later one on
    earliest: float
    latest: float

    @classmethod
    def of(cls, date: ByDate, part: Part) -> "_Outline":
        chunk = part()
        later, days = date.later(chunk), chunk.columns[date.column.name]
        last = np.logical_or.accumulate(later[chunk.bounds[-2] :])
        ends = float(np.fmin.reduce(days)), float(np.fmax.reduce(days))
        return cls(
            chunk.first_step > 0, later[0], len(chunk.episode) == 1, len(last), last.sum(), *ends
        )


@dataclass(frozen=True)
class _Cut:
    """How one chunk is cut."""

    date: ByDate
    later_steps: int  # the later rows that its first episode has had already
    cut_at_end: bool  # its last episode goes on, to a later row

    def of(self, part: Part, first_row: int = 0) -> Cases:
        """Once an episode has reached the day, all its further rows count as later."""
        chunk, name = part(), self.date.column.name
        marks, lengths = self.date.later(chunk), np.diff(chunk.bounds)
        marks[0] |= self.later_steps > 0
        seen = np.cumsum(marks)
        since: Ints = seen - np.repeat((seen - marks)[chunk.bounds[:-1]], lengths)
        later, steps = since > 0, chunk.steps()
        crossing = later & ~np.append(self.later_steps > 0, later[:-1]) & (steps > 0)
        lost = np.append(crossing[1:], self.cut_at_end and not later[-1])
        bounds = np.union1d(chunk.bounds, np.flatnonzero(crossing))
        origin, second = chunk.bounds.searchsorted(bounds[:-1], "right") - 1, later[bounds[:-1]]
        episode, days = chunk.episode[origin], chunk.columns[name]
        cut = replace(
            chunk,
            successor=np.where(lost, CENSORED, chunk.successor),
            bounds=bounds,
            episode=np.where(second, mixed(episode), episode),
            unit=chunk.unit[origin],
            first_row=first_row,
            first_step=self.later_steps if later[0] else chunk.first_step,
            columns={**chunk.columns, name: np.where(later, np.maximum(days, self.date.day), days)},
        )
        return cut.where(~later | (cut.steps() == steps)) if self.date.whole else cut


def _cuts(date: ByDate, outlines: Sequence[_Outline]) -> Iterator[_Cut]:
    later_steps = 0
    for own, following in zip(outlines, [*outlines[1:], None], strict=True):
        later_steps *= own.resumed
        cut_at_end = following is not None and following.resumed and following.opens_later
        yield _Cut(date, int(later_steps), bool(cut_at_end))
        later_steps = later_steps + own.last_rows if own.alone and later_steps else own.last_later


def _sizes(date: ByDate, part: Part) -> tuple[int, int, int, int]:
    """The rows, the later ones, the episodes and the transitions."""
    chunk = part()
    known = int((chunk.successor != CENSORED).sum())
    return len(chunk), int(date.later(chunk).sum()), int((chunk.steps() == 0).sum()), known


def _later_size(date: ByDate, part: Part) -> tuple[int, int]:
    chunk = part()
    later = date.later(chunk)
    return int(later.sum()), int((chunk.steps()[later] == 0).sum())


def _later_units(date: ByDate, block_rows: int, part: Part) -> Keys:
    chunk = part()
    bounds, keys = units_of(chunk, block_rows)
    return np.unique(keys[np.logical_or.reduceat(date.later(chunk), bounds[:-1])])
