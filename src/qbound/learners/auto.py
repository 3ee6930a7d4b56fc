"""The default learner: policy iteration on shrunken action values, aimed at what can be proven.

1. Each raw action value is drawn toward what the rest of the log suggests (`Shrinkage`).
2. The choice takes a multiple of the posterior standard deviation off. The multiple is larger the
   better informed practice looks, because departing from an expert's choice needs more evidence.
3. With a hold-out, a price is put on leaning on pairs that have few held-out rows, then a cap, and
   the policy may abstain. Both are set where the test is expected to prove the most.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from qbound.core.arrays import Floats
from qbound.learners.forecast import Forecaster, PowerForecast
from qbound.learners.iteration import Improvement, greedy, iterate, robust_greedy
from qbound.learners.shrinkage import Shrinkage
from qbound.learners.task import Learned, Task, standard_errors
from qbound.nuisance.counted_values import action_values, or_behaviour

LEAST_CAUTION, MOST_CAUTION = 0.4, 1.8  # posterior standard deviations
PRIOR_FITS = 3  # the prior depends on the values, and those on the prior
PRICES = 2.0 ** np.arange(-1, 8)  # relative to the one that balances gain and margin at the start
CAPS = 0.7 ** np.arange(1, 7)  # relative to the weight of the heaviest row
PATIENCE = 3  # falls of the forecast, after which the search stops


@dataclass(frozen=True)
class Auto:
    """It has no settings."""

    name: ClassVar[str] = "auto"

    def _learn(self, task: Task) -> Learned:
        values = task.behaviour_values
        for _ in range(PRIOR_FITS):
            belief = _Belief.at(task, values)
            learned, values = iterate(task, belief.improve, values)
        if task.tested_visits is None:
            return learned
        search = _Search(belief, Forecaster(task, task.noise(values), task.tested_visits))
        return search.most_provable(learned, values)


@dataclass(frozen=True, eq=False)
class _Belief:
    task: Task
    shrinkage: Shrinkage
    penalty: Floats  # taken off each pair for the choice, but not for its value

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
        net = scores - self.penalty
        if cost is None:
            chosen = robust_greedy(task, net)
        else:
            paid = net - cost - task.confounding_cost
            chosen = greedy(task, paid)
            worth = pairs.total(chosen * paid - task.shares * net) >= 0
            chosen *= (worth | ~task.may_abstain)[pairs.state]
        taken = or_behaviour(task.counts, chosen)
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


class _Candidate(NamedTuple):
    learned: Learned
    values: Floats
    cost: Floats  # under which it was chosen
    forecast: PowerForecast


@dataclass(frozen=True, eq=False)
class _Search:
    """Ever more careful policies, for as long as the gain's expected lower bound rises."""

    belief: _Belief
    forecaster: Forecaster

    def most_provable(self, learned: Learned, values: Floats) -> Learned:
        best = _Candidate(
            learned, values, np.zeros_like(learned.q), self.forecaster.forecast(learned)
        )
        best = _peak(best, self._priced(best))
        return _peak(best, self._capped(best)).learned

    def _priced(self, last: _Candidate) -> Iterator[_Candidate]:
        """Each pays twice as much for variance as the one before."""
        occupancy = last.forecast.occupancy
        for price in last.forecast.price * PRICES:
            occupancy = (occupancy + last.forecast.occupancy) / 2  # it may flee a price and return
            yield (last := self._under(price * self.forecaster.cost(occupancy), last))

    def _capped(self, last: _Candidate) -> Iterator[_Candidate]:
        """Each gives up more of the pairs where a single row would weigh the most."""
        prohibitive = np.ptp(last.learned.q) + last.cost.max()
        for cap in last.forecast.move * CAPS:
            heavy = self.forecaster.move(last.forecast.occupancy) > cap
            yield (last := self._under(last.cost + prohibitive * heavy, last))

    def _under(self, cost: Floats, last: _Candidate) -> _Candidate:
        improve = partial(self.belief.improve, cost=cost)
        learned, values = iterate(self.belief.task, improve, last.values)
        return _Candidate(learned, values, cost, self.forecaster.forecast(learned))


def _peak(best: _Candidate, others: Iterable[_Candidate]) -> _Candidate:
    falls = 0
    for each in others:
        if each.forecast.expected_lower_bound > best.forecast.expected_lower_bound:
            best, falls = each, 0
        elif (falls := falls + 1) == PATIENCE:
            break
    return best
