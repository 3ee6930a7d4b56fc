"""What follows a decision, in one basis φ: a policy's values, and its ratio of occupancies.

With ρ = π(A | H) / μ(A | H), the least-squares temporal differences (Bradtke and Barto, 1996) are

    M = Σ ρ φ(H) (φ(H) − γ φ(H′))ᵀ,        V = φᵀv with M v = Σ ρ φ(H) R,

and their dual (Uehara, Huang and Jiang, 2020) is each row's part of the discounted occupancy,

    w = φᵀu with Mᵀu = the mean of φ at the start.

With one indicator a state these are the plug-in estimator's values and weights.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from qbound.core.arrays import Floats, Ints, row_dot
from qbound.core.pairs import CENSORED, END
from qbound.evaluation.doubly_robust.regressions import COMMON_ACTIONS, logistic

PENALTY = 1.0  # on the slopes of a regression on φ
ACTION_PENALTY = 5.0  # on an action's departure from those
VALUE_PENALTY = 0.03  # on v


def _penalised(gram: Floats, penalty: float) -> tuple[Floats, bool]:
    """The factors of a Gram matrix with a ridge on all but its first function, the constant."""
    ridge = np.append(1e-9, np.full(len(gram) - 1, penalty))
    return cho_factor(gram + np.diag(ridge + 1e-12 * np.diag(gram)), check_finite=False)


class ByAction:
    """Ridge regression on φ: one surface for all actions, and each action's departure from it."""

    def __init__(self, phi: Floats, action: Ints, actions: int) -> None:
        self._rows = [np.flatnonzero(action == a) for a in range(actions)]
        self._phi = [phi[rows] for rows in self._rows]
        self._grams = [own.T @ own for own in self._phi]
        self._common = _penalised(np.sum(self._grams, axis=0), PENALTY)
        self._own = [_penalised(gram, ACTION_PENALTY) for gram in self._grams]

    def slopes(self, target: Floats) -> Floats:
        """Actions × functions, and × targets where there are several."""
        moments = [own.T @ target[rows] for own, rows in zip(self._phi, self._rows, strict=True)]
        common = cho_solve(self._common, np.sum(moments, axis=0))
        parts = zip(self._own, self._grams, moments, strict=True)
        return np.array(
            [common + cho_solve(own, sums - gram @ common) for own, gram, sums in parts]
        )


@dataclass(frozen=True, eq=False)
class Continuation:
    """How episodes go on, whatever the policy."""

    ending: Floats | None  # the slopes of a logistic regression; None where no episode ends
    common: Ints  # the actions that have terms of their own in it
    interacting: Ints  # and the functions that those terms multiply
    censoring: Floats  # actions × functions: the censoring weight κ, less 1

    def chance(self, phi: Floats) -> Floats:
        """Cases × actions: the chance of not ending."""
        actions = len(self.censoring)
        chance = np.ones((len(phi), actions))
        if self.ending is not None:
            slopes = self.ending @ [1, -1]
            own = slopes[phi.shape[1] :].reshape(len(self.common), -1)
            odds = np.tile((phi @ slopes[: phi.shape[1]])[:, None], actions)
            odds[:, self.common] += phi[:, self.interacting] @ own.T
            chance = softmax(np.stack([odds, 0 * odds]), axis=0)[0]
        return chance

    def censoring_weight(self, phi: Floats, action: Ints) -> Floats:
        """κ: for how many rows that go on each one with a known next state stands."""
        return np.maximum(1 + row_dot(phi, self.censoring[action]), 1.0)


class Dynamics:
    """Some rows' transitions in a basis whose first function is the constant."""

    def __init__(
        self,
        phi: Floats,
        phi_next: Floats,
        action: Ints,
        actions: int,
        successor: Ints,
        gamma: float,
    ) -> None:
        self.phi, self._action, self._actions, self._successor = phi, action, actions, successor
        self._known, censored = successor >= 0, successor == CENSORED
        self._onward = ByAction(phi[self._known], action[self._known], actions)
        self._gram = _penalised(phi.T @ phi, PENALTY / 2)
        self._phi_known = phi_next[self._known]
        future = phi_next * self._known[:, None]
        if censored.any():  # such a row goes where rows like it went
            for a, slopes in enumerate(self._onward.slopes(self._phi_known)):
                future[censored & (action == a)] = phi[censored & (action == a)] @ slopes
        self.discounted_future = gamma * future  # γφ(H′)

    def under(self, ratio: Floats) -> "TemporalDifferences":
        """The equations of the policy with that ratio ρ at each row."""
        rows = np.flatnonzero(ratio)
        weighted = self.phi[rows] * ratio[rows, None]
        moments = weighted.T @ (self.phi[rows] - self.discounted_future[rows])
        whitened = cho_solve(self._gram, moments)
        normal = _penalised(moments.T @ whitened, VALUE_PENALTY)
        return TemporalDifferences(rows, weighted, cho_solve(normal, whitened.T))

    def onward(self, v: Floats) -> Floats:
        """Functions × actions: the slopes of E[φ(H′)ᵀv | H, a, the episode goes on]."""
        return self._onward.slopes(self._phi_known @ v).T

    def continuation(self, interacting: Ints) -> Continuation:
        """κ is the linear function that makes the known rows' sums of φ match all that go on."""
        phi, action, ended = self.phi, self._action, self._successor == END
        censoring = np.zeros((self._actions, phi.shape[1]))
        for a in np.unique(action[self._successor == CENSORED]):
            if len(known := phi[self._known & (action == a)]):
                lost = phi[(self._successor == CENSORED) & (action == a)].sum(axis=0)
                censoring[a] = cho_solve(_penalised(known.T @ known, ACTION_PENALTY), lost)
        common = np.argsort(-np.bincount(action), kind="stable")[:COMMON_ACTIONS]
        if not ended.any():
            return Continuation(None, common, interacting, censoring)
        features = np.hstack([phi, *(phi[:, interacting] * (action == a)[:, None] for a in common)])
        ending = logistic(features, ended.astype(np.int64), 2)
        return Continuation(ending, common, interacting, censoring)


@dataclass(frozen=True, eq=False)
class TemporalDifferences:
    """One policy's equations, solved by least squares with a small ridge on v."""

    rows: Ints  # those with ρ > 0
    weighted: Floats  # their ρφ
    inverse: Floats  # of M

    def values(self, reward: Floats) -> Floats:
        """v."""
        return self.inverse @ (reward[self.rows] @ self.weighted)

    def occupancy(self, start: Floats) -> Floats:
        """u, from the mean of φ at the start."""
        return start @ self.inverse
