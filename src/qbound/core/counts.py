"""What a set of logged rows says about each pair, and the model that it implies."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, offsets_of, ratio, sum_by
from qbound.core.mdp import Outcomes, SparseMDP
from qbound.core.pairs import CENSORED, END, Pairs


class Timing(NamedTuple):
    """For each entry, its rows' discounts γᵈ."""

    mean: Floats
    variance: Floats
    covariance: Floats  # with the reward
    ends: Floats  # the lowest and the highest, in two rows


class Weights(NamedTuple):
    """Sums of the rows' sampling weights."""

    total: Floats  # for each entry
    squares: Floats
    firsts: Floats  # for each state, over the episodes that begin in it


@dataclass(frozen=True, eq=False)
class Counts:
    """One entry for each pair and successor that occurred together, sorted by pair.

    `pairs` are those of the whole log, so a pair may have no rows here.
    """

    pairs: Pairs
    gamma: float  # the discount of a step; of the shortest, where they differ in length
    pair: Ints
    successor: Ints  # a state, END or CENSORED
    rows: Floats
    reward: Floats  # the mean of those rows
    reward_variance: Floats
    reward_ends: Floats  # the lowest and the highest, in two rows
    firsts: Floats  # for each state, the episodes that begin in it
    timing: Timing | None = None  # where the steps differ in length
    weights: Weights | None = None

    @cached_property
    def discount(self) -> Floats:
        """For each entry, the mean discount of what follows its rows."""
        return np.full(len(self.pair), self.gamma) if self.timing is None else self.timing.mean

    @cached_property
    def mass(self) -> Floats:
        """For each entry, the sum of its rows' sampling weights."""
        return self.rows if self.weights is None else self.weights.total

    def at_successor(self, values: Floats) -> Floats:
        """For each entry, its next state's value; 0 where the episode ended or that was lost."""
        return np.where(self.successor >= 0, values[self.successor.clip(0)], 0)

    def total(self, values: Floats | Mask) -> Floats:
        """For each pair, the sum over its rows of a quantity that has one value an entry."""
        return sum_by(self.pair, self.rows * values, len(self.pairs))

    def weighed(self, values: Floats | Mask | float = 1.0) -> Floats:
        """The same, with each row's sampling weight."""
        return sum_by(self.pair, self.mass * values, len(self.pairs))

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
        mass = self.weighed()
        return ratio(mass, self.pairs.total(mass)[self.pairs.state])

    @cached_property
    def evidence(self) -> Floats:
        """The rows of each pair whose next state or ending is known; at least 1.

        Of rows with unequal weights, it is Kish's effective number.
        """
        known = self.successor != CENSORED
        if self.weights is None:
            return np.maximum(self.total(known), 1)
        squares = sum_by(self.pair, self.weights.squares * known, len(self.pairs))
        return np.maximum(ratio(self.weighed(known) ** 2, squares), 1)

    @cached_property
    def recorded(self) -> Floats:
        """The rows of each pair that go on to a known state."""
        return self.total(self.successor >= 0)

    @cached_property
    def censoring_weight(self) -> Floats:
        """For each pair, how many continuing rows each one with a known next state stands for."""
        return ratio(self.weighed(self.successor != END), self.weighed(self.successor >= 0))

    @cached_property
    def onward_discount(self) -> Floats:
        """For each pair, the mean discount of the rows that go on."""
        going = self.successor != END
        return ratio(self.weighed(self.discount * going), self.weighed(going), self.gamma)

    @cached_property
    def unrecorded(self) -> Floats:
        """For each pair, the `model`'s chance of going on where none of its rows says where to."""
        if not (censored := self.successor == CENSORED).any():
            return np.zeros(len(self.pairs))
        lost = self.weighed(censored * self._lasting)
        return ratio(lost * (self.recorded == 0), self.weighed())

    def onward(self, values: Floats, unknown: float) -> Floats:
        """For each pair, the mean value of the next state, given that there is one."""
        ahead = self.weighed(self.at_successor(values))
        return ratio(ahead, self.weighed(self.successor >= 0), unknown)

    def variance(self, ahead: Floats, weight: Floats | float = 1.0) -> Floats:
        """For each entry, that of weight × r + γᵈ × `ahead` among its rows."""
        variance = weight**2 * self.reward_variance
        if self.timing is None:
            return variance
        timed = ahead * (ahead * self.timing.variance + 2 * weight * self.timing.covariance)
        return np.maximum(variance + timed, 0)

    def evened(self, ahead: Floats) -> "Counts":
        """With the spread of γᵈ × `ahead` within each entry counted as that of its rewards."""
        if (timing := self.timing) is None:
            return self
        ends = self.reward_ends + np.sort((timing.ends - timing.mean) * ahead, axis=0)
        even = Timing(timing.mean, 0 * ahead, 0 * ahead, np.tile(timing.mean, (2, 1)))
        return replace(self, reward_variance=self.variance(ahead), reward_ends=ends, timing=even)

    @cached_property
    def model(self) -> SparseMDP:
        """The empirical model. A discount below `gamma` is a chance of ending."""
        if self.timing is None:
            return self.moves
        outcomes, lent, kept = self._outcomes
        lost = self.weighed((self.successor == CENSORED) * self._lasting)
        of_lost = ratio(lost, self.weighed(self.successor == CENSORED))[self.pair]
        lasting = ((1 - lent) * self._lasting + lent * of_lost)[kept]
        ended = np.full_like(outcomes.successor, END)
        twice = Outcomes(
            2 * outcomes.offsets,
            np.column_stack([outcomes.successor, ended]).ravel(),
            (outcomes.probability[:, None] * np.column_stack([lasting, 1 - lasting])).ravel(),
            outcomes.reward.repeat(2),
            outcomes.reward_variance.repeat(2),
        )
        return replace(self.moves, outcomes=twice)

    @cached_property
    def moves(self) -> SparseMDP:
        """The same, however long each step lasts."""
        firsts = self.firsts if self.weights is None else self.weights.firsts
        return SparseMDP(self.pairs, self._outcomes[0], firsts / (firsts.sum() or 1), self.gamma)

    @cached_property
    def _lasting(self) -> Floats:
        return ratio(self.discount, np.array(self.gamma), 1.0).clip(max=1)

    @cached_property
    def _outcomes(self) -> tuple[Outcomes, Floats, Mask]:
        """With the share of each entry that stands for lost rows, and the entries that are kept.

        A row that went on to an unrecorded state keeps its reward, and goes where the pair's other
        continuing rows went. Dropping it would overstate the chance of ending.
        """
        size = len(self.pairs)
        lost, known = self.successor == CENSORED, self.successor >= 0
        if not lost.any():
            chance = self.mass / self.weighed()[self.pair]
            columns = self.successor, chance, self.reward, self.reward_variance
            return Outcomes(offsets_of(self.pair, size), *columns), np.zeros(len(lost)), ~lost
        kept = ~lost | (self.recorded[self.pair] == 0)
        mass = self.mass * np.where(known, self.censoring_weight[self.pair], 1)
        lent = (mass - self.mass) / mass
        lost_mean = sum_by(self.pair[lost], self.reward[lost], size)[self.pair]
        lost_variance = sum_by(self.pair[lost], self.reward_variance[lost], size)[self.pair]
        gap = lost_mean - self.reward
        variance = (1 - lent) * (self.reward_variance + lent * gap**2) + lent * lost_variance
        chance = mass / self.weighed()[self.pair]
        columns = self.successor, chance, self.reward + lent * gap, variance
        return Outcomes(offsets_of(self.pair[kept], size), *(c[kept] for c in columns)), lent, kept
