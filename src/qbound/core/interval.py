"""An estimate with its error bar."""

import math
from dataclasses import dataclass
from typing import Literal

Claim = Literal["asymptotic", "finite-sample"]
Verdict = Literal["improves", "inconclusive", "worse", "untested"]


@dataclass(frozen=True)
class Interval:
    """An estimate and two ends that hold the truth with probability `level`.

    An end that the data cannot bound is infinite. `claim` says whether the level is reached as
    the data grow or at every size, and `simultaneous` whether it holds jointly with its siblings.

    Example:
        >>> value = qbound.estimate(qbound.problems.inventory(), steps=500).value
        >>> value.lower, value.estimate, value.upper
    """

    estimate: float
    lower: float
    upper: float
    level: float = 0.95
    claim: Claim = "asymptotic"
    simultaneous: bool = False

    def to_dict(self) -> dict[str, float | None]:
        """The three numbers as JSON has them: null for an unbounded end."""
        numbers = {"estimate": self.estimate, "lower": self.lower, "upper": self.upper}
        return {name: x if math.isfinite(x) else None for name, x in numbers.items()}

    def __str__(self) -> str:
        width = self.upper - self.lower
        if 0 < width < math.inf and width > 1e-9 * abs(self.estimate):
            form = f",.{max(0, 2 - math.floor(math.log10(width)))}f"  # three digits of the width
        else:
            form = ",.4g"
        return f"{self.estimate:{form}} ({self.lower:{form}} to {self.upper:{form}})"


def verdict_of(gain: Interval | None, withheld: bool) -> Verdict:
    """The side of zero on which the whole of the gain's interval lies, unless a check objects."""
    if gain is None:
        return "untested"
    if withheld or not (gain.lower > 0 or gain.upper < 0):
        return "inconclusive"
    return "improves" if gain.lower > 0 else "worse"
