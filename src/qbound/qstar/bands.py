"""An estimate of Q* with its intervals, however they were made."""

from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Mask
from qbound.core.errors import Caveat
from qbound.core.pairs import Pairs

ROUNDING = 1e-11  # the share of a value by which its ends are moved out, even if it has no noise

Ends = tuple[float, float, float]  # an estimate, and the lower and upper end of its interval


class Bands(NamedTuple):
    """One entry a row of the table. Those of a state are read at its chosen row."""

    q: Floats
    lower: Floats
    upper: Floats
    chosen: Mask  # the greedy pairs, or a given policy's likeliest
    value_lower: Floats  # of the state
    settled: Mask  # no other action can be better

    # Of a given policy. For the best one they follow from the above.
    probability: Floats | None = None
    value: Floats | None = None
    value_upper: Floats | None = None
    baseline: Floats | None = None  # its probabilities

    start: Ends | None = None  # where it is sharper than the weighted mean of the states' ends
    improvement: Ends | None = None
    caveats: tuple[Caveat, ...] = ()  # those that came to light as the intervals were made
    rare: tuple[int, ...] = ()  # the pairs whose noise comes from a few samples

    @classmethod
    def unbounded(cls, pairs: Pairs, q: Floats) -> "Bands":
        """An estimate that the samples cannot bound."""
        far, alone = np.full(len(q), np.inf), np.diff(pairs.offsets)[pairs.state] == 1
        return cls(q, -far, far, pairs.best(q), -far, alone)

    def opened(self) -> "Bands":
        """The same estimates, with no bounds on them."""
        far = np.full(len(self.q), np.inf)
        start, gain = (e and (e[0], -np.inf, np.inf) for e in (self.start, self.improvement))
        return self._replace(
            lower=-far,
            upper=far,
            value_lower=-far,
            settled=np.zeros_like(self.settled),
            value_upper=None if self.value_upper is None else far,
            start=start,
            improvement=gain,
        )

    @property
    def widest(self) -> float:
        """The largest distance from an estimate to an end of its interval."""
        halves = [(self.upper - self.q).max(), (self.q - self.lower).max()]
        for estimate, lower, upper in filter(None, (self.start, self.improvement)):
            halves += [upper - estimate, estimate - lower]
        return float(max(halves))


def miss_rate(level: float, pairs: int, simultaneous: bool) -> float:
    """The chance with which one interval may miss; shared out by Bonferroni if `simultaneous`."""
    return (1 - level) / (pairs if simultaneous else 1)
