"""The gain against something else: hidden confounding, the size of a budget, or the date."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from qbound.core.interval import Interval
from qbound.report.chart import Scale
from qbound.results.result import Result
from qbound.results.sections import Budget
from qbound.results.wording import as_factor, day, interval_of, label

MOST_POINTS = 120
MOST_BUDGETS = 4
FACTORS = (1, 1.05, 1.1, 1.2, 1.3, 1.5, 2, 3, 5, 10, 20, 50, 100, 1_000)  # the ticks of a log axis
TICK_GAP = 0.14  # of the axis

Point = tuple[float, Interval]


class Tick(NamedTuple):
    """A place on the horizontal axis, with its text."""

    x: float
    text: str


@dataclass(frozen=True)
class Curve:
    """A line of gains, with a band where they have intervals. Zero is always shown."""

    title: str
    across: str  # what the horizontal axis measures
    points: Sequence[Point]
    ticks: Sequence[Tick]
    marks: Sequence[Tick] = ()
    factor: float = 1  # 100 shows the gains in percentage points

    @cached_property
    def x(self) -> Scale:
        """The horizontal axis."""
        places = [x for x, _ in (*self.points, *self.marks)]
        low, high = min(places), max(places)
        return Scale(low, high) if high > low else Scale(low - 1, high + 1)

    @cached_property
    def y(self) -> Scale:
        """The vertical axis. A band's first, widest intervals may run off it."""
        gains = [gain for _, gain in self.points]
        return replace(
            Scale.around(gains[len(gains) // 5 * self.banded :], 0.0), factor=self.factor
        )

    @property
    def banded(self) -> bool:
        """Whether the points have intervals."""
        return any(gain.lower < gain.upper for _, gain in self.points)

    @property
    def line(self) -> str:
        """The estimates, as SVG's points in a box of 100 × 100."""
        return self._path([(x, gain.estimate) for x, gain in self.points])

    @property
    def band(self) -> str:
        """The outline of the intervals, likewise."""
        lower = [(x, gain.lower) for x, gain in self.points]
        return self._path([*lower, *((x, gain.upper) for x, gain in reversed(self.points))])

    def _path(self, points: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{self.x.at(x):g},{100 - self.y.at(y):.2f}" for x, y in points)


def confounding_curve(result: Result, lost: float | None) -> Curve | None:
    """The gain's end that is nearest zero against log Λ. The verdict is `lost` at that Λ."""
    bounds, odds = result.sensitivity.bounds, result.sensitivity.odds
    points = _thinned((math.log(each.strength), _exact(each.gain)) for each in bounds)
    if len(points) < 2:
        return None
    marked = [(lost, f"verdict lost: {lost:,g}")] if lost else []
    marked += [(factor, f"{label(name, 20)}: {as_factor(factor)}") for name, factor in odds[:1]]
    reach = points[-1][0]
    marks = [Tick(math.log(x), text) for x, text in marked if math.log(x) <= 2 * reach]
    width, ticks = max([reach, *(mark.x for mark in marks)]), [Tick(0, "1")]
    for factor in FACTORS:
        if ticks[-1].x + TICK_GAP * width <= math.log(factor) <= width:
            ticks.append(Tick(math.log(factor), f"{factor:,g}"))
    return Curve(
        f"The {'most' if result.verdict == 'worse' else 'least'} that the gain could be",
        "how far an unlogged factor moves the odds of an action",
        points,
        ticks,
        marks,
    )


def budget_curves(result: Result) -> list[Curve]:
    """For each budget, the gain against its size, over what the verdict compares with."""
    budgets: dict[str, list[Budget]] = {}
    for budget in result.trade_offs.budgets:
        budgets.setdefault(budget.name, []).append(budget)
    shares = {limit.name for limit in result.trade_offs.limits if limit.kind == "max_share"}
    rival, lead = "current practice", 0.0  # the learner measures a budget's gain from practice
    if result.question.baseline and result.baseline_value and result.logged_value:
        lead = result.logged_value.estimate - result.baseline_value.estimate
        rival, lead = result.question.baseline, -lead if result.reading.minimize else lead
    elif result.reading.randomized:
        rival = "the trial's assignment"
    title = f"The gain that a budget buys, over {rival}"
    curves = (_budget(title, name, sizes, lead, name in shares) for name, sizes in budgets.items())
    return [curve for curve in curves if curve][:MOST_BUDGETS]


def _budget(
    title: str, name: str, budgets: list[Budget], lead: float, is_share: bool
) -> Curve | None:
    scale = 100 if is_share else 1
    points = _thinned((scale * budget.size, _exact(budget.gain + lead)) for budget in budgets)
    if len(points) < 2 or points[0][0] == points[-1][0]:
        return None
    return Curve(
        title,
        f"share of decisions that are '{label(name)}'" if is_share else f"limit on {label(name)}",
        points,
        [Tick(x, text + "%" * is_share) for x, text in Scale(points[0][0], points[-1][0]).ticks()],
        [Tick(scale * budget.size, "this budget") for budget in budgets if budget.chosen][:1],
    )


def watch_curve(result: Result) -> Curve | None:
    """The gain and its interval, as they stood on each date."""
    looks = {_days(look.date): look for look in result.over_time.looks}
    points = _thinned((x, interval_of(at.gain, at.lower, at.upper)) for x, at in looks.items())
    if len(points) < 2:
        return None
    first, last = points[0][0], points[-1][0]
    middle = [x for x, _ in points if abs(x - (first + last) / 2) < (last - first) / 10]
    dated = [first, *middle[len(middle) // 2 :][:1], last]
    return Curve(
        "The gain and its interval, as the log grew",
        "date",
        points,
        [Tick(x, day(looks[x].date)[: 10 if last - first > 3 else None]) for x in dated],
    )


def _thinned(points: Iterable[Point]) -> list[Point]:
    """The points that can be drawn, in order, and evenly thinned. The last one stays."""
    known = [(x, gain) for x, gain in points if math.isfinite(x + gain.estimate)]
    known.sort(key=lambda point: point[0])
    return known[:: -math.ceil(len(known) / MOST_POINTS) or 1][::-1]


def _exact(gain: float) -> Interval:
    return interval_of(gain, gain, gain)


def _days(moment: date | float) -> float:
    if not isinstance(moment, date):
        return moment
    if not isinstance(moment, datetime):
        return moment.toordinal()
    return (moment.replace(tzinfo=None) - datetime.min) / timedelta(days=1)
