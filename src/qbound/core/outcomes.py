"""What can follow each state-action pair of a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, groups_of
from qbound.core.compiled import kernel


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What can follow each pair. Those of pair p are offsets[p]:offsets[p + 1].

    A negative successor has no future. `reward` and `reward_variance` are the mean and variance of
    the reward given that outcome.
    """

    offsets: Ints
    successor: Ints
    probability: Floats
    reward: Floats
    reward_variance: Floats

    @cached_property
    def pair(self) -> Ints:
        """The pair that each outcome follows."""
        return groups_of(self.offsets)

    def total(self, values: Floats) -> Floats:
        """For each pair, the sum of a quantity that has one value an outcome."""
        return _weighted_sums(self.offsets, np.ones(len(values)), np.asarray(values, np.float64))

    def expect(self, values: Floats | Mask) -> Floats:
        """For each pair, the expectation of a quantity that has one value an outcome."""
        return _weighted_sums(self.offsets, self.probability, np.asarray(values, np.float64))

    def spread(self, values: Floats) -> Floats:
        """For each outcome, the value of its pair."""
        return np.repeat(values, np.diff(self.offsets))


@kernel
def _weighted_sums(offsets: Ints, weights: Floats, values: Floats) -> Floats:
    sums = np.empty(len(offsets) - 1)
    for group in range(len(sums)):
        total = 0.0
        for i in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            total += weights[i] * values[i]
        sums[group] = total
    return sums
