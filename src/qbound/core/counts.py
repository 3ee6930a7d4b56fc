"""What a set of logged rows says about each pair, and the model that it implies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, offsets_of, ratio, sum_by
from qbound.core.mdp import Outcomes, SparseMDP
from qbound.core.pairs import CENSORED, END, Pairs


@dataclass(frozen=True, eq=False)
class Counts:
    """One entry for each pair and successor that occurred together, sorted by pair.

    `pairs` are those of the whole log, so a pair may have no rows here.
    """

    pairs: Pairs
    gamma: float
    pair: Ints
    successor: Ints  # a state, END or CENSORED
    rows: Floats
    reward: Floats  # the mean of those rows
    reward_variance: Floats
    reward_ends: Floats  # the lowest and the highest, in two rows
    firsts: Floats  # for each state, the episodes that begin in it

    def at_successor(self, values: Floats) -> Floats:
        """For each entry, its next state's value; 0 where the episode ended or that was lost."""
        return np.where(self.successor >= 0, values[self.successor.clip(0)], 0)

    def total(self, values: Floats | Mask) -> Floats:
        """For each pair, the sum over its rows of a quantity that has one value an entry."""
        return sum_by(self.pair, self.rows * values, len(self.pairs))

    @cached_property
    def visits(self) -> Floats:
        """n(s, a)."""
        return sum_by(self.pair, self.rows, len(self.pairs))

    @cached_property
    def state_visits(self) -> Floats:
        """n(s)."""
        return self.pairs.total(self.visits)

    @cached_property
    def behaviour(self) -> Floats:
        """n(s, a) / n(s): current practice, as logged."""
        return ratio(self.visits, self.state_visits[self.pairs.state])

    @cached_property
    def evidence(self) -> Floats:
        """The rows of each pair whose next state or ending is known; at least 1."""
        return np.maximum(self.total(self.successor != CENSORED), 1)

    @cached_property
    def recorded(self) -> Floats:
        """The rows of each pair that go on to a known state."""
        return self.total(self.successor >= 0)

    @cached_property
    def censoring_weight(self) -> Floats:
        """For each pair, how many continuing rows each one with a known next state stands for."""
        return ratio(self.total(self.successor != END), self.recorded)

    @cached_property
    def unrecorded(self) -> Floats:
        """For each pair, the chance of going on where none of its rows says where to."""
        return ratio(self.total(self.successor == CENSORED) * (self.recorded == 0), self.visits)

    @cached_property
    def model(self) -> SparseMDP:
        """The empirical model.

        A row that went on to an unrecorded state keeps its reward, and goes where the pair's other
        continuing rows went. Dropping it would overstate the chance of ending.
        """
        size = len(self.pairs)
        lost, known = self.successor == CENSORED, self.successor >= 0
        shared = lost & (self.recorded[self.pair] > 0)
        rows = self.rows * np.where(known, self.censoring_weight[self.pair], 1)
        lent = (rows - self.rows) / rows  # the share of an entry that stands for lost rows
        lost_mean = sum_by(self.pair[lost], self.reward[lost], size)[self.pair]
        lost_variance = sum_by(self.pair[lost], self.reward_variance[lost], size)[self.pair]
        gap = lost_mean - self.reward
        variance = (1 - lent) * (self.reward_variance + lent * gap**2) + lent * lost_variance
        columns = self.successor, rows / self.visits[self.pair], self.reward + lent * gap, variance
        outcomes = Outcomes(offsets_of(self.pair[~shared], size), *(c[~shared] for c in columns))
        return SparseMDP(self.pairs, outcomes, self.firsts / max(self.firsts.sum(), 1), self.gamma)
