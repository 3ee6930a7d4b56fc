"""A plug-in value or the difference of two, and how far a finite log may have moved it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.counts import Counts
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.plug_in.influence import Terms, influence_of_each
from qbound.evaluation.plug_in.noise import Noise
from qbound.evaluation.plug_in.value import PlugInValue

NoiseOf = Callable[[PlugInValue], Noise]


@dataclass(frozen=True, eq=False)
class Contrast:
    """The value of one policy, less that of another where there is one."""

    plus: PlugInValue
    minus: PlugInValue | None = None

    @property
    def terms(self) -> list[tuple[int, PlugInValue]]:
        """Each valuation with its sign."""
        return [(1, self.plus)] + ([(-1, self.minus)] if self.minus else [])

    @property
    def counts(self) -> Counts:
        """The rows behind both."""
        return self.plus.chain.counts

    @property
    def estimate(self) -> float:
        """The difference of the estimates."""
        return sum(sign * each.estimate for sign, each in self.terms)

    @cached_property
    def weight(self) -> Floats:
        """How far a unit of reward in one row of each pair moves the estimate."""
        return self.plus.weight - (self.minus.weight if self.minus else 0)

    @cached_property
    def values(self) -> Floats:
        """The difference from each state."""
        return self.plus.values - (self.minus.values if self.minus else 0)

    def extreme(self, side: int, estimand: Estimand) -> "Contrast":
        """The worst (−1) or best (1) case for whatever has no rows. Nothing is taken to cancel."""
        own, other = estimand.return_range[::-side]
        return Contrast(self.plus.assuming(own), self.minus and self.minus.assuming(other))

    def unseen_exits(self, side: int, estimand: Estimand) -> float:
        """How far to that side the estimate would move if its loops broke after their rows."""
        room = 0.0
        for sign, each in self.terms:
            limit = estimand.return_range[side * sign > 0]
            room += float(each.unobserved_exit_mass @ (side * sign * (limit - each.values)).clip(0))
        return room

    @cached_property
    def row_variance(self) -> Floats:
        """For each pair, the sum of its rows' squared influences."""
        counts = self.counts
        entries = counts.pair, counts.reward, counts.successor
        influence = sum(sign * influence_of_each(Terms.of(v), *entries) for sign, v in self.terms)
        return counts.total(influence**2 + self.weight[counts.pair] ** 2 * counts.reward_variance)

    def thin_variance(self, noise: NoiseOf) -> Floats:
        """For each pair, what its pooled variance adds to `row_variance`, or takes from it.

        A pair's own mean hides its noise where a policy chooses it. Where only practice takes it,
        the state's mean does, and so just in proportion to the pair's share.
        """
        counts = self.counts
        chosen = np.any([each.choice.probability > 0 for _, each in self.terms], axis=0)
        shortfall = sum(w**2 * (each.blended() - each.own) for w, each in self.leading(noise))
        return (
            counts.visits**2 * shortfall * np.where(chosen, 1, counts.behaviour) / counts.evidence
        )

    def start_variance(self, estimand: Estimand) -> float:
        """What comes of estimating the start weights."""
        starts = estimand.start_rows(self.counts)
        if starts is None:
            return 0.0
        return float(starts @ (self.values - self.estimate) ** 2 / starts.sum() ** 2)

    def heaviest_row(self, side: int, noise: NoiseOf, estimand: Estimand) -> float:
        """The furthest that one more row could move the estimate to that side."""
        counts = self.counts
        dilution = counts.visits / (counts.evidence + 1)
        moves = [each.heaviest_row(side * w * dilution) for w, each in self.leading(noise)]
        for sign, each in self.terms:  # the row may also show an action that practice rarely takes
            alone = ~each.choice.decided[counts.pairs.state] & (counts.visits > 0)
            for _, other in self.terms:
                alone &= other is each or other.choice.decided[counts.pairs.state]
            if alone.any():
                advantage = (side * sign * (each.q - each.centre))[counts.visits > 0].max()
                moves.append(each.weight[alone].max() * advantage)
        if (starts := estimand.start_rows(counts)) is not None:
            departure = side * (self.values - self.estimate)[counts.state_visits > 0]
            moves.append(departure.max() / (starts.sum() + 1))
        return max(float(max(moves)), 0.0)

    def leading(self, noise: NoiseOf) -> list[tuple[Floats, Noise]]:
        """Each valuation's noise, with the weights of the pairs that count for more in it."""
        return [(self.weight * (sign * self.weight > 0), noise(each)) for sign, each in self.terms]
