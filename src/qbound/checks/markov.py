"""Is the state enough? If it is, nothing in the past predicts r + γV(s′) once (s, a) is known.

Half of the rows learn a prediction from the previous state, the previous action or the step, both
overall and pair by pair. The other half test it, so that overfitting cannot raise an alarm.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qbound.checks.check import Check, Evidence, Sample
from qbound.core.arrays import Floats, Ints, centred, ratio, sum_by
from qbound.core.pairs import END, Pairs
from qbound.evaluation.estimator import Assumption
from qbound.evaluation.plug_in.value import effective_horizon

REAL_EFFECT = (
    3.5  # standard errors; six such one-sided tests raise a false alarm in about 0.14% of logs
)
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
    targets = sample.targets(comparison.policy)
    harmless = abs(comparison.gain.estimate) / 2 / effective_horizon(counts) or math.inf
    pasts = _pasts(sample, counts.pairs)
    test = _CrossTest(sample, targets)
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


class _CrossTest:
    """Tests whether a label of each row predicts its target, beyond what its pair does."""

    def __init__(self, sample: Sample, targets: Floats) -> None:
        pair = sample.pair
        block = np.arange(len(pair)) * BLOCKS // len(pair)
        learning = block % 2 == 0
        self._all_pairs = pair.astype(np.int64)
        self._learning = learning
        self._pair = pair[~learning]
        self._rows = np.bincount(self._pair)
        self._learnt = centred(pair[learning], targets[learning])
        # A spell is a pair's rows in one episode and block. One alone can test nothing.
        spell = (sample.episode + block)[~learning] * len(self._rows) + self._pair
        spells, self._spell, sizes = np.unique(spell, return_inverse=True, return_counts=True)
        others = self._rows[spells % len(self._rows)] - sizes
        self._residual = centred(self._pair, targets[~learning]) * (others > 0)[self._spell]
        self._variance = ratio(np.bincount(self._pair, self._residual**2), self._rows - 1)
        self._pull = ratio(np.bincount(self._spell, self._residual), others)
        self._negligible = 1e-18 * float(targets @ targets)

    def real_effects(self, past: Ints) -> list[_Effect]:
        """Of the effect overall and the effects pair by pair, those that are beyond chance."""
        effects = map(self._effect, (past, self._all_pairs * (past.max() + 1) + past))
        return [effect for effect in effects if effect.score > REAL_EFFECT]

    def _effect(self, label: Ints) -> _Effect:
        if label.max() > 8 * len(label):
            label = np.unique(label, return_inverse=True)[1]
        known, size = label[self._learning], label.max() + 1
        mean = sum_by(known, self._learnt, size) / (np.bincount(known, minlength=size) + PRIOR_ROWS)
        guess, residual = centred(self._pair, mean[label[~self._learning]]), self._residual
        if guess @ guess <= self._negligible or residual @ residual <= self._negligible:
            return _Effect(0, 0, 0)
        # A pair's means depend on how long its episodes lasted, which would make late steps look
        # worse (Nickell's bias). The second term takes out each spell's pull on those means.
        agreement = float(guess @ residual + np.bincount(self._spell, guess) @ self._pull)
        # The first variance allows for any noise; the second for rare outcomes that did not occur.
        variance = max(float(guess**2 @ each) for each in (residual**2, self._variance[self._pair]))
        explained = agreement**2 / float(guess @ guess)
        score = agreement / math.sqrt(variance) if variance else 0.0
        return _Effect(
            score, math.sqrt(explained / len(guess)), explained / float(residual @ residual)
        )


NOT_MARKOV = Check(
    "not-markov",
    Assumption.MARKOV,
    _not_markov,
    doubt="the state leaves out something that matters",
    needs_holdout=False,
)
