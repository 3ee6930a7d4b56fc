"""Intervals on a horizontal axis, some of which may have no end."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from qbound.core.interval import Interval

MARGIN = 0.08
TICKS = 5


@dataclass(frozen=True)
class Scale:
    """The stretch of the number line that a chart shows."""

    low: float
    high: float

    @classmethod
    def around(cls, intervals: Iterable[Interval], *marks: float) -> "Scale":
        """Room for every finite number, and more on a side where an interval runs on."""
        numbers = [x for i in intervals for x in (i.lower, i.estimate, i.upper)]
        finite = [x for x in (*numbers, *marks) if math.isfinite(x)] or [0.0]
        low, high = min(finite), max(finite)
        size = max(abs(low), abs(high))
        span = high - low if high - low > 1e-9 * size else size or 1.0
        left, right = (0.4 if end in numbers else MARGIN for end in (-math.inf, math.inf))
        return cls(low - left * span, high + right * span)

    def clip(self, value: float) -> float:
        """`value`, or the nearer edge."""
        return min(max(value, self.low), self.high)

    def at(self, value: float) -> float:
        """Where `value` lies, in percent from the left edge."""
        return round(100 * (self.clip(value) - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """A few round numbers, each with its text."""
        rough = (self.high - self.low) / TICKS
        power = math.floor(math.log10(rough))
        step = next(k * 10.0**power for k in (1, 2, 5, 10) if k * 10.0**power >= rough)
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        form = f"z,.{decimals}f" if -7 < power < 9 else "z.6g"
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(k * step, f"{k * step:{form}}") for k in counts]


@dataclass(frozen=True)
class Chart:
    """Named intervals that share an axis."""

    title: str
    intervals: Sequence[tuple[str, Interval]]
    zero: bool = False  # whether zero is shown and marked

    @cached_property
    def scale(self) -> Scale:
        """The axis."""
        return Scale.around((interval for _, interval in self.intervals), *[0.0] * self.zero)
