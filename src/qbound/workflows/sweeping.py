"""Taking runs to the end of their job: one by itself, or many in parallel."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial

from qbound.core.parallel import TASKS_AHEAD, run_each, thread_count
from qbound.core.progress import announce
from qbound.qstar.bands import Bands
from qbound.qstar.job import Job
from qbound.qstar.lanes import FEWEST_LANES, LANES, lane_table
from qbound.qstar.run import Run
from qbound.simulators.sweeps import Each, FunctionSampler

# The samples in one task of replicates: a second or so, which is how long Ctrl-C may have to wait.
COMPILED_SAMPLES = 1 << 28
PYTHON_SAMPLES = 1 << 18
# A single run draws its next blocks on other threads, where they are worth it and not too large.
DRAWN_AHEAD_PAIRS = range(1_000, 250_000)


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
