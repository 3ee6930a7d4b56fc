"""The gain by date, from each tested row's influence on it.

The tested rows are cut by date into slices of about equal size. A slice with the share m of the
rows, whose influences sum to S, has the gain `estimate + S / m`. Sums are kept for each group and
slice, so an episode or a cluster that spans several slices still counts as one. Where values are
those of whole episodes, each row goes by its episode's first date, and m is a share of the
episodes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Mask, max_by, taken
from qbound.core.cases import Cases, Part
from qbound.core.column import Column
from qbound.core.log import CaseLog
from qbound.core.parallel import run_each
from qbound.evaluation.estimator import Evaluation
from qbound.evaluation.trial import Trial
from qbound.policies.policy import Policy
from qbound.scores.allowances import effective_groups
from qbound.scores.anytime import REPEATED_LOOKS, at_any_time
from qbound.scores.interval import End, Scores, interval
from qbound.splits.split import TRAINING, Split

SLICES = 48  # of the dates, each with as many rows
PERIODS = 8  # in which the gain is shown
SAMPLED_DATES = 100_000  # a larger log is sliced by an even sample of about this size


@dataclass(frozen=True, eq=False)
class Timeline:
    """A gain, and what the rows of each group and slice add to it."""

    gain: Scores
    date: Column
    first: Floats  # each slice's earliest date
    last: Floats
    rows: Floats  # groups × slices, as are the next two
    starts: Floats  # the rows from which values are taken
    influence: Floats
    departures: Floats | None = None  # the rows in which practice did not do as the policy would

    @classmethod
    def of(cls, trial: Trial, date: Column, found: Evaluation, policy: Policy | None) -> "Timeline":
        """One pass finds the slices, and one sums over them and the departures from `policy`."""
        dating = _Dating(date.name, found.detail.by_first_date)
        log, split, stride = trial.log, trial.split, -(-trial.log.rows // SAMPLED_DATES)
        sample = run_each(partial(_dates, split, dating, stride), log.parts, trial.executor)
        cuts = _cuts(np.concatenate(list(sample)))
        departs = partial(_departures, replace(log, parts=()), policy)
        add_up = partial(_sums, split, dating, cuts, departs, found.detail.row_influence)
        sums, spans = reduce(_merged, run_each(add_up, log.parts, trial.executor))
        return cls(found.gain, date, -spans[0], spans[1], *sums)

    @cached_property
    def share(self) -> Floats:
        """Each slice's share of the starts."""
        share: Floats = self.starts.sum(axis=0) / self.starts.sum()
        return share

    @cached_property
    def position(self) -> Floats:
        """For each slice, the share of the tested rows that came before its middle."""
        return np.cumsum(self.share) - self.share / 2

    def latest(self, share: float) -> Mask:
        """The last slices that hold about that share of the rows; at least one, and never all."""
        before = np.cumsum(self.share)[:-1]
        return np.arange(len(self.share)) > np.abs(1 - before - share).argmin()

    def during(self, slices: Mask) -> Scores:
        """The gain in some of the slices."""
        return self.gain if slices.all() else self.weighted(slices / self.share[slices].sum())

    def weighted(self, weight: Floats) -> Scores:
        """The gain with each slice's rows counted `weight` times, which must average 1.

        Its ends allow for whatever those of the whole gain do at a single look.
        """
        sums, mass = self.influence @ weight, self.starts @ weight / self.starts.sum()
        lower, upper = (_reweighted(end, float(weight.max())) for end in self.gain.ends)
        return replace(
            self.gain,
            estimate=self.gain.estimate + float(sums.sum()),
            influence=sums - mass * sums.sum(),
            groups=effective_groups(self.starts @ np.abs(weight)),
            ends=(lower, upper),
        )

    def net_of_uptake(self) -> "Timeline":
        """Less what comes of practice taking up the policy's actions, or giving them up.

        Where each departure from practice gains the same, the gain follows the rate of departures.
        """
        if self.departures is None or not self.departures.any():
            return self
        rate = self.departures.sum(axis=0) / self.rows.sum(axis=0)
        uptake = self.gain.estimate * (rate / (self.share @ rate) - 1)
        return replace(self, influence=self.influence - uptake * self.starts / self.starts.sum())

    def periods(self, level: float) -> pl.DataFrame:
        """`start`, `end`, `rows`, and the `gain` with its `lower` and `upper` end, by period."""
        period = (self.position * PERIODS).astype(np.int64)
        spans = [period == each for each in np.unique(period)]
        return pl.DataFrame(
            {
                "start": self.date.decoded(np.array([self.first[span][0] for span in spans])),
                "end": self.date.decoded(np.array([self.last[span][-1] for span in spans])),
                "rows": [int(self.rows[:, span].sum()) for span in spans],
            }
        ).hstack(_gains([self.during(span) for span in spans], level))

    def watch(self, level: float) -> pl.DataFrame:
        """Up to each `date`: the `rows`, and the `gain` with ends that hold at every date."""
        rows, slices = np.cumsum(self.rows.sum(axis=0)), np.arange(len(self.share))
        looks = [at_any_time(self.during(slices <= at), rows[at], level) for at in slices]
        dated = {"date": self.date.decoded(self.last), "rows": rows.astype(np.int64)}
        return pl.DataFrame(dated).hstack(_gains(looks, level))


