"""The settings of averaged Q-learning, and the schedule that they make."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.compiled import kernel
from qbound.core.errors import InputError, check_number

_DECADE = (10, 12, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90)

# The sweeps after which a run notes the sum of its iterates. They do not depend on how long the
# run will be, so one that is continued or cut short finds its burn-in among them.
MARKS: list[int] = [*range(10), *(step * 10**power for power in range(17) for step in _DECADE)]


@dataclass(frozen=True, kw_only=True)
class AveragedQ:
    """Q_t = Q_{t−1} + η_t (r_t + γ max Q_{t−1}(s′_t, ·) − Q_{t−1}) for every pair, from Q_0 = 0.

    The step η_t is t^−alpha or, if `rescaled`, (1 + (1 − γ)t)^−alpha. With alpha=1 that is the
    paper's linearly rescaled step, whose average has about twice the efficient variance. The first
    `burn_in` share of the sweeps is left out of the average.

    With `correction`, transitions are counted too, and Newton steps take the average to the exact
    solution of the counted model. Without it, memory is O(S·A) and the intervals come from random
    scaling. AveragedQ(correction=False, burn_in=0) is the paper's estimator.
    """

    alpha: float = 0.51
    burn_in: float = 0.05
    correction: bool = True
    rescaled: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", check_number("alpha", self.alpha, 0.5, 1, "(]"))
        object.__setattr__(self, "burn_in", check_number("burn_in", self.burn_in, 0, 1, "[)"))
        for name in ("correction", "rescaled"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} is {getattr(self, name)!r}; give True or False.")


def mark_before(sweeps: float) -> int:
    """The last mark that is not after `sweeps`."""
    return MARKS[bisect_right(MARKS, sweeps * (1 + 1e-12)) - 1]


def mark_after(sweeps: int) -> int:
    """The first mark after `sweeps`."""
    return MARKS[bisect_right(MARKS, sweeps)]


def burned(method: AveragedQ, sweeps: int) -> int:
    """How many of `sweeps` are left out of the average: the share, rounded down to a mark."""
    return mark_before(min(method.burn_in * sweeps, sweeps - 1))


def step_sizes(method: AveragedQ, gamma: float, sweeps: range) -> Floats:
    """η for these sweeps, which are numbered from 0 where the paper's t starts at 1."""
    base, rate = (1.0, 1 - gamma) if method.rescaled else (0.0, 1.0)
    return _powers(base, rate, -method.alpha, sweeps.start + 1, len(sweeps))


@kernel
def _powers(base: float, rate: float, power: float, first: int, count: int) -> Floats:
    return np.array([(base + rate * (first + t)) ** power for t in range(count)])
