"""Averaged Q-learning: its settings, the state of a run, and the sweeps that advance it.

Sweep t draws a reward r and a successor s′ for every pair. From Q₀ = 0,

    Q_t(s, a) = Q_{t−1}(s, a) + η_t (r + γ max_a′ Q_{t−1}(s′, a′) − Q_{t−1}(s, a)),

and the estimate is the Polyak-Ruppert average (Q_{b+1} + … + Q_T) / (T − b), after a burn-in of b.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.compiled import kernel
from qbound.core.errors import InputError, check_number
from qbound.core.pairs import END, Pairs
from qbound.core.scalars import check_switch
from qbound.qstar.outcome_counts import OutcomeCounts
from qbound.qstar.prefetch import prefetch
from qbound.qstar.timed_counts import SampleCounts, TimedCounts
from qbound.simulators.model import Model
from qbound.simulators.sweeps import Samples

_DECADE = (10, 12, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90)

# The sweeps after which a run notes the sum of its iterates. They do not depend on how long the
# run will be, so one that is continued or cut short finds its burn-in among them.
MARKS: list[int] = [*range(10), *(step * 10**power for power in range(17) for step in _DECADE)]
PATH_FROM = 0.05  # earlier marks add nothing to random scaling
CACHED_PAIRS = 1 << 17  # the tables of more are fetched ahead of their use
PAIRS_AHEAD, SUCCESSORS_AHEAD = np.uint64(256), np.uint64(32)


@dataclass(frozen=True, kw_only=True)
class AveragedQ:
    """Q_t = Q_{t−1} + η_t (r_t + γ max Q_{t−1}(s′_t, ·) − Q_{t−1}) for every pair, from Q_0 = 0.

    The step η_t is t^−alpha or, if `rescaled`, (1 + (1 − γ)t)^−alpha. With alpha=1 that is the
    paper's linearly rescaled step, whose average has about twice the efficient variance. Or it is
    `step(t)`, for t from 1. The first `burn_in` share of the sweeps is left out of the average.

    With `correction`, transitions are counted too, and Newton steps take the average to the exact
    solution of the counted model. Without it, memory is O(S·A) and the intervals come from random
    scaling. AveragedQ(correction=False, burn_in=0) is the paper's estimator.

    Example:
        >>> method = qbound.AveragedQ(step=lambda t: 10 / (10 + t**0.7), correction=False)
        >>> qbound.estimate(qbound.problems.random_mdp(), steps=10_000, method=method).table()
    """

    alpha: float = 0.51
    burn_in: float = 0.05
    correction: bool = True
    rescaled: bool = False
    step: Callable[[int], float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", check_number("alpha", self.alpha, 0.5, 1, "(]"))
        object.__setattr__(self, "burn_in", check_number("burn_in", self.burn_in, 0, 1, "[)"))
        for name in ("correction", "rescaled"):
            object.__setattr__(self, name, check_switch(name, getattr(self, name)))
        if self.step is not None and not callable(self.step):
            raise InputError(f"step is {self.step!r}; give a function of t, such as lambda t: 0.1.")
        if self.step is not None and (self.rescaled or self.alpha != AveragedQ.alpha):
            raise InputError("step takes the place of alpha and rescaled; leave those out.")


class Run(NamedTuple):
    """All that is needed to continue. It is never changed, so an interruption leaves it whole."""

    seed: int
    last: Floats  # the iterate Q_T
    marks: tuple[int, ...]  # numbers of sweeps, rising to T
    sums: tuple[Floats, ...] | Floats  # for each mark t, Q_1 + ... + Q_t
    counts: SampleCounts | None

    @classmethod
    def fresh(cls, seed: int, model: Model, method: AveragedQ, batched: bool = False) -> "Run":
        """A run before its first sweep."""
        size = len(model.pairs)
        counts: SampleCounts = OutcomeCounts.empty(size, batched)
        if model.timed:
            counts = TimedCounts.empty(size, batched, model.gamma)
        zeros = np.zeros(size)
        return cls(seed, zeros, (0,), (zeros,), counts if method.correction else None)

    @property
    def sweeps(self) -> int:
        """T."""
        return self.marks[-1]

    def average(self) -> Floats:
        """The mean of the iterates after the burn-in. The first mark is where that ends."""
        mean: Floats = (self.sums[-1] - self.sums[0]) / (self.sweeps - self.marks[0])
        return mean


def update(
    q: Floats, reward: Floats, successor: Ints, step: float, pairs: Pairs, gamma: float
) -> Floats:
    """Q + η (r + γ max Q(s′, ·) − Q): one sweep, plainly. The kernels repeat it, tuned."""
    future = np.where(successor == END, 0, pairs.largest(q)[successor])
    return q + step * (reward + gamma * future - q)


def advance(run: Run, samples: Samples, pairs: Pairs, gamma: float, method: AveragedQ) -> Run:
    """The run's iterates after these further sweeps. Its counts are left as they were."""
    sweeps = range(run.sweeps, run.sweeps + len(samples.successor))
    if not sweeps:
        return run
    steps, q = step_sizes(method, gamma, sweeps), run.last.copy()
    extra = np.empty((0, 0)) if samples.duration is None else gamma ** (samples.duration - 1)
    sums = dict(zip(run.marks, run.sums, strict=True))
    for span in spans(run.marks, sweeps.stop, method):
        sums[span.stop] = total = sums[span.start].copy()
        rows = span.start - sweeps.start, span.stop - sweeps.start
        _learn(
            pairs.offsets, (samples.successor, samples.reward, extra), rows, gamma, steps, q, total
        )
    marks = marks_kept(sweeps.stop, method)
    return Run(run.seed, q, marks, tuple(sums[mark] for mark in marks), run.counts)


