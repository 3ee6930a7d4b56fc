"""Counts for a tabular learner, where the test adjusts for more than the state.

Practice may go by something that the state leaves out, so a pair's rows are no fair sample of its
state's cases. Each pair's reward is then moved by the mean of

    d = r̄(s, a) + w (R − r̂(H, a)) − R + (w − 1) γ V(S′),

where r̄ is the mean of r̂ over all the state's cases, w is 1 / μ(A | H) with a mean of 1 in the
pair, and V is the value of practice. The pair's R + γV(S′) then has the doubly robust mean.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from qbound.core.arrays import Floats, Ints, centred, ratio, sum_by
from qbound.core.counts import Counts
from qbound.core.pairs import CENSORED
from qbound.evaluation.plug_in.estimator import PlugIn
from qbound.evaluation.registry import estimator_for
from qbound.evaluation.trial import Trial
from qbound.nuisance.counted_values import Chain
from qbound.scores.chance import FALSE_ALARMS
from qbound.splits.schedule import Stage

NEEDED = 0.05  # a p-value; moves that chance explains would only add the regressions' noise
ROUNDING = 1e-9  # of the rewards
MATERIAL = 0.5  # of a pair's standard error


class Deconfounded(NamedTuple):
    """The training counts, in which practice has kept its value."""

    counts: Counts
    shift: Floats | None = None  # of each pair's rewards; None where the counts are as logged
    premium: Floats | float = 0.0  # for each pair, what practice gains in its state by knowing more
    misleading: bool = False  # the logged counts would give intervals that do not hold

    @classmethod
    def of(cls, trial: Trial) -> "Deconfounded":
        """No held-out reward is read."""
        counts = trial.counts.training
        if trial.roles.randomized or isinstance(estimator_for(trial.log), PlugIn):
            return cls(counts)
        pair, weight, fair, target, move = _moves(trial)
        p_value = 2 * min(
            _p_value(each, weight * move) for each in (pair, counts.pairs.action[pair])
        )
        if p_value >= NEEDED:
            return cls(counts)
        mass = sum_by(pair, weight, len(counts.pairs))

        def mean(values: Floats) -> Floats:
            return ratio(sum_by(pair, weight * values, len(mass)), mass)

        def variance(values: Floats) -> Floats:
            return mean(centred(pair, values, weight) ** 2)

        unsampled = max(counts.visits.sum() / len(pair) - 1, 0)
        noise = variance(target + move) - variance(target) + unsampled * variance(move)
        premium = -counts.pairs.total(counts.behaviour * mean(move))[counts.pairs.state]
        shift = mean(move) + premium
        moved = replace(
            counts,
            reward=counts.reward + shift[counts.pair],
            reward_variance=(counts.reward_variance + noise[counts.pair]).clip(0),
            reward_ends=counts.reward_ends + shift[counts.pair],
        )
        large = mass @ (counts.visits * mean(move) ** 2) > MATERIAL**2 * mass @ variance(target)
        excess = (fair - 1).round(9)  # the weights must show it too, since r̂ may misfit
        by_weights = weight * excess * centred(pair, target, weight)
        real = p_value < FALSE_ALARMS and _p_value(pair, by_weights) < NEEDED
        return cls(moved, shift, premium, bool(large and real))


def _moves(trial: Trial) -> tuple[Ints, Floats, Floats, Floats, Floats]:
    """For each sampled training row: its pair, its sampling weight, w, R + γV(S′), and d."""
    from qbound.learners.rules.advantages import Training
    from qbound.nuisance.threads import single_threaded

    with single_threaded():
        training = Training.of(trial, Stage(1.0, trial.split.size))
    rows, counts = trial.nuisances.rows[training.learns], trial.counts.training
    state, weight = _states(trial, rows.x), rows.weight
    pair = counts.pairs.find(state, rows.action)
    fair = 1 / training.propensity
    fair /= fair - centred(pair, fair, weight)
    standardised = np.zeros(len(rows))
    for action in np.unique(rows.action).tolist():
        own, fitted = rows.action == action, training.reward[:, action]
        typical = fitted - centred(state, fitted, weight)
        standardised[own] = (typical + fair * (rows.reward - fitted))[own]
    future = np.zeros(len(rows))
    if counts.gamma:
        values = Chain(counts, counts.behaviour).values(trial.estimand.stand_in(counts))
        known, seen = rows.successor >= 0, rows.successor != CENSORED
        future[known] = rows.discount[known] * values[_states(trial, rows.x_next[known])]
        future = seen * centred(pair, future, weight * seen)
    move = standardised - rows.reward + (fair - 1) * future
    move *= np.abs(move) > ROUNDING * np.abs(rows.reward).max()
    return pair, weight, fair, rows.reward + future, move


def _states(trial: Trial, x: Floats) -> Ints:
    covariates = trial.nuisances.models.covariates
    return trial.table.states_in(covariates.frame(x, trial.table.encoder.names))


def _p_value(group: Ints, values: Floats) -> float:
    """Of the groups' sums, were each value's mean 0."""
    sums, squares = sum_by(group, values, 0), sum_by(group, values**2, 0)
    varied = np.count_nonzero(squares)
    return float(chdtrc(varied, ratio(sums**2, squares).sum())) if varied else 1.0
