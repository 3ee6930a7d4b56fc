"""Timing qbound and its peers on the same work, in turns, so that both meet the same machine."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numba
from numba.core.event import install_timer

Work = Callable[[], object]
Clock = Callable[[], float]

HEADER = (
    "| Work | qbound | Best peer | Its time | Speed-up | Compiling |\n"
    "| --- | --- | --- | --- | --- | --- |"
)


@dataclass(frozen=True)
class Comparison:
    """The best times, in seconds. `compiling` is 0 where qbound's kernels were cached."""

    work: str
    ours: float
    peer: str
    theirs: float
    compiling: float

    def __str__(self) -> str:
        ours, theirs = f"{1e3 * self.ours:,.1f} ms", f"{1e3 * self.theirs:,.1f} ms"
        ratio, compiling = f"{self.theirs / self.ours:,.2f} ×", f"{self.compiling:.1f} s"
        return f"| {' | '.join([self.work, ours, self.peer, theirs, ratio, compiling])} |"


def compare(
    work: str,
    ours: Work,
    peers: Mapping[str, Work],
    *,
    turns: int = 3,
    clock: Clock = time.perf_counter,
) -> Comparison:
    """qbound against the fastest of `peers`, in one turn that may compile and `turns` more."""
    compiling: list[float] = []
    with install_timer("numba:compile", compiling.append):
        first = seconds(ours, clock)
    times = [[first, *(seconds(peer, clock) for peer in peers.values())]]
    times += [[seconds(run, clock) for run in (ours, *peers.values())] for _ in range(turns)]
    best, *others = map(min, zip(*times, strict=True))
    theirs, peer = min(zip(others, peers, strict=True))
    return Comparison(work, best, peer, theirs, sum(compiling))


def seconds(work: Work, clock: Clock = time.perf_counter) -> float:
    """The time that one call takes."""
    start = clock()
    work()
    return clock() - start


@contextmanager
def threads(count: int) -> Iterator[None]:
    """qbound's own threads, as if NUMBA_NUM_THREADS were `count`. It also decorates a function."""
    before, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, count
    try:
        yield
    finally:
        numba.config.NUMBA_NUM_THREADS = before
