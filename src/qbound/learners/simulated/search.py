"""Rules for a world that can be asked again: improve them, sample where they now go, and repeat.

1. Play at random, and then race every rule of one cut.
2. Play the leading rules with some random actions. A simulator also starts from states at random.
3. Count all the steps into a model, and find trees of several sizes by policy iteration in it.
4. Rank them, and go back to 2. A model of exact states ranks them itself. One of regions is too
   rough for that, so there they race.
5. The last leaders race, and the winner is the answer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, cycle
from typing import Any

import numpy as np

from qbound.core.arrays import Ints
from qbound.core.errors import InputError
from qbound.core.progress import announce
from qbound.io.models.names import labels_of
from qbound.learners.simulated.candidates import RuleSet
from qbound.learners.simulated.counted import MOST_CASES, CountedModel
from qbound.learners.simulated.experience import NEGLIGIBLE, Experience
from qbound.learners.simulated.proposals import improved, listed, stumps
from qbound.policies.policy import Policy

# The shares of the steps. `studies/environments.py` shows what comes of these and of the rest.
AT_RANDOM, STUMPS, FINAL = 0.05, 0.1, 0.1
ROUNDS = 6
RACING = 0.4  # of a round, where there is a race
EXPLORING = 0.1, 0.3, 0.6  # the chance of a random action, in one episode after another
RESTART_STEPS = 10  # from a state at random

EPISODE_SCALE = 10  # an episode has at most √(this × the budget) steps, in case it never ends
RULE_COST = 1e-4  # the share of the gain over random actions that one more rule must earn
WELL_KNOWN = 30  # visits to every state, after which no other is expected


@dataclass
class PolicySearch:
    """`declared` are all the world's states, if it tells them."""

    experience: Experience
    horizon: int | None
    max_rules: int
    declared: Sequence[Any]

    _at_random: float = 0.0  # the mean return of random actions
    _breaches: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def policy(self) -> Policy:
        """The rules that win."""
        experience, budget = self.experience, self.experience.budget
        for state in self.declared:
            experience.note(state)
        self._at_random = self._explore([], AT_RANDOM * budget)
        counted = self._counted()
        simple = self._allowed(stumps(counted, self.max_rules, experience.rng))
        finalists = leaders = self._race(simple, STUMPS * budget)[:1]
        for done in range(ROUNDS):
            steps = ((1 - FINAL) * budget - experience.taken) / (ROUNDS - done)
            racing = 0 if counted.exact else RACING * steps
            self._explore(leaders[:2], steps - racing)
            counted = self._counted()
            rivals = self._allowed([*leaders[:1], *self._proposed(counted)])
            leaders = self._ranked(counted, rivals) if counted.exact else self._race(rivals, racing)
            earlier = finalists[-1:] if counted.exact else finalists  # the last is the stump
            finalists = list(dict.fromkeys([*leaders[:1], *earlier]))
        return self._as_policy(self._race(self._allowed(finalists), budget - experience.taken))

    @property
    def _episode_steps(self) -> int:
        experience = self.experience
        most = math.isqrt(EPISODE_SCALE * experience.budget)
        return min(most, self.horizon or most)

    def _explore(self, leaders: Sequence[RuleSet], steps: float) -> float:
        """Play the leaders in turn, or else random actions. Returns their mean return."""
        experience, rng, returns = self.experience, self.experience.rng, list[float]()
        restarts = 0 if experience.met is None else steps / 2
        stop = min(experience.taken + steps, experience.budget)
        turns = zip(cycle(leaders or [None]), cycle(EXPLORING))
        while not returns or experience.taken < stop - restarts:
            returns.append(experience.episode(*next(turns), self._episode_steps, self._seed()))
            self._announce()
        while experience.met and experience.taken < stop:
            starts = list(experience.met)
            starts = [starts[i] for i in rng.permutation(len(starts))[:MOST_CASES]]
            experience.met = dict.fromkeys(starts)
            for start, (leader, _) in zip(starts, turns, strict=False):
                if experience.taken < stop:
                    experience.episode(leader, max(EXPLORING), RESTART_STEPS, self._seed(), start)
        return float(np.mean(returns))

    def _race(self, rivals: Sequence[RuleSet], steps: float) -> list[RuleSet]:
        """Best first, by successive halving on common seeds (Karnin, Koren and Somekh, 2013)."""
        experience, order = self.experience, list(rivals)
        stop = min(experience.taken + steps, experience.budget)
        returns: dict[RuleSet, list[float]] = {rival: [] for rival in order}
        running = len(order)
        while running > 1:
            stage = experience.taken + (stop - experience.taken) / math.ceil(math.log2(running))
            for lap in count():
                if lap and experience.taken >= stage:
                    break
                seed = self._seed()
                for rival in order[:running]:
                    if experience.taken < stop:
                        total = experience.episode(rival, 0, self._episode_steps, seed)
                        returns[rival] += [total] * (experience.taken < experience.budget)
                self._announce()
            played = [rival for rival in order[:running] if returns[rival]]
            laps = min((len(returns[rival]) for rival in played), default=0)
            means = [float(np.mean(returns[rival][:laps])) for rival in played]
            order = list(dict.fromkeys([*self._by_merit(played, means), *order]))
            running = -(-len(played) // 2)
        return order

    def _ranked(self, counted: CountedModel, rivals: Sequence[RuleSet]) -> list[RuleSet]:
        values = [counted.values(counted.following(rival)).start for rival in rivals]
        return self._by_merit(rivals, values)

    def _by_merit(self, rivals: Sequence[RuleSet], values: Sequence[float]) -> list[RuleSet]:
        cost = RULE_COST * abs(max(values, default=0) - self._at_random)
        merit = {
            rival: value - cost * rival.length for rival, value in zip(rivals, values, strict=True)
        }
        return sorted(rivals, key=lambda rival: -merit[rival])

    def _counted(self) -> CountedModel:
        """An episode of at most T steps is planned for as if its discount were at most 1 − 1/T."""
        experience = self.experience
        steps = min(filter(None, (self.horizon, experience.time_limit, self._episode_steps)))
        gamma = min(experience.gamma, 1 - 1 / (steps + NEGLIGIBLE))
        return CountedModel.of(experience, gamma, self._breaches)

    def _proposed(self, counted: CountedModel) -> list[RuleSet]:
        column, *others = counted.columns
        closed = (
            bool(self.declared) or column.kind == "category" or counted.visits.min() >= WELL_KNOWN
        )
        is_label = counted.exact and not others and (column.whole or column.kind == "category")
        lists = listed(counted, self.max_rules) if is_label and closed else []
        return [*improved(counted, self.max_rules), *lists]

    def _allowed(self, rivals: Sequence[RuleSet]) -> list[RuleSet]:
        """Those that keep to the actions of every state that was met. A breach becomes a case."""
        offered, (x, offer) = self.experience.offered(), self.experience.states()
        if offered.all():
            return list(rivals)
        places = np.flatnonzero((~offered).sum(axis=1)[offer])
        places = places[np.unique(x[places], axis=0, return_index=True)[1]]
        allowed = []
        for rival in rivals:
            breaches = places[~offered[offer[places], rival.on(x[places])]]
            some = self.experience.rng.permutation(breaches)[:WELL_KNOWN]
            self._breaches = np.union1d(self._breaches, some)
            allowed += [rival] * (not len(breaches))
        return allowed

    def _as_policy(self, ranked: Sequence[RuleSet]) -> Policy:
        if not ranked:
            raise InputError(
                f"No {self.max_rules} rules were found that keep to the actions of every state. "
                "Give a larger max_rules. For a table with a row for each state, use estimate.",
                "max_rules",
            )
        experience = self.experience
        rules, actions = ranked[0].rules(experience.columns(experience.states().x))
        chances = np.eye(len(experience.actions))[actions]
        return Policy.of(rules, labels_of("action", experience.actions), chances)

    def _seed(self) -> int:
        return int(self.experience.rng.integers(1, 2**63))

    def _announce(self) -> None:
        announce("Learning", self.experience.taken, self.experience.budget)
