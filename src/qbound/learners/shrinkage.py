"""Empirical Bayes for action values: how much of an apparent advantage is likely to be real.

The model is Q(s, a) = level(s) + trend(s, a) + τ(s) × a standard normal, seen through the pair's
standard error. The trend is what other states teach about a pair: whether the actions that practice
favours tend to be the better ones, and whether this action tends to be good everywhere. How much
actions differ, τ, has a distribution over states. All of these are learned from the training rows.
"""

from dataclasses import dataclass

import numpy as np

from qbound.core.arrays import Floats, ratio, sum_by
from qbound.core.counts import Counts
from qbound.core.pairs import Pairs

SCALES = 2.0 ** np.arange(1, -8, -1)  # the values of τ, relative to the spread of raw advantages
ROUNDS = 3
EM_STEPS = 30


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The linear map from raw action values to their posterior means."""

    pairs: Pairs
    trust: Floats  # the weight on a pair's own rows
    trend: Floats

    @classmethod
    def fit(cls, counts: Counts, q: Floats, error: Floats) -> "Shrinkage":
        """Learn the prior from raw values `q` and their standard errors."""
        pairs, seen = counts.pairs, counts.visits > 0
        trust, trend = seen.astype(np.float64), np.zeros(len(pairs))
        spread = np.sqrt(np.mean(_centred(pairs, q, trust)[seen] ** 2))
        if spread > 1e-12 * np.abs(q).max():
            variance = np.where(seen, error**2, np.inf)
            for _ in range(ROUNDS):
                _, precision = _reliability(pairs, q - trend, variance, spread * SCALES)
                trend = _trend(counts, q, precision)
            trust, _ = _reliability(pairs, q - trend, variance, spread * SCALES)
        return cls(pairs, trust, trend)

    def apply(self, q: Floats) -> Floats:
        """The posterior means."""
        return q - (1 - self.trust) * _centred(self.pairs, q - self.trend, self.trust)

    def mix(self, probability: Floats) -> Floats:
        """The weights on the raw values in each state's mean of `apply` under that policy."""
        state, total = self.pairs.state, self.pairs.total
        pooled = ratio(total(probability * (1 - self.trust)), total(self.trust))
        return self.trust * (probability + pooled[state])


def _centred(pairs: Pairs, values: Floats, weight: Floats) -> Floats:
    return values - ratio(pairs.total(weight * values), pairs.total(weight))[pairs.state]


def _reliability(
    pairs: Pairs, residual: Floats, variance: Floats, scales: Floats
) -> tuple[Floats, Floats]:
    """τ² / (τ² + variance) and 1 / (τ² + variance), averaged over each state's posterior of τ."""
    evidence = np.array([_log_likelihood(pairs, residual, 1 / (t**2 + variance)) for t in scales])
    likelihood = np.exp(evidence - evidence.max(axis=0))
    prior = np.full(len(scales), 1 / len(scales))
    for _ in range(EM_STEPS):  # one imagined state, spread over all scales, keeps each possible
        found = prior * (likelihood @ (1 / (prior @ likelihood))) + 1 / len(scales)
        prior = found / found.sum()
    posterior = prior[:, None] * likelihood / (prior @ likelihood)
    trust, precision = np.zeros((2, len(pairs)))
    for scale, chance in zip(scales, posterior, strict=True):
        part = chance[pairs.state] / (scale**2 + variance)
        trust, precision = trust + scale**2 * part, precision + part
    return trust, precision


def _log_likelihood(pairs: Pairs, residual: Floats, precision: Floats) -> Floats:
    """For each state, with a flat prior on its level."""
    total = pairs.total(precision)
    misfit = precision * _centred(pairs, residual, precision) ** 2
    misfit -= np.log(np.where(precision > 0, precision, 1))
    return -0.5 * (pairs.total(misfit) + np.log(np.where(total > 0, total, 1)))


def _trend(counts: Counts, q: Floats, precision: Floats) -> Floats:
    """Weighted regression within states: on practice's preference, and then on the action."""
    pairs = counts.pairs
    favour = np.log(np.where(counts.visits > 0, counts.practice, 1))
    features = np.array([_centred(pairs, x, precision) for x in (favour, counts.practice)])
    advantage = _centred(pairs, q, precision)
    gram, moment = (features * precision) @ features.T, features @ (precision * advantage)
    slopes = np.linalg.lstsq(gram, moment)[0]
    slopes *= max(1 - len(slopes) / max(slopes @ moment, 1e-12), 0)  # James and Stein
    trend = slopes @ features
    return trend + _action_effects(pairs, advantage - trend, precision)[pairs.action]


def _action_effects(pairs: Pairs, advantage: Floats, precision: Floats) -> Floats:
    """Each action's mean advantage, shrunk by how much such means differ beyond their noise."""
    size = len(pairs.actions)
    leverage = ratio(precision, pairs.total(precision)[pairs.state])
    information = sum_by(pairs.action, precision * (1 - leverage), size)
    score = sum_by(pairs.action, precision * advantage, size)
    excess = ratio(score**2, information).sum() - np.count_nonzero(information)
    between = max(excess, 0) / max(information.sum(), 1e-300)
    # A rival's loss is this action's gain, and each is credited with it: with A actions, A/(A−1).
    return score * between / (1 + between * information) * (1 - 1 / size)
