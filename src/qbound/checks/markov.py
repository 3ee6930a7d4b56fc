"""Is the state enough? If it is, nothing in the past predicts r + γV(s′) once (s, a) is known.

Half of the rows learn V, and a prediction g from the previous state, the previous action or the
step, both overall and pair by pair. The other half test it, with y = r + γV(s′), by

    T = Σ w(s, a) (g_i − g_j)(y_i − y_j),

over every two rows of one pair that lie in different episodes. The weight w is fixed by the first
half. Nothing is measured from a mean of the tested rows, which would depend on how long their
episodes lasted (Nickell's bias), so T has a mean of 0 however thin the pairs are.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qbound.checks.check import Check, Evidence, Sample
from qbound.checks.memory import in_residuals
from qbound.core.arrays import Floats, Ints, Mask, centred, ratio, sum_by
from qbound.core.pairs import CENSORED, END, Pairs
from qbound.evaluation.estimator import Assumption
from qbound.nuisance.counted_values import PlugInValue, effective_horizon
from qbound.nuisance.counting import count_rows
from qbound.scores.chance import beyond_chance

LARGE = 0.01  # the share of the residual's variance that matters whatever the gain
PRIOR_ROWS = 10  # a prediction from this many rows is halved
BLOCKS = 40  # the halves alternate, so that both see the whole of one long trajectory
FEWEST_ENDINGS = 10

_STATE, _ACTION, _STEP = "the previous state", "the previous action", "the step"
_ADVICE = {
    _STATE: "Add what is remembered, such as the previous state, to the state.",
    _ACTION: "Add the previous action to the state.",
    _STEP: "Add the step or the time to the state, in bins if it has many values.",
}


class _Effect(NamedTuple):
    score: float  # in standard errors
    size: float  # the root mean square of the prediction
    share: float  # of the residual's variance


def _not_markov(evidence: Evidence) -> Iterator[str]:
    """A warning if the past has an effect that is real, and large enough to matter."""
    if evidence.trial.estimand.gamma == 0:
        return
    yield from _in_counts(evidence) if evidence.is_counted else in_residuals(evidence)


def _in_counts(evidence: Evidence) -> Iterator[str]:
    sample, comparison, counts = evidence.sample, evidence.comparison, evidence.comparison.counts
    if len(sample.step) < BLOCKS or not sample.step.any():
        return
    if length := _fixed_length(sample):
        yield (
            f"Episodes terminate after exactly {length:,} steps, but the state does not say how "
            "many are left, so the values may be wrong. Add the step to the state or, if the "
            "process went on unrecorded, mark those endings as truncated."
        )
        return
    harmless = abs(comparison.gain.estimate) / 2 / effective_horizon(counts) or math.inf
    pasts = _pasts(sample, counts.pairs)
    test = _CrossTest(sample, comparison.policy)
    found = [
        (effect, name, _ADVICE[name])
        for name, past in pasts.items()
        for effect in test.real_effects(past)
        if effect.share >= LARGE or effect.size >= harmless
    ]
    if not found:
        return
    effect, name, advice = max(found)
    yield (
        f"The state is not enough: {name} still predicts what follows a decision "
        f"({effect.share:.1%} of its variance), so the values may be wrong. {advice}"
    )


def _fixed_length(sample: Sample) -> int:
    """The step at which nearly all episodes terminate, if the state does not foretell it."""
    ended = sample.successor == END
    if ended.sum() < FEWEST_ENDINGS:
        return 0
    last = int(np.bincount(sample.step[ended]).argmax())
    at_last = sample.step == last
    if not ended[at_last].all() or at_last.sum() < 0.9 * ended.sum():
        return 0
    earlier = np.bincount(sample.pair[~ended], minlength=sample.pair.max() + 1) > 0
    return last + 1 if earlier[sample.pair[at_last]].mean() > 0.5 else 0


def _pasts(sample: Sample, pairs: Pairs) -> dict[str, Ints]:
    previous = np.roll(sample.pair, 1)
    return {
        _STATE: np.where(sample.step > 0, pairs.state[previous] + 1, 0),
        _ACTION: np.where(sample.step > 0, pairs.action[previous] + 1, 0),
        _STEP: _bands(sample.step),
    }


def _bands(step: Ints) -> Ints:
    """Up to a dozen ranges of steps that hold about as many rows each."""
    rows = np.bincount(step)
    return ((np.cumsum(rows) - rows) * 12 // len(step))[step]


def _targets(sample: Sample, learning: Mask, policy: PlugInValue) -> Floats:
    """r + γV(s′), with the learning rows' V. A lost next state is its pair's mean in that half."""
    pairs, gamma, successor = policy.chain.counts.pairs, policy.chain.counts.gamma, sample.successor
    rows = sample.pair[learning], sample.reward[learning], successor[learning]
    counts = count_rows(pairs, gamma, *rows)
    values = PlugInValue.of(counts, policy.choice, policy.start, policy.unknown).values
    known, cell = successor >= 0, 2 * sample.pair.astype(np.int64) + learning
    ahead = np.where(known, values[successor.clip(0)], 0)
    onward = ratio(np.bincount(cell, ahead), np.bincount(cell, known), policy.unknown)
    return sample.reward + gamma * np.where(successor == CENSORED, onward[cell], ahead)


class _CrossTest:
    """Tests whether a label of each row predicts its target, beyond what its pair does."""

    def __init__(self, sample: Sample, policy: PlugInValue) -> None:
        pair = sample.pair.astype(np.int64)
        block = np.arange(len(pair)) * BLOCKS // len(pair)
        learning = block % 2 == 0
        targets = _targets(sample, learning, policy)
        self._all_pairs, self._learning, self._pair = pair, learning, pair[~learning]
        self._learnt = centred(pair[learning], targets[learning])
        self._weight = 1 / (np.bincount(pair, learning) + PRIOR_ROWS)[self._pair]
        # A spell is a pair's rows in one unit, and a unit is an episode's rows in one block.
        self._unit = np.unique((sample.episode + block)[~learning], return_inverse=True)[1]
        self._spell = np.unique(self._unit * (pair.max() + 1) + self._pair, return_inverse=True)[1]
        self._others = self._over_others(np.ones(len(self._pair)))
        self._residual = centred(self._pair, targets[~learning]) * (self._others > 0)
        self._apart = self._differences(self._residual)
        squares = ratio(self._apart, self._others) ** 2
        self._noises = squares, squares - centred(self._pair, squares)
        self._negligible = 1e-18 * float(targets @ targets)

    def _over_others(self, values: Floats) -> Floats:
        """For each row, the sum over its pair's rows in the other spells."""
        whole, own = (sum_by(group, values, 0)[group] for group in (self._pair, self._spell))
        return whole - own

    def _differences(self, values: Floats) -> Floats:
        """Σ_j (x_i − x_j), over those rows."""
        return self._others * values - self._over_others(values)

    def real_effects(self, past: Ints) -> list[_Effect]:
        """Of the effect overall and the effects pair by pair, those that are beyond chance."""
        effects = map(self._effect, (past, self._all_pairs * (past.max() + 1) + past))
        return [effect for effect in effects if effect.score > beyond_chance(6, sides=1)]

    def _effect(self, label: Ints) -> _Effect:
        if label.max() > 8 * len(label):
            label = np.unique(label, return_inverse=True)[1]
        known, size = label[self._learning], label.max() + 1
        mean = sum_by(known, self._learnt, size) / (np.bincount(known, minlength=size) + PRIOR_ROWS)
        guess, residual = centred(self._pair, mean[label[~self._learning]]), self._residual
        if guess @ guess <= self._negligible or residual @ residual <= self._negligible:
            return _Effect(0, 0, 0)
        leverage = self._weight * self._differences(guess)
        agreement, due = float(leverage @ residual), float(leverage @ guess)
        by_row = guess * self._apart + self._over_others(guess * residual)
        by_unit = np.bincount(
            self._unit, self._weight * (by_row - residual * self._over_others(guess))
        )
        # These allow for any noise, for rare outcomes that did not occur, and for dependent rows.
        by_rows = (float(leverage**2 @ each) for each in self._noises)
        variance = max(*by_rows, float(by_unit.var() * len(by_unit)))
        if min(variance, due) <= 0:
            return _Effect(0, 0, 0)
        explained = (agreement / due) ** 2 * float(guess**2 @ (self._others > 0))
        share = min(explained / float(residual @ residual), 1)
        return _Effect(agreement / math.sqrt(variance), math.sqrt(explained / len(guess)), share)


NOT_MARKOV = Check(
    "not-markov",
    Assumption.MARKOV,
    _not_markov,
    doubt="the state leaves out something that matters",
)
