"""Taking the replicates to the end of their job: one by itself, or many in parallel."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

from qbound.core.parallel import TASKS_AHEAD, run_each, thread_count
from qbound.core.progress import announce
from qbound.qstar.bands import Bands
from qbound.qstar.job import Job
from qbound.qstar.lanes import FEWEST_LANES, LANES, advance_lanes, lane_table
from qbound.qstar.replicate import Replicate
from qbound.simulators.functions import FunctionSampler
from qbound.simulators.sweeps import Each

# The samples in one task of replicates: a second or so, which is how long Ctrl-C may have to wait.
COMPILED_SAMPLES = 1 << 28
PYTHON_SAMPLES = 1 << 18
# A single run draws its next blocks on other threads, where they are worth it and not too large.
DRAWN_AHEAD_PAIRS = range(1_000, 250_000)


@dataclass
class Sweeping:
    """`replicates` always holds the samples that are finished, whatever interrupts `finish`."""

    job: Job
    replicates: list[Replicate]
    executor: Executor | None
    answers: dict[int, Bands] = field(default_factory=dict)  # of the finished ones, by position

    def finish(self) -> None:
        """Advance every replicate until it has its answer."""
        for index, replicate in enumerate(self.replicates):  # a resumed one may need nothing more
            self._keep(index, *self.job.look(replicate))
        while len(self.answers) < len(self.replicates):
            if len(self.replicates) == 1:
                self._advance_alone()
            else:
                self._advance_all()

    def _keep(self, index: int, replicate: Replicate, answer: Bands | None) -> None:
        self.replicates[index] = replicate
        if answer is not None:
            self.answers[index] = answer

    def _advance_alone(self) -> None:
        job, each = self.job, self._each(len(self.job.sampler.model.pairs) in DRAWN_AHEAD_PAIRS)
        for replicate in job.advancing(self.replicates[0], each):
            self.replicates[0] = replicate
            announce(*job.progress(replicate))
        self._keep(0, *job.look(self.replicates[0]))

    def _advance_all(self) -> None:
        batches = list(self._batches())
        work = [[self.replicates[index] for index in batch] for batch in batches]
        each = self._each(len(batches) > 1)
        for batch, done in zip(batches, each(partial(_work_on, self.job), work), strict=True):
            for index, (replicate, answer) in zip(batch, done, strict=True):
                self._keep(index, replicate, answer)
            announce("Replicates", len(self.answers), len(self.replicates))

    def _each(self, threaded: bool) -> Each:
        """A user's function runs only where the user said: it may not be safe on our threads."""
        is_function = isinstance(self.job.sampler, FunctionSampler)
        if self.executor is not None and (is_function or len(self.replicates) > 1):
            return partial(run_each, executor=self.executor)
        return run_each if threaded and not is_function and thread_count() > 1 else map

    def _batches(self) -> Iterator[list[int]]:
        """The unfinished replicates, in groups that have had equally many sweeps."""
        groups = defaultdict(list)
        for index, replicate in enumerate(self.replicates):
            if index not in self.answers:
                groups[replicate.run.sweeps].append(index)
        for group in groups.values():
            size = self._batch_size(len(group))
            yield from (group[first : first + size] for first in range(0, len(group), size))

    def _batch_size(self, count: int) -> int:
        if lane_table(self.job.sampler, self.job.method) is not None and count >= FEWEST_LANES:
            share = -(-count // thread_count())
            return min(LANES, -(-share // 64) * 64)  # whole vectors
        return max(1, min(16, count // TASKS_AHEAD))


def advance_together(job: Job, replicates: list[Replicate], samples: int) -> list[Replicate]:
    """Replicates with equally many sweeps, at their next stop or after about `samples` more."""
    table, model = lane_table(job.sampler, job.method), job.sampler.model
    if table is None or len(replicates) < FEWEST_LANES:
        return [_advance(job, replicate, samples // len(replicates)) for replicate in replicates]
    runs = [replicate.run for replicate in replicates]
    further = max(1, samples // (len(runs) * len(model.pairs)))
    stop = min(job.next_stop(replicates[0]), runs[0].sweeps + further)
    runs = advance_lanes(runs, stop, table, model.pairs, model.gamma, job.method)
    return [replace(replicate, run=run) for replicate, run in zip(replicates, runs, strict=True)]


def _advance(job: Job, replicate: Replicate, samples: int) -> Replicate:
    enough, later = replicate.samples() + samples, replicate
    for later in job.advancing(replicate):
        if later.samples() >= enough:
            break
    return later


def _work_on(job: Job, replicates: list[Replicate]) -> list[tuple[Replicate, Bands | None]]:
    """One task."""
    samples = PYTHON_SAMPLES if isinstance(job.sampler, FunctionSampler) else COMPILED_SAMPLES
    return [job.look(replicate) for replicate in advance_together(job, replicates, samples)]
