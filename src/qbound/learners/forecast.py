"""What the held-out test is likely to prove about a policy, judged before any outcome is seen.

It uses the training rows, and of the held-out ones only about how many each pair has.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from qbound.core.arrays import Floats, ratio
from qbound.core.counts import Counts
from qbound.evaluation.plug_in.noise import Noise
from qbound.learners.task import CHOICE_POOL_ROWS, Learned, Task
from qbound.nuisance.counted_values import Chain, or_behaviour
from qbound.scores.allowances import dilution
from qbound.scores.interval import normal_margin, with_one_more_row


@dataclass(frozen=True, eq=False)
class PowerForecast:
    """What the test is likely to show of one policy."""

    occupancy: Floats
    expected_lower_bound: float  # of the gain, counted as 0 where it is below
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
        extra = occupancy[state] - self._behaviour_occupancy[state] * self._share
        strata, weight = self.noise.strata, ratio(extra.clip(0), self.tested)
        moves = strata.moves(-weight, np.maximum(strata.surprise, strata.jump))
        return moves * dilution(self.tested, self.task.estimand.level)

    def forecast(self, learned: Learned) -> PowerForecast:
        """The gain is practice's occupancy times the policy's lead over it in each state."""
        task, counts, state = self.task, self.task.counts, self.task.counts.pairs.state
        taken = or_behaviour(counts, learned.probability)
        occupancy = Chain(counts, taken).occupancy(task.estimand.start_weights(counts))
        decided = counts.pairs.total(learned.probability) > 0
        lead = (learned.probability - task.shares) * decided[state] * learned.q
        lead -= learned.probability * task.confounding_cost
        gain = float(self._behaviour_occupancy[state] @ lead)
        share = self._share
        chance = np.where(decided[state], learned.probability, share)
        weight = ratio(
            occupancy[state] * chance - self._behaviour_occupancy[state] * share, self.tested
        )
        variance, level = float(self.tested @ (weight**2 * self._variance)), task.estimand.level
        if variance == 0:
            return PowerForecast(occupancy, max(gain, 0.0), 0.0, 0.0)
        strata, rows = self.noise.strata, (-weight, self.tested, level)
        move = max(strata.rare_outcome(*rows), strata.unseen_jump(*rows))
        margin = with_one_more_row(normal_margin(variance, level), move, level)
        expected_lower_bound = _positive_part(gain - margin, math.sqrt(variance))
        return PowerForecast(occupancy, expected_lower_bound, margin / (2 * variance), move)

    @cached_property
    def _variance(self) -> Floats:
        return self.noise.blended(CHOICE_POOL_ROWS)

    @cached_property
    def _share(self) -> Floats:
        pairs = self.task.counts.pairs
        return ratio(self.tested, pairs.total(self.tested)[pairs.state])

    @cached_property
    def _behaviour_occupancy(self) -> Floats:
        counts = self.task.counts
        return Chain(counts, counts.behaviour).occupancy(self.task.estimand.start_weights(counts))


def _positive_part(mean: float, spread: float) -> float:
    """E max(X, 0) for a normal X."""
    z = mean / spread
    return mean * float(ndtr(z)) + spread * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def expected_test_counts(
    training: Counts, folds: Sequence[Counts], at_random: bool = True
) -> Floats:
    """Each pair's held-out rows, if they come at its training rate in the folds that meet it.

    Their true counts would give outcomes away: where a state persists, a pair has many rows because
    its episodes lasted. Whether a fold meets a pair is settled before any of that pair's outcomes.
    Of rows that are held out by date, not even that is known.
    """
    if not at_random:
        return training.visits * float(sum(fold.rows.sum() for fold in folds) / training.rows.sum())
    met = np.sum([fold.visits > 0 for fold in folds], axis=0)
    share = np.mean([fold.rows.sum() for fold in folds]) / training.rows.sum()
    rate = share * np.maximum(training.visits, 1)
    visits: Floats = met * rate / -np.expm1(-rate)  # the mean of a Poisson count that is not 0
    return visits
