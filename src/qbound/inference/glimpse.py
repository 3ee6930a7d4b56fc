"""The little that a learner may know of the held-out rows.

Their counts would give outcomes away: where a state persists, a pair has many rows because its
episodes lasted. Whether a fold meets a pair at all is settled before any of that pair's outcomes.
"""

from collections.abc import Sequence

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.counts import Counts


def likely_visits(training: Counts, folds: Sequence[Counts]) -> Floats:
    """Each pair's held-out rows, if they come at its training rate in the folds that meet it."""
    met = np.sum([fold.visits > 0 for fold in folds], axis=0)
    share = np.mean([fold.rows.sum() for fold in folds]) / training.rows.sum()
    rate = share * np.maximum(training.visits, 1)
    visits: Floats = met * rate / -np.expm1(-rate)  # the mean of a Poisson count that is not 0
    return visits
