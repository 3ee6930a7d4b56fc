"""The scale of the practical learners' pessimism, taken from the data."""

import numpy as np

from qbound.core.arrays import Floats
from qbound.inference.noise import Noise
from qbound.learners.task import Task

# A pair that was lucky also looks steady, so a choice trusts the pooled variance for longer than
# an interval needs to.
POOL_ROWS = 100


def standard_errors(task: Task, values: Floats) -> Floats:
    """For each pair, the spread of r + γV(s′) over the root of its training rows."""
    noise = Noise(task.counts, values, task.setting.reward_range)
    return np.sqrt(noise.blended(POOL_ROWS) / task.counts.evidence)
