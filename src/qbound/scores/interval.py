"""What every estimator returns, and the one way from there to an interval.

With ψ_g the influence of each of G independent groups, the cluster-robust interval is

    estimate ± t(G − 1) · √(G / (G − 1) · Σ ψ_g²).

It holds as the groups grow many. An estimator widens each `End` for what a finite log hardly
shows, and `margins` names what each of those allowances adds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from qbound.core.arrays import Floats
from qbound.core.interval import Interval

Range = tuple[float, float]

SIDES = (-1, 1)  # the lower end, and the upper
HEADROOM = 1.43  # (1.96 + 0.84) / 1.96: a gain of this many margins is proven four times in five
POWER = 0.8  # the usual one for planning a study

UNSUPPORTED = "no rows"  # the part of a margin that more rows of the same kind do not shrink
CONFOUNDING = "hidden confounding"  # likewise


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
    shifts: Mapping[str, float] = field(default_factory=dict)  # by name; each moves the end out

    # By kind, the furthest that one more row could move the estimate this way.
    unseen_rows: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Scores:
    """An estimate, and how far each independent group of rows moves it."""

    estimate: float
    influence: Floats  # they sum to 0
    groups: float | None = None  # their effective number, where some weigh much more than others
    ends: tuple[End, End] = (End(), End())
    limits: Range = (-math.inf, math.inf)  # no value at all lies outside these
    shared: float = 0.0  # the variance that comes of what a group's rows share: `shared_variance`

    def __add__(self, other: "Scores") -> "Scores":
        """The sum of two plain estimates on the same groups. Its allowances are yet to be made."""
        return Scores(self.estimate + other.estimate, self.influence + other.influence)

    def __neg__(self) -> "Scores":
        lower, upper = (
            replace(end, influence=None if end.influence is None else -end.influence)
            for end in reversed(self.ends)
        )
        limits = -self.limits[1], -self.limits[0]
        return Scores(
            -self.estimate, -self.influence, self.groups, (lower, upper), limits, self.shared
        )


def interval(scores: Scores, level: float) -> Interval:
    """The estimate, less its lower margin and plus its upper one, within its limits."""
    below, above = (sum(margins(scores, end, level).values()) for end in scores.ends)
    ends = np.clip(scores.estimate, *scores.limits) + np.array([0, -below, above])
    estimate, lower, upper = ends.clip(*scores.limits).tolist()
    return Interval(estimate, lower, upper, level)


def margins(scores: Scores, end: End, level: float) -> dict[str, float]:
    """What each part adds to one end's margin,

        J + √(z² v_rows + t² v_groups + max(z² v_thin, ((L − 1) J)²)) + Σ shifts,

    where v_groups is the groups' variance beyond the model's, and J and L are those of
    `with_one_more_row`. The two terms under the max both stand for outcomes that the rows missed.
    Each part is what it adds to those before it: "few clusters" brings in the groups' effective
    number and shared variance, and is at least the cluster-robust margin for that number. Each kind
    of unseen row may raise J.
    """
    influence, model = scores.influence if end.influence is None else end.influence, end.model
    squares, rows = float(influence @ influence), normal_margin(model.rows, level)
    chance = math.hypot(rows, group_margin(squares, model, len(influence), level))
    few = chance
    if scores.groups is not None:
        robust = group_margin(squares, ModelVariance(), scores.groups, level)
        beyond = group_margin(squares, model, scores.groups, level, scores.shared)
        few = max(chance, robust, math.hypot(rows, beyond))
    thin = math.hypot(few, normal_margin(model.thin, level))
    totals = {"chance": chance, "few clusters": few, "thin pairs": thin}
    moves = end.unseen_rows
    for name, move in zip(moves, accumulate(moves.values(), max), strict=True):
        totals[name] = max(move + thin, with_one_more_row(few, move, level))
    steps = pairwise([0.0, *totals.values()])
    added = (0.0 if after == before else after - before for before, after in steps)
    return {**dict(zip(totals, added, strict=True)), **end.shifts}


def normal_margin(variance: float, level: float) -> float:
    """z · √variance."""
    return float(ndtri((1 + level) / 2) * math.sqrt(variance))


def group_margin(
    squares: float, model: ModelVariance, groups: float, level: float, shared: float = 0.0
) -> float:
    """t(G − 1) · √v_groups, for the variance that only the groups can measure.

    That is the start's, the `shared` one, or what the groups' sum of `squares` holds beyond the
    model's rows, whichever is most.
    """
    if groups < 1.1:
        return math.inf
    inflation = groups / (groups - 1)
    variance = max(squares * inflation - model.rows, model.start * inflation, shared)
    return float(stdtrit(groups - 1, (1 + level) / 2) * math.sqrt(variance))


def with_one_more_row(margin: float, move: float, level: float) -> float:
    """J + √(margin² + ((L − 1) J)²), for a `move` J and L = −ln(1 − level).

    Rows that missed a rare outcome look both better and steadier than they are, and no variance
    shows that. This is the tail of a normal error plus J times an exponential one, exact where
    either part is 0. Fay and Feuer (1997) widen intervals for weighted rare counts in the same way.
    """
    return move + math.hypot(margin, max(-math.log(1 - level) - 1, 0) * move)


def detectable_gain(scores: Scores, level: float) -> float:
    """The true gain that is proven four times in five: the margin plus 0.84 standard errors."""
    error = math.sqrt(max(float(scores.influence @ scores.influence), scores.ends[0].model.rows))
    return sum(margins(scores, scores.ends[0], level).values()) + float(ndtri(POWER)) * error


def growth_needed(scores: Scores, gain: Interval) -> float | None:
    """By what factor the log must grow for the gain's sign to show, if the gain stays as estimated.

    None where the worst case of what has no rows, or of confounding, would hide it at any size.
    """
    side = -1 if gain.estimate > 0 else 1
    shifts = scores.ends[side > 0].shifts
    nearest = scores.estimate + side * (shifts.get(UNSUPPORTED, 0) + shifts.get(CONFOUNDING, 0))
    margin = abs(nearest - (gain.lower if side < 0 else gain.upper))
    if -side * nearest <= 1e-6 * margin or not 0 < margin < math.inf:
        return None
    return (HEADROOM * margin / nearest) ** 2