def mark_before(sweeps: float) -> int:
    """The last mark that is not after `sweeps`."""
    return MARKS[bisect_right(MARKS, sweeps * (1 + 1e-12)) - 1]


def mark_after(sweeps: int) -> int:
    """The first mark after `sweeps`."""
    return MARKS[bisect_right(MARKS, sweeps)]


def burned(method: AveragedQ, sweeps: int) -> int:
    """How many of `sweeps` are left out of the average: the share, rounded down to a mark."""
    return mark_before(min(method.burn_in * sweeps, sweeps - 1))


def step_sizes(method: AveragedQ, gamma: float, sweeps: range) -> Floats:
    """η for these sweeps, which are numbered from 0 where the paper's t starts at 1."""
    if method.step is not None:
        return own_step_sizes(method.step, range(sweeps.start + 1, sweeps.stop + 1))
    base, rate = (1.0, 1 - gamma) if method.rescaled else (0.0, 1.0)
    return _powers(base, rate, -method.alpha, sweeps.start + 1, len(sweeps))


def own_step_sizes(step: Callable[[int], Any], times: Sequence[int]) -> Floats:
    """A user's η at these t."""
    sizes = [step(t) for t in times]
    with suppress(TypeError, ValueError):
        if (steps := np.fromiter(sizes, np.float64)).min() > 0 and steps.max() <= 1:
            return steps
    named = (f"The step size at t={t:,}" for t in times)
    return np.array([check_number(*each, 0, 1, "(]") for each in zip(named, sizes, strict=True)])


def marks_kept(sweeps: int, method: AveragedQ) -> tuple[int, ...]:
    """The end of the burn-in, the marks since then that can still be of use, and `sweeps`."""
    first = burned(method, sweeps)
    return _marks_between(
        first, first if method.burn_in else mark_before(PATH_FROM * sweeps), sweeps
    )


@lru_cache(maxsize=64)
def _marks_between(first: int, mark: int, sweeps: int) -> tuple[int, ...]:
    marks = [first]
    while mark < sweeps:
        marks.append(mark)
        mark = mark_after(mark)
    return (*dict.fromkeys(marks), sweeps)


def spans(marks: tuple[int, ...], stop: int, method: AveragedQ) -> Iterator[range]:
    """The sweeps from the last of `marks` to `stop`, cut wherever a sum must be noted."""
    start = marks[-1]
    for mark in marks_kept(stop, method):
        if mark > start:
            yield range(start, mark)
            start = mark


@kernel
def _powers(base: float, rate: float, power: float, first: int, count: int) -> Floats:
    return np.array([(base + rate * (first + t)) ** power for t in range(count)])


@kernel
def _learn(
    offsets: Ints,
    samples: tuple[Ints, Floats, Floats],
    rows: tuple[int, int],
    gamma: float,
    steps: Floats,
    q: Floats,
    total: Floats,
) -> None:
    """`update` in place for these `rows` of the samples, adding each iterate to `total`.

    Beside its successor and reward, a timed sample has the factor by which its discount exceeds γ.
    A sweep meets the last iterate as well as its own, so only every other one need visit `total`.
    """
    (successors, rewards, extra), (first, stop), last = samples, rows, np.uint64(len(q) - 1)
    future, following = np.zeros(len(offsets)), np.zeros(len(offsets))  # END's 0, and then γV
    for state in range(len(offsets) - 1):
        future[state + 1] = gamma * _largest(q, offsets[state], offsets[state + 1])
    for row in range(first, stop):
        successor, reward, step = successors[row], rewards[min(row, len(rewards) - 1)], steps[row]
        adding, far = (stop - row) % 2 == 1, len(q) > CACHED_PAIRS
        for state in range(len(offsets) - 1):
            begin, top = np.uint64(offsets[state]), -np.inf
            if far:
                prefetch(q, begin + PAIRS_AHEAD)
                prefetch(reward, begin + PAIRS_AHEAD)
                prefetch(successor, begin + PAIRS_AHEAD)
                prefetch(total, (begin + PAIRS_AHEAD) * adding)
            for p in range(begin, np.uint64(offsets[state + 1])):
                if far:
                    prefetch(future, np.int64(successor[min(p + SUCCESSORS_AHEAD, last)] + 1))
                old, ahead = q[p], future[np.uint32(successor[p] + 1)]
                if len(extra):
                    ahead *= extra[row, p]
                q[p] = moved = old + step * (reward[p] + ahead - old)
                if adding:
                    total[p] = (total[p] + old if row > first else total[p]) + moved
                top = moved if moved > top else top
            following[state + 1] = gamma * top
        future, following = following, future


@kernel
def _largest(q: Floats, begin: int, end: int) -> float:
    top = -np.inf
    for pair in range(np.uint64(begin), np.uint64(end)):
        top = max(top, q[pair])
    return top
