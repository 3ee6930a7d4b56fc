"""Regression on where a measurement lies inside its bin."""

import numpy as np
from scipy.special import eval_legendre

from qbound.core.arrays import Floats, Ints, centred, offsets_of, sum_by

DEGREE = 3


def rank_basis(state: Ints, measured: Floats) -> Floats:
    """DEGREE × rows: Legendre polynomials of each row's mid-rank in its state, centred there."""
    keys = state.astype(np.int64) * len(state) + np.unique(measured, return_inverse=True)[1]
    ordered, offsets = np.sort(keys), offsets_of(state, 0)
    rank = (ordered.searchsorted(keys) + ordered.searchsorted(keys, "right")) / 2 - offsets[state]
    degree = np.arange(1, DEGREE + 1)[:, None]
    basis = np.sqrt(2 * degree + 1) * eval_legendre(degree, 2 * rank / np.diff(offsets)[state] - 1)
    basis = np.array([centred(state, each) for each in basis])
    return np.where(np.abs(basis) > 1e-9, basis, 0)


def sums(group: Ints, basis: Floats) -> Floats:
    """Groups × DEGREE: the sums of each polynomial."""
    return np.array([sum_by(group, each, 0) for each in basis]).T


def solved(group: Ints, basis: Floats, right: Floats) -> Floats:
    """For each row x of the basis, xᵀ (XᵀX + I)⁻¹ right, where X and `right` are its group's."""
    gram = np.array([sums(group, basis * each) for each in basis]).swapaxes(0, 1)
    slopes = np.linalg.solve(gram + np.eye(DEGREE), right[..., None])[..., 0]
    fitted: Floats = (slopes[group].T * basis).sum(axis=0)
    return fitted


def unexplained(pair: Ints, measured: Floats, targets: Floats) -> Floats:
    """What is left of the targets once each pair's have been regressed on each raw column."""
    for column in measured.T:
        basis = rank_basis(pair, column)
        targets = targets - solved(pair, basis, sums(pair, basis * targets))
    return targets
