"""A second pass over the held-out rows, which sums their influence on each estimate by group.

The rows of one episode, cluster or block may depend on each other in any way. The groups do not,
so the spread of their sums measures the estimate's error without trusting the model.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, sum_by
from qbound.core.compiled import kernel
from qbound.core.log import EncodedLog, Part
from qbound.core.pairs import CENSORED, END
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.plug_in.value import PlugInValue
from qbound.splits.split import TRAINING, Split


class Influence(NamedTuple):
    """How a row moves one estimate: weight × (r + γV(s′)) + offset, each by the row's pair.

    A row with a lost next state goes on to its pair's mean one. A row with a known next state
    shifts that mean for the lost ones too, so its departure from the mean is stretched.
    """

    values: Floats  # γV, for each state
    onward: Floats  # γ × the mean V(s′)
    censoring_weight: Floats
    weight: Floats
    offset: Floats
    opening: Floats  # added where the row opens an episode

    @classmethod
    def on(cls, valuation: PlugInValue, estimand: Estimand) -> "Influence":
        """The influence function of the valuation's estimate."""
        counts, weight = valuation.chain.counts, valuation.weight
        offset, opening = -weight * valuation.centre, np.zeros(len(weight))
        if (starts := estimand.start_rows(counts)) is not None:
            of_start = (valuation.values[counts.pairs.state] - valuation.estimate) / starts.sum()
            (opening if estimand.start == "first" else offset)[:] += of_start
        ahead = counts.gamma * valuation.values, counts.gamma * valuation.onward
        return cls(*ahead, counts.censoring_weight, weight, offset, opening)

    @classmethod
    def tallying(cls, quantity: Floats, states: int) -> "Influence":
        """Every row adds its pair's `quantity`, whatever its outcome."""
        zeros = np.zeros(len(quantity))
        return cls(np.zeros(states), zeros, zeros, zeros, quantity, zeros)


def group_sums(
    rows: EncodedLog, split: Split, influences: Sequence[Influence], executor: Executor | None
) -> Floats:
    """Influences × groups: the sum over each group's rows."""
    parts = run_each(partial(_sum_part, split, influences), rows.parts, executor)
    return reduce(np.add, tracked("Testing", parts, len(rows.parts)))


def _sum_part(split: Split, influences: Sequence[Influence], part: Part) -> Floats:
    chunk = part()
    bounds, group = split.runs(chunk)
    opening, opened = split.openings(chunk)
    opening, opened = opening[opened != TRAINING], opened[opened != TRAINING]
    sums = np.array([sum_by(opened, each.opening[opening], split.size) for each in influences])
    for each, out in zip(influences, sums, strict=True):
        _add_rows(chunk.pair, chunk.reward, chunk.successor, bounds, group, each, out)
    return sums


@kernel
def _add_rows(
    pair: Ints,
    reward: Floats,
    successor: Ints,
    bounds: Ints,
    group: Ints,
    of: Influence,
    sums: Floats,
) -> None:
    values, onward, censoring_weight, weight, offset, _ = of
    for run in range(len(group)):
        if group[run] == TRAINING:
            continue
        total = 0.0
        for row in range(np.uint64(bounds[run]), np.uint64(bounds[run + 1])):
            p, after = np.uint32(pair[row]), successor[row]  # unsigned indices need no wrapping
            ahead = 0.0 if after == END else onward[p]
            if after != END and after != CENSORED:
                ahead += censoring_weight[p] * (values[np.uint32(after)] - ahead)
            total += weight[p] * (reward[row] + ahead) + offset[p]
        sums[group[run]] += total
