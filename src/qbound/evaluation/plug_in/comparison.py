"""The values that a verdict compares, and how far a finite log may have moved their difference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.counts import Counts
from qbound.core.pairs import CENSORED, PairPolicy
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.plug_in.influence import Terms, influence_of_each
from qbound.evaluation.plug_in.noise import Noise
from qbound.evaluation.trial import Trial
from qbound.nuisance.counted_values import NEARLY_EXACT, Chain, PlugInValue, behaviour_policy
from qbound.policies.policy import Policy
from qbound.scores.allowances import RARE_OUTCOME
from qbound.scores.interval import Range

FADE = 0.99  # of a fold's weight; without the rest a pair could lose its rows, or a loop its exit

NoiseOf = Callable[[PlugInValue], Noise]


@dataclass(frozen=True)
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

    def limits(self, estimand: Estimand) -> Range:
        """The true value cannot lie outside these."""
        low, high = estimand.limits
        if self.minus is None:
            return low, high
        return (0.0, 0.0) if self.plus is self.minus else (low - high, high - low)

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
        pair, successor = np.array([counts.pair, counts.successor], np.int32)  # as a row's are
        entries = pair, counts.reward, successor, counts.discount
        influence = sum(sign * influence_of_each(Terms.of(v), *entries) for sign, v in self.terms)
        ahead = np.sum([sign * v.weight[counts.pair] * v.ahead for sign, v in self.terms], axis=0)
        return counts.total(influence**2 + counts.variance(ahead, self.weight[counts.pair]))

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

    def unseen_rows(
        self, side: int, noise: NoiseOf, tails: Floats, estimand: Estimand
    ) -> dict[str, float]:
        """By kind, the furthest that one more row could move the estimate to that side."""
        found = [
            each.strata.unseen_rows(side * weight, self.counts.evidence, tails, estimand.level)
            for weight, each in self._known(noise)
        ]
        moves = {kind: max(each[kind] for each in found) for kind in found[0]}
        return moves | {RARE_OUTCOME: max(moves[RARE_OUTCOME], self._rare_case(side, estimand))}

    def _rare_case(self, side: int, estimand: Estimand) -> float:
        """The same for a row whose state or action is the surprise."""
        counts, moves = self.counts, [0.0]
        for sign, each in self.terms:
            alone = ~each.choice.decided[counts.pairs.state] & (counts.visits > 0)
            for _, other in self.terms:
                alone &= other is each or other.choice.decided[counts.pairs.state]
            if alone.any():
                advantage = (side * sign * (each.q - each.centre))[counts.visits > 0].max()
                moves.append(each.weight[alone].max() * advantage)
        if (starts := estimand.start_rows(counts)) is not None:
            departure = side * (self.values - self.estimate)[counts.state_visits > 0]
            moves.append(departure.max() / (starts.sum() + 1))
        return float(max(moves))

    def _known(self, noise: NoiseOf) -> list[tuple[Floats, Noise]]:
        """As `leading`, for the rows whose next state is known, which stand for the others."""
        standing_for = self.counts.visits / self.counts.evidence
        return [(weight * standing_for, each) for weight, each in self.leading(noise)]

    def leading(self, noise: NoiseOf) -> list[tuple[Floats, Noise]]:
        """Each valuation's noise, with the weights of the pairs that count for more in it."""
        return [(self.weight * (sign * self.weight > 0), noise(each)) for sign, each in self.terms]


