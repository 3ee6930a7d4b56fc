"""The state of one run, and how a block of sweeps advances it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.compiled import kernel
from qbound.core.pairs import Pairs
from qbound.qstar.settings import (
    AveragedQ,
    burned,
    mark_after,
    mark_before,
    step_sizes,
)
from qbound.qstar.tally import OutcomeCounts
from qbound.simulators.sweeps import Samples

PATH_FROM = 0.05  # earlier marks add nothing to random scaling
TILE = 1_024  # pairs updated together


class Run(NamedTuple):
    """All that is needed to continue. It is never changed, so an interruption leaves it whole."""

    seed: int
    last: Floats  # the iterate Q_T
    marks: tuple[int, ...]  # numbers of sweeps, rising to T
    sums: tuple[Floats, ...] | Floats  # for each mark t, Q_1 + ... + Q_t
    tally: OutcomeCounts | None

    @classmethod
    def fresh(cls, seed: int, pairs: Pairs, method: AveragedQ) -> "Run":
        """A run before its first sweep."""
        zeros = np.zeros(len(pairs))
        return cls(
            seed,
            zeros,
            (0,),
            (zeros,),
            OutcomeCounts.empty(len(pairs)) if method.correction else None,
        )

    @property
    def sweeps(self) -> int:
        """T."""
        return self.marks[-1]

    def average(self) -> Floats:
        """The mean of the iterates after the burn-in. The first mark is where that ends."""
        mean: Floats = (self.sums[-1] - self.sums[0]) / (self.sweeps - self.marks[0])
        return mean


def advance(run: Run, samples: Samples, pairs: Pairs, gamma: float, method: AveragedQ) -> Run:
    """The run after these further sweeps."""
    sweeps = range(run.sweeps, run.sweeps + len(samples.successor))
    if not sweeps:
        return run
    steps, q = step_sizes(method, gamma, sweeps), run.last.copy()
    sums = dict(zip(run.marks, run.sums, strict=True))
    for stretch in stretches(run.marks, sweeps.stop, method):
        sums[stretch.stop] = total = sums[stretch.start].copy()
        rows = stretch.start - sweeps.start, stretch.stop - sweeps.start
        _learn(pairs.offsets, samples, rows, gamma, steps, q, total)
    marks = marks_kept(sweeps.stop, method)
    tally = None if run.tally is None else run.tally.plus(samples, sweeps.start, len(pairs.states))
    return Run(run.seed, q, marks, tuple(sums[mark] for mark in marks), tally)


@lru_cache(maxsize=64)
def marks_kept(sweeps: int, method: AveragedQ) -> tuple[int, ...]:
    """The end of the burn-in, the marks since then that can still be of use, and `sweeps`."""
    marks = [burned(method, sweeps)]
    mark = marks[0] if method.burn_in > 0 else mark_before(PATH_FROM * sweeps)
    while mark < sweeps:
        marks.append(mark)
        mark = mark_after(mark)
    return (*dict.fromkeys(marks), sweeps)


def stretches(marks: tuple[int, ...], stop: int, method: AveragedQ) -> Iterator[range]:
    """The sweeps from the last of `marks` to `stop`, cut wherever a sum must be noted."""
    start = marks[-1]
    for mark in marks_kept(stop, method):
        if mark > start:
            yield range(start, mark)
            start = mark


@kernel
def _learn(
    offsets: Ints,
    samples: Samples,
    rows: tuple[int, int],
    gamma: float,
    steps: Floats,
    q: Floats,
    total: Floats,
) -> None:
    """The sweeps in these `rows` of the samples."""
    future = np.zeros(len(offsets))  # a 0 for the end of an episode, and then γV of each state
    (successor, reward), ahead = samples, np.empty(TILE)
    for row in range(*rows):
        for state in range(len(offsets) - 1):
            future[state + 1] = gamma * _largest(q, offsets[state], offsets[state + 1])
        now, paid = np.uint64(row), np.uint64(min(row, len(reward) - 1))
        step = steps[row]
        for first in range(0, len(q), TILE):
            begin, end = np.uint64(first), np.uint64(min(first + TILE, len(q)))
            for p in range(begin, end):  # the look-ups stand apart, so that the update vectorises
                ahead[p - begin] = future[np.uint32(successor[now, p] + 1)]
            for p in range(begin, end):
                q[p] = moved = q[p] + step * (reward[paid, p] + ahead[p - begin] - q[p])
                total[p] += moved


@kernel
def _largest(q: Floats, begin: int, end: int) -> float:
    top = -np.inf
    for pair in range(np.uint64(begin), np.uint64(end)):
        top = max(top, q[pair])
    return top
