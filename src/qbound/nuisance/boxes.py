"""The search for an empty box: a few conditions at once, which no row with the action meets.

Conditions are added and revised one at a time, on coarse cells, for the box whose share of acting
rows is least likely to be that of the rest. Its faces are then moved in until it is empty, and out
again until each touches an acting row, as in the patient rule induction of Friedman and Fisher
(1999).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from qbound.core.arrays import Floats, Ints, Mask, ratio
from qbound.core.compiled import kernel
from qbound.nuisance.regions import Face, Region, opened
from qbound.scores.chance import beyond_chance

CELLS = 16  # of a number, and then one for its empty cells
MOST_CATEGORIES = 1_024  # of a column; the rarer ones count as one
MOST_CONDITIONS = 4  # in a rule that staff could keep in mind
STARTS = 4  # columns from which a box is begun


class BoxSearch:
    """Some cases, with each column cut into cells."""

    def __init__(self, x: Floats, categories: Ints) -> None:
        self._x, self._categories = x, categories
        self._codes = np.zeros(x.shape, np.int16)
        self._cuts: list[Floats] = []  # a number's edges, or each category's cell
        for j, values in enumerate(x.T):
            filled = ~np.isnan(values)
            if categories[j]:
                rows = np.bincount(values[filled].astype(np.int64), minlength=categories[j])
                cuts = np.argsort(np.argsort(-rows, kind="stable")).clip(max=MOST_CATEGORIES - 1)
                self._codes[filled, j] = 1 + cuts[values[filled].astype(np.int64)]
            else:
                cuts = _edges(values[filled])
                self._codes[filled, j] = 1 + cuts.searchsorted(values[filled], "right")
            self._cuts.append(cuts)
        self._width = int(self._codes.max(initial=CELLS + 1)) + 1  # cell 0 is for empty values
        self._ranges = _ranges(empty=not self._codes[:, categories == 0].all())

    def is_number(self, column: int) -> bool:
        """Whether it is no category."""
        return not self._categories[column]

    def telling_columns(self, acted: Mask, rows: Ints) -> list[int]:
        """Those that by themselves mark a part where the action is rarer, the plainest first."""
        scores = self._best_cells(acted, rows, _tally(acted, rows))[0]
        bar = beyond_chance(max(len(scores), 1), sides=1) ** 2 / 2
        return [j for j in np.argsort(-scores, kind="stable").tolist() if scores[j] > bar]

    def emptiest(self, acted: Mask, rows: Ints, starts: Sequence[int]) -> Iterator[Region]:
        """The empty boxes among those rows that are found from the first few of some columns.

        Each is sought also without the earlier starts, whose smooth sway may lead a search astray.
        """
        x, met = self._x[rows], set()
        first = starts[:STARTS]
        for tried in [*([j] for j in first), *(first[: i + 1] for i in range(1, len(first)))]:
            cells: dict[int, Mask] = {}
            for _ in range(MOST_CONDITIONS):
                if not self._extended(cells, acted, rows, tried):
                    break
                key = len(tried), frozenset((j, own.tobytes()) for j, own in cells.items())
                if key in met:
                    break
                met.add(key)
                inside = self._inside(cells, rows)
                if acted[inside].mean() < acted[rows].mean() / 4:
                    box = Region(tuple(self._face(j, own) for j, own in cells.items()))
                    yield from opened(_emptied(box, x, acted[rows]), x, acted[rows])

    def _extended(
        self, cells: dict[int, Mask], acted: Mask, rows: Ints, starts: Sequence[int]
    ) -> bool:
        """Add the best further condition, if it helps, and then revise each given the others. The
        first is on the last of the `starts`."""
        inside, whole, count = self._inside(cells, rows), _tally(acted, rows), len(self._cuts)
        free = [j for j in range(count) if j not in (*cells, *starts)] if cells else [starts[-1]]
        scores, best = self._best_cells(acted, inside, whole, free)
        if scores.max(initial=0) <= _deficit(_tally(acted, inside), whole) + math.log(count):
            return False
        column = free[scores.argmax()]
        cells[column] = best[scores.argmax()]
        for j in [*cells][:-1] + [column] * (len(cells) > 1):
            others = {other: own for other, own in cells.items() if other != j}
            cells[j] = self._best_cells(acted, self._inside(others, rows), whole, [j])[1][0]
        return len(self._inside(cells, rows)) > 0

    def _inside(self, cells: dict[int, Mask], rows: Ints) -> Ints:
        for j, own in cells.items():
            rows = rows[own[self._codes[rows, j]]]
        return rows

    def _best_cells(
        self, acted: Mask, inside: Ints, whole: Floats, columns: Sequence[int] | None = None
    ) -> tuple[Floats, Mask]:
        """For each column, the cells of those `inside` with the greatest deficit, and that deficit.

        A number's are a range. Categories are taken in the order of their rates.
        """
        own = np.arange(len(self._cuts)) if columns is None else np.array(columns, np.int64)
        counts = _tallies(self._codes, acted, inside, own, self._width)
        scores, best = np.zeros(counts.shape[1]), np.zeros(counts.shape[1:], np.bool_)
        numbers, kinds = self._categories[own] == 0, np.flatnonzero(self._categories[own])
        deficits = _deficit(counts[:, numbers, : CELLS + 2] @ self._ranges.T, whole)
        scores[numbers], best[numbers, : CELLS + 2] = (
            deficits.max(axis=1),
            self._ranges[deficits.argmax(axis=1)],
        )
        order = np.argsort(ratio(counts[0, kinds], counts[1, kinds], np.inf), axis=1, kind="stable")
        deficits = _deficit(
            np.take_along_axis(counts[:, kinds], order[None], 2).cumsum(axis=2), whole
        )
        scores[kinds], best[kinds] = (
            deficits.max(axis=1),
            order.argsort() <= deficits.argmax(axis=1)[:, None],
        )
        return scores, best

    def _face(self, column: int, cells: Mask) -> Face:
        cuts, own = self._cuts[column], np.flatnonzero(cells[1:])
        if self._categories[column]:
            among = np.pad(cells, (0, MOST_CATEGORIES))[1 + cuts.astype(np.int64)]
            return Face(column, among=among, empty=bool(cells[0]))
        edges = np.concatenate([[-np.inf], cuts, [np.inf]])
        low, high = (edges[own[0]], edges[own[-1] + 1]) if len(own) else (np.inf, -np.inf)
        return Face(column, low, high, empty=bool(cells[0]))


def _tally(acted: Mask, rows: Ints) -> Floats:
    return np.array([np.count_nonzero(acted[rows]), len(rows)], np.float64)


@kernel
def _tallies(codes: Ints, acted: Mask, rows: Ints, columns: Ints, width: int) -> Floats:
    """2 × columns × cells: those rows that acted, and then all of them."""
    counts = np.zeros((2, len(columns), width))
    for row in rows:
        for place, column in enumerate(columns):
            counts[0, place, codes[row, column]] += acted[row]
            counts[1, place, codes[row, column]] += 1
    return counts


def _edges(values: Floats) -> Floats:
    """Quantiles, which reach further into the tails than into the middle."""
    if not len(values):
        return values
    shares = (1 - np.cos(np.pi * np.arange(1, CELLS) / CELLS)) / 2
    ordered = np.sort(values)
    return np.unique([ordered[-1], *ordered[(shares * len(values)).astype(np.int64)]])[:CELLS]


def _deficit(part: Floats, whole: Floats) -> Floats:
    """The log likelihood ratio for a lower chance of acting in a part than in the rest.

    Along their first axis, both have the rows that acted and then all the rows.
    """

    def likelihood(counts: Floats) -> Floats:
        hits, size = counts
        return np.asarray(xlogy(hits, hits) + xlogy(size - hits, size - hits) - xlogy(size, size))

    whole = whole.reshape(2, *[1] * (part.ndim - 1))
    gain = likelihood(part) + likelihood(whole - part) - likelihood(whole)
    return np.where(part[0] * whole[1] < whole[0] * part[1], gain, 0)


def _ranges(empty: bool) -> Mask:
    """Choices × the cells of a number: each range, and if some are `empty`, with those too."""
    cell, (first, last) = np.arange(CELLS + 2), np.triu_indices(CELLS + 1)
    ranges = (cell > first[:, None]) & (cell <= last[:, None] + 1)
    return np.vstack([ranges, ranges | (cell == 0), cell == 0]) if empty else ranges


def _emptied(box: Region, x: Floats, acted: Mask) -> Region | None:
    """With its faces moved in past every acting row, always where that loses fewest cases."""
    inside = box.holds(x)
    x, acted, faces = x[inside], acted[inside], list(box.faces)
    while acted.any():
        moves = [(i, new) for i, face in enumerate(faces) for new in _narrower(face, x, acted)]
        lost = np.array([~new.holds(x) for _, new in moves]).reshape(len(moves), len(x))
        cost = ratio(lost.sum(axis=1), (lost & acted).sum(axis=1), np.inf)
        if not np.isfinite(cost).any():
            return None
        best = int(cost.argmin())
        faces[moves[best][0]] = moves[best][1]
        x, acted = x[~lost[best]], acted[~lost[best]]
    return Region(tuple(faces)) if len(x) else None


def _narrower(face: Face, x: Floats, acted: Mask) -> Iterator[Face]:
    """The face, less its outermost acting rows on either side: one, a few, or half of them."""
    values = x[acted, face.column]
    if face.empty and np.isnan(values).any():
        yield replace(face, empty=False)
    if not len(values := np.sort(values[~np.isnan(values)])):
        return
    if face.among is not None:
        hits = np.bincount(values.astype(np.int64), minlength=len(face.among))
        cells = x[:, face.column]
        rate = ratio(hits, np.bincount(cells[~np.isnan(cells)].astype(np.int64), None, len(hits)))
        yield replace(face, among=face.among & (rate < rate.max()))
        yield replace(face, among=face.among & (hits == 0))
        return
    for count in {0, len(values) // 4, len(values) // 2, len(values) - 1}:
        yield replace(face, low=np.nextafter(values[count], np.inf))
        yield replace(face, high=values[-1 - count])
