"""What a call of `estimate` asks of its runs, and taking them there: alone, or in parallel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from qbound.core.mdp import SparseMDP
from qbound.core.pairs import Pairs
from qbound.core.parallel import TASKS_AHEAD, run_each, thread_count
from qbound.core.progress import announce
from qbound.planning.bellman import EndlessError
from qbound.qstar.averaged_q import AveragedQ, Run, advance, mark_after, mark_before
from qbound.qstar.bands import Bands
from qbound.qstar.lanes import FEWEST_LANES, LANES, advance_lanes, lane_table
from qbound.qstar.outcome_counts import OutcomeCounts
from qbound.qstar.plug_in import plug_in_bands
from qbound.qstar.random_scaling import random_scaling_bands
from qbound.simulators.sweeps import Each, FunctionSampler, Sampler

# A precision is first checked after this many sweeps, by when an outcome with a chance of 1% has
# been seen 19 times in 20. Before that, a narrow interval may only mean that little has happened.
FIRST_CHECK = 300
# The samples in one task of replicates: a second or so, which is how long Ctrl-C may have to wait.
COMPILED_SAMPLES = 1 << 28
PYTHON_SAMPLES = 1 << 18
# A single run draws its next blocks on other threads, where they are worth it and not too large.
DRAWN_AHEAD_PAIRS = range(1_000, 250_000)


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

    def counted(self, counts: OutcomeCounts, sweeps: int) -> SparseMDP:
        """The model that a run's samples make."""
        return SparseMDP(self.pairs, counts.outcomes(sweeps), np.empty(0), self.gamma)

    def bands(self, run: Run) -> Bands:
        """The estimate and its intervals after at least one sweep."""
        if run.counts is None and len(run.marks) > 2:
            return random_scaling_bands(self.pairs, run.marks, np.asarray(run.sums), self.miss)
        average = run.average()
        if run.counts is None or run.sweeps < 2:
            return Bands.unbounded(self.pairs, average)
        guess = self.pairs.total(average * self.pairs.best(average))
        counted = self.counted(run.counts, run.sweeps)
        try:
            return plug_in_bands(counted, run.counts, run.sweeps, guess, self.miss)
        except EndlessError:  # at γ = 1, before every way out has been sampled
            return Bands.unbounded(self.pairs, average)


@dataclass
class Sweeping:
    """`runs` always holds the sweeps that are finished, whatever interrupts `finish`."""

    job: Job
    runs: list[Run]
    executor: Executor | None
    answers: dict[int, Bands] = field(default_factory=dict)  # of the finished runs, by position

    def finish(self) -> None:
        """Advance every run until it has its answer."""
        if len(self.runs) == 1:
            self._finish_alone()
        else:
            self._finish_together()

    def _finish_together(self) -> None:
        for index, run in enumerate(self.runs):  # a resumed one may need nothing more
            if (answer := self.job.answer(run)) is not None:
                self.answers[index] = answer
        while len(self.answers) < len(self.runs):
            self._advance_all()

    def _finish_alone(self) -> None:
        job, each = self.job, self._each(len(self.job.pairs) in DRAWN_AHEAD_PAIRS)
        while (answer := job.answer(self.runs[0])) is None:
            stop = job.next_stop(self.runs[0].sweeps)
            for run in job.advancing(self.runs[0], stop, each):
                self.runs[0] = run
                announce("Sweeping", run.sweeps, stop)
        self.answers[0] = answer

    def _advance_all(self) -> None:
        batches = list(self._batches())
        work = [[self.runs[index] for index in batch] for batch in batches]
        each = self._each(len(batches) > 1)
        for batch, done in zip(batches, each(partial(_work_on, self.job), work), strict=True):
            for index, (run, answer) in zip(batch, done, strict=True):
                self.runs[index] = run
                if answer is not None:
                    self.answers[index] = answer
            announce("Replicates", len(self.answers), len(self.runs))

    def _each(self, threaded: bool) -> Each:
        """A user's function runs only where the user said: it may not be safe on our threads."""
        is_function = isinstance(self.job.sampler, FunctionSampler)
        if self.executor is not None and (is_function or len(self.runs) > 1):
            return partial(run_each, executor=self.executor)
        return run_each if threaded and not is_function and thread_count() > 1 else map

    def _batches(self) -> Iterator[list[int]]:
        """The unfinished runs, in groups that have had equally many sweeps."""
        groups = defaultdict(list)
        for index, run in enumerate(self.runs):
            if index not in self.answers:
                groups[run.sweeps].append(index)
        for group in groups.values():
            size = self._batch_size(len(group))
            yield from (group[first : first + size] for first in range(0, len(group), size))

    def _batch_size(self, runs: int) -> int:
        if lane_table(self.job.sampler, self.job.method) is not None and runs >= FEWEST_LANES:
            share = -(-runs // thread_count())
            return min(LANES, -(-share // 64) * 64)  # whole vectors
        return max(1, min(16, runs // TASKS_AHEAD))


def _work_on(job: Job, runs: list[Run]) -> list[tuple[Run, Bands | None]]:
    """One task: runs that have had equally many sweeps go on to their next stop, or towards it."""
    sweeps = runs[0].sweeps
    budget = PYTHON_SAMPLES if isinstance(job.sampler, FunctionSampler) else COMPILED_SAMPLES
    stop = min(job.next_stop(sweeps), sweeps + max(1, budget // (len(runs) * len(job.pairs))))
    return [(run, job.answer(run)) for run in job.advance_together(runs, stop)]
