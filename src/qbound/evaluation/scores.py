"""What every estimator returns, and the one way from there to an interval.

With ψ_g the influence of each of G independent groups, the cluster-robust interval is

    estimate ± t(G − 1) · √(G / (G − 1) · Σ ψ_g²).

It holds as the groups grow many. An estimator widens each `End` for what a finite log hardly
shows, and `margins` names what each of those allowances adds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from qbound.core.arrays import Floats
from qbound.core.interval import Interval

Range = tuple[float, float]

SIDES = (-1, 1)  # the lower end, and the upper
UNSUPPORTED = "no rows"  # the part of a margin that more rows of the same kind do not shrink
POWER = 0.8
HEADROOM = 1.43  # (1.96 + 0.84) / 1.96: a gain of this many margins is proven four times in five


class ModelVariance(NamedTuple):
    """The variance that a model of independent rows implies. It needs no Student's quantile."""

    rows: float = 0.0  # the sum of the rows' squared influences
    thin: float = 0.0  # what pooling adds, where a few rows look steadier than they are
    start: float = 0.0  # that of the start states, which only the groups can measure


@dataclass(frozen=True, eq=False)
class End:
    """What one end of an interval allows for, beside the scatter of the groups."""

    influence: Floats | None = None  # where the end rests on a worst case, that case's own
    model: ModelVariance = field(default_factory=ModelVariance)
    rare_row: float = 0.0  # the furthest that one more row could move the estimate this way
    shifts: Mapping[str, float] = field(default_factory=dict)  # by name; each moves the end out


@dataclass(frozen=True, eq=False)
class Scores:
    """An estimate, and how far each independent group of rows moves it."""

    estimate: float
    influence: Floats  # they sum to 0
    groups: float | None = None  # their effective number, where some weigh much more than others
    ends: tuple[End, End] = (End(), End())
    limits: Range = (-math.inf, math.inf)  # no value at all lies outside these


def interval(scores: Scores, level: float) -> Interval:
    """From the estimate less its lower margin to the estimate plus its upper one."""
    below, above = (sum(margins(scores, end, level).values()) for end in scores.ends)
    ends = scores.estimate + np.array([0, -below, above])
    estimate, lower, upper = ends.clip(*scores.limits).tolist()
    return Interval(estimate, lower, upper, level)


def margins(scores: Scores, end: End, level: float) -> dict[str, float]:
    """What each part adds to one end's margin,

        J + √(z² (v_rows + v_thin) + t² v_groups + ((L − 1) J)²) + Σ shifts,

    where v_groups is the groups' variance beyond the model's, and J and L are those of
    `with_one_more_row`. The parts under the root are added in the order of their names.
    """
    influence = scores.influence if end.influence is None else end.influence
    groups = len(influence) if scores.groups is None else scores.groups
    between = group_margin(float(influence @ influence), end.model, groups, level)
    if between == math.inf:
        return {"chance": math.inf, **end.shifts}
    chance = math.hypot(normal_margin(end.model.rows, level), between)
    thin = math.hypot(chance, normal_margin(end.model.thin, level))
    rare = with_one_more_row(thin, end.rare_row, level)
    return {
        "chance": chance,
        "thin pairs": thin - chance,
        "rare outcome": rare - thin,
        **end.shifts,
    }


def normal_margin(variance: float, level: float) -> float:
    """z · √variance."""
    return float(ndtri((1 + level) / 2) * math.sqrt(variance))


def group_margin(squares: float, model: ModelVariance, groups: float, level: float) -> float:
    """t(G − 1) · √v_groups, for the variance that only the groups can measure.

    That is the start's, or what the groups' sum of `squares` holds beyond the model's rows.
    """
    if groups < 1.1:
        return math.inf
    inflation = groups / (groups - 1)
    variance = max(squares * inflation - model.rows, model.start * inflation)
    return float(stdtrit(groups - 1, (1 + level) / 2) * math.sqrt(variance))


def with_one_more_row(margin: float, move: float, level: float) -> float:
    """J + √(margin² + ((L − 1) J)²), for a `move` J and L = −ln(1 − level).

    Rows that missed a rare outcome look both better and steadier than they are, and no variance
    shows that. This is the tail of a normal error plus J times an exponential one, exact where
    either part is 0. Fay and Feuer (1997) widen intervals for weighted rare counts in the same way.
    """
    return move + math.hypot(margin, max(-math.log(1 - level) - 1, 0) * move)


def effective_groups(mass: Floats) -> float:
    """Kish's (Σ m)² / Σ m²: a few clusters may hold all the rows that matter."""
    return float(mass.sum() ** 2 / (mass @ mass)) if mass.any() else len(mass)


def detectable_gain(scores: Scores, level: float) -> float:
    """The smallest gain that scores with this scatter would prove four times in five."""
    parts = margins(scores, scores.ends[0], level)
    return sum(parts.values()) + parts["chance"] * float(ndtri(POWER) / ndtri((1 + level) / 2))


def growth_needed(scores: Scores, gain: Interval) -> float | None:
    """By what factor the log must grow for the gain's sign to show, if the gain stays as estimated.

    None where the worst case of what has no rows would hide it at any size.
    """
    side = -1 if gain.estimate > 0 else 1
    nearest = scores.estimate + side * scores.ends[side > 0].shifts.get(UNSUPPORTED, 0)
    margin = abs(nearest - (gain.lower if side < 0 else gain.upper))
    if -side * nearest <= 1e-6 * margin or not 0 < margin < math.inf:
        return None
    return (HEADROOM * margin / nearest) ** 2
