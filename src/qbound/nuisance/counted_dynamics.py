"""What follows a decision, by counting, where the columns that matter take few values.

This has the members of `ProjectedDynamics`, with one indicator for each pattern of the columns, and
towards a horizon for each step too. Moves are pooled over the steps, if those are alike, and a
pattern's action that has few rows goes where its other actions went. So values are sharp where
splines would blur them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc, logit

from qbound.core.arrays import Floats, Ints, centred, ratio, row_dot, sum_by
from qbound.core.pairs import CENSORED, END
from qbound.nuisance.dynamics import Continuation
from qbound.nuisance.patterns import Patterns
from qbound.nuisance.rows import Pace, Rows
from qbound.planning.chain import Resolvent
from qbound.scores.chance import FALSE_ALARMS

PRIOR_ROWS = 0.5  # Jeffreys's
STEP_ROWS = 20  # with so many, a step's own ratio of occupancies weighs as much as its pattern's


@dataclass(frozen=True, eq=False)
class Nodes:
    """A sparse basis: an indicator for each pattern and, towards a horizon, each step."""

    patterns: Patterns
    step: int | None  # its column
    steps: int

    def __call__(self, x: Floats) -> Any:
        step = 0 if self.step is None else x[:, self.step].astype(np.int64).clip(0, self.steps - 1)
        node = step * len(self.patterns) + self.patterns(x)
        entries = np.ones(len(x)), node, np.arange(len(x) + 1)
        return sp.csr_array(entries, shape=(len(x), self.steps * len(self.patterns)))

    def are_steady(self, rows: Rows, actions: int) -> bool:
        """Whether moves may be pooled over the steps. Within each pattern and action, neither the
        ending nor any column's next value may follow the step, beyond chance."""
        if self.step is None:
            return True
        rows = rows[(rows.x[:, self.step] < self.steps - 1) & (rows.successor != CENSORED)]
        pair = self.patterns(rows.x) * actions + rows.action
        rows, pair = rows[known := pair < (len(self.patterns) - 1) * actions], pair[known]
        count = np.bincount(pair).clip(1)

        step = centred(pair, rows.x[:, self.step])
        following = np.nan_to_num(rows.x_next[:, self.patterns.columns])
        spread = sum_by(pair, step**2, 0)
        for values in (*following.T, 1.0 * (rows.successor == END)):
            terms = step * (residual := centred(pair, values))
            shuffled = spread * sum_by(pair, residual**2, 0) / (count - 1).clip(1)
            variance = np.maximum(shuffled, sum_by(pair, terms**2, 0))
            telling = (count >= STEP_ROWS) & (variance > 1e-9)
            squares = ratio(sum_by(pair, terms, 0) ** 2, variance)[telling]
            if (
                len(squares)
                and chdtrc(len(squares), squares.sum()) < FALSE_ALARMS / following.shape[1]
            ):
                return False
        return True


class CountedDynamics:
    """Some rows' transitions between patterns."""

    def __init__(self, nodes: Nodes, phi: Any, phi_next: Any, rows: Rows, actions: int) -> None:
        self.phi, self._phi_next, self._rows = phi, phi_next, rows
        self.finite, self.shape = nodes.step is not None, (nodes.steps, len(nodes.patterns))
        size = self.shape[1]
        self.visits = np.asarray(phi.sum(axis=0)).reshape(self.shape)  # the rows at each node
        self._step, self._pattern = np.divmod(phi.indices, size)
        pair, free = self._pattern * actions + rows.action, self._step < nodes.steps - self.finite
        going, known = free & (rows.successor != END), rows.successor >= 0
        self.chance = _shrunk(pair[free], going[free], size, actions)
        self._pace, unseen = Pace.of(rows, actions), rows.successor == CENSORED
        of_lost, of_going = (np.bincount(pair, each)[pair] for each in (unseen, unseen | known))
        lent = np.bincount(pair, unseen * rows.discount)[pair] - of_lost * rows.discount
        discount = (rows.discount + ratio(lent, of_going))[known]
        self.moves = _moves(pair[known], phi_next.indices[known] % size, discount, size, actions)

        odds = np.tile(logit(self.chance.clip(1e-9, 1 - 1e-9)), (nodes.steps, 1, 1))
        odds[nodes.steps - self.finite :] = -np.inf
        lost = np.bincount(self._step, rows.successor == CENSORED, nodes.steps)
        censoring = np.repeat(ratio(lost, np.bincount(self._step, known, nodes.steps)), size)
        self.continuation = Continuation(
            odds.reshape(-1, actions), np.tile(censoring, (actions, 1))
        )
        self.going_on = self.continuation.chance(phi)
        self.leverage = free / (np.bincount(pair, free)[pair].clip(1) + PRIOR_ROWS)

    def under(self, chances: Floats) -> "CountedEquations":
        """The equations of a policy with these `chances`, rows × actions."""
        return CountedEquations(self, self.mean(chances) * self.chance)

    def mean(self, values: Floats) -> Floats:
        """Steps × patterns × the columns of `values`: the mean over each node's rows, or else over
        its pattern's."""
        rows, own = self.visits[..., None], (self.phi.T @ values).reshape(*self.shape, -1)
        seen = rows.sum(axis=0)
        of_pattern = np.where(seen > 0, own.sum(axis=0) / seen.clip(1), values.mean(axis=0))
        return np.asarray(np.where(rows > 0, own / rows.clip(1), of_pattern))

    def onward(self, v: Floats) -> Floats:
        """Nodes × actions: E[γV(H′) | H, a, the episode goes on]."""
        following = np.roll(v.reshape(self.shape), -self.finite, axis=0)
        return np.asarray(self.moves @ following.T).T.reshape(len(v), -1)

    def future(self, v: Floats) -> Floats:
        """γV(H′) at each row. A censored row goes where rows like it went."""
        rows = self._rows
        expected = self.onward(v)[self.phi.indices, rows.action]
        expected = rows.discount * self._pace.undiscounted(rows, expected)
        ahead = np.where(rows.successor == CENSORED, expected, rows.discount * (self._phi_next @ v))
        return np.where(rows.successor == END, 0, ahead)


