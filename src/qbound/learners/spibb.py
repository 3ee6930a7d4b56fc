"""Safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet, 2019).

An action with few rows keeps the share that current practice gives it. The rest of each state's
probability goes to the best of its well-tried actions. Current practice is estimated by its logged
frequencies, as in Simão, Laroche and Tachet (2020), among the actions that may be recommended.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qbound.core.arrays import Floats, ratio
from qbound.learners.iteration import Improvement, if_robust, iterate
from qbound.learners.task import Learned, Task

WELL_TRIED = 10  # rows; the paper's N∧


@dataclass(frozen=True)
class SPIBB:
    """It has no settings."""

    name: ClassVar[str] = "spibb"

    def _learn(self, task: Task) -> Learned:
        pairs = task.counts.pairs
        visits = task.counts.visits * task.eligible
        share = ratio(visits, pairs.total(visits)[pairs.state])
        free = visits >= WELL_TRIED
        movable = pairs.total(share * free)[pairs.state]

        def improve(_: Floats, q: Floats) -> Improvement:
            best = pairs.best(np.where(free, q - task.confounding_cost, -np.inf))
            policy = if_robust(task, np.where(free, movable * best, share), q)
            return Improvement(policy, q, policy)

        return iterate(task, improve, task.behaviour_values)[0]
