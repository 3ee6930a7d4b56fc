"""Is the state enough? If it is, nothing in the past predicts r + γV(s′) once (s, a) is known.

Half of the rows learn a prediction from the previous state, the previous action or the step, both
overall and pair by pair. The other half test it, so that overfitting cannot raise an alarm.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, ratio, sum_by
from qbound.core.errors import Caveat
from qbound.core.pairs import END, Pairs
from qbound.inference.held_out import Comparison
from qbound.inference.sample import Sample
from qbound.inference.valuation import horizon

REAL = 3.5  # standard errors; six such one-sided tests raise a false alarm in about 0.14% of logs
LARGE = 0.01  # the share of the residual's variance that matters whatever the gain
PRIOR_ROWS = 10  # a prediction from this many rows is halved
FEWEST_ENDINGS = 10

_ADVICE = {
    "the previous state": "Add what is remembered, such as the previous state, to the state.",
    "the previous action": "Add the previous action to the state.",
    "the step": "Add the step or the time to the state, in bins if it has many values.",
}


class _Effect(NamedTuple):
    score: float  # in standard errors
    size: float  # the root mean square of the prediction
    share: float  # of the residual's variance


def check_markov(sample: Sample, comparison: Comparison) -> Caveat | None:
    """A warning if the past has an effect that is real, and large enough to matter."""
    counts = comparison.counts
    if counts.gamma == 0 or not sample.step.any():
        return None
    if length := _fixed_length(sample):
        return Caveat(
            "not-markov",
            f"Episodes terminate after exactly {length:,} steps, but the state does not say how "
            "many are left, so the values may be wrong. Add the step to the state or, if the "
            "process went on unrecorded, mark those endings as truncated.",
        )
    targets = sample.targets(comparison.policy)
    harmless = abs(comparison.gain.estimate) / 2 / horizon(counts) or math.inf
    found = [
        (effect, name)
        for name, effect in _effects(sample, counts.pairs, targets)
        if effect.score > REAL and (effect.share >= LARGE or effect.size >= harmless)
    ]
    if not found:
        return None
    effect, name = max(found)
    return Caveat(
        "not-markov",
        f"The state is not enough: {name} still predicts what follows a decision "
        f"({effect.share:.1%} of its variance), so the values may be wrong. {_ADVICE[name]}",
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


def _effects(sample: Sample, pairs: Pairs, targets: Floats) -> Iterator[tuple[str, _Effect]]:
    previous = np.roll(sample.pair, 1)
    pasts = {
        "the previous state": np.where(sample.step > 0, pairs.state[previous] + 1, 0),
        "the previous action": np.where(sample.step > 0, pairs.action[previous] + 1, 0),
        "the step": _bands(sample.step),
    }
    learning = np.arange(len(targets)) // max(len(targets) // 40, 1) % 2 == 0
    test = _CrossTest(sample.pair, targets, learning)
    for name, past in pasts.items():
        yield name, test.effect(past)
        yield name, test.effect(sample.pair.astype(np.int64) * (past.max() + 1) + past)


def _bands(step: Ints) -> Ints:
    """Up to a dozen ranges of steps that hold about as many rows each."""
    rows = np.bincount(step)
    return ((np.cumsum(rows) - rows) * 12 // len(step))[step]


class _CrossTest:
    """Tests whether a label of each row predicts its target, beyond what its pair does."""

    def __init__(self, pair: Ints, targets: Floats, learning: Mask) -> None:
        self._learning = learning
        self._pair = pair[~learning]
        self._rows = np.bincount(self._pair)
        self._learnt = _within(pair[learning], targets[learning])
        self._residual = _within(self._pair, targets[~learning])
        self._variance = ratio(np.bincount(self._pair, self._residual**2), self._rows - 1)
        self._negligible = 1e-18 * float(targets @ targets)

    def effect(self, label: Ints) -> _Effect:
        if label.max() > 8 * len(label):
            label = np.unique(label, return_inverse=True)[1]
        known, size = label[self._learning], label.max() + 1
        mean = sum_by(known, self._learnt, size) / (np.bincount(known, minlength=size) + PRIOR_ROWS)
        guess, residual = _within(self._pair, mean[label[~self._learning]]), self._residual
        if guess @ guess <= self._negligible or residual @ residual <= self._negligible:
            return _Effect(0, 0, 0)
        agreement = float(guess @ residual)
        # The first variance allows for any noise; the second for rare outcomes that did not occur.
        variance = max(guess**2 @ residual**2, guess**2 @ self._variance[self._pair], 1e-300)
        explained = agreement**2 / float(guess @ guess)
        size_ = math.sqrt(explained / len(guess))
        return _Effect(agreement / math.sqrt(variance), size_, explained / (residual @ residual))


def _within(pair: Ints, values: Floats) -> Floats:
    """The values less their pair's mean."""
    return values - ratio(np.bincount(pair, values), np.bincount(pair))[pair]
