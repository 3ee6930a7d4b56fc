"""What the held-out test is likely to prove about a policy, judged before any outcome is seen.

It uses the training rows, and of the held-out ones only about how many each pair has.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from qbound.core.arrays import Floats, ratio
from qbound.inference.margins import model_margin, with_one_more_row
from qbound.inference.noise import Noise
from qbound.inference.valuation import Chain, or_practice
from qbound.learners.penalty import POOL_ROWS
from qbound.learners.task import Learned, Task


@dataclass(frozen=True, eq=False)
class Prospect:
    """The outlook for one policy."""

    occupancy: Floats
    proof: float  # the expected lower end of the gain, counted as 0 where it is below
    price: float  # how much margin one more unit of variance would add
    move: float  # the furthest that one more row could lower the gain


@dataclass(frozen=True, eq=False)
class Forecaster:
    """`noise` comes from the training rows, and `tested` guesses each pair's held-out ones."""

    task: Task
    noise: Noise
    tested: Floats

    def cost(self, occupancy: Floats) -> Floats:
        """The variance that choosing a pair adds to abstaining, for each visit to its state."""
        state = self.task.counts.pairs.state
        return occupancy[state] * self._variance * ratio(1 - self._share, self.tested)

    def move(self, occupancy: Floats) -> Floats:
        """How far one more row of each pair could lower the gain, were the pair chosen."""
        state = self.task.counts.pairs.state
        extra = occupancy[state] - self._practice[state] * self._share
        move: Floats = extra / (self.tested + 1) * self.noise.surprise[0]
        return move

    def prospect(self, learned: Learned) -> Prospect:
        """The gain is practice's occupancy times the policy's lead over it in each state."""
        task, counts, state = self.task, self.task.counts, self.task.counts.pairs.state
        taken = or_practice(counts, learned.probability)
        occupancy = Chain(counts, taken).occupancy(task.setting.start_weights(counts))
        decided = counts.pairs.total(learned.probability) > 0
        lead = (learned.probability - task.shares) * decided[state] * learned.q
        gain = float(self._practice[state] @ lead)
        share = self._share
        chance = np.where(decided[state], learned.probability, share)
        weight = ratio(occupancy[state] * chance - self._practice[state] * share, self.tested)
        variance, level = float(self.tested @ (weight**2 * self._variance)), task.setting.level
        if variance == 0:
            return Prospect(occupancy, max(gain, 0.0), 0.0, 0.0)
        move = self.noise.heaviest_row(-weight * self.tested / (self.tested + 1))
        margin = with_one_more_row(model_margin(variance, level), move, level)
        proof = _positive_part(gain - margin, math.sqrt(variance))
        return Prospect(occupancy, proof, margin / (2 * variance), move)

    @cached_property
    def _variance(self) -> Floats:
        return self.noise.blended(POOL_ROWS)

    @cached_property
    def _share(self) -> Floats:
        pairs = self.task.counts.pairs
        return ratio(self.tested, pairs.total(self.tested)[pairs.state])

    @cached_property
    def _practice(self) -> Floats:
        counts = self.task.counts
        return Chain(counts, counts.practice).occupancy(self.task.setting.start_weights(counts))


def _positive_part(mean: float, spread: float) -> float:
    """E max(X, 0) for a normal X."""
    z = mean / spread
    return mean * float(ndtr(z)) + spread * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
