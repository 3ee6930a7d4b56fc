"""Policy iteration on the training counts, for learners that differ only in how they improve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Mask, sum_by
from qbound.core.counts import Counts
from qbound.evaluation.estimand import Estimand
from qbound.learners.task import Learned, Task
from qbound.nuisance.counted_values import NEARLY_EXACT, Chain, action_values, or_behaviour

WIDELY = 0.95  # of the rows lie in states that have an action, if it is to be tried everywhere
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
        bonus = step.bonus - counts.pairs.total(step.probability * task.confounding_cost)
        chain = Chain(counts, or_behaviour(counts, step.mix), NEARLY_EXACT)
        values = chain.values(task.unknown, bonus, guess=values)
    return Learned(step.probability, step.scores), values


def greedy(task: Task, scores: Floats) -> Floats:
    """Probability 1 for each state's best eligible pair."""
    return task.counts.pairs.best(np.where(task.eligible, scores, -np.inf)).astype(np.float64)


def robust_greedy(task: Task, scores: Floats) -> Floats:
    """`greedy` in the worst case of hidden confounding, wherever that still beats practice."""
    return if_robust(task, greedy(task, scores - task.confounding_cost), scores)


def if_robust(task: Task, probability: Floats, scores: Floats) -> Floats:
    """The policy, abstaining where confounding could undo its lead over practice."""
    if not task.confounding_cost.any():
        return probability
    pairs = task.counts.pairs
    lead = pairs.total(
        probability * (scores - task.confounding_cost) - task.counts.behaviour * scores
    )
    return probability * ((lead >= 0) | ~task.may_abstain)[pairs.state]


def best_constant(counts: Counts, estimand: Estimand, allowed: Mask) -> int | None:
    """The action that is worth most when always taken, among those logged in nearly all states."""
    pairs, start = counts.pairs, estimand.start_weights(counts)
    logged = counts.state_visits[pairs.state] * (counts.visits > 0)
    wide = sum_by(pairs.action, logged, len(pairs.actions)) >= WIDELY * counts.visits.sum()
    wide[pairs.action[~allowed]] = False
    if not wide.any():
        return None
    practice = Chain(counts, counts.behaviour).values(estimand.stand_in(counts))
    unknown = float(practice[counts.state_visits > 0].min())

    def worth(action: int) -> float:
        taken = (pairs.action == action) * (counts.visits > 0).astype(np.float64)
        return float(start @ Chain(counts, taken).values(unknown))

    return max(np.flatnonzero(wide).tolist(), key=worth)