@dataclass(frozen=True, eq=False)
class CountedEquations:
    """One policy's discounted moves between patterns, at each step."""

    dynamics: CountedDynamics
    going_on: Floats  # steps × patterns × actions: the chance of acting so, and of going on

    def values(self, reward: Floats) -> Floats:
        """V at each node, from the policy's mean reward at each row's case."""
        values, moves = self.dynamics.mean(reward)[..., 0], self.dynamics.moves
        if not self.dynamics.finite:
            return self._resolvent.values(values[0])
        for step in reversed(range(len(values) - 1)):
            onward = (moves @ values[step + 1]).reshape(self.going_on[step].shape)
            values[step] += row_dot(self.going_on[step], onward)
        return values.ravel()

    def occupancy(self, start: Floats) -> Floats:
        """w at each node, from the starts there. Where a step has few rows of a pattern, those of
        its other steps stand in, so that all together carry the policy's visits to it."""
        visits = start.reshape(self.dynamics.shape).copy()
        if not self.dynamics.finite:
            visits[0] = self._resolvent.occupancy(start)
        arrivals = self.dynamics.moves.T
        for step, going_on in enumerate(self.going_on[:-1]):
            visits[step + 1] += arrivals @ (visits[step, :, None] * going_on).ravel()
        rows, total = self.dynamics.visits, visits.sum(axis=0)
        pooled = total / rows.sum(axis=0).clip(1)
        w = (visits + STEP_ROWS * pooled) / (rows + STEP_ROWS)
        return np.ravel(w * ratio(total, np.maximum((w * rows).sum(axis=0), w.max(axis=0))))

    @cached_property
    def _resolvent(self) -> Resolvent:
        """Without a horizon, one step stands for all."""
        pairs = np.arange(self.going_on.size)
        taking = sp.csr_array((self.going_on.ravel(), (pairs // self.going_on.shape[2], pairs)))
        return Resolvent(sp.csr_array(taking @ self.dynamics.moves), 1.0)


def _shrunk(pair: Ints, going: Any, patterns: int, actions: int) -> Floats:
    """Patterns × actions: the chance of going on, drawn toward the pattern's and that of all."""
    rows, hits = (
        np.bincount(pair, w, patterns * actions).reshape(-1, actions) for w in (None, going)
    )
    overall = hits.sum() / (rows.sum() or 1)
    own = (hits.sum(axis=1) + PRIOR_ROWS * overall) / (rows.sum(axis=1) + PRIOR_ROWS)
    return np.asarray((hits + PRIOR_ROWS * own[:, None]) / (rows + PRIOR_ROWS))


def _moves(pair: Ints, after: Ints, discount: Floats, patterns: int, actions: int) -> sp.csr_array:
    """Pairs × patterns: γ times the chance of each. A pattern without any moves stays as it is."""
    own, rows = (
        sp.csr_array((discount, (pair, after)), (patterns * actions, patterns)),
        np.bincount(pair, None, patterns * actions),
    )
    pooled = sp.csr_array((discount, (pair // actions, after)), (patterns, patterns))
    of_pattern = rows.reshape(-1, actions).sum(axis=1)
    staying = sp.diags_array((of_pattern == 0) * (discount.mean() if len(discount) else 0.0))
    usual = sp.csr_array(sp.diags_array(1 / of_pattern.clip(1)) @ pooled + staying)
    prior = PRIOR_ROWS * usual[np.repeat(np.arange(patterns), actions)]
    return sp.csr_array(sp.diags_array(1 / (rows + PRIOR_ROWS)) @ (own + prior))
