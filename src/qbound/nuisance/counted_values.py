"""What a policy is worth in the counted model, V = (I − γP̂)⁻¹ r̂, and where that has no rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from qbound.core.arrays import Floats, Mask, ratio
from qbound.core.counts import Counts
from qbound.core.pairs import CENSORED, END, PairPolicy
from qbound.planning.bellman import backup
from qbound.planning.chain import TOLERANCE, Resolvent, closed_classes, policy_step, trapped

NEARLY_EXACT = 1e-10  # a tolerance for values that only steer a choice, or measure a bias


def behaviour_policy(counts: Counts) -> PairPolicy:
    """The policy that abstains everywhere."""
    states = len(counts.pairs.states)
    return PairPolicy(np.zeros(len(counts.pairs)), np.zeros(states), np.zeros(states, np.bool_))


def or_behaviour(counts: Counts, probability: Floats) -> Floats:
    """These chances of each pair, with the logged ones in the states that have none."""
    decided = counts.pairs.total(probability != 0) > 0
    return np.where(decided[counts.pairs.state], probability, counts.behaviour)


def typical_return(counts: Counts) -> float:
    """The mean reward times the mean horizon: a stand-in where the rows give no value."""
    return float(counts.mass @ counts.reward / counts.mass.sum() * effective_horizon(counts))


def effective_horizon(counts: Counts) -> float:
    """1 / (1 − γ × the share of rows that go on): the discounted length of an episode."""
    going_on = counts.mass @ (counts.discount * (counts.successor != END)) / counts.mass.sum()
    return float(1 / (1 - going_on) if going_on < 1 - 1e-12 else counts.rows.sum())


class Chain:
    """The empirical model under fixed chances of each pair.

    Whatever leaves the rows behind is worth `unknown`: the chance that a state's pairs fall short
    of 1, a next state that went unrecorded, and at γ = 1 a state from which no row leads to an end.
    """

    def __init__(self, counts: Counts, taken: Floats, tolerance: float = TOLERANCE) -> None:
        step = policy_step(counts.model, taken)
        self.counts = counts
        self.endless: Mask = trapped(step) if counts.gamma == 1 else np.zeros(step.shape[0], bool)
        if self.endless.any():
            step = sp.csr_array(sp.diags_array(1.0 - self.endless) @ step)
        self.taken: Floats = taken * ~self.endless[counts.pairs.state]
        self.step: sp.csr_array = step  # P_π
        self.resolvent = Resolvent(step, counts.gamma, tolerance)

    @classmethod
    def under(cls, counts: Counts, choice: PairPolicy, tolerance: float = TOLERANCE) -> "Chain":
        """That of a policy, with current practice where it abstains."""
        decided = choice.decided[counts.pairs.state]
        taken = np.where(decided, choice.probability * (counts.visits > 0), counts.behaviour)
        return cls(counts, taken, tolerance)

    @cached_property
    def unlogged(self) -> Floats:
        """For each state, the chance of an action that has no rows."""
        missing = 1 - self.counts.pairs.total(self.taken)
        return np.where(missing > 1e-9, missing, 0)

    @cached_property
    def unsupported_mass(self) -> Floats:
        """For each state, the discounted chance of leaving the rows behind in one step."""
        counts = self.counts
        return self.unlogged + counts.gamma * counts.pairs.total(self.taken * counts.unrecorded)

    @cached_property
    def loop_rows(self) -> Floats:
        """For each state in a loop with no exit, the rows that show that loop; else infinite."""
        timed = self.counts.timing is not None
        loop, closed = closed_classes(
            policy_step(self.counts.moves, self.taken) if timed else self.step
        )
        rows = np.bincount(loop, self.counts.pairs.total(self.counts.evidence * (self.taken > 0)))
        return np.where(closed, rows[loop], np.inf)

    def values(
        self, unknown: float, bonus: Floats | float = 0.0, guess: Floats | None = None
    ) -> Floats:
        """V, with `bonus` added to each state's reward."""
        reward = self.counts.pairs.total(self.taken * self.counts.model.mean_reward)
        return self.resolvent.values(
            reward + self.unsupported_mass * unknown + bonus * ~self.endless, guess
        )

    def occupancy(self, start: Floats) -> Floats:
        """The expected discounted visits to each state; exactly 0 where they are rounding error."""
        visits = self.resolvent.occupancy(start)
        return np.where(visits > 1e-11 * visits.max(), visits, 0)


