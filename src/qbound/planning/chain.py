"""The Markov chain that a policy makes of a model: its values and its occupancy."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.csgraph import connected_components, dijkstra, reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, splu

from qbound.core.arrays import Floats, Ints, Mask, groups_of, offsets_of
from qbound.core.mdp import SparseMDP
from qbound.planning.krylov import Splitting

DENSE_STATES = 400  # up to here a dense factorisation is the fastest
DENSE_STATES_FOR_MANY = 2_000  # likewise, where many columns share it
NARROW_BAND = 32  # a chain whose states can be lined up with no longer step hardly fills in
NEARBY = 8  # steps, in which a chain that mixes fast reaches more states than a band could
TOLERANCE = 1e-14
UNDERFLOW = 1e-290  # below this a number has too few digits left to be compared
REFINEMENTS = 12  # each gains at least ten digits on the largest error that is left


def policy_step(mdp: SparseMDP, probability: Floats) -> sp.csr_array:
    """P_π, states × states, for the policy that takes each pair with that probability."""
    taken, size = np.flatnonzero(probability), len(mdp.pairs.states)
    rows = probability[taken], taken, offsets_of(mdp.pairs.state[taken], size)
    step: sp.csr_array = sp.csr_array(rows, shape=(size, len(mdp.pairs))) @ mdp.transitions
    return step


def leading_to(step: sp.csr_array, goals: Mask) -> Mask:
    """The states from which the chain can reach one of `goals`, themselves included."""
    backwards = sp.csr_array(step.T, copy=True)
    backwards.eliminate_zeros()
    distance = dijkstra(backwards, indices=np.flatnonzero(goals), unweighted=True, min_only=True)
    return np.isfinite(distance)


def reached_from(step: sp.csr_array, origins: Mask) -> Mask:
    """The states that the chain can reach from one of `origins`, themselves included."""
    return leading_to(sp.csr_array(step.T), origins)


def trapped(step: sp.csr_array) -> Mask:
    """The states from which the chain can never end."""
    return ~leading_to(step, ending_chance(step) > 0)


def closed_classes(step: sp.csr_array) -> tuple[Ints, Mask]:
    """For each state, its class of states that reach each other, and whether none can leave it."""
    _, own = connected_components(step > 0, connection="strong")
    origin, target = step.nonzero()
    leaving = np.append(own[origin][own[origin] != own[target]], own[ending_chance(step) > 0])
    return own, ~np.isin(own, leaving)


def ending_chance(step: sp.csr_array) -> Floats:
    """1 − Σ P(s′ | ·): the chance that each row ends the episode."""
    missing = 1 - step.sum(axis=1)
    return np.where(missing > 1e-12, missing, 0)


class Resolvent:
    """Applies (I − γP)⁻¹. At γ = 1 no state may be `trapped`.

    A chain that mixes fast fills a sparse factorisation in, but suits a Krylov method; one that
    mixes slowly is the reverse. So a large chain is factorised only if it is a narrow band, or
    once the Krylov method fails.
    """

    def __init__(self, step: sp.csr_array, gamma: float, tolerance: float = TOLERANCE) -> None:
        self._step, self._gamma, self._size = step, gamma, step.shape[0]
        self._tolerance = tolerance  # of the Krylov method's relative residual
        self._factors: SuperLU | None = None

    def values(self, reward: Floats, guess: Floats | None = None) -> Floats:
        """V = (I − γP)⁻¹ r, for a vector, of which there may be a `guess`, or for each column."""
        return self._solve(reward, transposed=False, guess=guess)

    def exact_values(self, reward: Floats) -> Floats:
        """V for one reward, accurate in each state however large it is in others.

        Iterative refinement goes on until each state's residual r + γPV − V is rounding error
        beside that state's own terms.
        """
        values, paid = self.values(reward), None
        for done in range(2 * REFINEMENTS):
            residual = reward + self._gamma * (self._step @ values) - values
            size = np.abs(reward) + self._gamma * (self._step @ np.abs(values))
            if not (wrong := np.abs(residual) > 10 * TOLERANCE * size + UNDERFLOW).any():
                break
            if paid is None:  # elsewhere V is exactly 0, which no refinement would reach
                paid = leading_to(self._step, reward != 0)
            if done == REFINEMENTS and self._size > DENSE_STATES:
                self._factorise()
            values = (values + self.values(residual * wrong)) * paid
        return values

    def occupancy(self, start: Floats) -> Floats:
        """d = (I − γP)⁻ᵀ ρ: the expected discounted number of visits to each state."""
        return self._solve(start, transposed=True)

    @cached_property
    def _splitting(self) -> Splitting:
        return Splitting.of(self._step, self._gamma)

    @cached_property
    def _dense_factors(self) -> tuple[Floats, np.typing.NDArray[np.int32]]:
        """Those of the transpose, whose dominant diagonal needs no pivots that would mix states."""
        system = np.eye(self._size) - self._gamma * self._step.toarray()
        return lu_factor(system.T, check_finite=False)

    @cached_property
    def _is_band(self) -> bool:
        step = self._step
        if step.nnz > (2 * NARROW_BAND + 1) * self._size:
            return False
        origin, target = groups_of(step.indptr), step.indices
        if np.abs(origin - target).max(initial=0) <= NARROW_BAND:
            return True
        if step.nnz > 4 * self._size:  # not worth the search for a better order
            return False
        ahead = origin[[len(origin) // 2]]
        for _ in range(NEARBY):
            ahead = np.flatnonzero(np.bincount(step[ahead].indices))
            if len(ahead) > 2 * NARROW_BAND * NEARBY + 1:
                return False
        place = np.argsort(reverse_cuthill_mckee(step))
        return bool(np.abs(place[origin] - place[target]).max() <= NARROW_BAND)

    def _factorise(self) -> None:
        if self._factors is None:
            panel = 1 if self._is_band else None  # a band has no dense blocks to work on together
            system = sp.csc_array(sp.eye_array(self._size, format="csr") - self._gamma * self._step)
            self._factors = splu(system, diag_pivot_thresh=0, relax=panel, panel_size=panel)

    def _solve(self, right: Floats, transposed: bool, guess: Floats | None = None) -> Floats:
        columns = 1 if right.ndim == 1 else right.shape[1]
        if self._size <= (DENSE_STATES if columns < 64 else DENSE_STATES_FOR_MANY):
            return lu_solve(self._dense_factors, right, 0 if transposed else 1, check_finite=False)
        if self._is_band:
            self._factorise()
        elif right.ndim == 2:
            return np.column_stack([self._solve(column, transposed) for column in right.T])
        if self._factors is None:
            solution = self._iterate(right, transposed, guess)
            if solution is not None:
                return solution
            self._factorise()
        factors: Any = self._factors  # SciPy's stubs lack the second argument
        return np.asarray(factors.solve(right, "T" if transposed else "N"))

    def _iterate(self, right: Floats, transposed: bool, guess: Floats | None) -> Floats | None:
        """The Krylov method's solution, if its true residual is negligible."""
        scale, tolerance = float(np.abs(right).max()), self._tolerance
        if scale == 0:
            return np.zeros_like(right)
        right, step = right / scale, self._step.T if transposed else self._step
        guess = np.zeros(self._size) if guess is None else guess / scale
        with np.errstate(all="ignore"):
            solution = self._splitting.solve(right, guess, transposed, tolerance)
            error = np.abs(solution - self._gamma * (step @ solution) - right).max()
        size = np.abs(solution).max()
        allowed = max(1e3 * tolerance * min(size, 1e3), 10 * TOLERANCE * size)  # or rounding's own
        return solution * scale if error <= min(allowed, 1e-3) else None
