"""Policy iteration on the training counts, for learners that differ only in how they improve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats
from qbound.evaluation.plug_in.value import Chain, action_values, or_behaviour
from qbound.learners.task import Learned, Task

MOST_ROUNDS = 30  # a rule that re-estimates its own penalty may swap near-ties for ever


class Improvement(NamedTuple):
    """A policy, and its worth as the learner sees it: V(s) = Σ mix(s, a) Q(s, a) + bonus(s)."""

    probability: Floats
    scores: Floats  # the learner's action values
    mix: Floats
    bonus: Floats | float = 0.0


def iterate(
    task: Task, improve: Callable[[Floats, Floats], Improvement], values: Floats
) -> tuple[Learned, Floats]:
    """From `values`, alternate `improve(V, Q)` and exact evaluation until a policy recurs.

    A state with no `mix` follows current practice.
    """
    counts = task.counts
    met: set[bytes] = set()
    for _ in range(MOST_ROUNDS):
        step = improve(values, action_values(counts, values, task.unknown))
        if (policy := np.packbits(step.probability > 0).tobytes()) in met:
            break
        met.add(policy)
        values = Chain(counts, or_behaviour(counts, step.mix)).values(task.unknown, step.bonus)
    return Learned(step.probability, step.scores), values


def greedy(task: Task, scores: Floats) -> Floats:
    """Probability 1 for each state's best eligible pair."""
    return task.counts.pairs.best(np.where(task.eligible, scores, -np.inf)).astype(np.float64)
