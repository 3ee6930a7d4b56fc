"""How noisy each pair's outcomes are, where most pairs have too few rows to tell alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats, ratio
from qbound.core.counts import Counts
from qbound.core.pairs import CENSORED
from qbound.planning.bellman import backup, noise_variance

POOL_ROWS = 4  # a pool weighs as much as this many rows of whatever leans on it
LOUDEST_PAIR = 20  # and no pair weighs more than this in a pool, which is there for the thin ones
RARITIES = (0.1, 0.5)  # shares of practice: a favourite may be steadier than the rest
ORDINARY = 3  # standard deviations; a normal error allows for surprises up to here
ACCIDENT = 4  # standard deviations; a row beyond is a rare event, whatever its pair's scale


@dataclass(frozen=True, eq=False)
class Noise:
    """The spread of r + γV(s′), pair by pair."""

    counts: Counts
    values: Floats
    reward_range: tuple[float, float]

    @cached_property
    def own(self) -> Floats:
        """The variance among the pair's rows alone: 0 for one row, or for two equal ones."""
        return noise_variance(self.counts.model, self.values)

    @cached_property
    def pooled(self) -> Floats:
        """The log's variance, scaled in turn for the pair's state, its rarity and its action.

        The log's own leans on the widest that the ranges allow, by one row's weight.
        """
        counts, freedom = self.counts, self.counts.evidence - 1
        squares, weight = self.own * counts.evidence, np.minimum(freedom, LOUDEST_PAIR)
        estimate = ratio(squares, freedom) * weight
        of_values = counts.gamma**2 * self.values[counts.state_visits > 0].var()
        widest = np.ptp(self.reward_range) ** 2 / 4 + of_values
        pooled = np.full(len(squares), (squares.sum() + widest) / (freedom.sum() + 1))
        rarity = np.searchsorted(RARITIES, counts.behaviour)
        for group in (np.zeros_like(rarity), counts.pairs.state, rarity, counts.pairs.action):
            prior = POOL_ROWS * pooled.mean()
            found, due = (np.bincount(group, each) + prior for each in (estimate, weight * pooled))
            pooled = pooled * ratio(found, due)[group]
        return pooled

    def blended(self, pool_rows: float = POOL_ROWS) -> Floats:
        """The pair's own variance, drawn toward the pooled one while its rows are few."""
        rows = self.counts.evidence
        return (rows * self.own + pool_rows * self.pooled) / (rows - 1 + pool_rows)

    @cached_property
    def surprise(self) -> Floats:
        """2 × pairs: how far below and above ordinary noise one more row of the pair could lie.

        Its reward could miss the mean by as much as any row's did, and it could be any row's
        accident. Other surprises come of where a pair leads, so they carry over only in standard
        deviations. It could also hold a part of the reward range that no row has shown.
        """
        counts, spread = self.counts, np.sqrt(self.blended())
        ahead = counts.at_successor(self.values)
        expected = backup(counts.model, self.values)[counts.pair] - counts.gamma * ahead
        misses = _misses(counts, expected) * (counts.successor != CENSORED)
        standard = ratio(misses, spread[counts.pair])
        anywhere = np.maximum(
            _largest(_misses(counts, counts.model.mean_reward[counts.pair])),
            _largest(misses * (standard > ACCIDENT)),
        )
        seen = np.maximum(anywhere, np.minimum(_largest(misses), _largest(standard) * spread))
        shown = [[counts.reward_ends.min()], [counts.reward_ends.max()]]
        unseen = np.array(self.reward_range)[:, None] - shown
        excess: Floats = np.hypot(seen, unseen) - ORDINARY * spread
        return excess.clip(0)

    def heaviest_row(self, weight: Floats) -> float:
        """The most that one such row could raise a sum with these weights on each pair's rows."""
        return float(np.maximum(-weight * self.surprise[0], weight * self.surprise[1]).max())


def _misses(counts: Counts, expected: Floats) -> Floats:
    """2 × entries: how far the lowest reward lies below that, and the highest above."""
    return np.maximum((counts.reward_ends - expected) * [[-1], [1]], 0)


def _largest(misses: Floats) -> Floats:
    largest: Floats = misses.max(axis=1, keepdims=True)
    return largest
