"""Could the gain be an artefact of binning?

If practice reacts to a raw measurement and the outcome depends on it too, then inside a bin the
action stands in for the measurement, and gets the credit for it. The bias of the gain is

    Σ over pairs of occupancy × (the pair's mean of φ − its state's) × the slope of the target on φ,

where φ is a cubic in the measurement's rank within the state, and the slope is taken within pairs.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, eval_legendre

from qbound.core.arrays import Floats, Ints, offsets_of, ratio, sum_by
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.core.log import Rows
from qbound.core.text import listing, shorten
from qbound.inference.held_out import Comparison
from qbound.inference.margins import model_margin
from qbound.inference.sample import Sample

DEGREE = 3
CHANCE = 0.01  # practice follows the measurement when its p-value is below this
REAL = 2.5  # standard errors
UNDERCOUNT = 2.0  # the cubic misses part of the bias, and so does looking only one step ahead


class _Bias(NamedTuple):
    size: float
    variance: float


def check_bins(
    sample: Sample, rows: Rows, comparison: Comparison, gain: Interval | None
) -> Caveat | None:
    """A warning if what is left inside the bins drives both the actions and the outcomes."""
    found = {
        name: bias
        for name, measured in zip(rows.edges, sample.measured.T, strict=True)
        if (bias := _bias(sample, measured, comparison))
    }
    if not found:
        return None
    size, variance = np.sum(list(found.values()), axis=0)
    real = abs(size) > REAL * math.sqrt(variance)
    names = listing([f"'{shorten(name)}'" for name in found])
    cause = f"Inside a bin, the raw value of {names} still predicts the action"
    if _could_explain(size, variance, real, gain or _point(comparison.gain.estimate)):
        outcome = "and the outcome" if real else "and perhaps the outcome"
        return Caveat(
            "coarse-bins",
            f"{cause} {outcome}. That alone could explain the difference from current practice. "
            "Use finer bins.",
        )
    if real and gain and UNDERCOUNT * abs(size) > (gain.upper - gain.lower) / 4:
        return Caveat(
            "bin-bias",
            f"{cause} and the outcome. That shifts the improvement by about {size:+.2g}: too "
            "little to change the verdict, but its interval may be off. Use finer bins.",
        )
    return None


def _point(value: float) -> Interval:
    return Interval(value, value, value)


def _could_explain(size: float, variance: float, real: bool, gain: Interval) -> bool:
    """Whether the verdict would be lost if the gain were corrected for the bias."""
    if gain.lower <= 0 <= gain.upper:
        return real
    side, nearer = (1, gain.lower) if gain.lower > 0 else (-1, gain.upper)
    margin = math.hypot(gain.estimate - nearer, model_margin(variance, gain.level))
    return side * gain.estimate - max(side * size, 0) * (UNDERCOUNT if real else 1) <= margin


def _bias(sample: Sample, measured: Floats, comparison: Comparison) -> _Bias | None:
    """The gain's bias from one column; None where practice ignores its raw value."""
    pairs, pair = comparison.counts.pairs, sample.pair
    state, rows = pairs.state[pair], np.bincount(pair, minlength=len(pairs))
    basis = _basis(state, measured, len(pairs.states))
    means = np.array([ratio(sum_by(pair, each, len(pairs)), rows) for each in basis])
    spread = ratio(
        np.array([pairs.total(sum_by(pair, b**2, len(pairs))) for b in basis]), pairs.total(rows)
    )
    between = ratio(np.array([pairs.total(rows * mean**2) for mean in means]), spread)
    freedom = ((spread > 0) * np.maximum(pairs.total(rows > 0) - 1, 0)).sum(axis=1)
    if (
        not freedom.any()
        or chdtrc(np.maximum(freedom, 1), between.sum(axis=1)).min() > CHANCE / DEGREE
    ):
        return None
    targets = sample.targets(comparison.policy)
    residual = targets - ratio(sum_by(pair, targets, len(pairs)), rows)[pair]
    within, size = basis - means[:, pair], len(pairs.states)
    gram = np.array([[sum_by(state, a * b, size) for a in within] for b in within]).T
    moment = np.array([sum_by(state, each * residual, size) for each in within]).T
    occupancy = comparison.gain.weight * comparison.counts.visits
    imbalance = np.array([pairs.total(occupancy * mean) for mean in means]).T
    lever = np.linalg.solve(gram + np.eye(DEGREE), imbalance[..., None])[..., 0]
    influence = (lever[state].T * within).sum(axis=0) * residual
    return _Bias(float((lever * moment).sum()), float(influence @ influence))


def _basis(state: Ints, measured: Floats, states: int) -> Floats:
    """Legendre polynomials of each row's mid-rank within its state, less the state's mean."""
    keys = state.astype(np.int64) * len(state) + np.unique(measured, return_inverse=True)[1]
    ordered, offsets = np.sort(keys), offsets_of(state, states)
    rank = (ordered.searchsorted(keys) + ordered.searchsorted(keys, "right")) / 2 - offsets[state]
    rows = np.diff(offsets)
    degree = np.arange(1, DEGREE + 1)[:, None]
    basis = np.sqrt(2 * degree + 1) * eval_legendre(degree, 2 * rank / rows[state] - 1)
    centred = basis - np.array([ratio(sum_by(state, b, states), rows) for b in basis])[:, state]
    return np.where(np.abs(centred) > 1e-9, centred, 0)
