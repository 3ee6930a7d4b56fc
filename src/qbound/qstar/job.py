"""What a call of `estimate` asks of each run: how to advance, when to stop, and the intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qbound.core.mdp import SparseMDP
from qbound.core.pairs import Pairs
from qbound.planning.bellman import EndlessError
from qbound.qstar.bands import Bands
from qbound.qstar.counted import counted_bands
from qbound.qstar.lanes import FEWEST_LANES, advance_lanes, lane_table
from qbound.qstar.run import Run, advance
from qbound.qstar.scaling import scaled_bands
from qbound.qstar.settings import AveragedQ, mark_after, mark_before
from qbound.qstar.tally import OutcomeCounts
from qbound.simulators.sweeps import Each, Sampler

# A precision is first checked after this many sweeps, by when an outcome with a chance of 1% has
# been seen 19 times in 20. Before that, a narrow interval may only mean that little has happened.
FIRST_CHECK = 300


@dataclass(frozen=True, eq=False)
class Job:
    """Picklable, so that a worker can take a share of the runs."""

    pairs: Pairs
    gamma: float
    sampler: Sampler
    method: AveragedQ
    most: int  # sweeps
    precision: float | None  # stop sooner, at the first mark where no half-width is larger
    miss: float  # the chance with which one interval may miss

    def next_stop(self, sweeps: int) -> int:
        """Where a run that has had `sweeps` may next be finished."""
        if self.precision is None:
            return self.most
        return min(self.most, max(FIRST_CHECK, mark_after(sweeps)))

    def advancing(self, run: Run, stop: int, each: Each = map) -> Iterator[Run]:
        """The run after each block of sweeps, until it has had `stop`."""
        for samples in self.sampler.blocks(run.seed, range(run.sweeps, stop), each):
            run = advance(run, samples, self.pairs, self.gamma, self.method)
            yield run

    def advance_together(self, runs: Sequence[Run], stop: int) -> list[Run]:
        """Runs that have had equally many sweeps, after `stop` sweeps."""
        table = lane_table(self.sampler, self.method)
        if table is not None and len(runs) >= FEWEST_LANES:
            return advance_lanes(runs, stop, table, self.pairs, self.gamma, self.method)
        advanced = list(runs)
        for index, run in enumerate(runs):
            for later in self.advancing(run, stop):
                advanced[index] = later
        return advanced

    def answer(self, run: Run) -> Bands | None:
        """The intervals if the run is finished, and otherwise None."""
        if run.sweeps >= self.most:
            return self.bands(run)
        if self.precision is None or not FIRST_CHECK <= run.sweeps == mark_before(run.sweeps):
            return None
        bands = self.bands(run)
        return bands if bands.widest <= self.precision else None

    def counted(self, tally: OutcomeCounts, sweeps: int) -> SparseMDP:
        """The model that a run's samples make."""
        return SparseMDP(self.pairs, tally.outcomes(sweeps), np.empty(0), self.gamma)

    def bands(self, run: Run) -> Bands:
        """The estimate and its intervals after at least one sweep."""
        if run.tally is None and len(run.marks) > 2:
            return scaled_bands(self.pairs, run.marks, np.asarray(run.sums), self.miss)
        average = run.average()
        if run.tally is None or run.sweeps < 2:
            return Bands.unbounded(self.pairs, average)
        guess = self.pairs.total(average * self.pairs.best(average))
        counted = self.counted(run.tally, run.sweeps)
        try:
            return counted_bands(counted, run.tally, run.sweeps, guess, self.miss)
        except EndlessError:  # at γ = 1, before every way out has been sampled
            return Bands.unbounded(self.pairs, average)
