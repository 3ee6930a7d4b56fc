"""Logs of raw columns whose truth is known, each built to trouble one kind of regression."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.special import expit

COLUMNS = [f"x{i}" for i in range(8)]

# What sways both the action and the reward.
SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "A sum": lambda x: x[:, :4].sum(axis=1) / 2,
    "Boxes": lambda x: 2.0 * ((x[:, 0] > 0) & (x[:, 1] > 0)) + ((x[:, 2] > 0) ^ (x[:, 3] > 0)) - 1,
    "A wave": lambda x: 1.3 * np.sin(x[:, :3].sum(axis=1)) + np.abs(x[:, 3] - x[:, 4]) - 1.1,
    "The worst of four": lambda x: 1.5 * (x[:, :4].max(axis=1) - 1),
    "A distance": lambda x: 1.4 * (1.5 - np.linalg.norm(x[:, :3], axis=1)),
    "A ring": lambda x: 2.0 * (np.abs(np.hypot(x[:, 0], x[:, 1]) - 1.2) < 0.45) - 1,
    "Opposite corners": lambda x: 2.0 * ((x[:, 0] > 0.4) ^ (x[:, 1] > -0.3)) - 1,
    "Three of eight readings are abnormal": lambda x: 2.0 * ((np.abs(x) > 1.1).sum(1) >= 3) - 0.8,
}


def confounded(
    seed: int, shape: str = "A sum", effect: float = 0, rows: int = 6_000
) -> pl.DataFrame:
    """One decision a row. "yes" adds `effect` where x7 is above 0, and takes it away elsewhere."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(COLUMNS)))
    outlook = SHAPES[shape](x)
    chance = 0.05 + 0.9 * expit(1.2 * outlook)
    action = rng.random(rows) < chance
    return pl.DataFrame(x, COLUMNS).with_columns(
        action=np.where(action, "yes", "no"),
        reward=outlook + effect * action * np.sign(x[:, 7]) + rng.normal(size=rows),
        chance=np.where(action, chance, 1 - chance),
    )


def savings(seed: int, episodes: int = 400, steps: int = 15) -> pl.DataFrame:
    """An ongoing process. "invest" costs 1, and adds 1 to a stock that pays 0.5 a unit and fades.

    Practice invests more often the better the `mood`, which also pays, and which nothing moves.
    """
    rng = np.random.default_rng(seed)
    stock, mood, parts = rng.uniform(0, 4, episodes), rng.normal(size=episodes), []
    for step in range(steps):
        invests = rng.random(episodes) < 0.2 + 0.6 * expit(1.5 * mood)
        reward = 0.5 * stock + mood - invests + rng.normal(size=episodes)
        columns = {"episode": np.arange(episodes), "step": step, "stock": stock, "mood": mood}
        action = np.where(invests, "invest", "spend")
        parts.append(pl.DataFrame({**columns, "action": action, "reward": reward, "done": False}))
        stock = 0.7 * stock + invests + rng.normal(0, 0.8, episodes)
        mood = 0.6 * mood + rng.normal(0, 0.8, episodes)
    return pl.concat(parts)


def savings_gain(gamma: float, horizon: int = 1_000) -> float:
    """Of always investing, over practice, which invests half of the time."""
    stock, gain = 0.0, 0.0
    for step in range(horizon):
        gain += gamma**step * (0.5 * stock - 0.5)
        stock = 0.7 * stock + 0.5
    return gain
