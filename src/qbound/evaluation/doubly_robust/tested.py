"""From each policy's terms to the scores of a value or a gain, with the allowances of its ends."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Mask, max_by, ratio, row_dot, sum_by, taken
from qbound.core.pairs import END
from qbound.evaluation.doubly_robust.scoring import RowTerms, Scored, Scorer, View
from qbound.evaluation.estimator import Changes
from qbound.evaluation.trial import Trial
from qbound.evaluation.unseen import at_worst, room
from qbound.nuisance.regressions import FEWEST_ROWS
from qbound.nuisance.rows import Rows
from qbound.scores.allowances import POOL_ROWS, Strata, clustering, long_tails, rarity
from qbound.scores.interval import SIDES, UNSUPPORTED, End, Scores
from qbound.scores.terms import Terms

UNLOGGED_SHARE = 0.02  # of a policy's decisions; a smaller gap is likely a tail of μ̂


class Final(NamedTuple):
    """A policy that a contrast is about, with its sign, and the groups that did not choose it."""

    sign: int
    policy: Scored
    tested: int


@dataclass(frozen=True, eq=False)
class Contrast:
    """A signed sum of values, each of one policy on the groups up to some number."""

    parts: Mapping[tuple[Scored, int], int]
    finals: tuple[Final, ...]

    @classmethod
    def of(cls, changes: Changes, first: Scored, groups: int) -> "Contrast":
        """The value of the last policy: that of the `first`, plus each change on its own groups."""
        parts, last, tested = Counter({(first, groups): 1}), first, groups
        for policy, tested in changes:
            parts[policy, tested] += 1
            parts[last, tested] -= 1
            last = policy
        return cls(parts, (Final(1, last, tested),))

    def __sub__(self, other: "Contrast") -> "Contrast":
        parts = Counter(self.parts)
        parts.subtract(other.parts)
        return Contrast(parts, (*self.finals, other.finals[0]._replace(sign=-1)))

    @property
    def policy(self) -> Scored:
        """The one whose value is added."""
        return self.finals[0].policy


@dataclass(frozen=True, eq=False)
class Tested:
    """Every policy's terms: summed by group over all the tested rows, and by row on a sample."""

    trial: Trial
    scorer: Scorer
    sums: Mapping[Scored, Terms]
    rows: Rows
    view: View
    terms: Mapping[Scored, RowTerms]
    missed: Floats  # by action: `Rewards.missed`, or 0 where nothing can be confounded

    def scores(self, contrast: Contrast) -> Scores:
        """With all the allowances but those for bias and for hidden confounding."""
        low, high = self.trial.estimand.limits
        if len(contrast.finals) > 1:
            if self._alike(contrast.policy, contrast.finals[1].policy):
                return Scores(0.0, np.zeros(self.trial.split.size), limits=(0.0, 0.0))
            low, high = low - high, high - low
        plain = reduce(add, (mean for _, _, mean in self.means(contrast)))
        weight = sum(share * self.terms[policy].weight for policy, share in self.shares(contrast))
        assert isinstance(weight, np.ndarray)
        groups, shared = self._clustering(weight, contrast.policy)
        strata, each, rows = self._strata(weight, contrast.policy)
        final = sum(one.sign * self.terms[one.policy].weight for one in contrast.finals)
        final = self.scale * final * self.share(self.trial.split.size)
        lower, upper = (
            End(
                shifts={
                    UNSUPPORTED: sum(self._at_worst(contrast, one, side) for one in contrast.finals)
                    + at_worst(side * final, room(self.trial, self.rows.place))
                },
                unseen_rows=strata.unseen_rows(
                    side * each, rows, self._tails, self.trial.estimand.level
                ),
            )
            for side in SIDES
        )
        return replace(plain, groups=groups, ends=(lower, upper), limits=(low, high), shared=shared)

    def means(self, contrast: Contrast) -> Iterator[tuple[Scored, int, Scores]]:
        """Each part of the contrast, with its sign."""
        for (policy, tested), sign in contrast.parts.items():
            sums = self.sums[policy]
            yield (
                policy,
                tested,
                replace(sums, score=sign * sums.score).where(sums.group < tested).mean(),
            )

    def shares(self, contrast: Contrast) -> Iterator[tuple[Scored, Floats]]:
        """For each part, by how much a unit of each row's score moves the estimate."""
        for (policy, tested), sign in contrast.parts.items():
            yield policy, sign * self.share(tested)

    def share(self, tested: int) -> Floats:
        """The same for one policy's value on the groups up to `tested`."""
        return np.where(
            self.rows.group < tested, 1 / (self.sums[None].start[:tested].sum() or 1), 0
        )

    @cached_property
    def scale(self) -> float:
        """For how many tested rows each of the sample stands."""
        return self.trial.census.tested_rows / len(self.rows)

    @cached_property
    def propensity(self) -> Floats:
        """μ(A | H), with no floor."""
        estimated = taken(self.view.practice.chance, self.rows.action)
        return np.where(np.isnan(self.rows.propensity), estimated, self.rows.propensity)

    def occupancy(self, final: Final) -> Floats:
        """Each row's part of a policy's discounted decisions."""
        occupancy: Floats = self.terms[final.policy].occupancy.clip(0)
        return occupancy * self.share(final.tested) * self.scale

    def residual(self, policy: Scored) -> Floats:
        """Y − Q̂(H, A)."""
        terms = self.terms[policy]
        return np.asarray(terms.target - taken(terms.q, self.rows.action))

    def without_rows(self, final: Final) -> Floats:
        """Rows × actions, and last any other: a policy's decisions that no rows stand for.

        Those are the ones outside the support, and all of an action that no tested row shares.
        """
        decisions, occupancy = self.terms[final.policy].decisions, self.occupancy(final)
        action, actions = self.rows.action, decisions.chances.shape[1]
        untried = sum_by(action, occupancy * taken(decisions.chances, action), actions) == 0
        mass = decisions.outside + np.pad(decisions.chances * untried, [(0, 0), (0, 1)])
        return np.asarray(occupancy[:, None] * mass)

    def unshared(self, contrast: Contrast, final: Final) -> Floats:
        """The same, less what the rival does too, which at one step cancels."""
        mass, rivals = self.without_rows(final), [f for f in contrast.finals if f is not final]
        if self.trial.estimand.gamma or not rivals:
            return mass
        own, other = (self.view.chances[each.policy] for each in (final, rivals[0]))
        return mass * ratio((own - other).clip(0), own)

    def _alike(self, one: Scored, other: Scored) -> bool:
        """Whether two policies do the same, so that neither gains anything over the other."""
        same_sums = np.array_equal(self.sums[one].score, self.sums[other].score)
        return same_sums and np.array_equal(self.view.chances[one], self.view.chances[other])

    def _at_worst(self, contrast: Contrast, final: Final, side: int) -> float:
        """How far to that side a value moves, if each decision that has no rows earns an end of
        the rewards' range and leads to the worst or best case. `return_range` bounds them all."""
        estimand, terms, side = self.trial.estimand, self.terms[final.policy], side * final.sign
        by_row = self.unshared(contrast, final).sum(axis=1)
        if not (mass := float(by_row.sum())):
            return 0.0
        value = float(by_row @ row_dot(terms.decisions.acting, terms.q)) / mass
        future = float((side * (terms.target - self.rows.reward)).max())
        one_step = side * (estimand.reward_range[side > 0] - value) + future
        for_good = side * (estimand.return_range[side > 0] - value)
        unlogged = (
            mass >= UNLOGGED_SHARE * self.occupancy(final).sum()
        )  # so cases may be unseen too
        return max(min(mass, 1) * for_good if unlogged else min(mass * one_step, for_good), 0.0)

    def _clustering(self, weight: Floats, policy: Scored) -> tuple[float | None, float]:
        """The groups' effective number, and their shared variance. A handful of rows count as one,
        since each is scored by a model of the rest, and the scores can agree by construction."""
        split, log = self.trial.split, self.trial.log
        if len(self.rows) < FEWEST_ROWS:
            return 1.0, 0.0
        if not split.has_levels(log):
            return None, 0.0
        weight, residual = self.scale * weight, self.residual(policy)
        columns = weight, weight**2, residual - residual.mean(), np.ones(len(weight))
        sums = [sum_by(self.rows.group, each, split.size) for each in columns]
        noise = len(residual) * float(residual.var())
        return clustering(sums[0], sums[1], sums[2], sums[3], noise, split.unit == "cluster")

    def _strata(self, weight: Floats, policy: Scored) -> tuple[Strata, Floats, Floats]:
        """Rows of one action and about one weight, with that weight and their number."""
        rows, residual, estimand = self.rows, self.residual(policy), self.trial.estimand
        octave = np.frexp(ratio(weight, np.abs(weight).max(keepdims=True)))[1].clip(-15, 0)
        key = ((rows.action * 3 + rarity(self.propensity)) * 16 - octave) * 3 + np.sign(weight)
        _, first, stratum, size = np.unique(key, True, True, True)

        def mean(values: Floats) -> Floats:
            return sum_by(stratum, values, 0) / size

        variance = (size * mean(residual**2) + POOL_ROWS * residual.var()) / (size + POOL_ROWS)
        unseen = np.subtract(estimand.reward_range, [rows.reward.min(), rows.reward.max()])
        unseen = (unseen * SIDES).clip(0)
        surprise = np.hypot([min(residual.min(), 0), max(residual.max(), 0)], unseen)[:, None]
        future, going = self.terms[policy].target - rows.reward, rows.successor != END
        jump = np.zeros((2, len(size)))
        if going.any():
            jump = np.array(
                [mean(future) - future[going].min(), future[going].max() - mean(future)]
            )
        unseen_rows = np.broadcast_to(surprise, jump.shape), jump, jump
        strata = Strata(rows.action[first], self.propensity[first], np.sqrt(variance), *unseen_rows)
        return strata, mean(weight), self.scale * size.astype(np.float64)

    @cached_property
    def _tails(self) -> Floats:
        rows, actions = self.rows, len(self.trial.log.actions)
        miss = rows.reward - taken(self.view.reward, rows.action)
        sided, count = np.outer(SIDES, miss), np.bincount(rows.action, minlength=actions)
        largest = np.array([max_by(rows.action, each, actions) for each in sided]).clip(0)
        spread = np.sqrt(ratio(sum_by(rows.action, miss**2, actions), count))
        repeated = [
            np.sum(rows.reward == end) > 1 for end in (rows.reward.min(), rows.reward.max())
        ]

        def misses(wanted: Mask) -> Iterator[tuple[int, int, Floats]]:
            for side, action in np.argwhere(wanted):
                yield side, action, sided[side, rows.action == action]

        bounded = np.array(repeated) | self.trial.estimand.rewards_stated
        return long_tails(count.astype(np.float64), spread, largest, bounded, misses)
