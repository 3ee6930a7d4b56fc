"""The arithmetic of the studies: slopes on log scales, crossings, and their uncertainty."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Measured(NamedTuple):
    """A figure, and the half-width of its 95% interval."""

    value: float
    margin: float

    def __str__(self) -> str:
        return f"{self.value:z.2f} ± {self.margin:.2f}".replace("-", "−")

    def beside(self, exponent: float) -> str:
        """How this slope compares with a paper's."""
        if not np.isfinite(self.margin):
            return "too few seeds"
        if abs(self.value - exponent) <= self.margin:
            return "matches"
        return "steeper" if (self.value - exponent) * exponent > 0 else "shallower"


def slope(x: ArrayLike, y: ArrayLike) -> float:
    """The least-squares slope of log y on log x; NaN unless every y is positive."""
    if not np.all(np.greater(y, 0)):
        return np.nan
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def crossing(x: ArrayLike, y: ArrayLike, level: float) -> float:
    """The x at which y first falls to `level`, by log-log interpolation; NaN if none is seen."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    after = int(np.argmax(y <= level))
    if after == 0:
        return np.nan
    if y[after] <= 0:
        return float(x[after])
    ends = [after, after - 1]
    return float(np.exp(np.interp(np.log(level), np.log(y[ends]), np.log(x[ends]))))


def over_seeds(statistic: Callable[[np.ndarray], float], samples: np.ndarray) -> Measured:
    """`statistic` of the mean over the first axis, with a jackknife interval.

    A seed is left out of every point of a curve at once, since those points are not independent.
    """
    seeds = len(samples)
    without = [statistic(np.delete(samples, seed, axis=0).mean(axis=0)) for seed in range(seeds)]
    error = np.sqrt((seeds - 1) * np.var(without))
    return Measured(statistic(samples.mean(axis=0)), float(stats.t.ppf(0.975, seeds - 1) * error))
