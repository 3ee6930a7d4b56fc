"""The bias of a counted model's values, by a jackknife over folds of independent units.

A value is not linear in the chances of each transition. Where states persist, a pair whose rows
stayed a little too often gains more than one whose rows left too soon loses. Over many thin pairs
the noise averages out and this does not. A policy rests on fewer rows of each state than practice
does, so it is flattered more, and an action with no effect would seem to improve.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.counts import Counts
from qbound.core.pairs import CENSORED
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.plug_in.value import PlugInValue

FADE = 0.99  # of a fold's weight; without the rest a pair could lose its rows, or a loop its exit


def biases(
    valuations: Sequence[PlugInValue], folds: Sequence[Counts], estimand: Estimand
) -> Floats:
    """By how much each estimate is likely to be too high. The folds add up to their counts."""
    counts, shifts = valuations[0].chain.counts, np.zeros(len(valuations))
    for fold in folds:
        faded = _faded(counts, fold)
        start = estimand.start_weights(faded)
        shifts += [
            PlugInValue.of(faded, each.choice, start, each.unknown).estimate - each.estimate
            for each in valuations
        ]
    return shifts * (1 - 1 / len(folds)) / FADE**2


def _faded(counts: Counts, fold: Counts) -> Counts:
    """The counts, with the fold's rows weighing less."""
    at = _keys(counts).searchsorted(_keys(fold))
    rows, reward = counts.rows.copy(), counts.reward.copy()
    rows[at] -= FADE * fold.rows
    reward[at] -= FADE * fold.rows * (fold.reward - reward[at]) / rows[at]
    return replace(counts, rows=rows, reward=reward, firsts=counts.firsts - FADE * fold.firsts)


def _keys(counts: Counts) -> Ints:
    return counts.pair * (len(counts.pairs.states) - CENSORED) + counts.successor
