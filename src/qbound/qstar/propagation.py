"""How the noise of each pair spreads into Q: the diagonal of the paper's equation 9.

Var_Q = (I − γP^π)⁻¹ Var(Z) (I − γP^π)⁻ᵀ is pairs × pairs, but needs only solves over the states:
the errors are ΔV = (I − γP_π)⁻¹ Z_π and ΔQ = Z + γP ΔV.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.compiled import kernel
from qbound.core.mdp import SparseMDP
from qbound.planning.bellman import resolvent_of
from qbound.planning.chain import DENSE_STATES_FOR_MANY, TOLERANCE

PROBES = 256  # the relative error of a standard deviation is then at most about 4%
ROUGH = 1e-6  # a residual that is negligible beside that
CELLS_AT_ONCE = 1 << 22


class Variances(NamedTuple):
    """For each pair, and for one sweep."""

    q: Floats  # of Q(s, a)
    advantage: Floats  # of Q(s, a) − V(s)


def propagate(mdp: SparseMDP, chosen: Mask, noise: Floats) -> Variances:
    """The variances under the policy that takes the `chosen` pairs, from Var(Z) = `noise`."""
    large = len(mdp.pairs.states) > DENSE_STATES_FOR_MANY
    resolvent = resolvent_of(mdp, chosen, ROUGH if large else TOLERANCE)
    own = np.where(chosen, 0, noise)  # a chosen pair's own noise is already in ΔV
    variances, matrix = Variances(own, own.copy()), mdp.transitions
    rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), mdp.gamma * matrix.data
    for shocks in _shocks(np.sqrt(mdp.pairs.total(noise * chosen))):
        errors = np.ascontiguousarray(resolvent.values(shocks))
        _add_squares(rows, mdp.pairs.state, chosen, errors, variances)
    return variances


def _shocks(deviation: Floats) -> Iterator[Floats]:
    """Columns whose outer products sum to diag(deviation²): exactly, or else in expectation."""
    size, noisy = len(deviation), np.flatnonzero(deviation)
    width = max(1, CELLS_AT_ONCE // size)
    if size <= DENSE_STATES_FOR_MANY or len(noisy) <= PROBES:
        for first in range(0, len(noisy), width):
            yield deviation[:, None] * (np.arange(size)[:, None] == noisy[first : first + width])
    else:
        rng = np.random.default_rng(0)
        for first in range(0, PROBES, width):
            signs = rng.choice([-1.0, 1.0], (size, min(width, PROBES - first)))
            yield deviation[:, None] / np.sqrt(PROBES) * signs


@kernel
def _add_squares(
    rows: tuple[Ints, Ints, Floats], state: Ints, chosen: Mask, errors: Floats, out: Variances
) -> None:
    """Add the squares of γP ΔV and of γP ΔV − ΔV, with one ΔV a column of `errors`."""
    offsets, successor, weight = rows
    error = np.empty(errors.shape[1])
    for pair in range(len(state)):
        here = errors[state[pair]]
        if chosen[pair]:
            out.q[pair] += np.square(here).sum()
            continue
        error[:] = 0
        for entry in range(offsets[pair], offsets[pair + 1]):
            there, share = errors[successor[entry]], weight[entry]
            for column in range(len(error)):
                error[column] += share * there[column]
        squares, differences = 0.0, 0.0
        for column in range(len(error)):
            squares += error[column] ** 2
            differences += (error[column] - here[column]) ** 2
        out.q[pair] += squares
        out.advantage[pair] += differences
