"""From played episodes to scores, and whether long runs have forgotten their start.

Episodes are independent, and so are long runs, so each is one group of the scores. A run's first
batch is left out. The average reward is the ratio of the other batches' rewards to their time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from qbound.core.arrays import Floats
from qbound.qstar.bands import ROUNDING
from qbound.scores.allowances import LONG_TAIL, beyond_largest
from qbound.scores.interval import End, Scores
from qbound.simulators.players.player import Played

# Where the memory of a chain decays like exp(−t/τ), batches of 3τ steps have a correlation of 0.22.
# The first batch then leaves e⁻³ of the start's bias, which is a small part of a standard error.
MOST_CORRELATION = 0.25
# Runs that only just pass were partly chosen for looking steady. They are played again, unless the
# correlation is two of its standard errors, of 0.07, below that.
CLEAR_CORRELATION = 0.1
FALSE_DRIFT = 0.01  # how often runs that have settled are taken to drift, and are made longer


class Mean(NamedTuple):
    """An estimate, and how far each batch of each episode moves it."""

    estimate: float
    influence: Floats  # episodes × batches
    rounding: float  # what the arithmetic may have moved it by

    @classmethod
    def of(cls, played: Played) -> "Mean":
        """The mean return of some episodes, or the reward a unit of time in some long runs."""
        rewards, times = played.rewards, np.ones(played.rewards.shape)
        if rewards.shape[1] > 1:
            rewards, times = rewards[:, 1:], played.times[:, 1:]
        estimate, rounding = (
            float(rewards.sum() / times.sum()),
            ROUNDING * float(abs(rewards).sum() / times.sum()),
        )
        if np.ptp(rewards) == 0 == np.ptp(times):  # so that rounding is not taken for noise
            return cls(float(rewards[0, 0] / times[0, 0]), np.zeros(rewards.shape), rounding)
        return cls(estimate, (rewards - estimate * times) / times.sum(), rounding)

    def less(self, other: "Mean") -> "Mean":
        """The two had the same random numbers, so what those did to both cancels."""
        return Mean(
            self.estimate - other.estimate,
            self.influence - other.influence,
            self.rounding + other.rounding,
        )

    def scores(self, unseen: float = 0.0) -> Scores:
        """Each end allows for one more extreme episode or batch, worth `unseen` at least."""
        moves = self.influence.ravel()
        below, above = (max(beyond_largest(side * moves, len(moves)), unseen) for side in (-1, 1))
        shifts = {"rounding": self.rounding}
        lower, upper = (
            End(shifts=shifts, unseen_rows={LONG_TAIL: each}) for each in (below, above)
        )
        return Scores(self.estimate, self.influence.sum(axis=1), ends=(lower, upper))

    def has_mixed(self, most_correlation: float) -> bool:
        """Whether a run's batches hardly foretell the next, and its first is like the others."""
        moves, runs = self.influence, len(self.influence)
        if np.abs(moves).sum() <= self.rounding:
            return True
        correlation = (moves[:, 1:] * moves[:, :-1]).mean() / (moves**2).mean()
        drift = moves[:, 0] - moves[:, 1:].mean(axis=1)
        by_chance = -stdtrit(runs - 1, FALSE_DRIFT / 2) * drift.std(ddof=1) / np.sqrt(runs)
        return bool(correlation <= most_correlation and abs(drift.mean()) <= by_chance)


class PlayScores(NamedTuple):
    """A policy's value and, with a baseline, that one's and the gain."""

    value: Scores
    baseline: Scores | None = None
    gain: Scores | None = None

    @classmethod
    def of(cls, played: Sequence[Played]) -> "PlayScores":
        """Two policies that never came apart may yet, by as much as their returns vary."""
        means = [Mean.of(each) for each in played]
        if len(means) == 1:
            return cls(means[0].scores())
        gain = means[0].less(means[1])
        alike = gain.estimate == 0 and not gain.influence.any()
        unseen = float(np.ptp(means[0].influence)) if alike else 0.0
        return cls(means[0].scores(), means[1].scores(), gain.scores(unseen))

    @property
    def headline(self) -> Scores:
        """The gain, or else the value."""
        return self.gain or self.value
