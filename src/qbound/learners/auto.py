"""The default learner."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qbound.core.arrays import Floats
from qbound.learners.iteration import Improvement, greedy, iterate
from qbound.learners.penalty import standard_errors
from qbound.learners.shrinkage import Shrinkage
from qbound.learners.task import Learned, Task

CAUTION = 0.5


@dataclass(frozen=True)
class Auto:
    """It has no settings."""

    name: ClassVar[str] = "auto"

    def _learn(self, task: Task) -> Learned:
        def improve(values: Floats, q: Floats) -> Improvement:
            error = standard_errors(task, values)
            shrinkage = Shrinkage.fit(task.counts, q, error)
            scores = shrinkage.apply(q)
            chosen = greedy(task, scores - CAUTION * error * np.sqrt(shrinkage.trust))
            mix = shrinkage.mix(chosen)
            return Improvement(
                chosen, scores, mix, task.counts.pairs.total(chosen * scores - mix * q)
            )

        return iterate(task, improve)
