"""Sweeps of averaged Q-learning, sampling included, against NumPy with alias tables.

Both work in double precision, and have their sampling tables built beforehand, except where the
whole `estimate` is timed.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import qbound
from benchmarks.timing import Comparison, compare, threads
from qbound.problems import random_mdp
from qbound.qstar.averaged_q import Run
from qbound.qstar.job import Goal, Job
from qbound.qstar.lanes import LANES
from qbound.qstar.sweeping import advance_together
from qbound.simulators.tabular import TableSampler
from qbound.workflows.asking import Asked

METHOD = qbound.AveragedQ(correction=False, burn_in=0)


class NumpySweeps:
    """Action-major Q, replicates innermost, one uniform a sample, and no allocation in the loop."""

    def __init__(self, mdp: qbound.MDP, replicates: int) -> None:
        self.gamma, self.shape = mdp.gamma, (len(mdp.pairs.actions), len(mdp.start), replicates)
        order = np.argsort(mdp.pairs.action, kind="stable")
        probability = mdp.outcomes.probability.reshape(len(order), -1)[order]
        successor = mdp.outcomes.successor.reshape(len(order), -1)[order]
        keep, alias = alias_tables(probability)
        either = np.stack([successor, np.take_along_axis(successor, alias, 1)], axis=2)
        self.width, self.reward = keep.shape[1], mdp.mean_reward[order, None]
        self.cut = (keep + np.arange(self.width)).ravel()
        self.successor = either.ravel().astype(np.intp) * replicates

    def __call__(self, sweeps: int) -> np.ndarray:
        """The averages, as actions × states × replicates."""
        rng, replicates = np.random.Generator(np.random.SFC64(0)), self.shape[2]
        q, total, drawn, work = np.zeros((4, len(self.reward), replicates))
        column, successor = np.empty((2, *q.shape), np.intp)
        aliased, future = np.empty(q.shape, np.bool_), np.empty(self.shape[1:])
        rows, lanes = np.arange(len(q))[:, None] * self.width, np.arange(replicates)
        for t in range(1, sweeps + 1):
            np.max(q.reshape(self.shape), axis=0, out=future)
            future *= self.gamma
            rng.random(out=drawn)
            drawn *= self.width
            np.copyto(column, drawn, casting="unsafe")
            column += rows
            np.greater(drawn, self.cut.take(column, out=work, mode="clip"), out=aliased)
            column += column
            column += aliased
            self.successor.take(column, out=successor, mode="clip")
            if replicates > 1:
                successor += lanes
            future.take(successor, out=work, mode="clip")
            work += self.reward
            work -= q
            work *= t**-METHOD.alpha
            q += work
            total += q
        return total.reshape(self.shape) / sweeps


def alias_tables(probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walker's tables for every row at once: the poorest column is topped up from the richest."""
    rows, width = np.arange(len(probability)), probability.shape[1]
    left, keep = probability * width, np.ones(probability.shape)
    alias = np.tile(np.arange(width), (len(rows), 1))
    for _ in range(width - 1):
        poor, rich = np.nanargmin(left, axis=1), np.nanargmax(left, axis=1)
        keep[rows, poor], alias[rows, poor] = left[rows, poor], rich
        left[rows, rich] -= 1 - left[rows, poor]
        left[rows, poor] = np.nan
    return keep, alias


def our_sweeps(job: Job, replicates: int) -> list[Run]:
    """The runs after the job's sweeps, in the batches that `estimate` makes."""
    runs = [job.fresh(seed) for seed in range(replicates)]
    batches = (runs[first : first + LANES] for first in range(0, replicates, LANES))
    return [one.run for batch in batches for one in advance_together(job, batch, 1 << 62)]


def sweeps_row(
    work: str, mdp: qbound.MDP, replicates: int, sweeps: int, turns: int = 4
) -> Comparison:
    """The sweeps alone, with a check that both sides compute the same thing."""
    job = Job(TableSampler.of(mdp), METHOD, Goal(sweeps), Asked())
    peer = NumpySweeps(mdp, replicates)
    ours, theirs = partial(our_sweeps, job, replicates), partial(peer, sweeps)
    comparison = compare(work, ours, {"NumPy": theirs}, turns=turns)
    mean = np.mean([run.average() for run in our_sweeps(replace(job, goal=Goal(32)), replicates)])
    np.testing.assert_allclose(mean, peer(32).mean(), rtol=3e-3)
    return comparison


def comparisons() -> Iterator[Comparison]:
    """The rows on one core, and then replicates on two."""
    small, middling = random_mdp(4, 3), random_mdp(1_000, 10, successors=10)
    with threads(1):
        yield sweeps_row("10,000 sweeps, 4 × 3, 1,024 replicates", small, 1_024, 10_000)
        yield sweeps_row("5,000 sweeps, 1,000 × 10", middling, 1, 5_000)
        large = random_mdp(100_000, 10, successors=10)
        yield sweeps_row("500 sweeps, 100,000 × 10", large, 1, 500, turns=1)
        yield compare(
            "The whole `estimate`, 5,000 sweeps, 1,000 × 10",
            lambda: qbound.estimate(middling, steps=5_000, method=METHOD).table(),
            {"NumPy, sweeps alone": partial(NumpySweeps(middling, 1), 5_000)},
        )
    study = partial(qbound.estimate, small, steps=100_000, method=METHOD, seed=range(1_024))
    work = "`estimate` on two cores, 100,000 sweeps, 4 × 3, 1,024 replicates"
    yield compare(work, threads(2)(study), {"One core": threads(1)(study)})
