"""Planning for a fixed number of steps, by backward induction.

With H steps, counted from 0, and the terminal reward u:

    V_H = u,    Q_t = r + γP V_{t+1},    V_t(s) = max_a Q_t(s, a), or Σ_a π_t(a | s) Q_t(s, a).

An episode that ends before the horizon, or on its last step, is paid no terminal reward.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from qbound.core.arrays import Floats
from qbound.core.errors import InputError, check_whole
from qbound.core.labels import Labels
from qbound.core.mdp import SparseMDP
from qbound.core.pairs import Pairs
from qbound.planning.bellman import backup

LONGEST_HORIZON = 100_000
MOST_PLAN_ROWS = 20_000_000  # steps × pairs


@dataclass(frozen=True, eq=False)
class Plan:
    """A policy and its values, with one row a step. A state with no pair is worth 0."""

    q: Floats  # [H, pairs]
    values: Floats  # [H + 1, states]; the last row is the terminal reward
    probability: Floats  # [H, pairs]


def backward_induction(
    mdp: SparseMDP, horizon: int, terminal_reward: Floats, policy: Floats | None = None
) -> Plan:
    """The optimal plan, or that of `policy`: the chance of each pair, or a row of those a step."""
    pairs = mdp.pairs
    q, probability = np.empty((2, horizon, len(pairs)))
    values = np.empty((horizon + 1, len(pairs.states)))
    values[horizon] = terminal_reward
    if policy is not None:
        probability[:] = policy
    for t in reversed(range(horizon)):
        q[t] = backup(mdp, values[t + 1])
        if policy is None:
            probability[t] = pairs.best(q[t])
        values[t] = pairs.total(probability[t] * q[t])
    return Plan(q, values, probability)


def check_horizon(horizon: object, pairs: Pairs) -> int:
    """`horizon`, if a table with a row for each step and pair can be held."""
    steps, most = (
        check_whole("horizon", horizon, 1),
        min(LONGEST_HORIZON, MOST_PLAN_ROWS // len(pairs)),
    )
    if steps > most:
        raise InputError(
            f"horizon is {steps:,}, and the limit for {len(pairs):,} pairs is {most:,}. Give a "
            "shorter one or, for the long run, leave it out and use criterion='average'.",
            "horizon",
            "criterion='average'",
        )
    return steps


def pairs_by_step(pairs: Pairs, horizon: int) -> Pairs:
    """The pairs of every step, in the order of `Plan.q.ravel()`. A state gains a column `step`."""
    size = len(pairs.states)
    step, state = np.divmod(np.arange(horizon * size), size)
    labels = pl.DataFrame({"step": step}).hstack(pairs.states.columns(state, "state"))
    state = (size * np.arange(horizon)[:, None] + pairs.state).ravel()
    return Pairs(Labels(labels), pairs.actions, state, np.tile(pairs.action, horizon))
