"""The question put to a log: its discount, its ranges and where a value starts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.counts import Counts
from qbound.inference.valuation import typical_return

Range = tuple[float, float]
StartKind = Literal["first", "all", "given"]


@dataclass(frozen=True, eq=False)
class Setting:
    """What learning and testing share, apart from the rows."""

    gamma: float
    level: float
    reward_range: Range
    return_range: Range  # bounds the value of whatever has no rows
    limits: Range  # no value at all lies outside these; infinite unless that is certain
    rewards_stated: bool  # reward_range is the user's, and not the observed one
    start: StartKind
    fixed_start: Floats | None  # the weights, where they are not estimated from the rows

    def start_rows(self, counts: Counts) -> Floats | None:
        """For each state, the rows from which its start weight is estimated, if it is."""
        if self.fixed_start is not None:
            return None
        return counts.firsts if self.start == "first" else counts.state_visits

    def start_weights(self, counts: Counts) -> Floats:
        """The distribution from which values are taken."""
        rows = self.start_rows(counts)
        weights = self.fixed_start if rows is None else rows / rows.sum()
        assert weights is not None
        return weights

    def stand_in(self, counts: Counts) -> float:
        """The value that a point estimate gives to whatever has no rows."""
        return float(np.clip(typical_return(counts), *self.return_range))
