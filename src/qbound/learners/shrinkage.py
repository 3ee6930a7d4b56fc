"""Empirical Bayes for action values: how much of an apparent advantage is likely to be real.

The model is Q(s, a) = level(s) + trend(s, a) + τ × a standard normal, seen through the pair's
standard error. The trend is what other states teach about a pair: whether the actions that practice
favours tend to be the better ones, and whether this action tends to be good everywhere. τ is a
power of the pair's noise, since actions tend to differ more where more is at stake. The trend, the
scale of τ and that power are all learned from the training rows.

The squared errors are themselves known only to about a tenth, and less well from few pairs, so a τ²
below that cannot be told from 0. It is never taken to be less: at 0 no row is believed, and a
chance trend decides. Nor is it less than the trend's own variance, since an action that matters
much on the whole is likely to matter differently from state to state.
"""

import math
from dataclasses import dataclass

import numpy as np

from qbound.core.arrays import Floats, centred, ratio, sum_by
from qbound.core.counts import Counts
from qbound.core.pairs import Pairs

MOST_ROUNDS = 20
VAGUE = 3  # standard errors of a τ² that is estimated from few pairs
LEAST_SPREAD = 0.1  # of τ², as a share of the mean squared error
PRIOR_PRECISION = np.array([0.25, 4.0])  # of log τ²'s intercept, and of its slope on log variance


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The linear map from raw action values to their posterior means."""

    pairs: Pairs
    trust: Floats  # τ² / (τ² + error²): the weight on a pair's own rows
    precision: Floats  # 1 / (τ² + error²): its weight in its state's level
    trend: Floats

    @classmethod
    def fit(cls, counts: Counts, shares: Floats, q: Floats, error: Floats) -> "Shrinkage":
        """Learn the prior from raw values `q` and their standard errors."""
        pairs, seen = counts.pairs, counts.visits > 0
        ones = seen.astype(np.float64)
        fitted = cls(pairs, ones, ones, np.zeros(len(pairs)))
        spread = np.mean(centred(pairs.state, q, fitted.precision)[seen] ** 2)
        if spread <= 1e-24 * np.mean(q**2) or not error.all():
            return fitted
        log_noise = np.log(error**2 * counts.evidence)
        features = np.array([ones, ones * (log_noise - log_noise[seen].mean())])
        freedom = max(float(_freedom(pairs, ones) @ ones), 1)
        least = max(LEAST_SPREAD, VAGUE * math.sqrt(2 / freedom)) * np.average(
            error**2, weights=counts.visits
        )
        theta = np.zeros(2)
        for _ in range(MOST_ROUNDS):
            excess = spread * np.exp(theta @ features)
            trends = float(np.mean(centred(pairs.state, fitted.trend, ones)[seen] ** 2))
            between = max(least, trends) + excess
            precision = seen / (between + error**2)
            fitted = cls(pairs, between * precision, precision, _trend(pairs, shares, q, precision))
            step = fitted._scoring_step(q, excess, features, theta)
            if np.abs(step).max() < 0.05:
                break
            theta += step
        return fitted

    def apply(self, q: Floats) -> Floats:
        """The posterior means."""
        return q - (1 - self.trust) * centred(self.pairs.state, q - self.trend, self.precision)

    def mix(self, probability: Floats) -> Floats:
        """The weights on the raw values in each state's mean of `apply` under that policy."""
        total = self.pairs.total
        pooled = ratio(total(probability * (1 - self.trust)), total(self.precision))
        return self.trust * probability + self.precision * pooled[self.pairs.state]

    def _scoring_step(self, q: Floats, excess: Floats, features: Floats, theta: Floats) -> Floats:
        """Fisher scoring of the restricted likelihood, for log `excess` = θ · features."""
        weight = excess * self.precision
        freedom = _freedom(self.pairs, self.precision)
        misfit = self.precision * centred(self.pairs.state, q - self.trend, self.precision) ** 2
        prior = np.array([0.0, -PRIOR_PRECISION[1] * theta[1]])
        score = features @ (weight * (misfit - freedom)) / 2 + prior
        information = (features * weight**2 * freedom) @ features.T / 2
        step = np.linalg.solve(information + np.diag(PRIOR_PRECISION), score)
        return step / max(1.0, float(np.abs(step).max()))


def _freedom(pairs: Pairs, precision: Floats) -> Floats:
    """The part of each pair that is left once its state's level has been fitted."""
    return 1 - ratio(precision, pairs.total(precision)[pairs.state])


def _trend(pairs: Pairs, shares: Floats, q: Floats, precision: Floats) -> Floats:
    """Weighted regression within states: on practice's preference, and then on the action."""
    features = np.array([centred(pairs.state, x, precision) for x in (np.log(shares), shares)])
    advantage = centred(pairs.state, q, precision)
    gram, moment = (features * precision) @ features.T, features @ (precision * advantage)
    slopes = np.linalg.lstsq(gram, moment)[0]
    explained = float(slopes @ moment)
    trend: Floats = (
        slopes @ features * (explained and _beyond_chance(explained, len(slopes)) / explained)
    )
    return trend + _action_effects(pairs, advantage - trend, precision)[pairs.action]


def _action_effects(pairs: Pairs, advantage: Floats, precision: Floats) -> Floats:
    """Each action's mean advantage, shrunk by how much such means differ beyond their noise."""
    size = len(pairs.actions)
    information = sum_by(pairs.action, precision * _freedom(pairs, precision), size)
    score = sum_by(pairs.action, precision * advantage, size)
    excess = _beyond_chance(ratio(score**2, information).sum(), int((information > 0).sum()))
    between = excess and excess / information.sum()
    # One action's lead is also its rivals' lag, so each is credited with A / (A − 1) of its effect.
    return score * between / (1 + between * information) * (1 - 1 / size)


def _beyond_chance(chi_square: float, freedom: int) -> float:
    """What is left of a χ² statistic above its mean plus one standard deviation."""
    return max(chi_square - freedom - math.sqrt(2 * freedom), 0)
