"""The default learner: policy iteration on shrunken action values, aimed at what can be proven.

1. Each raw action value is drawn toward what the rest of the log suggests (`Shrinkage`).
2. The choice takes a multiple of the posterior standard deviation off. The multiple is larger the
   better informed practice looks, because departing from an expert's choice needs more evidence.
3. With a hold-out, a price is put on leaning on pairs that have few held-out rows, and the policy
   may abstain. The price is the one under which the test is expected to prove the most.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from qbound.core.arrays import Floats
from qbound.inference.noise import Noise
from qbound.inference.valuation import action_values, or_practice
from qbound.learners.iteration import Improvement, greedy, iterate
from qbound.learners.penalty import standard_errors
from qbound.learners.prospect import Forecaster
from qbound.learners.shrinkage import Shrinkage
from qbound.learners.task import Learned, Task

LEAST_CAUTION, MOST_CAUTION = 0.4, 1.8  # posterior standard deviations
PRIOR_FITS = 3  # the prior depends on the values, and those on the prior
PRICES = 2.0 ** np.arange(-1, 8)  # relative to the one that balances gain and margin at the start
PATIENCE = 3


@dataclass(frozen=True)
class Auto:
    """It has no settings."""

    name: ClassVar[str] = "auto"

    def _learn(self, task: Task) -> Learned:
        values = task.practice_values
        for _ in range(PRIOR_FITS):
            belief = _Belief.at(task, values)
            learned, values = iterate(task, belief.improve, values)
        if task.tested_visits is None:
            return learned
        noise = Noise(task.counts, values, task.setting.reward_range)
        return _most_provable(belief, Forecaster(task, noise, task.tested_visits), learned, values)


@dataclass(frozen=True, eq=False)
class _Belief:
    task: Task
    shrinkage: Shrinkage
    discount: Floats  # taken off each pair for the choice, but not for its value

    @classmethod
    def at(cls, task: Task, values: Floats) -> "_Belief":
        q, error = action_values(task.counts, values, task.unknown), standard_errors(task, values)
        shrinkage = Shrinkage.fit(task.counts, task.shares, q, error)
        caution = np.interp(
            _expertise(task, shrinkage.apply(q)), [0, 1], [LEAST_CAUTION, MOST_CAUTION]
        )
        return cls(task, shrinkage, caution * error * np.sqrt(shrinkage.trust))

    def improve(self, _: Floats, q: Floats, cost: Floats | None = None) -> Improvement:
        """The best pairs; given their `cost`, only where they are worth it beside abstaining."""
        task, pairs = self.task, self.task.counts.pairs
        scores = self.shrinkage.apply(q)
        net = scores - self.discount
        chosen = greedy(task, net if cost is None else net - cost)
        if cost is not None:
            worth = pairs.total(chosen * (net - cost) - task.shares * net) >= 0
            chosen *= (worth | (pairs.total(~task.allowed) > 0))[pairs.state]
        taken = or_practice(task.counts, chosen)
        mix = self.shrinkage.mix(taken)
        return Improvement(chosen, scores, mix, pairs.total(taken * scores - mix * q))


def _expertise(task: Task, scores: Floats) -> float:
    """The share of the likely gain that comes of always taking the usual action."""
    counts, pairs = task.counts, task.counts.pairs
    weighted = counts.state_visits[pairs.state] * scores
    logged = counts.visits @ scores
    usual = weighted[pairs.best(counts.visits)].sum() - logged
    best = weighted[pairs.best(np.where(counts.visits > 0, scores, -np.inf))].sum() - logged
    return float(usual / best) if 0 < usual <= best else 0.0


def _most_provable(
    belief: _Belief, forecaster: Forecaster, learned: Learned, values: Floats
) -> Learned:
    """Double the price of variance until the expected proof has stopped rising."""
    prospect = forecaster.prospect(learned)
    best, proof, occupancy, falls = learned, prospect.proof, prospect.occupancy, 0
    for price in prospect.price * PRICES:
        occupancy = (occupancy + prospect.occupancy) / 2  # a policy may flee a price and come back
        improve = partial(belief.improve, cost=price * forecaster.cost(occupancy))
        learned, values = iterate(belief.task, improve, values)
        prospect = forecaster.prospect(learned)
        if prospect.proof > proof:
            best, proof, falls = learned, prospect.proof, 0
        elif (falls := falls + 1) == PATIENCE:
            break
    return best
