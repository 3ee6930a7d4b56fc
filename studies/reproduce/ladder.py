"""An MDP in which a worst-case rate shows.

With one fixed gap, the loss drops to 0 once the gap is resolved, and there is no power law. Here
the states' gaps are spread evenly on a log scale. A learner errs in those that it cannot resolve,
and its loss is in proportion to the largest of them. So no rate is built in, and at every T each
learner meets the gap that is hardest for it.
"""

from typing import NamedTuple

import numpy as np

import qbound
from qbound import MDP


class Ladder(NamedTuple):
    """The gaps Δ fall from 1 to 2^−`halvings` over an even number of states."""

    states: int
    halvings: int

    def mdp(self, horizon: float, shift: float = 0.5) -> MDP:
        """The model with γ = 1 − 1/`horizon`. `shift`, in [0, 1], moves the gaps up to one rung.

        The even states pay 1. With chance 1 − γ a step draws a new state, and otherwise it stays.
        The new state pays with chance (1 + Δ)/2 under action 1, and (1 − Δ)/2 under action 0. As
        in the minimax lower bounds, Var(Z) grows as 1/(1−γ).
        """
        index, gamma = np.arange(self.states), 1 - 1 / horizon
        pays, gaps = index % 2 == 0, 0.5 ** ((index + shift) * self.halvings / self.states)
        drawn = (1 + np.einsum("s,a,t->sat", gaps, [-1, 1], np.where(pays, 1, -1))) / self.states
        transitions = gamma * np.eye(self.states)[:, None, :] + (1 - gamma) * drawn
        return MDP.from_arrays(transitions, np.outer(pays, [1.0, 1.0]), gamma=gamma)

    def behaviour(self, rarity: float) -> np.ndarray:
        """Take the better action once in `rarity` steps."""
        return np.tile([1 - 1 / rarity, 1 / rarity], (self.states, 1))

    def concentrability(self, horizon: float, rarity: float) -> float:
        """The exact C*, which is a little above `rarity`."""
        return qbound.hardness(self.mdp(horizon), policy=self.behaviour(rarity)).concentrability
