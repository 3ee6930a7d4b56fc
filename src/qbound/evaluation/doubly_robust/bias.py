"""What the regressions may have left confounded, where propensities had to be estimated.

A doubly robust estimate is off by Σ w π (μ / μ̂ − 1)(r − r̂). Neither error can be seen, but two
things show where both may be large at once: actions that follow what r̂ has found, while r̂ is
itself unsure; and like rows that share both a surprising action and a surprising reward.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from qbound.core.arrays import Floats, Ints, Mask, ratio, row_dot, sum_by
from qbound.evaluation.doubly_robust.tested import Contrast, Tested
from qbound.nuisance.sharing import SPELL_ROWS
from qbound.scores.interval import SIDES, Scores

MODEL_CHOICE = "model choice"

MANY_CATEGORIES = 50  # with fewer, a regression can give each a level of its own
NEIGHBOURS, NEAR_COLUMNS = 6, 8  # enough to average, and still near


@dataclass(frozen=True, eq=False)
class Bias:
    """Judged on the sample of the tested rows."""

    tested: Tested

    def widened(self, scores: Scores, contrast: Contrast) -> Scores:
        """With the end moved out that the bias would have drawn in."""
        exact = self.tested.scorer.rewards.exact and not self.tested.trial.estimand.gamma
        if exact or scores.limits[0] == scores.limits[1] or not self._estimated.any():
            return scores
        signs = self._along_the_prognosis(contrast), self._among_like_rows(contrast)
        lower, upper = (
            replace(
                end,
                shifts={MODEL_CHOICE: max(0.0, *(-side * each for each in signs)), **end.shifts},
            )
            for side, end in zip(SIDES, scores.ends, strict=True)
        )
        return replace(scores, ends=(lower, upper))

    def _along_the_prognosis(self, contrast: Contrast) -> float:
        """Σ w Σ_a π(a) (c_a − Σ_b μ̂(b) c_b), with c what `Rewards.missed` gives."""
        tested, bias = self.tested, 0.0
        missed = tested.missed - (tested.view.practice.chance @ tested.missed)[:, None]
        for policy, share in tested.shares(contrast):
            weight = share * tested.terms[policy].occupancy * self._estimated
            bias += float(weight @ row_dot(tested.view.decisions(policy).chances, missed))
        return tested.scale * bias

    def _excess(self, contrast: Contrast) -> Floats:
        """w (ρ − 1) for each row."""
        tested, excess = self.tested, np.zeros(len(self.tested.rows))
        for policy, share in tested.shares(contrast):
            terms = tested.terms[policy]
            excess += share * terms.occupancy * (terms.ratio - 1)
        return tested.scale * excess * self._estimated

    @cached_property
    def _estimated(self) -> Mask:
        return np.isnan(self.tested.rows.propensity) & (not self.tested.trial.roles.randomized)

    def _among_like_rows(self, contrast: Contrast) -> float:
        """Σ w (ρ − 1) × the mean residual of each row's like.

        Each factor has mean 0 unless its own regression errs there. It counts where it is over two
        standard errors, with two more, since like rows show only a part of what is left.
        """
        tested, bias = self.tested, 0.0
        excess = self._excess(contrast)
        for group, residual in self._like(tested.residual(contrast.policy)) if excess.any() else ():
            parts = sum_by(group, excess * residual, 0)
            error = math.sqrt(len(parts) * parts.var())
            if abs(total := float(parts.sum())) > 2 * error:
                bias += total + math.copysign(2 * error, total)
        return bias

    def _like(self, residual: Floats) -> Iterator[tuple[Ints, Floats]]:
        """For each way to be alike: the rows' groups, and the mean residual of each one's like."""
        for category in self._categories:
            rest = sum_by(category, residual, 0)[category] - residual
            yield category, ratio(rest, np.bincount(category)[category] - 1)
        if self._neighbours is not None:
            yield np.arange(len(residual)), residual[self._neighbours].mean(axis=1)

    @cached_property
    def _categories(self) -> list[Ints]:
        """Each row's, in every column of many. Dates are joined into spells of a few rows."""
        x, covariates = self.tested.rows.x, self.tested.scorer.models.covariates
        found = list(np.nan_to_num(x.T[covariates.levels > MANY_CATEGORIES] + 1).astype(np.int64))
        for date in x.T[covariates.dates[:1]]:
            found.append(np.unique(np.sort(date)[::SPELL_ROWS]).searchsorted(date, "right"))
        return found

    @cached_property
    def _neighbours(self) -> Ints | None:
        """Rows × the nearest others in the columns that matter, or else in the numbers among them.

        Among more columns than a few, no row is near another.
        """
        splines, rows = self.tested.scorer.rewards.splines, self.tested.rows
        kept = splines.kept
        if kept.sum() > NEAR_COLUMNS:
            kept = kept & (np.arange(len(kept)) < len(splines.linear.numbers))
        if (
            not 0 < kept.sum() <= NEAR_COLUMNS
            or len(rows) <= NEIGHBOURS
            or self.tested.scorer.models.at_sites
        ):
            return None
        z = splines.linear(rows.x)[:, kept]
        z += np.random.default_rng(0).normal(0, 1e-6, z.shape)  # ties fall at random
        return np.asarray(KDTree(z).query(z, NEIGHBOURS + 1, eps=0.5)[1])[:, 1:]
