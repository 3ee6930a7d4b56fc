"""One Bellman backup: its mean and its noise."""

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.mdp import SparseMDP


def backup(mdp: SparseMDP, values: Floats) -> Floats:
    """Q(s, a) = r(s, a) + γ Σ P(s′ | s, a) V(s′)."""
    q: Floats = mdp.mean_reward + mdp.gamma * (mdp.transitions @ values)
    return q


def targets(mdp: SparseMDP, values: Floats) -> Floats:
    """r + γV(s′) for each outcome."""
    futures = np.append(mdp.gamma * values, 0)  # the last entry serves every ending
    target: Floats = mdp.outcomes.reward + futures[np.maximum(mdp.outcomes.successor, -1)]
    return target


def noise_variance(mdp: SparseMDP, values: Floats) -> Floats:
    """Var(Z): the variance of r + γV(s′) as a whole, for each pair."""
    outcomes = mdp.outcomes
    surprise = targets(mdp, values)
    surprise -= outcomes.spread(outcomes.expect(surprise))
    return outcomes.expect(surprise**2 + outcomes.reward_variance)
