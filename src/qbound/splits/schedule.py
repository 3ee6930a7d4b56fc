"""Who learns and who tests, in one split or in stages.

In stages (the "cram" method of Jia, Imai and Li, 2024), a policy is learned from the first few
units, and then improved as more are let in. Each *change* of policy is tested on the units that
had no part in choosing it, and the changes add up to the last policy. So a plain gain, which the
first rows already show, is tested on nearly all of the log, and a subtle one is learned from most.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Ints, Mask
from qbound.core.cases import Cases
from qbound.splits.split import TRAINING, Split

STAGES = (0.1, 0.25, 0.5, 0.75)  # the shares of the units that each learns from
FEWEST_UNITS = 40  # with fewer, the last stage would be tested on under ten


class Stage(NamedTuple):
    """The groups from 0 up to `tested` test what all the other units have taught."""

    learned_share: float
    tested: int
    draft: bool = False  # later stages learn from several times its rows, so it may be rough

    def is_only(self, split: Split) -> bool:
        """Whether no other stage comes before or after it."""
        return self.tested == split.size and not self.draft

    def learns(self, group: Ints) -> Mask:
        """Marks the rows whose outcomes this stage may learn from."""
        return np.equal(group, TRAINING) | (group >= self.tested)


@dataclass(frozen=True, eq=False)
class Schedule:
    """The stages of a split, in turn. The first is tested on all that the split holds out."""

    split: Split
    stages: tuple[Stage, ...]

    @classmethod
    def once(cls, split: Split, holdout: float) -> "Schedule":
        """One stage."""
        return cls(split, (Stage(1 - holdout, split.size),))

    @classmethod
    def in_stages(cls, split: Split) -> "Schedule":
        """For a random split that holds out all but the first of the `STAGES`."""
        stages = (
            Stage(share, round(split.size * (1 - share) / (1 - STAGES[0])), 2 * share < STAGES[-1])
            for share in STAGES
        )
        return cls(split, tuple(stages))

    def taught(self, chunk: Cases) -> Mask:
        """Marks the rows that any stage learned from."""
        return self.stages[-1].learns(self.split.groups(chunk))
