"""The search for a slanted edge: a score, linear in a few columns, below which no row acted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from qbound.core.arrays import Floats, Mask
from qbound.nuisance.regions import Face

MOST_COLUMNS = 5  # in a score that staff could work out by hand
STARTS = 2  # of the directions that Fisher's discriminant gives in each set of columns
SEARCHED_ROWS = 8_000  # the direction is found on so many, and then settled on all
ANGLES = np.linspace(-1, 1, 17)
WORTH_A_COLUMN = 1.05  # times the cases, which one more column must add to the region
UNSURE = 0.02  # of the rows that acted: those nearest the edge, whose slope is itself an estimate


def emptiest_half_space(x: Floats, acted: Mask, numbers: Sequence[int]) -> Iterator[Face]:
    """The largest that is found in the first few of those columns, if it needs two or more."""
    columns = np.array(numbers[:MOST_COLUMNS], np.int64)
    filled = ~np.isnan(x[:, columns]).any(axis=1)
    every = slice(None, None, -(-len(x) // SEARCHED_ROWS))
    raw, took = x[np.ix_(filled, columns)], acted[filled]
    if len(columns) < 2 or min(took[every].sum(), (~took[every]).sum()) < 2:
        return
    spread = np.maximum(raw.std(axis=0), 1e-12)
    z = (raw - raw.mean(axis=0)) / spread
    few, places = _Cloud(z[every], took[every]), range(len(columns))
    subsets = (some for size in places[1:] for some in combinations(places, size + 1))
    starts = sorted((few.discriminant(list(some)) for some in subsets), key=few.worth)[-STARTS:]
    direction = max((few.turned(each, 0.4, 2) for each in starts), key=few.worth)
    direction = _Cloud(z, took).turned(direction, 0.1, 3)
    first, *rest = np.argsort(-np.abs(direction), kind="stable")[
        : max(np.count_nonzero(direction), 1)
    ]
    if rest:
        slopes = direction / spread
        slants = tuple((int(columns[j]), float(f"{slopes[j] / slopes[first]:.3g}")) for j in rest)
        face = Face(int(columns[first]), slants=slants)
        side = np.sign(slopes[first])
        edge, unsure = np.nanquantile(side * face.values(x[acted]), [0, UNSURE])
        ends = {"high": edge} if side > 0 else {"low": np.nextafter(-edge, np.inf)}
        yield replace(face, **ends, slack=unsure - edge)


class _Cloud:
    """Standardised cases, parted by whether they acted."""

    def __init__(self, z: Floats, acted: Mask) -> None:
        self.acted, self.others = z[acted].T.astype(np.float32), z[~acted].T.astype(np.float32)
        self._covariance, self._gap = (
            np.cov(z.T),
            (z[acted].sum(axis=0) - acted.sum() * z.mean(axis=0)),
        )

    def below(self, directions: Floats) -> Floats:
        """For each direction, the cases that score less than every one that acted."""
        short = directions.astype(np.float32)
        least = (short @ self.acted).min(axis=-1, keepdims=True, initial=np.inf)
        return np.asarray(np.count_nonzero(short @ self.others < least, axis=-1), np.float64)

    def worth(self, direction: Floats) -> float:
        """Those cases, less a share for each column."""
        return float(self.below(direction)) / WORTH_A_COLUMN ** np.count_nonzero(direction)

    def discriminant(self, some: list[int]) -> Floats:
        """Fisher's direction in those columns, which is where the search starts."""
        direction = np.zeros(len(self._gap))
        covariance = self._covariance[np.ix_(some, some)] + 1e-6 * np.eye(len(some))
        direction[some] = np.linalg.solve(covariance, self._gap[some])
        return direction / (np.abs(direction).max() or 1)

    def turned(self, direction: Floats, reach: float, rounds: int) -> Floats:
        """After moving each slope in turn, by ever finer steps, or dropping it."""
        for _ in range(rounds):
            for j in np.flatnonzero(direction):
                tried = np.tile(direction, (len(ANGLES) + 1, 1))
                tried[:, j] = np.append(0, direction[j] + reach * ANGLES)
                worth = self.below(tried) * np.where(tried[:, j] == 0, WORTH_A_COLUMN, 1)
                direction = tried[worth.argmax()]
            reach /= 3
        return direction
