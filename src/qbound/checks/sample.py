"""The first rows of a log, in memory, for the checks that look at neighbouring rows."""

from dataclasses import dataclass

import numpy as np

from qbound.core.arrays import Floats, Ints, groups_of
from qbound.core.log import EncodedLog
from qbound.core.pairs import CENSORED, END
from qbound.evaluation.plug_in.value import PlugInValue

# Labelled episodes come in the order of their hashes, so the first ones are a random sample.
SAMPLE_ROWS = 250_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Episode after episode, each in time order."""

    pair: Ints
    reward: Floats
    successor: Ints
    measured: Floats
    episode: Ints  # numbered from 0
    step: Ints

    @classmethod
    def of(cls, rows: EncodedLog) -> "Sample":
        """The same rows however the log is cut into chunks."""
        pieces, wanted = [], SAMPLE_ROWS
        for chunk in rows.chunks():
            size = min(wanted, len(chunk.pair))
            bounds = np.append(chunk.bounds[chunk.bounds < size], size)
            step = np.arange(size) - bounds[groups_of(bounds)]
            step[: bounds[1]] += chunk.first_step
            columns = chunk.pair, chunk.reward, chunk.successor, chunk.measured, step
            pieces.append([column[:size] for column in columns])
            if not (wanted := wanted - size):
                break
        pair, reward, successor, measured, step = map(np.concatenate, zip(*pieces, strict=True))
        return cls(pair, reward, successor, measured, np.cumsum(step == 0) - 1, step)

    def targets(self, valuation: PlugInValue) -> Floats:
        """r + γV(s′), with the pair's mean for a next state that was lost."""
        ahead = np.where(self.successor == END, 0, valuation.values[self.successor.clip(0)])
        ahead = np.where(self.successor == CENSORED, valuation.onward[self.pair], ahead)
        return self.reward + valuation.chain.counts.gamma * ahead
