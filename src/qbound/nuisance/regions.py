"""A region of cases: a few conditions at once, each on a column or on a score of several."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from qbound.core.arrays import Floats, Mask
from qbound.nuisance.covariates import Covariates
from qbound.states.conditions import Condition, edge_text, rule_text

POSITIONS = 16  # that a search can tell apart, of an edge or of a slope
CONCEDED = 4  # cases that a round edge may leave out; about as many lie short of the true edge


@dataclass(frozen=True, eq=False)
class Face:
    """low <= value < high, or a column among some categories.

    The value is the column, plus a multiple of any others along which the face `slants`.
    """

    column: int
    low: float = -math.inf
    high: float = math.inf
    among: Mask | None = None  # for each category
    empty: bool = False  # whether an empty cell meets it
    slants: tuple[tuple[int, float], ...] = ()
    slack: float = 0.0  # by how much a slanting face, whose slopes are estimates, may be off

    def values(self, x: Floats) -> Floats:
        """That of each case."""
        return sum((slope * x[:, j] for j, slope in self.slants), x[:, self.column])

    def holds(self, x: Floats) -> Mask:
        """Marks the cases that meet it."""
        values = self.values(x)
        if self.among is not None:
            return np.append(self.among, self.empty)[np.nan_to_num(values, nan=-1).astype(np.int64)]
        return (values >= self.low) & (values < self.high) | np.isnan(values) & self.empty

    def text(self, covariates: Covariates, alone: bool) -> str:
        """As a rule has it, or such as "income − 1.2 × debt < 12"."""
        column, among = covariates.described(self.column), None
        if self.slants:
            terms = (
                f" {'−' if slope < 0 else '+'} {abs(slope):g} × {covariates.names[j]}"
                for j, slope in self.slants
            )
            side, edge = ("<", self.high) if self.high < math.inf else (">=", self.low)
            return f"{column.name}{''.join(terms)} {side} {edge_text(edge, 'number')}"
        if self.among is not None:
            among = frozenset(column.categories[i] for i in np.flatnonzero(self.among))
        condition = Condition(column, self.low, self.high, among, self.empty)
        text = rule_text([condition.as_flag() if column.binary else condition])
        return f"({text})" if text.endswith(" or empty") and not alone else text


@dataclass(frozen=True, eq=False)
class Region:
    """The cases that meet all of its faces."""

    faces: tuple[Face, ...]

    @property
    def columns(self) -> list[int]:
        """Those that its faces read."""
        return [j for face in self.faces for j in (face.column, *dict(face.slants))]

    def holds(self, x: Floats, but: Face | None = None) -> Mask:
        """Marks the cases inside, or those that would be but for one face."""
        inside = np.ones(len(x), np.bool_)
        for face in self.faces:
            inside &= face is but or face.holds(x)
        return inside

    def widened(self) -> "Region":
        """With the cases that may be inside."""
        return Region(
            tuple(replace(f, low=f.low - f.slack, high=f.high + f.slack) for f in self.faces)
        )

    def choices(self, columns: int) -> float:
        """ln of the number of regions like this that a search could tell apart."""
        ways = 0.0
        for face in self.faces:
            ends = max(int(np.isfinite([face.low, face.high]).sum()), 0.5) + len(face.slants)
            ways += (1 + len(face.slants)) * math.log(columns) + ends * math.log(POSITIONS)
            if face.among is not None:
                ways += math.log(math.comb(len(face.among), int(face.among.sum())))
        return ways

    def shell(self, x: Floats, acted: Mask, size: int) -> tuple[float, float]:
        """How many cases there are among the `size` nearest outside, and how many of them acted.

        Each face has its share of them. No category is nearer than another.
        """
        cases = acting = 0.0
        for face in self.faces:
            beyond = np.flatnonzero(self.holds(x, face) & ~face.holds(x))
            count = min(len(beyond), -(-size // len(self.faces)))
            if face.among is None and face.low < face.high and count:
                values = face.values(x[beyond])
                distance = np.nan_to_num(
                    np.maximum(face.low - values, values - face.high), nan=np.inf
                )
                beyond = beyond[distance <= np.partition(distance, count - 1)[count - 1]]
            cases, acting = cases + count, acting + (count and count * acted[beyond].mean())
        return cases, acting

    def text(self, covariates: Covariates) -> str:
        """Its conditions, in the order of their columns."""
        faces = sorted(self.faces, key=lambda each: each.column)
        return " and ".join(each.text(covariates, len(faces) == 1) for each in faces)


def opened(region: Region | None, x: Floats, acted: Mask) -> Iterator[Region]:
    """An empty region, with each face moved out to the nearest acting row or dropped."""
    if region is None:
        return
    for place in range(len(region.faces)):
        face, rest = region.faces[place], region.holds(x, region.faces[place])
        new = _widest(face, face.values(x[rest]), acted[rest])
        region = Region((*region.faces[:place], new, *region.faces[place + 1 :]))
    for face in region.faces:
        if not (region.holds(x, face) & acted).any():
            region = Region(tuple(each for each in region.faces if each is not face))
    if region.faces:
        yield region


def _widest(face: Face, values: Floats, acted: Mask) -> Face:
    """Of the cases that meet the other faces."""
    blank = np.isnan(values)
    empty = bool(
        blank.any()
        and not face.slants
        and not acted[blank].any()
        and (face.empty or blank.sum() > POSITIONS)
    )
    acting, others = values[acted & ~blank], np.sort(values[~acted & ~blank])
    if face.among is not None:
        seen = np.bincount(others.astype(np.int64), minlength=len(face.among)) > 0
        return replace(face, among=face.among & seen, empty=empty)
    if not face.low < face.high:
        return face
    below, above = acting[acting < face.low], acting[acting >= face.high]
    low, high = -math.inf, math.inf
    if len(below):
        low = _round_between(
            below.max(), others[others > below.max()][:CONCEDED].max(initial=below.max())
        )
    if len(above):
        high = _round_between(
            others[others < above.min()][-CONCEDED:].min(initial=above.min()), above.min()
        )
    return replace(face, low=low, high=high, empty=empty)


def _round_between(low: float, high: float) -> float:
    """The roundest number above `low` that is at most `high`."""
    for digits in range(-math.ceil(math.log10(max(abs(low), abs(high)) or 1)), 16):
        if (
            low
            < (edge := round(math.floor(high * 10.0**digits + 1e-9) / 10.0**digits, digits))
            <= high
        ):
            return edge + 0.0
    return high
