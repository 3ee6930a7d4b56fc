"""Intervals for a policy, for current practice and for the difference, from held-out rows."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.interval import Interval
from qbound.core.log import EncodedLog
from qbound.evaluation.estimand import Range
from qbound.evaluation.plug_in.comparison import Comparison
from qbound.evaluation.plug_in.influence import Influence, group_sums
from qbound.evaluation.plug_in.margins import (
    Contrast,
    group_margin,
    model_margin,
    with_one_more_row,
)
from qbound.evaluation.plug_in.value import PlugInValue
from qbound.splits.split import Split

SIDES = (-1, 1)


def intervals(
    comparison: Comparison, rows: EncodedLog, split: Split, executor: Executor | None = None
) -> tuple[Interval, Interval, Interval]:
    """The policy's value, that of current practice, and the policy's gain over the baseline."""
    estimand = comparison.estimand
    contrasts = [Contrast(comparison.policy), Contrast(comparison.behaviour), comparison.gain]
    extremes = [[each.extreme(side, estimand) for side in SIDES] for each in contrasts]
    involved = [*contrasts, *(extreme for both in extremes for extreme in both)]
    valuations = list(dict.fromkeys(v for each in involved for _, v in each.terms))
    influences = [Influence.on(each, estimand) for each in valuations]
    if split.unit == "cluster":
        states = len(rows.pairs.states)
        influences += [Influence.tallying(each.weight**2, states) for each in contrasts]
    sums = group_sums(rows, split, influences, executor)
    groups = [_effective(mass) for mass in sums[len(valuations) :]] or [split.size] * len(contrasts)
    whole_log = comparison.counts.rows.sum() == rows.rows
    ends = _Ends(comparison, dict(zip(valuations, sums, strict=False)), whole_log)
    low, high = estimand.limits
    limits = [(low, high), (low, high), (low - high, high - low)]
    value, practice, gain = map(ends.interval, contrasts, extremes, groups, limits)
    if comparison.policy is comparison.baseline:
        gain = Interval(0.0, 0.0, 0.0, estimand.level)
    return value, practice, gain


def _effective(mass: Floats) -> float:
    """Kish's effective number of groups: a few clusters may hold all the rows that matter."""
    return float(mass.sum() ** 2 / (mass @ mass)) if mass.any() else len(mass)


@dataclass(frozen=True)
class _Ends:
    comparison: Comparison
    sums: dict[PlugInValue, Floats]
    whole_log: bool  # otherwise the training rows show a way out of every loop

    def interval(
        self, contrast: Contrast, extremes: list[Contrast], groups: float, limits: Range
    ) -> Interval:
        unseen = max(float(contrast.unseen_variance(self.comparison.noise).sum()), 0.0)
        ends = [
            extreme.estimate + side * self._margin(contrast, extreme, side, unseen, groups)
            for side, extreme in zip(SIDES, extremes, strict=True)
        ]
        estimate, lower, upper = np.clip([contrast.estimate, *ends], *limits).tolist()
        return Interval(estimate, lower, upper, self.comparison.estimand.level)

    def _margin(
        self, contrast: Contrast, extreme: Contrast, side: int, unseen: float, groups: float
    ) -> float:
        estimand, level = self.comparison.estimand, self.comparison.estimand.level
        if self.whole_log and any(_runs_away(each, side * sign) for sign, each in contrast.terms):
            return math.inf
        sums = sum(sign * self.sums[v] for sign, v in extreme.terms)
        seen, start = float(extreme.seen_variance.sum()), extreme.start_variance(estimand)
        excess = group_margin(float(np.square(sums).sum()), seen, start, groups, level)
        margin = math.hypot(model_margin(seen + unseen, level), excess)
        move = contrast.heaviest_row(side, self.comparison.noise, estimand)
        bias = max(-side * self.comparison.bias(contrast), 0)
        return with_one_more_row(margin, move, level) + bias + contrast.unseen_exits(side, estimand)


def _runs_away(valuation: PlugInValue, side: int) -> bool:
    """Whether the policy reaches a loop with no exit that pays, or costs, for ever."""
    chain, counts = valuation.chain, valuation.chain.counts
    if not (chain.endless & (valuation.occupancy > 0)).any():
        return False
    looping = chain.endless[counts.pairs.state] & (valuation.choice.probability > 0)
    return bool((side * counts.model.mean_reward[looping] > 0).any())
