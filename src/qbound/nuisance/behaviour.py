"""Current practice: its chance μ(a | H) of each action, and where the log has no evidence for one.

It reads no reward, so it is fitted once on all the rows, and the learner and the test share it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from qbound.core.arrays import Floats, Ints, Mask, ratio, sum_by, taken
from qbound.nuisance.bases import Splines
from qbound.nuisance.covariates import Covariates
from qbound.nuisance.folds import CrossFit
from qbound.nuisance.fringes import Fringes
from qbound.nuisance.gaps import Draws, Gap, find_gaps, within
from qbound.nuisance.regressions import (
    FLEXIBLE_ROWS,
    CountedActions,
    Encoding,
    Inputs,
    Regression,
    SplineActions,
    TreeActions,
    indicators,
)
from qbound.nuisance.rows import Rows
from qbound.scores.chance import beyond_chance

LEAST_CHANCE = 1e-4  # outside a gap, no estimated chance is below this
THIN_CHANCES = (0.001, 0.005, 0.02)  # the upper ends of the bands in which μ̂ is doubted
OVERLAP_ROWS = 6_000  # where propensities are logged, μ̂ only shows the overlap, from so many
FEWEST_UNLOGGED = 30  # empty propensities are estimated from their own rows, if there are so many


class Practice(NamedTuple):
    """Cases × actions, for each of the two."""

    chance: Floats  # μ̂
    unsupported: Floats  # the share of such cases that no rows stand for: 1 in a gap

    def some(self, rows: Mask | Ints) -> "Practice":
        """At those cases."""
        return Practice(self.chance[rows], self.unsupported[rows])

    def as_logged(self, rows: Rows) -> "Practice":
        """At those rows. One whose logged chance is 1 could take no other action, whatever its
        columns say."""
        certain = (rows.propensity > 1 - 1e-9)[:, None]
        only = np.equal.outer(rows.action, np.arange(self.chance.shape[1]))
        return Practice(
            np.where(certain, only, self.chance), np.where(certain, ~only, self.unsupported)
        )


@dataclass(frozen=True, eq=False)
class Pool:
    """Chances pooled by maximum likelihood, among the actions that are possible:

        μ̂(a) ∝ floor_a + softmax_a(Σ α_k log μ_k(a) + β_a z + c_a).

    z is any score of the case. The floor keeps a logistic tail from calling an action impossible
    where practice always leaves it some chance.
    """

    theta: Floats  # α, and then β, c and the floor

    @classmethod
    def fit(cls, kinds: Floats, z: Floats, possible: Mask, rows: Rows) -> "Pool":
        """From out-of-fold chances, kinds × cases × actions."""
        count, _, actions = kinds.shape
        start = np.append(np.full(count, 1 / count), np.zeros(3 * actions))
        bounds = [(0, 3)] * count + [(-20, 20)] * 2 * actions + [(0, 1)] * actions
        given = _logs(kinds), z, possible, rows.action, rows.relative_weight
        found = minimize(
            _deviance, start, given, jac=True, bounds=bounds, tol=1e-6, options={"maxiter": 30}
        )
        return cls(found.x)

    def __call__(self, kinds: Floats, z: Floats, possible: Mask) -> Floats:
        pooled, floor = _pooled(self.theta, _logs(kinds), z, possible)
        chance: Floats = (pooled + floor) / (1 + floor.sum(axis=1, keepdims=True))
        return chance


def _logs(kinds: Floats) -> Floats:
    return np.log(np.maximum(kinds, LEAST_CHANCE))


def _pooled(theta: Floats, logs: Floats, z: Floats, possible: Mask) -> tuple[Floats, Floats]:
    slope, offset, floor = theta[len(logs) :].reshape(3, -1)
    scores = np.tensordot(theta[: len(logs)], logs, 1) + z[:, None] * slope + offset
    odds = possible * np.exp(scores.clip(-300, 300))
    return odds / np.einsum("ij->i", odds)[:, None], possible * (LEAST_CHANCE + 0.1 * floor)


def _deviance(
    theta: Floats, logs: Floats, z: Floats, possible: Mask, action: Ints, weight: Floats
) -> tuple[float, Floats]:
    """Minus the mean log likelihood, with a faint penalty on β and c, and its gradient."""
    rows, actions = np.arange(len(action)), logs.shape[2]
    pooled, floor = _pooled(theta, logs, z, possible)
    chance, total = pooled[rows, action] + floor[rows, action], 1 + np.einsum("ij->i", floor)
    pull = -pooled
    pull[rows, action] += 1
    pull *= (weight * pooled[rows, action] / chance)[:, None]
    of_floor = 0.1 * (np.bincount(action, weight / chance, actions) - (weight / total) @ possible)
    gradient = np.concatenate([np.tensordot(logs, pull, 2), z @ pull, pull.sum(axis=0), of_floor])
    shrunk = theta * np.repeat([0, 1, 0], [len(logs), 2 * actions, actions])
    loss = weight @ np.log(total / chance) + shrunk @ shrunk / 2
    return float(loss / len(rows)), (shrunk - gradient) / len(rows)


@dataclass(frozen=True, eq=False)
class Behaviour:
    """The models of practice, for every fold. It is picklable."""

    gaps: Sequence[Gap]
    fringes: Sequence[Fringes]
    models: CrossFit
    pool: Pool
    floors: Floats  # for each action, the least estimated chance that a weight is taken from
    shortfall: Floats  # bands of μ̂ × actions: the share of their cases that no rows stand for

    @classmethod
    def fit(
        cls, rows: Rows, covariates: Covariates, fold: Ints, folds: int, randomized: bool
    ) -> tuple["Behaviour", Practice]:
        """With what it says of those rows."""
        actions, teaching = len(covariates.actions), teaching_practice(rows)
        by_coin, draws = (
            randomized or _same_chances(rows),
            Draws.of(rows.action, rows.unit, actions),
        )
        # A site's shares leave the row out, so among its rows they give the action away.
        case = slice(rows.x.shape[1] - covariates.site_shares)
        gaps = [] if by_coin else find_gaps(rows.x[:, case], covariates.categories[case], draws)
        x, possible = _beside_gaps(rows.x, gaps, actions)
        regressed = partial(_regressions, rows, covariates, fold, folds, not by_coin)
        (models, kinds), none = regressed(x), np.zeros(len(rows))
        pool = Pool.fit(kinds[:, teaching], none[teaching], possible[teaching], rows[teaching])
        chance, floors = pool(kinds, none, possible), _floors(rows, actions)
        blurred = [(models, kinds)]
        if gaps:  # other columns may hold more of a gap, or may only hide where its edge runs
            own = {j for gap in gaps for j in gap.region.columns}
            blurred = [regressed(rows.x), regressed(rows.x, sorted(own))]
        sampled, alike = _sampled(rows, chance), draws.alike()
        found = (Fringes.of(model, own, sampled, rows.action, alike) for model, own in blurred)
        fringes = [] if by_coin else [each for each in found if each]
        fitted = cls(gaps, fringes, models, pool, floors, _shortfall(rows, chance, floors))
        return fitted, fitted._practice(rows.x, fold, chance)

    def __call__(self, x: Floats, fold: Ints) -> Practice:
        beside, possible = _beside_gaps(x, self.gaps, len(self.floors))
        chance = self.pool(self.models(beside, fold), np.zeros(len(x)), possible)
        return self._practice(x, fold, chance)

    def near_gaps(self, x: Floats, fold: Ints) -> Mask:
        """Cases × actions: in a gap, or where its edge is unsure. A learner keeps out of both."""
        near = within(self.gaps, x, len(self.floors), wide=True)
        return reduce(or_, (each(x, fold, wide=True) for each in self.fringes), near)

    def propensity(self, rows: Rows, chance: Floats) -> Floats:
        """μ(A | H): as it was logged, or else as estimated, but no less than its action's floor.

        So small an estimate is mostly error. What a floor takes away counts as a `shortfall`.
        """
        return _propensity(rows, chance, self.floors)

    def _practice(self, x: Floats, fold: Ints, chance: Floats) -> Practice:
        band, action = np.searchsorted(THIN_CHANCES, chance), np.arange(chance.shape[1])
        inside = reduce(or_, (each(x, fold) for each in self.fringes), chance == 0)
        return Practice(chance, np.where(inside, 1, self.shortfall[band, action]))


def _regressions(
    rows: Rows,
    covariates: Covariates,
    fold: Ints,
    folds: int,
    flexible: bool,
    x: Floats,
    only: Sequence[int] = (),
) -> tuple[CrossFit, Floats]:
    """Of the actions on `x`, which may go beyond the covariates, or on `only` some columns."""
    actions, teaching = len(covariates.actions), teaching_practice(rows)
    levels = np.pad(covariates.levels, (0, x.shape[1] - rows.x.shape[1]))
    if only:
        levels[np.setdiff1d(np.arange(len(levels)), only)] = -1
    splines = Splines.predicting(x[teaching], levels, indicators(rows.action[teaching])[:, 1:])
    encoding = Encoding.of(x[teaching], levels, splines, covariates.clocks)

    def fit(inputs: Inputs, others: Mask) -> list[Regression]:
        own = others & teaching if (others & teaching).any() else others
        given = inputs.some(own), rows.action[own]
        kinds: list[Regression] = [SplineActions.fit(*given, actions)]
        if flexible and teaching.sum() >= FLEXIBLE_ROWS and len(encoding.columns):
            kinds.append(TreeActions.fit(*given, actions, encoding.categorical))
        if encoding.patterns:
            kinds.append(CountedActions.fit(*given, kinds[0], len(encoding.patterns)))
        return kinds

    return CrossFit.of(encoding, x, rows.relative_weight, fold, folds, fit)


def teaching_practice(rows: Rows) -> Mask:
    """The rows that show how practice acts where no propensity was logged, or else a few of all."""
    unlogged = np.isnan(rows.propensity)
    some = np.arange(len(rows)) % -(-len(rows) // OVERLAP_ROWS) == 0
    return unlogged if unlogged.sum() >= FEWEST_UNLOGGED else unlogged | some


def _same_chances(rows: Rows) -> bool:
    """Whether each action has one logged propensity, and those add up to 1."""
    chance = ratio(np.bincount(rows.action, rows.propensity), np.bincount(rows.action))
    return bool(np.allclose(rows.propensity, chance[rows.action]) and abs(chance.sum() - 1) < 0.01)


def _beside_gaps(x: Floats, gaps: Sequence[Gap], actions: int) -> tuple[Floats, Mask]:
    """The cases with a column for each action's gaps, so that no model blurs their edges; and
    cases × actions, whether each is possible."""
    inside = within(gaps, x, actions)
    gapped = np.unique([gap.action for gap in gaps]).astype(np.int64)
    return np.hstack([x, inside[:, gapped]]), ~inside | inside.all(axis=1, keepdims=True)


def _floors(rows: Rows, actions: int) -> Floats:
    """Less the more rows there are, and well below each action's share of them."""
    shares = np.bincount(rows.action, rows.relative_weight, actions) / len(rows)
    return np.minimum(shares / 4, min(1 / math.sqrt(len(rows)), THIN_CHANCES[-1])).clip(1e-9)


