"""A useless action goes to those who would do well anyway, by patterns that are hard to fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from studies.raw_problems import SHAPES
from studies.scores.problems.world import RawWorld, clutter, either, never


@dataclass
class Confounded(RawWorld):
    """One `outlook` is both the mean reward and what sways the action."""

    outlook: Callable[[np.ndarray], np.ndarray]
    columns: int = 8
    episodes: int = 6_000

    actions, matters, sample = ("no", "yes"), False, 400_000

    @property
    def features(self):
        return tuple(f"x{i}" for i in range(self.columns))

    def start(self, rng, n):
        x = clutter(rng, n, self.columns)
        return x | {"_outlook": self.outlook(np.column_stack(list(x.values())))}

    def practice(self, x):
        return either(0.05 + 0.9 * expit(1.2 * x["_outlook"]))

    def step(self, x, a, rng):
        return x, x["_outlook"], never(a)


POINTS = np.resize([1, 2, 3], 10)
WORLDS = {
    **{title: Confounded(outlook) for title, outlook in SHAPES.items() if title != "A sum"},
    "A product of three": Confounded(lambda x: np.tanh(1.5 * x[:, :3].prod(axis=1)) + x[:, 3] / 2),
    "A checkerboard": Confounded(lambda x: 1.5 * np.sin(2.5 * x[:, :2]).prod(axis=1) + x[:, 3] / 2),
    "A bent sum of 8 columns in 20, 3,000 rows": Confounded(
        lambda x: 1.3 * np.tanh(x[:, :8].sum(axis=1)) * (1 + 0.3 * x[:, 8]), 20, 3_000
    ),
    "Forty weak columns, 400 rows": Confounded(lambda x: x.sum(axis=1) / 6.3, 40, 400),
    "The range of fourteen readings, 3,000 rows": Confounded(
        lambda x: 1.3 * (np.ptp(x, axis=1) - 3.4), 14, 3_000
    ),
    "A count of six readings out of range, 500 rows": Confounded(
        lambda x: 0.6 * ((np.abs(x) > 1.28).sum(axis=1) - 1.2), 6, 500
    ),
    "Four of fourteen readings are high": Confounded(
        lambda x: 2.0 * ((x > 0.7).sum(axis=1) >= 4) - 0.9, 14
    ),
    "A scorecard of ten readings, worth one to three points": Confounded(
        lambda x: 2.0 * ((x[:, :10] > np.linspace(-0.5, 1.2, 10)) @ POINTS >= 7) - 1, 16
    ),
    "A fine checkerboard": Confounded(
        lambda x: 1.2 * np.sin(6 * x[:, :2]).prod(axis=1) + 0.3 * x[:, :2].sum(axis=1)
    ),
}
