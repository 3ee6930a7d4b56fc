"""Columns that act through thresholds, as the readings of a scorecard do.

A spline rounds each step off, and trees find only a few among many columns. In a sum of points the
misses add up, and they are the same for the action as for the reward. So a column whose steps fit
as well as its bends gets its knots on the two sides of each step.
"""

import numpy as np

from qbound.core.arrays import Floats

DEPTH = 3  # of the halving, which then finds any three steps
FEWEST_ROWS = 30  # on each side of a step, for their mean to be about normal
PLACE_FREEDOM = 4  # the degrees of freedom that are spent on where a step lies


def stepped(values: Floats, targets: Floats, bends: float, least: float) -> Floats | None:
    """The knots of a column's steps; or None, if a line or the `bends` do better.

    `targets` are rows × what the column may predict, in units of their noise. `bends` is the sum of
    squares that a spline explains beyond chance, and `least` is what a step must explain.
    """
    order = np.argsort(values)
    values, targets = values[order], targets[order] - targets.mean(axis=0)
    steps = _steps(values, targets, least, DEPTH)
    squares = sum(each for each, _ in steps) - len(steps) * (targets.shape[1] + PLACE_FREEDOM)
    line = np.square(values @ targets).sum() / (len(values) * values.var())
    if squares < max(bends, line + least):
        return None
    return np.unique([values[[0, -1]], *(sides for _, sides in steps)])


def _steps(values: Floats, targets: Floats, least: float, depth: int) -> list[tuple[float, Floats]]:
    """By binary segmentation of sorted rows: what each explains, and the values on its sides."""
    if not depth:
        return []
    below = np.arange(1, len(values))
    sums = np.cumsum(targets[:-1] - targets.mean(axis=0), axis=0)
    squares = np.einsum("ij,ij->i", sums, sums) / (below * (1 - below / len(values)))
    squares *= (np.diff(values) > 0) & (np.minimum(below, below[::-1]) >= FEWEST_ROWS)
    cut = 1 + int(squares.argmax())
    if squares[cut - 1] < least:
        return []
    return [
        (squares[cut - 1], values[cut - 1 : cut + 1]),
        *_steps(values[:cut], targets[:cut], least, depth - 1),
        *_steps(values[cut:], targets[cut:], least, depth - 1),
    ]
