"""From noisy advantages to smooth ones, whose borders a small tree can follow."""

import numpy as np
from scipy.optimize import nnls

from qbound.core.arrays import Floats, ratio, row_dot
from qbound.learners.rules.advantages import Advantages, Outlook
from qbound.learners.rules.tree import Cells, Growth, Node, grow

TREES = 12
LEAVES = 12
FEWEST_ROWS = 30
CHANCE_GAIN = 6.0  # a split's χ² must exceed its degrees of freedom by this


def smoothed(advantages: Advantages, cells: Cells, outlook: Outlook) -> Floats:
    """Cases × actions: the blend of the regressions and of a forest that best predicts Γ.

    Both predict how far each action lies above the mean of all, which does not depend on practice.
    Where neither predicts anything, each action keeps only its overall level.
    """
    behaviour = advantages.behaviour
    weight = 1 / (1 / behaviour.clip(0.02)).sum(axis=1)
    weight /= weight.mean()

    def centred(table: Floats) -> Floats:
        contrast: Floats = table - table.mean(axis=1, keepdims=True)
        contrast -= weight @ contrast / len(weight)
        return contrast

    target, modelled = centred(outlook.scores), centred(outlook.modelled)
    left_out, forest = _forest(cells, target, weight)
    root = np.sqrt(weight)[:, None] / (target.std() or 1.0)
    rivals = np.column_stack([(root * each).ravel() for each in (modelled, left_out)])
    trust = nnls(rivals, (root * target).ravel())[0].clip(max=1.0)
    contrast: Floats = (
        weight @ outlook.scores / len(weight) + trust[0] * modelled + trust[1] * forest
    )
    contrast -= row_dot(behaviour, contrast - outlook.modelled)[:, None]
    return contrast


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
