"""The problems of the two papers."""

import numpy as np
import scipy.sparse as sp

from qbound.core.errors import InputError, check_number, check_whole
from qbound.io.models.mdp import MDP

MOST_OUTCOMES = 100_000_000


def random_mdp(
    states: int = 4,
    actions: int = 3,
    *,
    gamma: float = 0.9,
    successors: int | None = None,
    seed: int = 0,
) -> MDP:
    """The experiment of Li, Yang, Zhang and Jordan (appendix G).

    Each pair's reward is drawn once from U(0, 1), and its transition probabilities are uniform
    draws, normalised. With `successors`, a pair leads to only that many states, one picked at
    random from each of as many equal ranges.

    Example:
        >>> qbound.estimate(qbound.problems.random_mdp(20, 3, seed=1), steps=1_000).table()
    """
    pairs = check_whole("states", states, 1) * check_whole("actions", actions, 1)
    width = states if successors is None else min(check_whole("successors", successors, 1), states)
    _check_size(pairs * width, "give fewer states, or successors=10")
    rng = np.random.default_rng(check_whole("seed", seed, 0))
    rewards, weights = rng.random((states, actions)), rng.random((pairs, width))
    weights /= weights.sum(axis=1, keepdims=True)
    edges = np.arange(width + 1) * states // width
    reached = rng.integers(edges[:-1], edges[1:], (pairs, width), np.int32)
    rows = weights.ravel(), reached.ravel(), np.arange(pairs + 1, dtype=np.int32) * width
    return MDP.from_arrays(sp.csr_array(rows, shape=(pairs, states)), rewards, gamma=gamma)


def hard_instance(
    states: int = 17, *, gamma: float = 0.9, t_mix: float = 20, tau: float = 2, seed: int = 0
) -> MDP:
    """The lower bound of Yan, Li, Chen and Fan (Theorem 3), whose logs mix slowly.

    The states are 0, ±1, ..., and the positive ones pay 1. In s > 0 one of the actions ±1, drawn
    from `seed`, stays and the other moves to −s; from −s both return with chance 1/2. With chance
    1/`t_mix` a step instead draws afresh from the start distribution, which puts 1 − 1/`tau` on 0
    and spreads the rest evenly. Under random actions the mixing time is at most 2·`t_mix`, and
    C* is below 4. (The paper says 3, but s can gather nearly all the occupancy of −s.)

    Example:
        >>> log = qbound.simulate(qbound.problems.hard_instance(9, t_mix=50), rows=10_000)
    """
    if check_whole("states", states, 3) % 2 == 0:
        raise InputError(f"states is {states}; give an odd number, for 0, ±1, ±2, ...")
    _check_size(2 * states**2, "give fewer states")
    restart = 1 / check_number("t_mix", t_mix, 1, np.inf, "[)")
    away = 1 / check_number("tau", tau, 1, np.inf, "[)")
    index, labels = np.arange(states), np.arange(states) - states // 2
    start = np.where(labels == 0, 1 - away, away / (states - 1))
    signs = np.random.default_rng(check_whole("seed", seed, 0)).choice([-0.5, 0.5], states)
    stays = 0.5 + np.outer(signs * (labels > 0), [-1, 1])
    transitions = np.tile(restart * start, (states, 2, 1))
    transitions[index, :, index] += (1 - restart) * stays
    transitions[index, :, index[::-1]] += (1 - restart) * (1 - stays)
    rewards = np.outer(labels > 0, [1.0, 1.0])
    return MDP.from_arrays(
        transitions, rewards, gamma=gamma, start=start, states=labels, actions=[-1, 1]
    )


def _check_size(outcomes: int, remedy: str) -> None:
    if outcomes > MOST_OUTCOMES:
        raise InputError(
            f"That is {outcomes:,} transitions, and the limit is {MOST_OUTCOMES:,}; {remedy}."
        )
