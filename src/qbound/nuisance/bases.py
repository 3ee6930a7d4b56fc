"""Functions of a case in which regressions are linear: splines, products and radial bumps.

A matrix of cases has a column for each covariate, with NaN for an empty cell. `levels` gives each
column's number of categories, 0 for a number, or −1 for one that no regression may see.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtrc, fdtrc
from sklearn.cluster import kmeans_plusplus

from qbound.core.arrays import Floats, Ints, Mask, ratio
from qbound.nuisance.threads import scikit_learn
from qbound.nuisance.thresholds import stepped

Basis = Callable[[Floats], Floats]  # cases × covariates to cases × functions

MOST_INDICATORS = 300  # of all columns; the rarer categories of each count as one
MOST_BENDS = 900  # likewise
FEWEST_ROWS = 3  # of a category with an indicator
MOST_KNOTS = 16  # a number with no more values than this has a knot at each
SCREENING_CHANCE = 0.002  # that a column which predicts nothing is kept for one target
ALONE_SCORE, PRODUCT_SCORE = 4.5, 3.9  # standard errors
MOST_PRODUCTS = 24  # a bound on the time
FAINT_SCALE = 0.1  # so the ridge penalty on an unscreened column is a hundredfold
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
        numbers, summary = [], []
        indicators: list[tuple[int, float, int]] = []  # with their rows
        for j, column in enumerate(x.T):
            values = column[~np.isnan(column) & (levels[j] >= 0)]
            if 0 < len(values) < len(column):
                indicators.append((j, np.nan, len(column)))
            if levels[j] > 0:
                rows = np.bincount(values.astype(np.int64))
                common = np.argsort(-rows, kind="stable")[:MOST_INDICATORS]
                indicators += [
                    (j, c, rows[c]) for c in common if FEWEST_ROWS <= rows[c] < len(column)
                ]
            elif len(values) and np.ptp(values) > 0:
                low, middle, high = np.quantile(values, [0.0005, 0.5, 0.9995])
                low, high = (low, high) if low < high else (values.min(), values.max())
                numbers.append(j)
                summary.append((low, middle, high, values.clip(low, high).std()))
        commonest = sorted(indicators, key=lambda each: -each[2])[:MOST_INDICATORS]
        flagged, flags, _ = np.reshape(commonest, (-1, 3)).T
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
    """Lines, bends, products and extremes of the columns that matter; faint lines for the rest."""

    linear: Linear
    knots: dict[int, Floats]  # by position among the linear terms
    products: Ints  # 2 × products: positions among the linear terms
    kept: Mask  # the linear terms of the columns that matter

    @classmethod
    def screened(
        cls, x: Floats, levels: Ints, outcomes: Floats, taken: Floats, x_next: Floats | None
    ) -> "Splines":
        """For the columns that predict an outcome, the action, or its effect on an outcome; for
        those that the action moves; and for those that predict the next value of any of these, or
        the action's effect on it.

        `outcomes` are the reward and the ending, and `taken` has indicators of the action.
        """
        screen = _Screen(x, levels)
        linear, z = screen.linear, screen.z
        outcomes = outcomes[:, outcomes.std(axis=0) > 0]
        following = z[:, :0] if x_next is None else linear(x_next)
        surprise = screen.residuals(taken)  # the part of the action that the columns do not explain
        effects = np.linalg.lstsq(surprise, np.hstack([outcomes, following]), rcond=1e-8)[0]
        outcomes, following = np.hsplit(
            np.hstack([outcomes, following]) - taken @ effects, [outcomes.shape[1]]
        )
        residuals = screen.residuals(outcomes)
        modifiers = _by_surprise(residuals, surprise)
        matters = screen.test(np.hstack([outcomes, taken, modifiers]))
        moved = np.square(surprise @ effects[:, outcomes.shape[1] :]).sum(axis=0)
        noise = np.maximum(screen.residuals(following).var(axis=0), 1e-9)
        matters[linear.source[: len(moved)][moved > (ALONE_SCORE**2 + len(effects)) * noise]] = True
        products = _products(z, np.hstack([residuals, surprise]), linear.source)
        matters[linear.source[products.ravel()]] = True
        followed = np.zeros_like(matters)
        while x_next is not None and (new := (matters & ~followed)[linear.source]).any():
            followed = matters.copy()
            modified = _by_surprise(screen.residuals(following[:, new]), surprise)
            matters |= screen.test(np.hstack([following[:, new], modified]))
        return screen.splines(matters, products, np.hstack([outcomes, taken]))

    @classmethod
    def predicting(cls, x: Floats, levels: Ints, targets: Floats) -> "Splines":
        """For the columns that predict any of the targets."""
        screen = _Screen(x, levels)
        products = _products(screen.z, screen.residuals(targets), screen.linear.source)
        matters = screen.test(targets)
        matters[screen.linear.source[products.ravel()]] = True
        return screen.splines(matters, products, targets)

    @property
    def columns(self) -> Ints:
        """Those that matter."""
        return np.unique(self.linear.source[self.kept])

    def __call__(self, x: Floats) -> Floats:
        return self.of_linear(self.linear(x))

    def of_linear(self, z: Floats) -> Floats:
        """At the cases whose linear terms these are."""
        bends = [hats(z[:, j], at) for j, at in self.knots.items()]
        faint = z[:, : len(self.linear.numbers)][:, ~self.kept[: len(self.linear.numbers)]]
        lines = LINEAR_SCALE * z[:, self.kept], FAINT_SCALE * faint
        return np.hstack([*lines, *bends, self.paired(z), self._extremes(z)])

    def _extremes(self, z: Floats) -> Floats:
        """The highest and lowest of the numbers that matter. A case is often judged by its worst
        reading, which among many is no sum of bends or of products."""
        readings = z[:, list(self.knots)]
        if len(self.knots) <= 2:
            return readings[:, :0]
        return np.column_stack([readings.max(axis=1), readings.min(axis=1)])

    def paired(self, z: Floats) -> Floats:
        """The screened products of those linear terms."""
        return z[:, self.products[0]] * z[:, self.products[1]]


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
        with scikit_learn():
            centres = kmeans_plusplus(distinct, count, n_local_trials=1, random_state=0)[0]
        widths = np.sort(cdist(centres, centres, "sqeuclidean"))[:, min(6, count - 1)]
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
        return np.hstack(
            [10 * (left == 1), 100 * ahead, ahead * self.splines(x), 3 * 0.6**left * linear]
        )


@dataclass(frozen=True, eq=False)
class Joined:
    """A constant, and then several bases side by side."""

    bases: Sequence[Basis]

    def __call__(self, x: Floats) -> Floats:
        return np.hstack([np.ones((len(x), 1)), *(basis(x) for basis in self.bases)])


def _knots(values: Floats, most: int) -> Floats:
    distinct = np.unique(values)
    if len(distinct) <= min(MOST_KNOTS, most):
        return distinct
    count = min(round(1.5 * len(values) ** 0.2), most - 2)
    inner = np.quantile(values, np.linspace(0.02, 0.98, count))
    return np.unique([distinct[0], *inner, distinct[-1]])


def hats(values: Floats, knots: Floats) -> Floats:
    """Linear B-splines: each is 1 at its knot, and 0 at the others."""
    place = np.interp(values, knots, np.arange(len(knots)))
    row, below = np.arange(len(values)), np.minimum(place.astype(np.int64), len(knots) - 2)
    heights = np.zeros((len(values), len(knots)))
    heights[row, below], heights[row, below + 1] = below + 1 - place, place - below
    return heights


class _Screen:
    """Wald tests of each column's block of functions, given all the others."""

    def __init__(self, x: Floats, levels: Ints) -> None:
        self.linear = linear = Linear.of(x, levels)
        self.z = z = linear(x)
        most = max(MOST_BENDS // max(len(linear.numbers), 1), 2)
        self._knots = {j: _knots(z[:, j], most) for j in range(len(linear.numbers))}
        bends = [hats(z[:, j], at) for j, at in self._knots.items()]
        source = np.append(linear.source, np.repeat(linear.numbers, [b.shape[1] for b in bends]))
        basis = np.hstack([z, *bends])
        self._basis, self._source, self._columns = basis - basis.mean(axis=0), source, x.shape[1]
        self._gram = self._basis.T @ self._basis + np.eye(len(source))
        self._inverse = np.linalg.inv(self._gram)

    def splines(self, matters: Mask, products: Ints, targets: Floats) -> Splines:
        """Those of the columns that matter, and of the rest if they matter together.

        The rest get lines. But a reading may count where it is either high or low, which no line
        shows, so the numbers get their bends if their distances from the middle matter.
        """
        targets = targets[:, targets.std(axis=0) > 1e-9]
        rest = ~matters[self.linear.source]
        numbers = rest & (np.arange(len(rest)) < len(self.linear.numbers))
        bent = ~rest | numbers & self._together(matters, np.abs(self.z[:, numbers]), targets)
        knots = self._placed([j for j in self._knots if bent[j]], targets)
        lines = self._together(matters, self.z[:, rest], targets)
        return Splines(self.linear, knots, products, bent | lines)

    def _placed(self, numbers: Sequence[int], targets: Floats) -> dict[int, Floats]:
        """The knots of those numbers: at their steps, for each that has any."""
        residuals, knots = self.residuals(targets), {j: self._knots[j] for j in numbers}
        noise = np.maximum(residuals.std(axis=0), 0.01 * targets.std(axis=0))
        slopes, residuals = self._inverse @ (self._basis.T @ targets) / noise, residuals / noise
        for j, at in knots.items():
            if np.isin(self.z[:, j], at).all():
                continue
            own = self._source == self.linear.numbers[j]
            partial = residuals + self._basis[:, own] @ slopes[own]
            bends = np.sum(partial**2 - residuals**2) - (len(at) - 1) * len(noise)
            steps = stepped(self.z[:, j], partial, bends, ALONE_SCORE**2 + len(noise))
            knots[j] = at if steps is None else steps
        return knots

    def _together(self, matters: Mask, more: Floats, targets: Floats) -> bool:
        """An F test of `more` functions, each of which may be too weak to show alone, given those
        of the columns that matter."""
        few, added = matters[self._source], more.shape[1]
        if not added or (freedom := len(targets) - few.sum() - added) < added / 2:
            return False
        both = np.hstack([more - more.mean(axis=0), targets - targets.mean(axis=0)])
        shared = (self._basis.T @ both)[few]
        left = both.T @ both - shared.T @ np.linalg.solve(self._gram[np.ix_(few, few)], shared)
        gram, moments = left[:added, :added] + np.eye(added), left[:added, added:]
        explained = (moments * np.linalg.solve(gram, moments)).sum(axis=0)
        unexplained = np.diag(left)[added:] - explained
        noise = np.maximum(unexplained, 1e-4 * len(targets) * targets.var(axis=0)) / freedom
        return bool((fdtrc(added, freedom, explained / added / noise) < SCREENING_CHANCE).any())

    def residuals(self, targets: Floats) -> Floats:
        """Those of the additive fits."""
        fitted: Floats = self._basis @ (self._inverse @ (self._basis.T @ targets))
        fitted += targets.mean(axis=0)
        return targets - fitted

    def test(self, targets: Floats) -> Mask:
        """Which columns predict some target."""
        targets = targets[:, targets.std(axis=0) > 1e-9]
        targets = (targets - targets.mean(axis=0)) / targets.std(axis=0)
        moments = self._basis.T @ targets
        slopes = self._inverse @ moments
        freedom = max(len(targets) - len(slopes), len(targets) / 2)
        variance = np.maximum((len(targets) - (slopes * moments).sum(axis=0)) / freedom, 1e-4)
        matters = np.zeros(self._columns, np.bool_)
        for j in np.unique(self._source):
            own = self._source == j
            wald = slopes[own] * np.linalg.solve(self._inverse[np.ix_(own, own)], slopes[own])
            chance = chdtrc(max(own.sum() - 1, 1), wald.sum(axis=0) / variance)
            matters[j] = (chance < SCREENING_CHANCE).any()
        # Columns that stand in for each other each look useless beside the rest.
        kept = matters[self._source]
        explained = np.linalg.solve(self._gram[np.ix_(kept, kept)], moments[kept])
        left = (moments - self._gram[:, kept] @ explained) ** 2 / np.diag(self._gram)[:, None]
        matters[self._source[left.max(axis=1, initial=0) > ALONE_SCORE**2]] = True
        return matters


def _by_surprise(residuals: Floats, surprise: Floats) -> Floats:
    """Every product of the two. Whatever predicts one changes what an action does."""
    return (residuals[:, :, None] * surprise[:, None]).reshape(len(surprise), -1)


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
