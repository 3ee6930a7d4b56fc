"""The Markov chain that a policy makes of a model: its values and its occupancy."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import SuperLU, bicgstab, splu

from qbound.core.arrays import Floats, Mask
from qbound.core.mdp import MDP

DENSE_STATES = 400  # up to here a dense factorisation is the fastest
KRYLOV_STEPS = 300
TOLERANCE = 1e-12


def policy_step(mdp: MDP, probability: Floats) -> sp.csr_array:
    """P_π, states × states, for the policy that takes each pair with that probability."""
    taken = np.flatnonzero(probability)
    shape = len(mdp.pairs.states), len(mdp.pairs)
    chooser = sp.csr_array((probability[taken], (mdp.pairs.state[taken], taken)), shape=shape)
    return sp.csr_array(chooser @ mdp.transitions)


def trapped(step: sp.csr_array) -> Mask:
    """The states from which the chain can never end."""
    size = step.shape[0]
    exits = sp.csr_array((step.sum(axis=1) < 1 - 1e-12).astype(np.float64)[None, :])
    backwards = sp.csr_array(sp.vstack([step.T, exits]))
    backwards.eliminate_zeros()
    backwards.resize((size + 1, size + 1))
    stuck = np.ones(size + 1, np.bool_)
    stuck[breadth_first_order(backwards, size, return_predecessors=False)] = False
    return stuck[:size]


class Resolvent:
    """Applies (I − γP)⁻¹. At γ = 1 no state may be `trapped`.

    A chain that mixes fast fills a sparse factorisation in, but suits a Krylov method; one that
    mixes slowly is the reverse. So a large chain is factorised only once the Krylov method fails.
    """

    def __init__(self, step: sp.csr_array, gamma: float) -> None:
        self._system = sp.csr_array(sp.eye_array(step.shape[0], format="csr") - gamma * step)
        self._factors: SuperLU | None = None

    def values(self, reward: Floats) -> Floats:
        """V = (I − γP)⁻¹ r, for a vector or for each column of a matrix."""
        return self._solve(reward, transposed=False)

    def occupancy(self, start: Floats) -> Floats:
        """d = (I − γP)⁻ᵀ ρ: the expected discounted number of visits to each state."""
        return self._solve(start, transposed=True)

    @cached_property
    def _dense_factors(self) -> tuple[Floats, np.typing.NDArray[np.int32]]:
        return lu_factor(self._system.toarray(), check_finite=False)

    def _solve(self, right: Floats, transposed: bool) -> Floats:
        if self._system.shape[0] <= DENSE_STATES:
            return lu_solve(self._dense_factors, right, int(transposed), check_finite=False)
        if right.ndim == 2:
            return np.column_stack([self._solve(column, transposed) for column in right.T])
        if self._factors is None:
            solution = _iterate(self._system.T if transposed else self._system, right)
            if solution is not None:
                return solution
            self._factors = splu(self._system.tocsc())
        return self._factors.solve(right, "T" if transposed else "N")


def _iterate(system: sp.csr_array | sp.csc_array, right: Floats) -> Floats | None:
    """BiCGSTAB's solution, if its true residual is negligible."""
    scale = float(np.abs(right).max())
    if scale == 0:
        return np.zeros_like(right)
    # BiCGSTAB breaks down when its first residual is sparse, as a start distribution often is.
    guess = np.cos(np.arange(len(right), dtype=np.float64))
    with np.errstate(all="ignore"):
        solution, _ = bicgstab(system, right / scale, guess, rtol=TOLERANCE, maxiter=KRYLOV_STEPS)
        error = np.abs(system @ solution - right / scale).max()
    return solution * scale if error <= 1e-9 else None
