"""Sweeps: one sample of every state-action pair, many times over."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.parallel import TASKS_AHEAD
from qbound.simulators.simulator import Simulator

SAMPLES_A_TASK = 4_096

Each = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # `map`, or a parallel one


class Samples(NamedTuple):
    """Consecutive sweeps, one a row. `reward` has a single row where it never changes."""

    successor: Ints  # int32
    reward: Floats


class Sampler(Protocol):
    """A source of sweeps. Sweep t is the same however the sweeps are cut into blocks."""

    def blocks(self, seed: int, sweeps: range, each: Each) -> Iterator[Samples]:
        """The samples of `sweeps`, in order, with `each` mapping the drawing over the blocks.

        A block may be overwritten once the next is asked for.
        """


def pieces(sweeps: range, size: int) -> Iterator[range]:
    """`sweeps` cut into ranges of at most `size`."""
    return (sweeps[first : first + size] for first in range(0, len(sweeps), size))


@dataclass(frozen=True)
class FunctionSampler:
    """Sweeps from a user's function, each with a generator of its own."""

    simulator: Simulator

    def blocks(self, seed: int, sweeps: range, each: Each) -> Iterator[Samples]:
        """See `Sampler`. The sweeps before a failure are yielded before it is raised."""
        fitting = SAMPLES_A_TASK // len(self.simulator.pairs)
        size = max(1, min(fitting, len(sweeps) // TASKS_AHEAD))  # workers share even a few sweeps
        for samples, failure in each(partial(self._draw, seed), pieces(sweeps, size)):
            yield samples
            if failure is not None:
                raise failure

    def _draw(self, seed: int, sweeps: range) -> tuple[Samples, BaseException | None]:
        pairs, sample = range(len(self.simulator.pairs)), self.simulator._sample
        shape = len(sweeps), len(pairs)
        successor, reward = np.empty(shape, np.int32), np.empty(shape)
        done = 0
        try:
            for sweep in sweeps:
                rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[sweep]))
                successor[done], reward[done] = zip(*[sample(p, rng) for p in pairs], strict=True)
                done += 1
        except (Exception, KeyboardInterrupt) as failure:
            return Samples(successor[:done], reward[:done]), failure
        return Samples(successor, reward), None