def _reweighted(end: End, heaviest: float) -> End:
    return End(
        shifts={part: size for part, size in end.shifts.items() if part != REPEATED_LOOKS},
        unseen_rows={kind: heaviest * move for kind, move in end.unseen_rows.items()},
    )


def _gains(scores: list[Scores], level: float) -> pl.DataFrame:
    found = (interval(each, level) for each in scores)
    rows = [(each.estimate, each.lower, each.upper) for each in found]
    return pl.DataFrame(rows, ["gain", "lower", "upper"], orient="row")


def _departures(log: CaseLog, policy: Policy | None, chunk: Cases) -> Floats:
    """For each row, the chance that the policy would have done otherwise."""
    if policy is None:
        return np.zeros(len(chunk))
    chances = policy.chances(log.frame(chunk, names=policy.encoder.names), log.actions)
    return np.asarray(chances.sum(axis=1) - taken(chances, chunk.action))


class _Dating(NamedTuple):
    column: str
    by_first_date: bool

    def __call__(self, chunk: Cases) -> tuple[Floats, Mask]:
        """Each row's date, and whether it is a start."""
        dates = chunk.columns[self.column]
        if not self.by_first_date:
            return dates, np.ones(len(dates), np.bool_)
        first = np.repeat(chunk.bounds[:-1], np.diff(chunk.bounds))
        return dates[first], first == np.arange(len(dates))


def _dates(split: Split, dating: _Dating, stride: int, part: Part) -> Floats:
    chunk = part()
    every = slice(-chunk.first_row % stride, None, stride)
    return dating(chunk)[0][every][~split.training(chunk)[every]]


def _cuts(dates: Floats) -> Floats:
    """The dates on which each slice but the first begins. No slice is empty."""
    if not len(dates):
        return dates
    return np.unique(np.sort(dates)[np.arange(SLICES) * len(dates) // SLICES])[1:]


def _sums(
    split: Split,
    dating: _Dating,
    cuts: Floats,
    departs: Callable[[Cases], Floats],
    row_influence: Callable[[Cases], Floats],
    part: Part,
) -> tuple[Floats, Floats]:
    """A timeline's four sums by group and slice; each slice's −first and last date."""
    chunk, slices = part(), len(cuts) + 1
    group = split.groups(chunk)
    held = group != TRAINING
    dates, starts, influence = (each[held] for each in (*dating(chunk), row_influence(chunk)))
    piece = cuts.searchsorted(dates, "right")
    cell, cells = group[held] * slices + piece, split.size * slices
    summed = None, starts, influence, departs(chunk)[held]
    sums = np.array([np.bincount(cell, each, cells) for each in summed], np.float64)
    spans = np.array([max_by(piece, -dates, slices), max_by(piece, dates, slices)])
    return sums.reshape(4, split.size, slices), spans


def _merged(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return one[0] + other[0], np.maximum(one[1], other[1])
