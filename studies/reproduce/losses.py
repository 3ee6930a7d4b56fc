"""The learners of paper P, and the exact loss of a policy that they learn from a log."""

from collections.abc import Iterable

import numpy as np

import qbound
from qbound import LCBQ, MDP, VRLCBQ, Log

PRACTICAL = {"Algorithm 1, practical": LCBQ(), "Algorithm 2, practical": VRLCBQ()}
PAPER = {
    "Algorithm 1, paper, c_b = √2": LCBQ(constants="paper"),
    "Algorithm 2, paper, c_b = √2": VRLCBQ(constants="paper"),
}
# Each of these keeps its algorithm's penalty above the noise, and below the studies' larger gaps.
SMALL_PENALTY = {
    "Algorithm 1, paper, c_b = 0.1": LCBQ(constants="paper", c_b=0.1),
    "Algorithm 2, paper, c_b = 0.02": VRLCBQ(constants="paper", c_b=0.02),
}


def whole_epochs(epochs: int) -> int:
    """The fewest rows that give Algorithm 2 so many epochs, so that it drops none of them."""
    return -(-(4 ** (epochs + 1)) // 3)


def loss(mdp: MDP, policy: object, fallback: np.ndarray | None = None) -> float:
    """V*(ρ) − V^π(ρ)."""
    shortfall = qbound.solve(mdp).value - qbound.solve(mdp, policy=policy, fallback=fallback).value
    return round(shortfall, 12)  # an optimal policy loses 0, whatever the solver's rounding


def losses(
    mdp: MDP, behaviour: np.ndarray, log: Log, methods: Iterable[LCBQ | VRLCBQ]
) -> list[float]:
    """The loss of each method, learning from the whole log. Where it abstains, `behaviour` acts."""
    fits = (
        qbound.fit(log, gamma=mdp.gamma, method=method, holdout=0, reward_range=(0, 1))
        for method in methods
    )
    return [loss(mdp, fit.policy, behaviour) for fit in fits]
