"""A finite Markov decision process in sparse form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from qbound.core.arrays import Floats, Ints, groups_of, sum_by
from qbound.core.pairs import Pairs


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

    def expect(self, values: Floats) -> Floats:
        """For each pair, the expectation of a quantity that has one value an outcome."""
        return sum_by(self.pair, self.probability * values, len(self.offsets) - 1)


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A decision problem whose transition probabilities and rewards are known."""

    pairs: Pairs
    outcomes: Outcomes
    start: Floats
    gamma: float

    @cached_property
    def mean_reward(self) -> Floats:
        """r(s, a)."""
        return self.outcomes.expect(self.outcomes.reward)

    @cached_property
    def transitions(self) -> sp.csr_array:
        """P as a pairs × states matrix. A row falls short of 1 by the chance of ending."""
        outcomes = self.outcomes
        goes_on = outcomes.successor >= 0
        entries = outcomes.probability[goes_on], outcomes.successor[goes_on]
        offsets = np.concatenate([[0], np.cumsum(goes_on)])[outcomes.offsets]
        return sp.csr_array((*entries, offsets), shape=(len(self.pairs), len(self.pairs.states)))
