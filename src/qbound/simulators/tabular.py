"""Sweeps from a known model, by inverting each pair's cumulative probabilities.

A pair is drawn for many sweeps at once. Its outcomes are then read from memory once a block, and
finding which one was drawn is a count of comparisons, which vectorises with no gather or branch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from qbound.core.arrays import Floats, Ints
from qbound.core.compiled import kernel
from qbound.core.mdp import MDP
from qbound.simulators.rollout import cumulative
from qbound.simulators.streams import Words, bits, cuts_of, keys_of_sweeps
from qbound.simulators.sweeps import Each, Samples, pieces

SAMPLES_A_BLOCK = 1 << 20
SWEEPS_A_BLOCK = 32, 4_096  # fewer would leave the vector units idle
MOST_COMPARED = 128  # outcomes of a pair; among more, bisection is faster


class Table(NamedTuple):
    """A model's outcomes. A pair's sample is its first outcome whose `cut` the bits do not pass."""

    offsets: Ints
    cut: Ints
    successor: Ints
    reward: Floats


@dataclass(frozen=True, eq=False)
class TableSampler:
    """Sweeps from an MDP."""

    table: Table
    fixed_reward: Floats | None  # of each pair, where no reward depends on its outcome
    deviation: Floats | None  # of each outcome's reward, where any has noise

    @classmethod
    def of(cls, mdp: MDP) -> "TableSampler":
        """The sampler of a model."""
        outcomes = mdp.outcomes
        cut = cuts_of(cumulative(outcomes.offsets, outcomes.probability))
        successor = outcomes.successor.astype(np.int32, copy=False)
        first = outcomes.reward[outcomes.offsets[:-1]]
        return cls(
            Table(outcomes.offsets, cut, successor, outcomes.reward),
            first if np.array_equal(outcomes.spread(first), outcomes.reward) else None,
            np.sqrt(outcomes.reward_variance) if outcomes.reward_variance.any() else None,
        )

    def blocks(self, seed: int, sweeps: range, each: Each) -> Iterator[Samples]:
        """See `Sampler`."""
        fitting = SAMPLES_A_BLOCK // (len(self.table.offsets) - 1)
        size = int(np.clip(1 << fitting.bit_length(), *SWEEPS_A_BLOCK))
        return each(partial(self._draw, seed), pieces(sweeps, size))

    def _draw(self, seed: int, sweeps: range) -> Samples:
        low, high = keys_of_sweeps(np.uint64(seed), sweeps.start, len(sweeps))
        shape = len(sweeps), len(self.table.offsets) - 1
        successor = np.empty(shape, np.int32)
        reward = np.empty(shape if self.fixed_reward is None else (0, 0))
        _draw(self.table, low, high, successor, reward)
        if self.fixed_reward is not None:
            reward = self.fixed_reward[None, :]
        if self.deviation is not None:
            deviation = np.empty(shape)
            _draw(self.table._replace(reward=self.deviation), low, high, successor, deviation)
            reward = reward + deviation * ndtri(_uniforms(~high, low, shape[1]))
        return Samples(successor, reward)


@kernel
def _draw(table: Table, low: Words, high: Words, successor: Ints, reward: Floats) -> None:
    """Fill `successor`, and `reward` unless it is empty."""
    count = len(low)
    drawn, passed = np.empty(count, np.int32), np.empty(count, np.int32)
    offsets, cut, successors, rewards = table
    for pair in range(len(offsets) - 1):
        first, last = np.uint64(offsets[pair]), np.uint64(offsets[pair + 1] - 1)
        for t in range(count):
            drawn[t], passed[t] = bits(low[t], high[t], pair), 0
        if last - first > MOST_COMPARED:
            passed[:] = np.searchsorted(cut[first:last], drawn)
        else:
            for outcome in range(first, last):
                limit = cut[outcome]
                for t in range(count):
                    passed[t] += drawn[t] > limit
        for t in range(count):
            successor[t, pair] = successors[first + np.uint32(passed[t])]
        for t in range(len(reward)):
            reward[t, pair] = rewards[first + np.uint32(passed[t])]


@kernel
def _uniforms(low: Words, high: Words, pairs: int) -> Floats:
    """A number in (0, 1) for each sweep and pair."""
    out = np.empty((len(low), pairs))
    for t in range(len(low)):
        for pair in range(pairs):
            out[t, pair] = (bits(low[t], high[t], pair) + 0.5) / 2.0**32 + 0.5
    return out
