"""The whole `estimate` on a queue of 200 states, against its own step called as often and no more.

A speed-up of 0.7 means that `estimate` runs at 70% of the bare step's speed.
"""

from collections.abc import Iterator

import numba
import numpy as np

import qbound
from benchmarks.timing import Comparison, compare, threads

STATES = 200
QUEUES, SPEEDS = np.divmod(np.arange(2 * STATES), 2)


def step(queue: int, speed: int, rng: np.random.Generator) -> tuple[int, float, bool]:
    """A customer comes half the time. The fast server is twice as quick, and costs more."""
    served = rng.random() < (0.8 if speed else 0.4)
    arrived = rng.random() < 0.5
    return min(max(queue - served, 0) + arrived, STATES - 1), -queue - 1.5 * speed, False


def steps(queues: np.ndarray, speeds: np.ndarray, rng: np.random.Generator) -> tuple:
    """The same for arrays."""
    served = rng.random(len(queues)) < np.where(speeds, 0.8, 0.4)
    arrived = rng.random(len(queues)) < 0.5
    after = np.minimum(np.maximum(queues - served, 0) + arrived, STATES - 1)
    return after, -queues - 1.5 * speeds, np.zeros(len(queues), np.bool_)


compiled_step = numba.njit(step)


def bare_python(sweeps: int) -> None:
    """Calls, with their answers thrown away."""
    rng, pairs = np.random.default_rng(0), list(zip(QUEUES.tolist(), SPEEDS.tolist(), strict=True))
    for _ in range(sweeps):
        for queue, speed in pairs:
            step(queue, speed, rng)


def bare_vectorized(sweeps: int, together: int) -> None:
    """Calls on the pairs of several sweeps."""
    rng, queues, speeds = np.random.default_rng(0), *np.tile([QUEUES, SPEEDS], together)
    for _ in range(sweeps // together):
        steps(queues, speeds, rng)


@numba.njit
def bare_compiled(sweeps: int, rng: np.random.Generator) -> float:
    """A compiled loop, which sums the answers so that they are not optimised away."""
    total = 0.0
    for _ in range(sweeps):
        for pair in range(2 * STATES):
            after, reward, _ = compiled_step(pair // 2, pair % 2, rng)
            total += after + reward
    return total


def comparisons() -> Iterator[Comparison]:
    """One row for each kind of step."""
    arrays = {
        f"The bare step, on {n} sweeps a call": lambda n=n: bare_vectorized(50_000, n)
        for n in (10, 50, 250)
    }
    rng = np.random.default_rng(0)
    with threads(1):
        for kind, function, sweeps, peers in (
            ("Python", step, 2_000, {"The bare step": lambda: bare_python(2_000)}),
            ("vectorised", steps, 50_000, arrays),
            (
                "compiled",
                compiled_step,
                50_000,
                {"The bare step": lambda: bare_compiled(50_000, rng)},
            ),
        ):
            shop = qbound.Simulator(
                function, states=STATES, actions=2, gamma=0.95, vectorized=function is steps
            )
            work = f"The whole `estimate`, a {kind} step, {sweeps:,} sweeps, 200 × 2"
            yield compare(work, lambda s=shop, t=sweeps: qbound.estimate(s, steps=t).table(), peers)
