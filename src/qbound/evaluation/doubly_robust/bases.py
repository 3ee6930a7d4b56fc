"""Functions of a case in which regressions are linear: splines, products and radial bumps.

A matrix of cases has a column for each covariate, with NaN for an empty cell. `levels` gives each
column's number of categories, or 0 for a number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import chdtrc
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics.pairwise import euclidean_distances

from qbound.core.arrays import Floats, Ints, Mask, ratio

Basis = Callable[[Floats], Floats]  # cases × covariates to cases × functions

MOST_INDICATORS = 400  # of one column; its rarer categories count as one
FEWEST_ROWS = 3  # of a category with an indicator
MOST_KNOTS = 16  # a number with no more values than this has a knot at each
SCREENING_CHANCE = 0.002  # that a column which predicts nothing is kept for one target
PRODUCT_SCORE = 3.6  # standard errors
MOST_PRODUCTS = 24
LINEAR_SCALE = 3.0  # under one ridge penalty, a straight line is shrunk less than a bend


@dataclass(frozen=True, eq=False)
class Linear:
    """Each number standardised, with indicators for its empty cells and for each category."""

    numbers: Ints  # the columns that are numbers and vary
    summary: Floats  # their lowest, median and highest values, and their spread, in four rows
    flagged: Ints  # the column of each indicator
    flags: Floats  # the category that it marks; NaN for an empty cell

    @classmethod
    def of(cls, x: Floats, levels: Ints) -> "Linear":
        """Fitted to the cases `x`."""
        numbers, summary, indicators = [], [], []
        for j, column in enumerate(x.T):
            values = column[~np.isnan(column)]
            if 0 < len(values) < len(column):
                indicators.append((j, np.nan))
            if levels[j]:
                rows = np.bincount(values.astype(np.int64))
                common = np.argsort(-rows, kind="stable")[:MOST_INDICATORS]
                indicators += [(j, c) for c in common if FEWEST_ROWS <= rows[c] < len(column)]
            elif len(values) and np.ptp(values) > 0:
                low, middle, high = np.quantile(values, [0.0005, 0.5, 0.9995])
                low, high = (low, high) if low < high else (values.min(), values.max())
                numbers.append(j)
                summary.append((low, middle, high, values.clip(low, high).std()))
        flagged, flags = np.reshape(indicators, (-1, 2)).T
        figures = np.reshape(summary, (-1, 4)).T
        return cls(np.array(numbers, np.int64), figures, flagged.astype(np.int64), flags)

    @property
    def source(self) -> Ints:
        """The column that each function comes from."""
        return np.append(self.numbers, self.flagged)

    def __call__(self, x: Floats) -> Floats:
        low, middle, high, spread = self.summary
        numbers = np.nan_to_num((x[:, self.numbers].clip(low, high) - middle) / spread)
        marked = x[:, self.flagged]
        return np.hstack(
            [numbers, (marked == self.flags) | np.isnan(marked) & np.isnan(self.flags)]
        )


@dataclass(frozen=True, eq=False)
class Splines:
    """A constant, the linear terms, and bends and products for the columns that matter."""

    linear: Linear
    knots: dict[int, Floats]  # by position among the linear terms
    products: Ints  # 2 × products: positions among the linear terms
    kept: Mask  # the linear terms of the columns that matter

    @classmethod
    def screened(
        cls,
        x: Floats,
        levels: Ints,
        targets: Floats,
        given: Floats,
        x_next: Floats | None = None,
    ) -> "Splines":
        """For the columns that predict one of `targets`, or the next value of one that does.

        `given` are further regressors for the first target and for the next values.
        """
        linear = Linear.of(x, levels)
        z = linear(x)
        knots = {j: _knots(z[:, j]) for j in range(len(linear.numbers))}
        bends = [_hats(z[:, j], at) for j, at in knots.items()]
        source = np.append(linear.source, np.repeat(linear.numbers, [b.shape[1] for b in bends]))
        screen = _Screen(np.hstack([z, *bends]), source, x.shape[1])
        outcomes = [targets[:, :1]] if x_next is None else [targets[:, :1], linear(x_next)]
        adjusted = screen.without(np.hstack(outcomes), given)
        matters, residuals = screen.test(np.hstack([adjusted[:, :1], targets[:, 1:]]))
        products = _products(z, residuals, linear.source)
        matters[linear.source[products.ravel()]] = True
        followed = np.zeros_like(matters)
        while x_next is not None and (new := (matters & ~followed)[linear.source]).any():
            followed = matters.copy()
            matters |= screen.test(adjusted[:, 1:][:, new])[0]
        kept = matters[linear.source]
        return cls(linear, {j: at for j, at in knots.items() if kept[j]}, products, kept)

    def __call__(self, x: Floats) -> Floats:
        z = self.linear(x)
        bends = [_hats(z[:, j], at) for j, at in self.knots.items()]
        products = z[:, self.products[0]] * z[:, self.products[1]]
        return np.hstack([np.where(self.kept, LINEAR_SCALE, 0.2) * z, *bends, products])


@dataclass(frozen=True, eq=False)
class Bumps:
    """Products and Gaussian bumps on the columns that matter, for what is not additive in them."""

    linear: Linear
    kept: Mask
    centres: Floats
    widths: Floats
    products: Ints

    @classmethod
    def over(cls, x: Floats, splines: Splines, count: int) -> "Bumps":
        """About `count` of them, spread over the cases so that rare regions get some too."""
        z = splines.linear(x[:: -(-len(x) // 4_000)])[:, splines.kept]
        source = splines.linear.source[splines.kept]
        pairs = np.array(np.nonzero(source[:, None] < source))
        pairs = pairs if pairs.shape[1] <= 2 * MOST_PRODUCTS else pairs[:, :0]
        distinct = np.unique(z, axis=0)
        if len(np.unique(source)) < 2 or (count := min(count, len(distinct))) < 4:
            return cls(splines.linear, splines.kept, z[:0], np.zeros(0), pairs)
        centres = kmeans_plusplus(distinct, count, n_local_trials=1, random_state=0)[0]
        widths = np.sort(euclidean_distances(centres, squared=True))[:, min(6, count - 1)]
        return cls(splines.linear, splines.kept, centres, widths, pairs)

    def __call__(self, x: Floats) -> Floats:
        z = self.linear(x)[:, self.kept]
        distance = (z**2).sum(1, keepdims=True) - 2 * z @ self.centres.T + (self.centres**2).sum(1)
        bumps = np.exp((distance / -self.widths).astype(np.float32))
        return np.hstack([z[:, self.products[0]] * z[:, self.products[1]], bumps])


@dataclass(frozen=True, eq=False)
class Countdown:
    """Towards a horizon: the splines again, fading as the steps that are left run out."""

    splines: Splines
    step: int  # its column
    horizon: int
    gamma: float

    def __call__(self, x: Floats) -> Floats:
        left = self.horizon - x[:, [self.step]]
        memory = min(self.gamma, 1 - 1e-6)
        ahead = (1 - memory**left) / (1 - memory**self.horizon)
        linear = np.column_stack([np.ones(len(x)), self.splines.linear(x)[:, self.splines.kept]])
        return np.hstack([10 * (left == 1), ahead * self.splines(x), 3 * 0.6**left * linear])


@dataclass(frozen=True, eq=False)
class Joined:
    """A constant, and then several bases side by side."""

    bases: Sequence[Basis]

    def __call__(self, x: Floats) -> Floats:
        return np.hstack([np.ones((len(x), 1)), *(basis(x) for basis in self.bases)])


def _knots(values: Floats) -> Floats:
    distinct = np.unique(values)
    if len(distinct) <= MOST_KNOTS:
        return distinct
    inner = np.quantile(values, np.linspace(0.02, 0.98, round(1.5 * len(values) ** 0.2)))
    return np.unique([distinct[0], *inner, distinct[-1]])


def _hats(values: Floats, knots: Floats) -> Floats:
    """Linear B-splines: each is 1 at its knot, and 0 at the others."""
    place = np.interp(values, knots, np.arange(len(knots)))
    hats: Floats = 1 - np.abs(place[:, None] - np.arange(len(knots)))
    return hats.clip(0)


class _Screen:
    """Wald tests of each column's block of functions, given all the others."""

    def __init__(self, basis: Floats, source: Ints, columns: int) -> None:
        self._basis = basis - basis.mean(axis=0)
        self._blocks = [np.flatnonzero(source == j) for j in range(columns)]
        gram = self._basis.T @ self._basis + np.eye(len(source))
        self._inverse = cho_solve(cho_factor(gram), np.eye(len(source))) if len(source) else gram

    def without(self, targets: Floats, given: Floats) -> Floats:
        """The targets less what `given` adds to the basis in predicting them."""
        return targets - given @ np.linalg.lstsq(self._fit(given)[1], targets, rcond=1e-8)[0]

    def test(self, targets: Floats) -> tuple[Mask, Floats]:
        """Which columns predict some target, and the residuals of the additive fits."""
        slopes, residuals = self._fit(targets)
        variance = np.maximum(residuals.var(axis=0), 1e-4 * targets.var(axis=0))
        matters = np.zeros(len(self._blocks), np.bool_)
        for j, block in enumerate(self._blocks):
            own = slopes[block]
            wald = (own * np.linalg.solve(self._inverse[np.ix_(block, block)], own)).sum(axis=0)
            chance = chdtrc(max(len(block) - 1, 1), ratio(wald, variance))
            matters[j] = (chance < SCREENING_CHANCE).any()
        # Columns that stand in for each other each look useless beside the rest.
        alone = ratio((self._basis.T @ targets) ** 2, np.outer(self._squares, targets.var(axis=0)))
        rest = self._fit_only(matters, targets)
        left = ratio((self._basis.T @ rest) ** 2, np.outer(self._squares, rest.var(axis=0)))
        strong = np.minimum(alone, left).max(axis=1) > 5**2
        return matters | [strong[block].any() for block in self._blocks], residuals

    @property
    def _squares(self) -> Floats:
        squares: Floats = np.einsum("ij,ij->j", self._basis, self._basis)
        return squares

    def _fit(self, targets: Floats) -> tuple[Floats, Floats]:
        slopes = self._inverse @ (self._basis.T @ targets)
        return slopes, targets - targets.mean(axis=0) - self._basis @ slopes

    def _fit_only(self, columns: Mask, targets: Floats) -> Floats:
        used = [i for block, kept in zip(self._blocks, columns, strict=True) if kept for i in block]
        basis = self._basis[:, used]
        slopes = np.linalg.solve(basis.T @ basis + np.eye(len(used)), basis.T @ targets)
        residuals: Floats = targets - basis @ slopes
        return residuals


def _products(z: Floats, residuals: Floats, source: Ints) -> Ints:
    """The pairs of linear terms whose product most clearly predicts some residual."""
    z = z - z.mean(axis=0)
    score = np.zeros((z.shape[1],) * 2)
    for residual in residuals.T:
        weighted = z * residual[:, None]
        score = np.maximum(score, ratio((weighted.T @ z) ** 2, (weighted**2).T @ z**2))
    score *= source[:, None] < source
    best = np.argsort(-score, axis=None, kind="stable")[:MOST_PRODUCTS]
    return np.array(np.unravel_index(best[score.flat[best] > PRODUCT_SCORE**2], score.shape))
