"""From noisy advantages to smooth ones, whose borders a small tree can follow."""

import numpy as np
from scipy.optimize import nnls

from qbound.core.arrays import Floats, ratio, row_dot
from qbound.learners.rules.advantages import Advantage, Training
from qbound.learners.rules.tree import Cells, Growth, Node, grow

TREES = 12  # a bound on the time; each case is left out of half
LEAVES = 12  # about as many as a policy has rules
FEWEST_ROWS = 30  # in a leaf, for its mean to be about normal
CHANCE_GAIN = 6.0  # a split's χ² must exceed its degrees of freedom by this


def smoothed(training: Training, cells: Cells, advantage: Advantage) -> Floats:
    """Cases × actions: the blend of the regressions, a forest and practice that best predicts Γ.

    Each predicts how far an action lies above the mean of all. Practice does so by its chances,
    since those who decide often know what is best and only slip now and then. Where none of the
    three predicts anything, each action keeps only its overall level.
    """
    if not advantage.noise:
        return advantage.modelled
    (chance, unsupported), inverse = training.practice, training.inverse_chance
    supported = unsupported < 1
    weight = (supported.sum(axis=1) - 0.99).clip(0.01) / (supported * inverse.clip(max=50)).sum(
        axis=1
    ).clip(1)
    weight /= weight.mean()

    def centred(table: Floats) -> Floats:
        contrast: Floats = table - table.mean(axis=1, keepdims=True)
        contrast -= weight @ contrast / len(weight)
        return contrast

    def over_practice(table: Floats) -> Floats:
        return table - row_dot(chance, table)[:, None]

    left_out, forest = _forest(cells, centred(advantage.scores), weight)
    precision = supported / inverse
    modelled, preference = over_practice(advantage.modelled), over_practice(chance)

    def level(table: Floats) -> Floats:
        return ratio((precision * table).sum(axis=0), precision.sum(axis=0))

    def weighted(table: Floats) -> Floats:
        return np.asarray(np.sqrt(precision) * (table - level(table))).ravel()

    target, unit = over_practice(advantage.scores), advantage.scores.std() or 1.0
    rivals = [modelled / unit, over_practice(left_out) / unit, preference]
    trust = _trust(
        np.transpose([weighted(each) for each in rivals]), weighted(target / unit), len(weight)
    )
    blend = (
        min(trust[0], 1) * modelled
        + min(trust[1], 1) * over_practice(forest)
        + unit * trust[2] * preference
    )
    smooth = over_practice(blend + level(target - blend))
    return smooth + row_dot(chance, advantage.modelled)[:, None]


def _trust(rivals: Floats, target: Floats, cases: int) -> Floats:
    """Slopes of at least 0, shrunk by 1 − 1/t² for the t of their fit (James and Stein, 1961)."""
    slopes: Floats = nnls(rivals, target)[0]
    products = (rivals @ slopes * target).reshape(cases, -1).sum(axis=1)
    return slopes * max(1 - products @ products / (products.sum() ** 2 or 1), 0)


def _forest(cells: Cells, target: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Trees on random halves: each case's mean over those that left it out, and over all."""
    noise = float(weight**2 @ target**2 @ np.ones(target.shape[1]) / weight.sum())
    noise /= max(target.shape[1] - 1, 1)
    growth = Growth(LEAVES, FEWEST_ROWS, noise * (target.shape[1] - 1 + CHANCE_GAIN), noise)
    rng, rows = np.random.default_rng(0), np.arange(len(target))
    left_out, every = np.zeros((2, *target.shape))
    for _ in range(TREES // 2):
        half = rng.random(len(rows)) < 0.5
        for own in (half, ~half):
            tree, fitted = (
                grow(cells, Node(rows[own]), target, weight, growth),
                np.zeros_like(target),
            )
            for leaf, inside in zip(
                tree.leaves(), tree.over(cells.codes, rows).leaves(), strict=True
            ):
                mass = weight[leaf.rows]
                fitted[inside.rows] = ratio(mass @ target[leaf.rows], mass.sum(keepdims=True))
            left_out[~own] += fitted[~own]
            every += fitted
    return left_out / (TREES // 2), every / TREES
