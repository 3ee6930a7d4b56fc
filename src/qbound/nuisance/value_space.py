"""The functions of a case among which a policy's values and occupancies are sought."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qbound.core.arrays import Floats
from qbound.nuisance.bases import Basis, Bumps, Countdown, Joined, Splines
from qbound.nuisance.counted_dynamics import CountedDynamics, Nodes
from qbound.nuisance.covariates import Covariates
from qbound.nuisance.dynamics import Ending, ProjectedDynamics
from qbound.nuisance.patterns import Patterns
from qbound.nuisance.regressions import COMMON_ACTIONS
from qbound.nuisance.rows import Rows

Dynamics = ProjectedDynamics | CountedDynamics

MOST_BUMPS, ROWS_A_BUMP = 80, 150  # a bound on the time, and on the noise
MOST_INTERACTING = 24  # linear terms, on which an action may change the chance of ending
MOST_COUNTS = 2_000_000  # steps × patterns × actions


@dataclass(frozen=True, eq=False)
class ValueSpace:
    """Indicators where the cases can be counted, and otherwise splines and radial bumps."""

    basis: Basis
    actions: int
    ending: Ending | None  # None for indicators

    @classmethod
    def of(
        cls, splines: Splines, rows: Rows, covariates: Covariates, gamma: float, read: Sequence[str]
    ) -> "ValueSpace":
        """For the columns that matter to the `splines`, and those that a policy is to `read`."""
        x, horizon, actions = rows.x, covariates.horizon, len(covariates.actions)
        step = covariates.step if horizon else None
        needed = {*splines.columns, *np.flatnonzero(np.isin(covariates.names, read))} - {step}
        patterns = Patterns.of(x, covariates.categories, np.array(sorted(needed), np.int64))
        if patterns and (horizon or 1) * len(patterns) * actions <= MOST_COUNTS:
            nodes = Nodes(patterns, step, horizon or 1)
            if nodes.are_steady(rows, actions):
                return cls(nodes, actions, None)
        smooth: list[Basis] = [splines]
        if horizon:
            smooth.append(Countdown(splines, covariates.step, horizon, gamma))
        bumps = Bumps.over(x, splines, min(len(x) // ROWS_A_BUMP, MOST_BUMPS))
        linear = np.arange(1 + min(splines.kept.sum(), MOST_INTERACTING))
        shared = np.arange(Joined([splines])(x[:1]).shape[1] + (len(smooth) > 1))
        return cls(Joined([*smooth, bumps]), actions, Ending(shared, linear))

    def __call__(self, x: Floats, chances: Sequence[Floats] = ()) -> Any:
        """φ. Smooth functions are joined by some policies' `chances`, at which values jump."""
        if self.ending is None:
            return self.basis(x)
        return np.hstack([self.basis(x), *(each[:, :COMMON_ACTIONS] for each in chances)])

    def dynamics(self, phi: Any, phi_next: Any, rows: Rows) -> Dynamics:
        """Those of some rows, with φ at each and at its successor."""
        if self.ending is not None:
            return ProjectedDynamics(phi, phi_next, rows, self.actions, self.ending)
        assert isinstance(self.basis, Nodes)
        return CountedDynamics(self.basis, phi, phi_next, rows, self.actions)
