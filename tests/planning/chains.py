"""Long chains, along which plain policy iteration moves one state a solve."""

import numpy as np
import polars as pl

from qbound import MDP


def moves(states, action, chances, reward, ends):
    """Rows that move by each key of `chances`. Leaving the line is an end, and pays `ends`."""
    s = np.arange(states)
    return pl.concat(
        pl.DataFrame(
            {
                "state": s,
                "action": action,
                "next_state": (s + move).clip(0, states - 1),
                "probability": float(chance),
                "reward": reward + 1.0 * ends[0] * (s + move < 0) + ends[1] * (s + move >= states),
                "terminated": (s + move < 0) | (s + move >= states),
            }
        )
        for move, chance in chances.items()
    )


def stopping_chain(states, chances=None, prize=None, gamma=1):
    """Going on costs 1, leaving on the right pays the prize, and stopping pays nothing."""
    go = moves(states, "go", chances or {1: 1}, -1, (0, prize or 10 * states))
    return MDP.from_table(
        pl.concat([go, moves(states, "stop", {states: 1}, 0, (0, 0))]), gamma=gamma
    )


def random_walk(states):
    """Each step costs 1, until the walk leaves at either end."""
    return MDP.from_table(moves(states, "walk", {-1: 0.5, 1: 0.5}, -1, (0, 0)), gamma=1)


def corridor(states, slip, gamma=1):
    """A step either way costs 1, and only the right end pays."""
    ways = {"left": {-1: 1 - slip, 1: slip}, "right": {-1: slip, 1: 1 - slip}}
    rows = [moves(states, way, chances, -1, (0, 10 * states)) for way, chances in ways.items()]
    return MDP.from_table(pl.concat(rows), gamma=gamma)
