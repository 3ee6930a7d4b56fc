"""Intervals for an average of iterates by random scaling, which needs no variance estimate.

With S_t the sum of the first t of n iterates, the bridge B = S_t − (t/n) S_n, at r = t/n, has
S_n/n − Q* over √∫B² dr / n tending to W(1) / √∫(W(r) − rW(1))² dr, for a Wiener process W. A run
keeps S_t only at its marks, so the integral is a sum over them, and the critical value is the exact
one for that sum. On a fine grid it is the usual 6.747 for 95%.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import brentq

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.compiled import kernel
from qbound.core.pairs import Pairs
from qbound.qstar.bands import ROUNDING, Bands


def random_scaling_bands(pairs: Pairs, marks: tuple[int, ...], sums: Floats, miss: float) -> Bands:
    """`sums` has the running sum of the iterates at each of at least three marks."""
    places, weights = _quadrature(marks, miss)
    q, half, chosen, settled = _scale(pairs.offsets, sums, places, weights, marks[-1] - marks[0])
    lower = q - half
    return Bands(q, lower, q + half, chosen, lower, settled)


def critical_value(places: Floats, weights: Floats, miss: float) -> float:
    """The c for which |W(1)| > c √Σ wₖ B(rₖ)² has the chance `miss`.

    The sum is Σ λⱼ χ²ⱼ, for the eigenvalues λ of the weighted covariance of the bridge. By Craig's
    form of the normal tail, that chance is the mean of Π (1 + c² λⱼ / sin²θ)^−½ over θ in (0, π/2).
    """
    covariance = np.minimum.outer(places, places) - np.outer(places, places)
    spectrum = np.linalg.eigvalsh(covariance * np.sqrt(np.outer(weights, weights))).clip(0)
    rates = np.outer(spectrum, np.sin((np.arange(256) + 0.5) * np.pi / 512) ** -2)

    def excess(log_c: float) -> float:
        return float(np.exp(-0.5 * np.log1p(np.exp(2 * log_c) * rates).sum(axis=0)).mean() - miss)

    return float(np.exp(brentq(excess, -50, 100)))


@lru_cache(maxsize=256)
def _quadrature(marks: tuple[int, ...], miss: float) -> tuple[Floats, Floats]:
    """Each mark's r, and its trapezoid weight times the squared critical value."""
    places = (np.array(marks) - marks[0]) / (marks[-1] - marks[0])
    weights = np.gradient(places)
    return places, weights * critical_value(places[1:-1], weights[1:-1], miss) ** 2


@kernel
def _scale(
    offsets: Ints, sums: Floats, places: Floats, weights: Floats, count: int
) -> tuple[Floats, Floats, Mask, Mask]:
    """The averages, their half-widths, the greedy pairs, and whether each leads beyond doubt."""
    size, inner = sums.shape[1], range(1, len(places) - 1)
    q = (sums[-1] - sums[0]) / count
    half, bridge = np.empty(size), np.empty(len(places))  # the bridge of a state's best pair
    chosen, settled = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    for state in range(len(offsets) - 1):
        first, stop = offsets[state], offsets[state + 1]
        if first == stop:
            continue
        best = first + np.argmax(q[first:stop])
        chosen[best], settled[best] = True, True
        for k in inner:
            bridge[k] = (sums[k, best] - sums[0, best]) / count - places[k] * q[best]
        for pair in range(first, stop):
            own, gap = 0.0, 0.0
            for k in inner:
                at = (sums[k, pair] - sums[0, pair]) / count - places[k] * q[pair]
                own, gap = own + weights[k] * at**2, gap + weights[k] * (at - bridge[k]) ** 2
            half[pair] = np.sqrt(own) + ROUNDING * abs(q[pair])
            settled[best] &= q[best] - q[pair] >= np.sqrt(gap)
    return q, half, chosen, settled
