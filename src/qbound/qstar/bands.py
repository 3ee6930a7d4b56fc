"""An estimate of Q* with its intervals, however they were made."""

from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Mask
from qbound.core.pairs import Pairs

ROUNDING = 1e-11  # the share of a value by which its ends are moved out, even if it has no noise


class Bands(NamedTuple):
    """One entry a pair. The last two speak of a state, and are read at its chosen pair."""

    q: Floats
    lower: Floats
    upper: Floats
    chosen: Mask  # the greedy pairs
    value_lower: Floats  # for V*, whose upper end is the largest of its pairs'
    settled: Mask  # no other action can be better

    @classmethod
    def unbounded(cls, pairs: Pairs, q: Floats) -> "Bands":
        """An estimate that the samples cannot bound."""
        far, alone = np.full(len(q), np.inf), np.diff(pairs.offsets)[pairs.state] == 1
        return cls(q, -far, far, pairs.best(q), -far, alone)

    @property
    def widest(self) -> float:
        """The largest distance from an estimate to an end of its interval."""
        return float(max((self.upper - self.q).max(), (self.q - self.lower).max()))


def miss_rate(level: float, pairs: int, simultaneous: bool) -> float:
    """The chance with which one interval may miss; shared out by Bonferroni if `simultaneous`."""
    return (1 - level) / (pairs if simultaneous else 1)
