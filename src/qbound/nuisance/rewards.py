"""The mean reward r(H, a): regressions for each fold, weighed by how they do out of it.

The weights are fitted once, to all the folds' predictions. They are few, so this leaks next to
nothing (the short-stacking of Ahrens, Hansen, Schaffer and Wiemann, 2025).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from qbound.core.arrays import Floats, Ints, Mask, max_by, ratio, taken
from qbound.core.pairs import END
from qbound.nuisance.bases import Splines, hats
from qbound.nuisance.behaviour import Pool, Practice, teaching_practice
from qbound.nuisance.covariates import Covariates
from qbound.nuisance.folds import CrossFit
from qbound.nuisance.regressions import (
    FLEXIBLE_ROWS,
    CountedRewards,
    Encoding,
    Inputs,
    NetworkRewards,
    Regression,
    SplineRewards,
    TreeRewards,
    indicators,
    logistic,
    ridge,
)
from qbound.nuisance.rows import Rows
from qbound.nuisance.sites import SiteMeans, Sites

JUDGED_ROWS = 3_000  # so many show how far the folds' models differ, and what sways the actions
MOST_KNOTS, KNOT_ROWS = 10, 200  # of the calibration, which has one knot for so many rows


class Effort(NamedTuple):
    """How flexible the regressions are, beside the splines and the counts."""

    rounds: int  # of boosting
    network: bool = False


class Calibration(NamedTuple):
    """g, a linear spline: by how much the rewards differ from their prediction, at each prognosis.

    Regressions blur an edge, and scatter about a level. An action that follows the same edge then
    gets the credit for what they left. g draws such predictions back to the levels that occur.
    """

    knots: Floats
    shifts: Floats

    @classmethod
    def fit(cls, prognosis: Floats, miss: Floats, weight: Floats | None = None) -> "Calibration":
        """It is flat where the misses show no pattern."""
        low, high = np.quantile(prognosis, [0.01, 0.99])
        knots = np.unique(np.linspace(low, high, min(len(miss) // KNOT_ROWS, MOST_KNOTS)))
        if len(knots) < 2:
            return cls(np.zeros(1), np.average(miss, weights=weight, keepdims=True))
        features = np.column_stack([np.ones(len(miss)), hats(prognosis, knots)])
        slopes = ridge(features, miss, (10, 100, 1e3, 1e9), weight)
        return cls(knots, slopes[0] + slopes[1:])

    def __call__(self, prognosis: Floats) -> Floats:
        return np.asarray(np.interp(prognosis, self.knots, self.shifts))


@dataclass(frozen=True, eq=False)
class Rewards:
    """r̂ = Σ v_k r_k + g + the level of the row's site, by least squares with v ≥ 0.

    The prognosis, on which g depends, is the mean of Σ v_k r_k over the actions. It is picklable.
    """

    models: CrossFit
    weights: Floats  # v
    calibration: Calibration
    levels: SiteMeans | None
    exact: bool  # the action alone fixes the reward, so nothing can confound it

    @classmethod
    def fit(
        cls,
        rows: Rows,
        covariates: Covariates,
        fold: Ints,
        folds: int,
        effort: Effort,
        sites: Sites | None,
    ) -> tuple["Rewards", Floats]:
        """With what it says of those rows, apart from their sites' levels."""
        actions, levels = len(covariates.actions), covariates.levels
        reward = rows.reward - (sites.fixed_effects(rows, covariates) if sites else 0)
        exact = np.array_equal(max_by(rows.action, reward, actions)[rows.action], reward)
        if exact and not len(rows.x_next):  # no column has anything to predict
            levels = np.full_like(levels, -1)
        encoding = Encoding.of(rows.x, levels, _screened(rows, reward, levels), covariates.clocks)
        flexible = len(rows) >= FLEXIBLE_ROWS and not exact

        def fit(inputs: Inputs, others: Mask) -> list[Regression]:
            own, action, target = inputs.some(others), rows.action[others], reward[others]
            splines = SplineRewards.fit(own, action, actions, target)
            kinds: list[Regression] = [splines]
            if flexible and effort.rounds and len(encoding.columns):
                boosting = encoding.categorical, effort.rounds, splines.slopes.mean(axis=1)
                kinds.append(TreeRewards.fit(own, action, actions, target, *boosting))
            if flexible and effort.network and own.linear.size:
                kinds.append(NetworkRewards.fit(own, action, actions, target))
            if encoding.patterns:
                kinds.append(
                    CountedRewards.fit(own, action, target, splines, len(encoding.patterns))
                )
            return kinds

        models, kinds = CrossFit.of(
            encoding, rows.x, weight := rows.relative_weight, fold, folds, fit
        )
        guesses = kinds[:, np.arange(len(rows)), rows.action].T
        both = np.column_stack([guesses, reward]) / (reward.std() or 1.0)
        both = (both - weight @ both / len(both)) * np.sqrt(weight)[:, None]
        weights = nnls(both[:, :-1], both[:, -1])[0]
        weights = weights / weights.sum() if weights.any() else np.eye(len(kinds))[0]
        calibration = Calibration.fit(
            weights @ kinds.mean(axis=2), reward - guesses @ weights, weight
        )
        stacked = cls(models, weights, calibration, None, exact)._stacked(kinds)
        means = sites.means(rows, rows.reward - taken(stacked, rows.action)) if sites else None
        return cls(models, weights, calibration, means, exact), stacked

    @property
    def splines(self) -> Splines:
        """They say which columns matter."""
        return self.models.encoding.splines

    def __call__(self, x: Floats, fold: Ints) -> Floats:
        """Cases × actions, apart from the level of their site."""
        return self._stacked(self.models(x, fold))

    def level(self, rows: Rows, stacked: Floats) -> Floats:
        """Rows × 1: by how much the other rows of each one's site exceed what is `stacked`."""
        if self.levels is None:
            return np.zeros((len(rows), 1))
        return self.levels.of_others(rows, rows.reward - taken(stacked, rows.action))

    def missed(self, rows: Rows, fold: Ints) -> Floats:
        """For each action, the likely covariance of its log chance with what r̂ has missed.

        That is a slope, times r̂'s mean squared error. What r̂ has missed is taken to sway the
        actions as what it found last does: the part of the prognosis that is beyond the splines.
        The error is twice the variance, as in a regression that is tuned to balance bias against
        it. Any two of K folds share all but one part in K − 1 of their rows, so the variance is
        K − 1 times that among their models.
        """
        some = slice(None, None, -(-len(rows) // JUDGED_ROWS))
        rows, fold, own = rows[some], fold[some], np.arange(len(fold[some]))
        kinds = self.models.of_every_fold(rows.x)
        stacked = np.array([self._stacked(each) for each in kinds])
        logged = stacked[:, own, rows.action]
        variance = np.square(logged - logged.mean(axis=0)).sum(axis=0).mean()
        prognosis, smooth = stacked[fold, own].mean(axis=1), kinds[fold, 0, own].mean(axis=1)
        spreads = np.array([prognosis.std(), np.std(rows.reward - logged[fold, own])])
        scale = ratio(np.ones(2), np.maximum(spreads, rows.reward.std() / 20))
        found = np.column_stack([prognosis - prognosis.mean(), prognosis - smooth]) * scale
        features = np.column_stack([np.ones(len(rows)), found])
        return np.asarray(2 * variance * scale @ _sway(features, rows, stacked.shape[2]))

    def _stacked(self, kinds: Floats) -> Floats:
        reward: Floats = np.tensordot(self.weights, kinds, 1)
        return reward + self.calibration(reward.mean(axis=1))[:, None]


@dataclass(frozen=True, eq=False)
class Targeting:
    """Tilts μ̂ along the prognosis, which often shows a confounder better than the actions do.

    Whatever is then left of μ̂'s error is, to first order, unrelated to the reward.
    """

    pool: Pool | None = None  # None leaves μ̂ as it is
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def fit(cls, rows: Rows, practice: Practice, reward: Floats) -> "Targeting":
        """From predictions that were made out of each row's fold."""
        prognosis, own = reward.mean(axis=1), teaching_practice(rows)
        centre, spread = prognosis.mean(), max(prognosis.std(), 0.05 * rows.reward.std()) or 1.0
        chance, z = practice.chance[own], (prognosis[own] - centre) / spread
        return cls(Pool.fit(chance[None], z, chance > 0, rows[own]), centre, spread)

    def __call__(self, practice: Practice, reward: Floats) -> Practice:
        if self.pool is None:
            return practice
        chance, z = practice.chance, (reward.mean(axis=1) - self.centre) / self.spread
        return practice._replace(chance=self.pool(chance[None], z, chance > 0))


def _sway(features: Floats, rows: Rows, actions: int) -> Floats:
    """The slopes of each action's log chance, shrunk by the part of its own χ² that chance explains
    (James and Stein, 1961). The first feature is a constant, whose slopes are left out."""
    slopes = logistic(features, rows.action, actions, weight := rows.relative_weight)
    acted, freedom = np.equal.outer(rows.action, np.arange(actions)), len(slopes) - 1
    swayed, level = (
        weight @ np.log(np.where(acted, chance, 1 - chance).clip(1e-12))
        for chance in (softmax(features @ slopes, axis=1), weight @ acted / len(rows))
    )
    return np.asarray(slopes[1:] * (1 - freedom / np.maximum(2 * (swayed - level), freedom)))


def _screened(rows: Rows, reward: Floats, levels: Ints) -> Splines:
    standard = ratio(reward - reward.mean(), reward.std(keepdims=True))
    outcomes = np.column_stack([standard, rows.successor == END])
    x_next = rows.x_next if len(rows.x_next) else None
    return Splines.screened(rows.x, levels, outcomes, indicators(rows.action)[:, 1:], x_next)
