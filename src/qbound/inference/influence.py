"""A second pass over the held-out rows, which sums their influence on each estimate by group.

The rows of one episode, cluster or block may depend on each other in any way. The groups do not,
so the spread of their sums measures the estimate's error without trusting the model.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, sum_by
from qbound.core.compiled import kernel
from qbound.core.log import Chunk, Part, Rows
from qbound.core.pairs import END, LOST
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.inference.setting import Setting
from qbound.inference.split import TRAINING, Split
from qbound.inference.valuation import Valuation


class Influence(NamedTuple):
    """How a row moves one estimate, as plain arrays. All but `values` have one entry a pair."""

    gamma: float
    values: Floats
    q: Floats
    onward: Floats
    stretch: Floats
    weight: Floats
    of_any_row: Floats  # whatever its outcome
    of_first_row: Floats  # in addition, where the row opens an episode

    @classmethod
    def on(cls, valuation: Valuation, setting: Setting) -> "Influence":
        """The influence function of the valuation's estimate."""
        counts, v = valuation.chain.counts, valuation
        of_any_row, of_first_row = v.weight * (v.q - v.centre), np.zeros(len(v.q))
        if (starts := setting.start_rows(counts)) is not None:
            of_start = (v.values[counts.pairs.state] - v.estimate) / starts.sum()
            (of_first_row if setting.start == "first" else of_any_row)[:] += of_start
        arrays = v.values, v.q, v.onward, counts.stretch, v.weight, of_any_row, of_first_row
        return cls(counts.gamma, *arrays)


class Observed(NamedTuple):
    """What the pass found."""

    sums: Floats  # estimates × groups
    surprise: Floats  # estimates × 2: the lowest and highest r + γV(s′) − Q(s, a)
    rewards: Floats  # the lowest and highest
    mass: Floats  # quantities × groups: the sums of further per-pair quantities


def observe(
    rows: Rows,
    split: Split,
    influences: Sequence[Influence],
    masses: Sequence[Floats],
    executor: Executor | None,
) -> Observed:
    """Sum each influence, and each of `masses`, over the held-out rows of every group."""
    parts = run_each(partial(_observe_part, split, influences, masses), rows.parts, executor)
    total, *_ = found = [next(parts)]
    for part in tracked("Testing", parts, len(rows.parts) - len(found)):
        total = Observed(
            total.sums + part.sums,
            _widest(total.surprise, part.surprise),
            _widest(total.rewards, part.rewards),
            total.mass + part.mass,
        )
    return total


def _widest(one: Floats, other: Floats) -> Floats:
    return np.where([True, False], np.minimum(one, other), np.maximum(one, other))


def _observe_part(
    split: Split, influences: Sequence[Influence], masses: Sequence[Floats], part: Part
) -> Observed:
    chunk = part()
    bounds, group = split.runs(chunk)
    openers = chunk.bounds[int(chunk.first_step > 0) : -1]
    opened = group[bounds.searchsorted(openers, "right") - 1]
    opening, opened = chunk.pair[openers[opened != TRAINING]], opened[opened != TRAINING]
    sums = np.array([sum_by(opened, each.of_first_row[opening], split.size) for each in influences])
    ranges = np.array(
        [
            _add_rows(chunk.pair, chunk.reward, chunk.successor, bounds, group, each, out)
            for each, out in zip(influences, sums, strict=True)
        ]
    )
    return Observed(sums, ranges[:, :2], ranges[0, 2:], _masses(chunk, split, masses))


def _masses(chunk: Chunk, split: Split, masses: Sequence[Floats]) -> Floats:
    if not masses:
        return np.zeros((0, split.size))
    group = split.groups(chunk)
    pair, group = chunk.pair[group != TRAINING], group[group != TRAINING]
    return np.array([sum_by(group, mass[pair], split.size) for mass in masses])


@kernel
def _add_rows(
    pair: Ints,
    reward: Floats,
    successor: Ints,
    bounds: Ints,
    group: Ints,
    of: Influence,
    sums: Floats,
) -> tuple[float, float, float, float]:
    """A row with a lost next state goes on to its pair's mean one. A row with a known next state
    shifts that mean for the lost ones too, so its departure from the mean is stretched."""
    lowest, highest, least, most = 0.0, 0.0, np.inf, -np.inf
    for run in range(len(group)):
        if group[run] == TRAINING:
            continue
        total = 0.0
        for row in range(bounds[run], bounds[run + 1]):
            p, after = pair[row], successor[row]
            ahead = 0.0 if after == END else of.onward[p]
            departure = 0.0 if after in (END, LOST) else of.gamma * (of.values[after] - ahead)
            surprise = reward[row] + of.gamma * ahead + departure - of.q[p]
            total += of.weight[p] * (surprise + (of.stretch[p] - 1) * departure) + of.of_any_row[p]
            lowest, highest = min(lowest, surprise), max(highest, surprise)
            least, most = min(least, reward[row]), max(most, reward[row])
        sums[group[run]] += total
    return lowest, highest, least, most
