"""What a doubly robust interval allows for beside chance, judged on a sample of the tested rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, ratio, row_dot, sum_by
from qbound.core.pairs import END
from qbound.evaluation.doubly_robust.rows import Rows
from qbound.evaluation.doubly_robust.scoring import Terms, propensities, taken
from qbound.evaluation.doubly_robust.stacking import Stacked
from qbound.evaluation.estimator import Trial
from qbound.evaluation.scores import UNSUPPORTED, End, effective_groups

THIN_CHANCES = (0.001, 0.004, 0.015)  # the upper ends of the bands in which overlap is doubted
ORDINARY_SURPRISE = 3  # standard deviations; a normal error allows for up to so many


class Gap(NamedTuple):
    """Decisions of a policy that no rows stand for."""

    mass: Floats  # rows × actions, and last those that the log lacks; in discounted decisions
    value: float  # what the regressions take them to be worth


@dataclass(frozen=True, eq=False)
class Tested:
    """A sample of the held-out rows, with each policy's terms."""

    trial: Trial
    rows: Rows
    stacked: Stacked
    kind_weights: Floats
    terms: list[Terms]

    @cached_property
    def scale(self) -> float:
        """For how many tested rows each of these stands."""
        return float(self.trial.counts.held_out.rows.sum() / len(self.rows))

    @cached_property
    def propensity(self) -> Floats:
        """μ(A | H)."""
        return propensities(self.rows, self.stacked.behaviour)

    @cached_property
    def behaviour(self) -> Floats:
        """Rows × actions: μ, with 0 for any that the log lacks. The others share what A leaves."""
        estimated, action = self.stacked.behaviour, self.rows.action
        rest = ratio(1 - self.propensity, 1 - taken(estimated, action))
        behaviour = np.column_stack([estimated * rest[:, None], np.zeros(len(action))])
        behaviour[np.arange(len(action)), action] = self.propensity
        return behaviour

    @cached_property
    def gaps(self) -> list[Gap]:
        """For each policy. Where μ is tiny, the few rows that took its action must stand for all
        the cases there: Σρ must reach their number. What it clearly falls short by has no rows."""
        return [self._gap(terms) for terms in self.terms]

    def _gap(self, terms: Terms) -> Gap:
        occupancy = terms.occupancy.clip(0) * self.scale
        mass, weight = occupancy[:, None] * terms.chances, occupancy * terms.ratio
        band = np.searchsorted(THIN_CHANCES, self.behaviour)
        own, bands = taken(band, self.rows.action), len(THIN_CHANCES) + 1
        weight = weight * terms.decisions.decided
        wanted = sum_by(band.ravel(), mass.ravel(), bands)
        shown = sum_by(own, weight, bands) + 2 * np.sqrt(sum_by(own, weight**2, bands))
        missing = np.append((1 - ratio(shown, wanted)).clip(0)[:-1], 0)[band]
        missing[:, -1] = 1
        mass = mass * missing
        q = np.column_stack([terms.q, row_dot(terms.q, self.stacked.behaviour)])
        return Gap(mass, float((mass * q).sum() / (mass.sum() or 1)))

    def unsupported(self, policy: int) -> float:
        """The share of that policy's decisions that no rows stand for."""
        decisions = self.terms[policy].occupancy.clip(0).sum() * self.scale
        return min(float(self.gaps[policy].mass.sum() / (decisions or 1)), 1.0)

    def departure(self, policy: int) -> float:
        """The share of that policy's decisions that are taken in cases unlike any in the log."""
        return 0.0

    def weight(self, plus: int, minus: int | None) -> Floats:
        """How far a unit of reward in each row moves the difference of two policies' values."""
        return self.terms[plus].weight - (0 if minus is None else self.terms[minus].weight)

    def groups(self, plus: int, minus: int | None) -> float | None:
        """The effective number of clusters, where a few of them may hold the rows that matter."""
        split = self.trial.split
        if split.unit != "cluster":
            return None
        return effective_groups(sum_by(self.rows.group, self.weight(plus, minus) ** 2, split.size))

    def end(self, plus: int, minus: int | None, side: int) -> End:
        """One end's allowances, for a policy's value or its difference from another's."""
        signed = [(side, plus)] + ([] if minus is None else [(-side, minus)])
        bias = sum(sign * self._model_bias(self.terms[i]) for sign, i in signed)
        weight = side * self.weight(plus, minus)
        moves = [self._rare_row(weight, self.terms[i]) for _, i in signed]
        moves += [self._jump(weight, self.terms[plus], each) for each in (-1, 1)]
        shifts = {
            "model choice": max(-bias, 0.0),
            UNSUPPORTED: sum(self._at_worst(self.gaps[i], sign) for sign, i in signed),
        }
        return End(rare_row=max(moves), shifts=shifts)

    def _at_worst(self, gap: Gap, side: int) -> float:
        """How far to that side a value moves, if what has no rows is worth an end of its range."""
        if not (mass := float(gap.mass.sum())):
            return 0.0
        limit = self.trial.estimand.return_range[side > 0]
        return min(mass, 1.0) * max(side * (limit - gap.value), 0.0)

    def _model_bias(self, terms: Terms) -> float:
        """Σ_k v_k Σ w π (μ_k / μ̂ − 1)(r_k − r̂): by how much the estimate may be too high.

        The true bias has this form, with the truth in place of each kind k. If the kinds err
        independently, and the blend's weights v are inverse to their errors, this is at least that.
        """
        blend, estimated = self.stacked, np.isnan(self.rows.propensity)
        mass = (self.scale * terms.occupancy * estimated)[:, None] * terms.chances[:, :-1]
        floor = THIN_CHANCES[-1]  # below it the gaps take over
        products = (
            (kind.behaviour - blend.behaviour) * (kind.reward - blend.reward)
            for kind in blend.kinds
        )
        biases = [np.sum(mass * each / np.maximum(blend.behaviour, floor)) for each in products]
        return float(self.kind_weights @ biases)

    def _rare_row(self, weight: Floats, terms: Terms) -> float:
        """How far one more row could raise Σ weight × residual: one with the weight of those that
        carry the variance, and the largest surprise that was seen or that `reward_range` allows."""
        residual = terms.target - taken(terms.q, self.rows.action)
        stated, shown = self.trial.estimand.reward_range, self.trial.log.reward_range
        moves = [0.0]
        for side in (-1, 1):
            if (squares := (side * weight).clip(0) ** 2).any():
                unseen = stated[side > 0] - shown[side > 0]
                surprise = math.hypot(max((side * residual).max(), 0), unseen)
                spread = math.sqrt(squares @ residual**2 / squares.sum())
                typical = math.sqrt(squares @ squares / squares.sum())
                moves.append(typical * (surprise - ORDINARY_SURPRISE * spread))
        return max(moves)

    def _jump(self, weight: Floats, terms: Terms, side: int) -> float:
        """How far one more row of some action could raise the sum, by a jump to the worst (−1) or
        the best (1) case that was seen. An action that was tried often has a small share a row."""
        rows, going = self.rows, self.rows.successor != END
        if not (self.trial.estimand.gamma and going.any()):
            return 0.0
        future = side * (terms.target - rows.reward)[going]
        actions = terms.q.shape[1]
        mass = sum_by(rows.action, (side * weight).clip(0), actions)
        share = ratio(mass, np.bincount(rows.action, minlength=actions))
        return float(share.max() * (future.max() - future.mean()))
