"""Sparse counts of what followed each pair, kept apart for the even and the odd sweeps."""

from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, ratio
from qbound.core.compiled import kernel
from qbound.core.mdp import Outcomes, SparseMDP
from qbound.planning.bellman import backup, targets
from qbound.simulators.sweeps import Samples

# The columns of OutcomeCounts.sums. Rewards are summed as differences from the first one seen, so a
# reward that never varies has a variance of exactly 0, however large it is. The last column is the
# largest of those differences, with its sign.
COLUMNS = ("even", "odd", "even_excess", "odd_excess", "squared_excess", "first_reward", "farthest")
COUNT, EXCESS, SQUARES, FIRST, FARTHEST = 0, 2, 4, 5, 6


class OutcomeCounts(NamedTuple):
    """One row for each successor seen. Those of pair p are offsets[p]:offsets[p + 1]."""

    offsets: Ints
    successor: Ints
    sums: Floats  # rows × COLUMNS

    @classmethod
    def empty(cls, pairs: int) -> "OutcomeCounts":
        """The counts of no sweeps."""
        return cls(
            np.zeros(pairs + 1, np.int64), np.empty(0, np.int32), np.empty((0, len(COLUMNS)))
        )

    def plus(self, samples: Samples, first: int, states: int) -> "OutcomeCounts":
        """These counts with further sweeps, of which the first has the number `first`."""
        offsets = _widened(self, samples.successor, states)
        size = offsets[-1]
        out = OutcomeCounts(offsets, np.empty(size, np.int32), np.zeros((size, len(COLUMNS))))
        _add(self, samples, first, states, out)
        return out

    def outcomes(self, sweeps: int) -> Outcomes:
        """The empirical outcomes after `sweeps` sweeps."""
        count = self.sums[:, COUNT] + self.sums[:, COUNT + 1]
        excess = (self.sums[:, EXCESS] + self.sums[:, EXCESS + 1]) / count
        variance = np.maximum(self.sums[:, SQUARES] / count - excess**2, 0)
        reward = self.sums[:, FIRST] + excess
        return Outcomes(self.offsets, self.successor, count / sweeps, reward, variance)

    def largest_miss(self, mdp: SparseMDP, values: Floats) -> Floats:
        """For each pair of the counted `mdp`, how far a sampled r + γV(s′) was from their mean.

        It looks at two rewards of each successor: the first, and the farthest from that. Any rare
        extreme is among them.
        """
        first = targets(mdp, values) - mdp.outcomes.spread(backup(mdp, values))
        first += self.sums[:, FIRST] - mdp.outcomes.reward
        misses = np.maximum(np.abs(first), np.abs(first + self.sums[:, FARTHEST]))
        return np.maximum.reduceat(misses, self.offsets[:-1])

    def half(self, parity: int, sweeps: int) -> Outcomes:
        """Those of the even (0) or the odd (1) sweeps alone, without their reward variances."""
        count = self.sums[:, COUNT + parity]
        reward = self.sums[:, FIRST] + ratio(self.sums[:, EXCESS + parity], count)
        probability = count / ((sweeps + 1 - parity) // 2)
        return Outcomes(self.offsets, self.successor, probability, reward, np.zeros(len(count)))


@kernel
def _widened(old: OutcomeCounts, successor: Ints, states: int) -> Ints:
    """The offsets once the new successors have rows too."""
    offsets = np.zeros(len(old.offsets), np.int64)
    seen_by = np.full(states + 1, -1)
    for pair in range(len(offsets) - 1):
        rows = old.offsets[pair + 1] - old.offsets[pair]
        for row in range(old.offsets[pair], old.offsets[pair + 1]):
            seen_by[old.successor[row] + 1] = pair
        for t in range(len(successor)):
            state = np.uint32(successor[t, pair] + 1)
            rows += seen_by[state] != pair
            seen_by[state] = pair
        offsets[pair + 1] = offsets[pair] + rows
    return offsets


@kernel
def _add(old: OutcomeCounts, samples: Samples, first: int, states: int, out: OutcomeCounts) -> None:
    row_of, sums = np.full(states + 1, -1), out.sums  # rows of earlier pairs are below `begin`
    for pair in range(len(old.offsets) - 1):
        begin = free = out.offsets[pair]
        for row in range(old.offsets[pair], old.offsets[pair + 1]):
            row_of[old.successor[row] + 1], out.successor[free] = free, old.successor[row]
            for column in range(sums.shape[1]):
                sums[free, column] = old.sums[row, column]
            free += 1
        for t in range(len(samples.successor)):
            state = np.uint32(samples.successor[t, pair] + 1)
            reward = samples.reward[min(t, len(samples.reward) - 1), pair]
            if row_of[state] < begin:
                row_of[state], out.successor[free], sums[free, FIRST] = free, state - 1, reward
                free += 1
            at, parity = np.uint64(row_of[state]), (first + t) & 1
            sums[at, COUNT + parity] += 1
            excess = reward - sums[at, FIRST]
            if excess != 0:
                sums[at, EXCESS + parity] += excess
                sums[at, SQUARES] += excess * excess
                if abs(excess) > abs(sums[at, FARTHEST]):
                    sums[at, FARTHEST] = excess
