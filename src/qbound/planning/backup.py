"""One Bellman backup: its mean and its noise."""

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.mdp import MDP


def backup(mdp: MDP, values: Floats) -> Floats:
    """Q(s, a) = r(s, a) + γ Σ P(s′ | s, a) V(s′)."""
    q: Floats = mdp.mean_reward + mdp.gamma * (mdp.transitions @ values)
    return q


def targets(mdp: MDP, values: Floats) -> Floats:
    """r + γV(s′) for each outcome."""
    successor = mdp.outcomes.successor
    return mdp.outcomes.reward + mdp.gamma * np.where(successor >= 0, values[successor.clip(0)], 0)


def noise_variance(mdp: MDP, values: Floats) -> Floats:
    """Var(Z): the variance of r + γV(s′) as a whole, for each pair."""
    outcomes = mdp.outcomes
    target = targets(mdp, values)
    surprise = target - outcomes.expect(target)[outcomes.pair]
    return outcomes.expect(surprise**2 + outcomes.reward_variance)
