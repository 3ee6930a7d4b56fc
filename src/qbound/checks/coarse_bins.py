"""Could the gain be an artefact of binning?

If practice reacts to a raw measurement and the outcome depends on it too, then inside a bin the
action stands in for the measurement, and gets the credit for it. The bias of the gain is

    Σ over pairs of occupancy × (the pair's mean of φ − its state's) × the slope of the target on φ,

where φ is a cubic in the measurement's rank within the state, and the slope is taken within pairs.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from qbound.checks.check import Check, Evidence, Sample
from qbound.checks.raw_values import DEGREE, rank_basis, solved, sums
from qbound.core.arrays import Floats, Ints, centred, ratio
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.core.text import listing, shorten
from qbound.evaluation.estimator import Assumption
from qbound.evaluation.plug_in.comparison import Comparison
from qbound.evaluation.scores import normal_margin

CHANCE = 0.01  # practice follows the measurement when its p-value is below this
REAL_BIAS = 2.5  # standard errors
UNDERCOUNT = 2.0  # the cubic misses part of the bias, and so does looking only one step ahead


class _Bias(NamedTuple):
    size: float
    variance: float


def _messages(code: str, evidence: Evidence) -> Iterator[str]:
    if evidence.trial.log.encoder.edges and (found := _finding(evidence)) and found.code == code:
        yield found.message


def _finding(evidence: Evidence) -> Caveat | None:
    """A warning if what is left inside the bins drives both the actions and the outcomes."""
    rows, sample = evidence.trial.log, evidence.sample
    comparison, gain = evidence.comparison, evidence.gain
    found = {
        name: bias
        for name, measured in zip(rows.encoder.edges, sample.measured.T, strict=True)
        if (bias := _bias(sample, measured, comparison))
    }
    if not found:
        return None
    size, variance = np.sum(list(found.values()), axis=0)
    real = abs(size) > REAL_BIAS * math.sqrt(variance)
    names = listing([f"'{shorten(name)}'" for name in found])
    cause = f"Inside a bin, the raw value of {names} still predicts the action"
    if _could_explain(size, variance, real, gain):
        outcome = "and the outcome" if real else "and perhaps the outcome"
        return Caveat(
            "coarse-bins",
            f"{cause} {outcome}. That alone could explain the difference from current practice. "
            "Use finer bins.",
        )
    if real and evidence.evaluation and UNDERCOUNT * abs(size) > (gain.upper - gain.lower) / 4:
        return Caveat(
            "bin-bias",
            f"{cause} and the outcome. That shifts the improvement by about {size:+.2g}: too "
            "little to change the verdict, but its interval may be off. Use finer bins.",
        )
    return None


def _could_explain(size: float, variance: float, real: bool, gain: Interval) -> bool:
    """Whether the verdict would be lost if the gain were corrected for the bias."""
    if gain.lower <= 0 <= gain.upper:
        return real
    side, nearer = (1, gain.lower) if gain.lower > 0 else (-1, gain.upper)
    margin = math.hypot(gain.estimate - nearer, normal_margin(variance, gain.level))
    return side * gain.estimate - max(side * size, 0) * (UNDERCOUNT if real else 1) <= margin


def _bias(sample: Sample, measured: Floats, comparison: Comparison) -> _Bias | None:
    """The gain's bias from one column; None where practice ignores its raw value."""
    pair, state = sample.pair, comparison.counts.pairs.state[sample.pair]
    basis = rank_basis(state, measured)
    within = np.array([centred(pair, each) for each in basis])
    if not _predicts_action(state, pair, basis, within):
        return None
    occupancy = (comparison.gain.weight * comparison.counts.visits)[pair] / np.bincount(pair)[pair]
    lever = solved(state, within, sums(state, occupancy * basis))
    influence = lever * centred(pair, sample.targets(comparison.policy))
    return _Bias(float(influence.sum()), float(influence @ influence))


def _predicts_action(state: Ints, pair: Ints, basis: Floats, within: Floats) -> bool:
    """For each polynomial, a χ² test that the pairs of a state have the same mean of it."""
    rows = np.bincount(state)[:, None]
    rivals = np.bincount(state[np.unique(pair, return_index=True)[1]])[:, None] - 1
    total, between = sums(state, basis**2), sums(state, (basis - within) ** 2)
    statistic, freedom = ((rows - 1) * ratio(between, total)).sum(0), (rivals * (total > 0)).sum(0)
    return bool((chdtrc(np.maximum(freedom, 1), statistic) < CHANCE / DEGREE).any())


COARSE_BINS = Check(
    "coarse-bins",
    Assumption.FINE_BINS,
    partial(_messages, "coarse-bins"),
    doubt="the bins are coarse enough to fake a gain",
    needs_holdout=False,
)
BIN_BIAS = Check("bin-bias", Assumption.FINE_BINS, partial(_messages, "bin-bias"))
