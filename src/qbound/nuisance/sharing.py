"""Do the rows of a group share something, such as a propensity to act or a level of reward?"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from qbound.core.arrays import Floats, Ints, ratio, sum_by
from qbound.core.column import Column
from qbound.io.guards.excerpt import numbered
from qbound.nuisance.covariates import cycles_of

PERIODS = (3, 12)  # few show a trend best, and more a season
SPELL_ROWS = 8  # in a short spell of time: a few for each action
MIXED = 0.1  # to be compared within, groups with several actions must hold this share of the rows


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of cells. A cell's rows may depend on each other, so only cells are compared."""

    cell: Ints  # of each row
    group: Ints  # of each cell

    @classmethod
    def of(cls, group: Ints, unit: Ints) -> "Groups":
        """A cell is a unit's rows in one group. Both are numbered from 0."""
        if (units := int(unit.max()) + 1) == len(unit):
            return cls(np.arange(units), group)
        cells, cell = np.unique(group * units + unit, return_inverse=True)
        return cls(cell, cells // units)

    def by_cell(self, values: Floats) -> Floats:
        """The sums of the rows' values."""
        return sum_by(self.cell, values, len(self.group))

    def by_group(self, cells: Floats) -> Floats:
        """The sums of the cells' values."""
        return sum_by(self.group, cells, 0)

    def products(self, values: Floats) -> Floats:
        """For each group, Σ s_i s_j over the sums of every two of its cells."""
        cells = self.by_cell(values)
        return self.by_group(cells) ** 2 - self.by_group(cells**2)

    def of_others(self, values: Floats) -> Floats:
        """For each row, the mean over the other cells of its group."""
        sums, rows = self.by_cell(values), self.by_cell(np.ones(len(values)))
        sums, rows = (self.by_group(each)[self.group] - each for each in (sums, rows))
        return ratio(sums, rows)[self.cell]

    def p_value(self, values: Floats) -> float:
        """The chance of products so large, were the cells independent with a mean of 0.

        Their sum is taken as a χ² with Satterthwaite's degrees of freedom.
        """
        values = ratio(values, np.abs(values).max(keepdims=True))
        squares = self.by_cell(values) ** 2
        variance = 2 * (self.by_group(squares) ** 2 - self.by_group(squares**2)).clip(0)
        if variance.sum() < 1e-12:
            return 1.0
        freedom = float(variance.sum() ** 3 / (variance**1.5).sum() ** 2)
        score = float(self.products(values).sum()) / math.sqrt(variance.sum())
        return float(chdtrc(freedom, max(freedom + score * math.sqrt(2 * freedom), 0)))


def periods(column: Column, times: Floats) -> list[Ints]:
    """The ways in which rows may share a time: long periods, short spells, and the calendar's."""
    ordered = np.sort(times)
    strides = [*(-(-len(times) // count) for count in PERIODS), SPELL_ROWS]
    found = [np.unique(ordered[::stride]).searchsorted(times, "right") - 1 for stride in strides]
    return found + [numbered(np.floor(cycle.of(times))) for cycle in cycles_of(column)]


def mean_before(values: Floats, episode: Ints) -> Floats:
    """For rows that come episode by episode: the mean over its earlier ones, or 0 at the first."""
    place = np.arange(len(values))
    first = np.maximum.accumulate(place * (np.diff(episode, prepend=episode[:1]) != 0))
    before = np.cumsum(values) - values
    return ratio(before - before[first], place - first)
