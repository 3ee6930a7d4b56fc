"""What can follow each state-action pair of a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats, Ints, groups_of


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
        totals = np.zeros(len(self.offsets) - 1)
        filled = self.offsets[:-1] < self.offsets[1:]
        totals[filled] = np.add.reduceat(values, self.offsets[:-1][filled])
        return totals

    def expect(self, values: Floats) -> Floats:
        """For each pair, the expectation of a quantity that has one value an outcome."""
        return self.total(self.probability * values)

    def spread(self, values: Floats) -> Floats:
        """For each outcome, the value of its pair."""
        return np.repeat(values, np.diff(self.offsets))
