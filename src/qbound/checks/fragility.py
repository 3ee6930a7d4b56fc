"""What a gain takes on trust, where the tested rows give reason to mention it."""

import math
from collections.abc import Iterator

import numpy as np

from qbound.core.arrays import centred, ratio
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.core.pairs import CENSORED, END
from qbound.core.text import plural
from qbound.evaluation.plug_in.comparison import Comparison

REAL = 3.5  # standard errors
LEAST_VARIANCE = 2.5  # of a count, for a normal test of it
NOTABLE_BIAS = 0.2  # of the interval's width


def fragility(comparison: Comparison, gain: Interval) -> Iterator[Caveat]:
    """None of these changes the verdict."""
    yield from _biased_estimate(comparison, gain)
    yield from _uneven_dropout(comparison)
    if not gain.lower <= 0 <= gain.upper:
        yield from _unseen_transition(comparison, gain)


def _biased_estimate(comparison: Comparison, gain: Interval) -> Iterator[Caveat]:
    bias = comparison.bias(comparison.gain)
    if gain.upper > gain.lower and abs(bias) > NOTABLE_BIAS * (gain.upper - gain.lower):
        yield Caveat(
            "biased-estimate",
            f"The gain's estimate is likely to be too {'high' if bias > 0 else 'low'}, because it "
            "rests on pairs with few tested rows. The interval allows for that, so go by the "
            "interval. Fewer states or more episodes would help.",
        )


def _uneven_dropout(comparison: Comparison) -> Iterator[Caveat]:
    """Whether, state by state, recording stops more often after one side's actions."""
    counts, pairs = comparison.counts, comparison.counts.pairs
    lost, going_on = (
        counts.total(counts.successor == CENSORED),
        counts.total(counts.successor != END),
    )
    rate = ratio(pairs.total(lost), pairs.total(going_on))[pairs.state]
    favoured = centred(pairs.state, np.where(comparison.gain.weight > 0, 1.0, 0.0), going_on)
    excess, variance = favoured @ lost, favoured**2 @ (going_on * rate * (1 - rate))
    if variance >= LEAST_VARIANCE and abs(excess) > REAL * math.sqrt(variance):
        yield Caveat(
            "uneven-dropout",
            f"Episodes are cut off {'more' if excess > 0 else 'less'} often after the policy's "
            "actions than after others in the same state. The intervals assume that those went on "
            "like the rest. If dropping out is itself an outcome, log it as a termination with its "
            "reward, or give next_state.",
        )


def _unseen_transition(comparison: Comparison, gain: Interval) -> Iterator[Caveat]:
    """Whether one pair could undo the gain, by a move that is too rare for its rows to exclude."""
    counts, side = comparison.counts, -np.sign(gain.estimate)
    chance = np.minimum(-math.log(1 - gain.level) / counts.evidence, 1)  # the rule of three
    seen = np.flatnonzero(counts.state_visits > 0)
    threats = []
    for sign, each in comparison.gain.terms:
        state = seen[np.argmax(side * sign * each.values[seen])]
        jump = counts.gamma * each.values[state] - (each.q - counts.model.mean_reward)
        share = (sign * comparison.gain.weight).clip(0) * counts.visits
        shift = side * sign * jump * share * chance
        threats.append((shift.max(), int(shift.argmax()), int(state)))
    shift, pair, state = max(threats)
    if shift >= abs(gain.estimate):
        yield Caveat(
            "unseen-transition",
            f"The verdict takes it that {counts.pairs.describe(pair)} does not lead to "
            f"{counts.pairs.states.describe(state)} more often than in its "
            f"{plural(int(counts.visits[pair]), 'tested row')}. An extra chance of "
            f"{float(f'{100 * chance[pair]:.2g}'):g}%, which the log cannot exclude, would undo "
            "the difference. If that move is possible, log more of this decision first.",
        )
