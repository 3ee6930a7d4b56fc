"""Pessimistic value iteration (Rashidinejad, Zhu, Ma, Jiao and Russell, 2021).

Solves Q(s, a) = r(s, a) − b(s, a) + γ Σ P(s′ | s, a) max Q(s′, ·) in the empirical model.

Departures from the paper: b is a multiple of the pair's standard error, where Hoeffding's bound
would swamp every difference between actions; each backup uses all the rows, not a fresh batch; and
the fixed point is reached by policy iteration, which does not slow down as γ nears 1.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qbound.core.arrays import Floats
from qbound.learners.iteration import Improvement, iterate, robust_greedy
from qbound.learners.task import STANDARD_ERRORS, Learned, Task, standard_errors


@dataclass(frozen=True)
class VILCB:
    """It has no settings."""

    name: ClassVar[str] = "vi-lcb"

    def _learn(self, task: Task) -> Learned:
        def improve(values: Floats, q: Floats) -> Improvement:
            penalty = STANDARD_ERRORS * standard_errors(task, values)
            chosen = robust_greedy(task, q - penalty)
            paid = task.counts.pairs.total(np.where(chosen > 0, penalty, 0))
            return Improvement(chosen, q - penalty, chosen, -paid)

        return iterate(task, improve, task.behaviour_values)[0]
