"""How noisy each pair's outcomes are, where most pairs have too few rows to tell alone."""

from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, sum_by
from qbound.core.counts import Counts
from qbound.planning.backup import noise_variance

POOL_ROWS = 4  # a pool weighs as much as this many rows of whatever leans on it


class Noise(NamedTuple):
    """The variance of r + γV(s′) for each pair."""

    own: Floats  # among the pair's rows alone: 0 for one row, or for two equal ones
    pooled: Floats  # what its state and its action lead one to expect
    freedom: Floats  # the degrees of freedom behind `own`
    squares: Floats

    def blended(self, pool_rows: float = POOL_ROWS) -> Floats:
        """The pair's own variance, drawn toward the pooled one while its rows are few."""
        return (self.squares + pool_rows * self.pooled) / (self.freedom + pool_rows)


def noise_of(counts: Counts, values: Floats, reward_range: tuple[float, float]) -> Noise:
    """Pairs lean on their state and action, these on the whole log, and that on the range."""
    pairs = counts.pairs
    own = noise_variance(counts.model, values)
    squares, freedom = own * counts.evidence, counts.evidence - 1
    widest = np.ptp(reward_range) ** 2 / 4 + counts.gamma**2 * values[counts.state_visits > 0].var()
    overall = (squares.sum() + widest) / (freedom.sum() + 1)
    if overall == 0:
        return Noise(own, own, freedom, squares)
    by_state = (pairs.total(squares) + POOL_ROWS * overall) / (pairs.total(freedom) + POOL_ROWS)
    expected = by_state[pairs.state]
    found, due = (
        sum_by(pairs.action, each, len(pairs.actions)) + POOL_ROWS * overall
        for each in (squares, freedom * expected)
    )
    return Noise(own, expected * (found / due)[pairs.action], freedom, squares)