def action_values(counts: Counts, values: Floats, unknown: float) -> Floats:
    """Q(s, a) = r(s, a) + γ E V(s′) in the empirical model; 0 for a pair without rows."""
    return backup(counts.model, values) + counts.gamma * counts.unrecorded * unknown


@dataclass(frozen=True, eq=False)
class PlugInValue:
    """A policy's value on some counts, and how each row moves it.

    A row moves the estimate by weight(s, a) × (r + γV(s′) − centre(s, a)). Where the policy
    decides, the weight is occupancy(s, a) / n(s, a) and the centre is Q(s, a). Where it abstains,
    the logged frequencies are estimates too: the weight is occupancy(s) / n(s), the centre V(s).
    """

    choice: PairPolicy
    chain: Chain
    start: Floats
    occupancy: Floats
    unknown: float

    @classmethod
    def of(cls, counts: Counts, choice: PairPolicy, start: Floats, unknown: float) -> "PlugInValue":
        """Evaluate `choice` from the distribution `start`."""
        chain = Chain.under(counts, choice)
        return cls(choice, chain, start, chain.occupancy(start), unknown)

    def assuming(self, unknown: float) -> "PlugInValue":
        """The same, with another value for whatever has no rows."""
        return replace(self, unknown=unknown) if self.unsupported else self

    @cached_property
    def values(self) -> Floats:
        """V(s)."""
        return self.chain.values(self.unknown)

    @cached_property
    def q(self) -> Floats:
        """Q(s, a)."""
        return action_values(self.chain.counts, self.values, self.unknown)

    @cached_property
    def estimate(self) -> float:
        """The value from the start."""
        return float(self.start @ self.values)

    @cached_property
    def weight(self) -> Floats:
        """For each pair."""
        counts = self.chain.counts
        return ratio(self.occupancy[counts.pairs.state] * self.chain.taken, counts.visits)

    @cached_property
    def centre(self) -> Floats:
        """For each pair."""
        state = self.chain.counts.pairs.state
        return np.where(self.choice.decided[state], self.q, self.values[state])

    @cached_property
    def onward(self) -> Floats:
        """For each pair, the mean value of the next state, given that there is one."""
        return self.chain.counts.onward(self.values, self.unknown)

    @cached_property
    def ahead(self) -> Floats:
        """For each entry of the counts, the value of what follows. A lost state has that mean."""
        counts = self.chain.counts
        lost = counts.successor == CENSORED
        return np.where(lost, self.onward[counts.pair], counts.at_successor(self.values))

    @cached_property
    def unobserved_exit_mass(self) -> Floats:
        """For each state, the discounted chance of staying in its loop for longer than was seen.

        However few they are, rows that never left make a loop look certain to last for ever. But n
        rows can vouch for no more than n steps.
        """
        chain, gamma = self.chain, np.full(len(self.occupancy), self.chain.counts.gamma)
        if chain.counts.timing is not None:
            gamma = chain.counts.pairs.total(chain.taken * chain.counts.onward_discount).clip(max=1)
        chance: Floats = (1 - gamma) * self.occupancy * gamma ** (chain.loop_rows + 1)
        return chance

    @cached_property
    def unsupported(self) -> float:
        """The discounted chance that the policy's way leaves the rows behind."""
        return min(float(self.occupancy @ self.chain.unsupported_mass), 1.0)

    def runs_away(self, side: int) -> bool:
        """Whether the policy reaches a loop with no exit that pays (1), or costs (−1), for ever."""
        chain, counts = self.chain, self.chain.counts
        if not (chain.endless & (self.occupancy > 0)).any():
            return False
        looping = chain.endless[counts.pairs.state] & (self.choice.probability > 0)
        return bool((side * counts.model.mean_reward[looping] > 0).any())
