"""The range in which the value of a state must lie."""

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.compiled import kernel
from qbound.core.log import Rows
from qbound.core.pairs import END
from qbound.inference.setting import Range


def discounted_range(rewards: Range, gamma: float, may_end: bool) -> Range:
    """What those rewards allow at γ < 1. An episode that may end can be one step long."""
    low, high = rewards[0] / (1 - gamma), rewards[1] / (1 - gamma)
    return (min(low, rewards[0]), max(high, rewards[1])) if may_end else (low, high)


def observed_range(rows: Rows) -> Range:
    """The lowest and highest sum of rewards from any row to its episode's termination."""
    found, running = np.array([np.inf, -np.inf]), np.zeros(2)
    for chunk in rows.chunks():
        _extend(chunk.reward, chunk.successor, chunk.bounds, chunk.first_step > 0, running, found)
    return float(found[0]), float(found[1])


@kernel
def _extend(
    reward: Floats, successor: Ints, bounds: Ints, resumed: bool, running: Floats, found: Floats
) -> None:
    """`running` holds the lowest and highest sum from an earlier row of the episode to this one."""
    for episode in range(len(bounds) - 1):
        if episode or not resumed:
            running[:] = 0
        for row in range(bounds[episode], bounds[episode + 1]):
            running[0] = min(running[0], 0.0) + reward[row]
            running[1] = max(running[1], 0.0) + reward[row]
            if successor[row] == END:
                found[0], found[1] = min(found[0], running[0]), max(found[1], running[1])
