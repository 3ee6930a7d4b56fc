"""A finite Markov decision process in sparse form."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from qbound.core.arrays import Floats, Ints, Mask, groups_of, offsets_of
from qbound.core.compiled import kernel
from qbound.core.errors import Caveat, InputError
from qbound.core.pairs import END, Pairs
from qbound.core.text import plural


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What can follow each pair. Those of pair p are offsets[p]:offsets[p + 1].

    A negative successor has no future. `reward` and `reward_variance` are the mean and variance of
    the reward given that outcome. In a timed model each has a `duration`, and its reward counts at
    the start of it.
    """

    offsets: Ints
    successor: Ints
    probability: Floats
    reward: Floats
    reward_variance: Floats
    duration: Floats | None = None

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

    def taken(self, places: Ints) -> "Outcomes":
        """The outcomes at these places, which are in order and may repeat."""
        return Outcomes(
            offsets_of(self.pair[places], len(self.offsets) - 1),
            self.successor[places],
            self.probability[places],
            self.reward[places],
            self.reward_variance[places],
            None if self.duration is None else self.duration[places],
        )


@dataclass(frozen=True, eq=False, repr=False)
class SparseMDP:
    """A model's pairs, what follows each, where it starts and its discount a unit of time."""

    pairs: Pairs
    outcomes: Outcomes
    start: Floats
    gamma: float
    caveats: tuple[Caveat, ...] = ()  # doubts about its source, which every result on it repeats

    def __post_init__(self) -> None:
        check_discount(self.gamma, self.timed)

    @property
    def timed(self) -> bool:
        """Whether its steps have durations of their own."""
        return self.outcomes.duration is not None

    @cached_property
    def mean_duration(self) -> Floats:
        """τ(s, a), which is 1 unless the model is timed."""
        duration = self.outcomes.duration
        return np.ones(len(self.pairs)) if duration is None else self.outcomes.expect(duration)

    @cached_property
    def untimed(self) -> "SparseMDP":
        """The model with the same discounted values and one discount, that of the shortest step.

        What a longer step is discounted by beyond that becomes a chance of ending.
        """
        if (duration := self.outcomes.duration) is None:
            return self
        shortest = float(duration.min())
        ends = -np.expm1((duration - shortest) * np.log(self.gamma))
        shares = np.column_stack([self.gamma ** (duration - shortest), ends])
        place, ended = np.nonzero(shares)
        outcomes = self.outcomes.taken(place)
        successor = np.where(ended, END, outcomes.successor)
        probability = outcomes.probability * shares[place, ended]
        outcomes = replace(outcomes, successor=successor, probability=probability, duration=None)
        return replace(self, outcomes=outcomes, gamma=self.gamma**shortest)

    @cached_property
    def mean_reward(self) -> Floats:
        """r(s, a)."""
        return self.outcomes.expect(self.outcomes.reward)

    @cached_property
    def transitions(self) -> sp.csr_array:
        """P as a pairs × states matrix. A row falls short of 1 by the chance of ending.

        An outcome that lasts d is weighted by γ^(d − 1), so that γP discounts it by γ^d.
        """
        outcomes, weight = self.outcomes, self.outcomes.probability
        if outcomes.duration is not None:
            weight = weight * self.gamma ** (outcomes.duration - 1)
        goes_on = outcomes.successor >= 0
        entries = weight[goes_on], outcomes.successor[goes_on]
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


def check_discount(gamma: float, timed: bool) -> None:
    """Refuse durations where nothing after a step counts."""
    if timed and gamma == 0:
        raise InputError(
            "At gamma=0 a step's duration counts for nothing. Give the discount for one unit of "
            "time, or leave the duration out.",
            "gamma=0",
        )


@kernel
def _weighted_sums(offsets: Ints, weights: Floats, values: Floats) -> Floats:
    sums = np.empty(len(offsets) - 1)
    for group in range(len(sums)):
        total = 0.0
        for i in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            total += weights[i] * values[i]
        sums[group] = total
    return sums
