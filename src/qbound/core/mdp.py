"""A finite Markov decision process in sparse form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from qbound.core.arrays import Floats, Ints, Mask, groups_of
from qbound.core.compiled import kernel
from qbound.core.errors import Caveat
from qbound.core.pairs import Pairs
from qbound.core.text import plural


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


@dataclass(frozen=True, eq=False, repr=False)
class SparseMDP:
    """A model's pairs, what follows each, where it starts and its discount."""

    pairs: Pairs
    outcomes: Outcomes
    start: Floats
    gamma: float
    caveats: tuple[Caveat, ...] = ()  # doubts about its source, which every result on it repeats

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
        offsets = outcomes.offsets - np.searchsorted(np.flatnonzero(~goes_on), outcomes.offsets)
        return sp.csr_array((*entries, offsets), shape=(len(self.pairs), len(self.pairs.states)))

    @cached_property
    def terminal(self) -> Mask:
        """The states with nothing to decide: any action that they have ends at once, unpaid."""
        matters = (np.diff(self.transitions.indptr) > 0) | (self.mean_reward != 0)
        return self.pairs.total(matters) < 1

    def __repr__(self) -> str:
        states, pairs = plural(len(self.pairs.states), "state"), plural(len(self.pairs), "pair")
        return f"MDP({states}, {pairs}, gamma={self.gamma:g})"


@kernel
def _weighted_sums(offsets: Ints, weights: Floats, values: Floats) -> Floats:
    sums = np.empty(len(offsets) - 1)
    for group in range(len(sums)):
        total = 0.0
        for i in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            total += weights[i] * values[i]
        sums[group] = total
    return sums