def _sampled(rows: Rows, chance: Floats) -> Floats:
    """The chances among the rows themselves, where one action's stand for more cases."""
    counts = (np.bincount(rows.action, each, chance.shape[1]) for each in (None, rows.weight))
    sampled = chance * ratio(next(counts), next(counts), 1.0)
    return ratio(sampled, sampled.sum(axis=1, keepdims=True))


def _propensity(rows: Rows, chance: Floats, floors: Floats) -> Floats:
    estimated = np.maximum(taken(chance, rows.action), floors[rows.action])
    return np.where(np.isnan(rows.propensity), estimated, rows.propensity)


def _shortfall(rows: Rows, chance: Floats, floors: Floats) -> Floats:
    """Where μ̂ is tiny, the few rows that took an action must stand for all the cases there: the sum
    of their weights must reach that number. This is by what share it falls clearly short.

    Logged chances must do so everywhere: those that are short show an action to be impossible in
    some cases that no column tells.
    """
    actions, weight = len(floors), rows.weight / _propensity(rows, chance, floors)
    cell = np.searchsorted(THIN_CHANCES, chance) * actions + np.arange(actions)
    size, own = (len(THIN_CHANCES) + 1) * actions, taken(cell, rows.action)
    possible = Practice(chance, chance).as_logged(rows).chance > 0
    errors = np.repeat([*(2 for _ in THIN_CHANCES), beyond_chance(actions, sides=1)], actions)
    shown = sum_by(own, weight, size) + errors * np.sqrt(sum_by(own, weight**2, size))
    shortfall = (
        1 - ratio(shown, sum_by(cell.ravel(), (possible * rows.weight[:, None]).ravel(), size))
    ).clip(0)
    shortfall[-actions:] *= not np.isnan(rows.propensity).any()
    return shortfall.reshape(-1, actions)
