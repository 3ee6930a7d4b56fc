"""Learning from every training row of a log that is larger than the sample.

The regressions and the tree's cases come from the sample, but the scores need not. Each training
row's Γ is streamed, and added to that of a like row of the sample. A row of the sample then stands
for its neighbourhood, with the noise of their mean, and memory does not grow with the log.

Rows are alike if they lie close on a Z-order curve through the columns along which Γ differs. The
stream shows those columns better than the sample does, so if it finds more, it is run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from qbound.core.arrays import Floats, Ints, Keys, ratio, row_dot, sum_by, taken
from qbound.core.cases import Part
from qbound.core.hashing import mixed
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.learners.rules.advantages import Advantage, NextValues, Training, correction_of
from qbound.learners.rules.tree import Cells, histograms, is_nominal
from qbound.nuisance.fitted import Models
from qbound.nuisance.folds import Folds
from qbound.nuisance.rewards import Rewards
from qbound.nuisance.rows import Rows
from qbound.nuisance.threads import single_threaded
from qbound.scores.chance import FALSE_ALARMS

KEY_BITS = 63


class Sums(NamedTuple):
    """Over some rows. The last axis is their weight, their squared weight, and then the weighted Γ
    of each action."""

    by_neighbour: Floats  # the sample's rows × that
    by_cell: Floats  # columns × cells × that


@dataclass(frozen=True, eq=False)
class Curve:
    """A key for each case, whose bits are those of its cells, with the coarsest first."""

    bits: Sequence[tuple[int, int]]  # a column, and one bit of its cell

    @classmethod
    def through(cls, cells: Cells, columns: Sequence[int]) -> "Curve":
        """Categories that share only their first bits are not alike, so theirs all come early."""
        ranked = []
        for rank, j in enumerate(columns):
            count = int(cells.codes[:, j].max(where=cells.codes[:, j] < cells.width - 1, initial=0))
            depths = range(length := (count + 1).bit_length())
            nominal = is_nominal(cells.columns[j])
            ranked += [(1 if nominal else depth, rank, j, length - 1 - depth) for depth in depths]
        return cls([(j, bit) for *_, j, bit in sorted(ranked)[:KEY_BITS]])

    def __call__(self, codes: Ints) -> Keys:
        key = np.zeros(len(codes), np.int64)
        for column, bit in self.bits:
            key = 2 * key + (codes[:, column] >> bit & 1)
        return key.astype(np.uint64)


@dataclass(frozen=True, eq=False)
class Stream:
    """What a worker needs to score training rows, and to sum their scores."""

    models: Models
    rewards: Rewards
    folds: Folds
    next_values: NextValues | None
    dates: Sequence[int]
    cells: Cells  # of no cases
    features: Sequence[int]  # their places among the covariates
    curve: Curve
    keys: Keys  # the sample's, in order

    def __call__(self, part: Part) -> Sums | None:
        with single_threaded():
            blocks = self.models.blocks(part(), tested=False)
            return reduce(_added, (self._sums(each.holding(self.dates)) for each in blocks), None)

    def _sums(self, rows: Rows) -> Sums:
        codes = self.cells.of_cases(rows.x[:, self.features]).codes
        terms = _terms(rows, self._scores(rows))
        key = self.curve(codes)
        key = self.keys[self.keys.searchsorted(key).clip(max=len(self.keys) - 1)]
        first, last = (self.keys.searchsorted(key, side) for side in ("left", "right"))
        draw = mixed(rows.place.astype(np.uint64)) % (last - first).astype(np.uint64)
        neighbour = first + draw.astype(np.int64)
        by_neighbour = np.transpose([sum_by(neighbour, each, len(self.keys)) for each in terms.T])
        return Sums(by_neighbour, histograms(codes, np.arange(len(rows)), terms, self.cells.width))

    def _scores(self, rows: Rows) -> Floats:
        behaviour = self.models.behaviour
        practice = behaviour(rows.x, self.models.folds(rows)).as_logged(rows)
        q, target = self.rewards(rows.x, self.folds(rows)), rows.reward
        q = q + self.rewards.level(rows, q)
        if self.next_values:
            fitted, future = self.next_values(rows)
            q, target = q + fitted, target + future
        propensity = behaviour.propensity(rows, practice.chance)
        correction = correction_of(rows, practice, propensity, target - taken(q, rows.action))
        return q - row_dot(practice.chance, q)[:, None] + correction


def from_every_row(
    training: Training, cells: Cells, features: Sequence[int], advantage: Advantage
) -> Advantage:
    """The sample's advantage, with each row's Γ replaced by the mean over its neighbourhood."""
    trial, rows = training.trial, training.rows
    own = histograms(cells.codes, np.arange(len(rows)), _terms(rows, advantage.scores), cells.width)
    telling, variance = list[int](), advantage.scores.var(axis=0)
    found = _telling(own, variance)
    for _ in range(2):
        curve = Curve.through(cells, telling := [*found, *(j for j in telling if j not in found)])
        order = np.argsort(keys := curve(cells.codes), kind="stable")
        stream = Stream(
            trial.nuisances.models,
            training.rewards,
            training.folds,
            advantage.next_values,
            training.dates,
            cells.some(np.zeros(len(rows), np.bool_)),
            features,
            curve,
            keys[order],
        )
        parts = run_each(stream, trial.log.parts, trial.executor)
        sums = reduce(_added, tracked("Learning", parts, len(trial.log.parts)), None)
        assert sums is not None
        by_row = sums.by_neighbour[np.argsort(order)]
        if set(found := _telling(sums.by_cell, variance)) <= set(telling):
            break
    weight, expected = (
        by_row[:, :1],
        advantage.q - row_dot(training.practice.chance, advantage.q)[:, None],
    )
    scores = advantage.modelled + (by_row[:, 2:] - weight * expected) / weight.mean()
    return advantage._replace(scores=scores, pooled=training.scale)


def _terms(rows: Rows, scores: Floats) -> Floats:
    return np.column_stack([rows.weight, rows.weight**2, rows.weight[:, None] * scores])


def _added(total: Sums | None, more: Sums | None) -> Sums | None:
    return Sums(*map(np.add, total, more)) if total and more else total or more


def _telling(by_cell: Floats, variance: Floats) -> list[int]:
    """The columns whose cells differ beyond chance in some action's Γ, with the clearest first."""
    weight, squares, sums = by_cell[..., :1], by_cell[..., 1:2], by_cell[..., 2:]
    excess = sums - weight * sums[0].sum(axis=0) / weight[0].sum()
    chi_square = ratio(excess**2, squares * variance).sum(axis=1).max(axis=1)
    freedom = np.maximum((weight > 0).sum(axis=(1, 2)) - 1, 1)
    beyond = chi_square - chdtri(freedom, FALSE_ALARMS)
    return [j for j in np.argsort(-beyond, kind="stable").tolist() if beyond[j] > 0]