@dataclass(frozen=True, eq=False)
class Comparison:
    """A policy, current practice and the policy to beat, all valued on the same counts."""

    estimand: Estimand
    folds: Sequence[Counts]  # independent parts of those counts
    training: Counts
    policy: PlugInValue
    behaviour: PlugInValue
    baseline: PlugInValue
    constant: PlugInValue | None  # of the best single action

    @classmethod
    def of(
        cls, trial: Trial, policy: Policy, baseline: Policy | None, single: Policy | None = None
    ) -> "Comparison":
        """On the held-out rows. Without any, on the training rows, for the checks alone.

        Policies that are the same share one valuation, so their difference is exactly 0.
        """
        estimand, folds = trial.estimand, trial.counts.folds
        counts = trial.counts.held_out if trial.split.tested else trial.counts.training
        behaviour = behaviour_policy(counts)
        rival = behaviour if baseline is None else baseline.on(counts.pairs)
        start, stand_in = estimand.start_weights(counts), estimand.stand_in(counts)
        valued: list[PlugInValue] = []
        constant = [single.on(counts.pairs)] if single else []
        for choice in (behaviour, rival, policy.on(counts.pairs), *constant):
            same = next((each for each in valued if _alike(each.choice, choice)), None)
            valued.append(same or PlugInValue.of(counts, choice, start, stand_in))
        return cls(
            estimand,
            folds,
            trial.counts.training,
            valued[2],
            valued[0],
            valued[1],
            valued[3] if constant else None,
        )

    @property
    def counts(self) -> Counts:
        """The rows behind the valuations."""
        return self.policy.chain.counts

    @property
    def valuations(self) -> list[PlugInValue]:
        """Those of the three that differ."""
        return list(dict.fromkeys([self.policy, self.behaviour, self.baseline]))

    @cached_property
    def gain(self) -> Contrast:
        """The policy less the baseline."""
        return Contrast(self.policy, self.baseline)

    def noise(self, valuation: PlugInValue) -> Noise:
        """The pairs' variances under one of the valuations."""
        if valuation not in self._noises:
            known = None
            if self.training.state_visits[self.counts.state_visits == 0].any():
                trained = Chain.under(self.training, valuation.choice).values(valuation.unknown)
                known = self.training, trained
            self._noises[valuation] = Noise(
                self.counts, valuation.values, self.estimand.reward_range, known
            )
        return self._noises[valuation]

    def bias(self, contrast: Contrast) -> float:
        """By how much its estimate is likely to be too high."""
        return sum(sign * self._biases[each] for sign, each in contrast.terms)

    @cached_property
    def _biases(self) -> dict[PlugInValue, float]:
        valued = list(dict.fromkeys([*self.valuations, self.constant or self.policy]))
        found = biases(valued, self.folds, self.estimand)
        return dict(zip(valued, found.tolist(), strict=True))

    @cached_property
    def _noises(self) -> dict[PlugInValue, Noise]:
        return {}


def _alike(one: PairPolicy, other: PairPolicy) -> bool:
    return (
        np.array_equal(one.decided, other.decided)
        and np.array_equal(one.probability, other.probability)
        and not (one.elsewhere.any() or other.elsewhere.any())
    )


def biases(
    valuations: Sequence[PlugInValue], folds: Sequence[Counts], estimand: Estimand
) -> Floats:
    """By how much each estimate is likely to be too high: a jackknife over the counts' folds.

    A value is not linear in the chances of each transition. Where states persist, a pair whose rows
    stayed a little too often gains more than one whose rows left too soon loses. Over many thin
    pairs the noise averages out and this does not. A policy rests on fewer rows of each state than
    practice does, so it is flattered more, and an action with no effect would seem to improve.
    """
    counts, shifts = valuations[0].chain.counts, np.zeros(len(valuations))
    keys = _keys(counts)
    for fold in folds:
        faded = _faded(counts, fold, keys.searchsorted(_keys(fold)))
        start = estimand.start_weights(faded)
        for i, each in enumerate(valuations):
            chain = Chain.under(faded, each.choice, NEARLY_EXACT)
            shifts[i] += start @ chain.values(each.unknown, guess=each.values) - each.estimate
    return shifts * (1 - 1 / len(folds)) / FADE**2


def _faded(counts: Counts, fold: Counts, at: Ints) -> Counts:
    """The counts, with the fold's rows weighing less. Its entries are `at` those of the counts."""
    rows, means = counts.rows.copy(), np.array([counts.reward, counts.discount])
    rows[at] -= FADE * fold.rows
    means[:, at] -= FADE * fold.rows * ([fold.reward, fold.discount] - means[:, at]) / rows[at]
    timing = counts.timing and counts.timing._replace(mean=means[1])
    firsts = counts.firsts - FADE * fold.firsts
    return replace(counts, rows=rows, reward=means[0], firsts=firsts, timing=timing)


def _keys(counts: Counts) -> Ints:
    return counts.pair * (len(counts.pairs.states) - CENSORED) + counts.successor
