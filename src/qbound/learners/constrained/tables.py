"""Plans for a table: one option in each state of the counted training model.

An option is an action, or abstaining, or some other mix of a state's actions. A plan's worth keeps
whatever caution its learner had. The learner's q implies the rewards r̃ = q − γPV, under which its
own policy has the values V that it believed in, and the worth is a plan's value under r̃. Each
option also pays a little for how uncertain its difference from the policy to beat is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import scipy.sparse as sp

from qbound.core.arrays import Floats, Ints, max_by
from qbound.core.counts import Counts
from qbound.core.pairs import Pairs
from qbound.evaluation.limits import Limit
from qbound.evaluation.trial import Trial
from qbound.learners.constrained.programme import Moves, Plan, Programme
from qbound.learners.constrained.slack import Search
from qbound.learners.deconfounding import Deconfounded
from qbound.learners.fallback import Rival, decided, may_abstain
from qbound.learners.iteration import MOST_ROUNDS
from qbound.learners.shrinkage import Shrinkage
from qbound.learners.task import Learned, Task, standard_errors
from qbound.nuisance.counted_values import Chain, action_values, or_behaviour
from qbound.policies.policy import Policy

CAUTION = 0.5  # standard errors


@dataclass(frozen=True, eq=False)
class Options:
    """What may be done in each state. Every state has at least one option."""

    state: Ints
    probability: sp.csr_array  # options × pairs; an empty row abstains

    @classmethod
    def either(cls, task: Task, rival: Rival, learned: Learned) -> "Options":
        """What the baseline does, or what was learned.

        Where no rows show what the baseline's actions are worth, nothing is known to be better. The
        one option is then empty, for the baseline to be spelled out in its place.
        """
        pairs, own = task.counts.pairs, rival.on(task.counts.pairs)
        shown = np.isclose(pairs.total(own * task.eligible), 1)
        kept = np.flatnonzero(rival.spelled | (rival.abstains & task.may_abstain))
        free = np.flatnonzero(shown | ~rival.spelled)
        better = decided(task, learned, ~rival.abstains)
        rows = _by_state(pairs, own * shown[pairs.state])[kept], _by_state(pairs, better)[free]
        return cls(np.append(kept, free), sp.csr_array(sp.vstack(rows)))

    @classmethod
    def deterministic(cls, task: Task, fallback: Floats) -> "Options":
        """The `fallback`, unless that leaves practice a forbidden action; and each eligible one."""
        pairs, eligible = task.counts.pairs, np.flatnonzero(task.eligible)
        acts, alone = pairs.total(fallback) > 0, pairs.total(task.eligible) == 0
        kept = np.flatnonzero(acts | task.may_abstain | alone)
        each = sp.eye_array(len(pairs), format="csr")[eligible]
        rows = sp.vstack([_by_state(pairs, fallback)[kept], each])
        return cls(np.append(kept, pairs.state[eligible]), sp.csr_array(rows))


@dataclass(frozen=True, eq=False)
class Load:
    """A measure whose value is limited. `task` has it for its reward."""

    task: Task
    sign: int

    @classmethod
    def of(cls, limit: Limit, trial: Trial, task: Task) -> "Load":
        """The training rows, counted again for the limit's measure."""
        own = trial.measuring(limit.measure(trial))
        return cls(
            replace(task, estimand=own.estimand, counts=Deconfounded.of(own).counts), limit.sign
        )

    @cached_property
    def error(self) -> Floats:
        """Of each pair's action value under current practice."""
        return standard_errors(self.task, self.task.behaviour_values)

    @cached_property
    def shrunken(self) -> tuple[Floats, Floats]:
        """Each pair's load, drawn toward what others suggest, and the weight of its own rows.

        Raw means would send the plan to whichever pairs looked cheap by luck.
        """
        task, counts = self.task, self.task.counts
        q = action_values(counts, task.behaviour_values, task.unknown)
        shrinkage = Shrinkage.fit(counts, task.shares, q, self.error)
        return self.sign * (counts.model.mean_reward + shrinkage.apply(q) - q), shrinkage.trust


@dataclass(frozen=True, eq=False)
class TablePlanner:
    """A plan's choice is each state's option. Its figures are (gain, worth, *loads)."""

    task: Task
    learned: Learned
    options: Options
    to_beat: Floats  # the baseline's chance of each pair; zeros for current practice
    loads: Sequence[Load] = ()

    @property
    def practice(self) -> Floats:
        """The loads of current practice."""
        return self._behaviour_values[2:] @ self._start

    def probability(self, plan: Plan[Ints]) -> Floats:
        """The plan's chance of each pair."""
        return np.asarray(self.options.probability[plan.choice].sum(axis=0))

    def best(self, weights: Floats) -> Plan[Ints]:
        """By policy iteration."""
        weights = np.append(0, weights)
        reward, unknown = weights @ self._rewards, float(weights @ self._unknown)
        values, met = weights @ self._behaviour_values, set()
        for _ in range(MOST_ROUNDS):
            choice = self._greedy(reward + self._future(values, unknown))
            if choice.tobytes() in met:
                break
            met.add(choice.tobytes())
            values = _values(self._chain(choice), reward[choice], unknown)
        return self._plan(choice)

    def abstaining(self) -> Plan[Ints]:
        """Each state's first option, which is its fallback wherever it has one."""
        return self._plan(self._greedy(np.zeros(len(self.options.state))))

    def simplified(self, plan: Plan[Ints]) -> Plan[Ints]:
        """Every plan is a table already."""
        return plan

    def moves(self, plan: Plan[Ints]) -> Moves:
        """A move adds its state's occupancy times its option's advantage."""
        chain, state = self._chain(plan.choice), self.options.state
        q = np.array(
            [
                reward + self._future(_values(chain, reward[plan.choice], unknown), unknown)
                for reward, unknown in zip(self._rewards[1:], self._unknown[1:], strict=True)
            ]
        )
        own, visits = plan.choice[state], chain.occupancy(self._start)[state]
        other = np.flatnonzero((own != np.arange(len(state))) & (visits > 0))
        own, visits = own[other], visits[other]
        variance = (self._mix[other] - self._mix[own]).power(2) @ self._variances.T
        added = visits * (q[:, other] - q[:, own])
        return Moves(state[other], other, added, visits**2 * variance.T)

    def moved(self, plan: Plan[Ints], states: Ints, options: Ints) -> Plan[Ints]:
        """Valued exactly."""
        choice = plan.choice.copy()
        choice[states] = options
        return self._plan(choice)

    def _plan(self, choice: Ints) -> Plan[Ints]:
        chain = self._chain(choice)
        visits = chain.occupancy(self._start)
        figures = self._rewards[:, choice] @ (visits * ~chain.endless)
        figures += self._unknown * (visits @ chain.unsupported_mass)
        figures -= self._behaviour_values @ self._start
        return Plan(choice, float(figures[0]), float(figures[1]), figures[2:])

    def _chain(self, choice: Ints) -> Chain:
        taken = np.zeros(len(self.options.state))
        taken[choice] = 1
        return Chain(self.task.counts, taken @ self._mix)

    def _greedy(self, q: Floats) -> Ints:
        """Each state's first option with the highest q."""
        state = self.options.state
        top = np.flatnonzero(q == max_by(state, q, len(self._start))[state])
        return top[np.unique(state[top], return_index=True)[1]]

    def _future(self, values: Floats, unknown: float) -> Floats:
        """γPV, for each option."""
        future: Floats = self._mix @ _future(self.task.counts, values, unknown)
        return future

    @cached_property
    def _start(self) -> Floats:
        return self.task.estimand.start_weights(self.task.counts)

    @cached_property
    def _mix(self) -> sp.csr_array:
        """Options × pairs, with current practice where an option abstains."""
        counts, options = self.task.counts, self.options
        abstains = sp.diags_array(1.0 * (options.probability.sum(axis=1) == 0))
        practice = _by_state(counts.pairs, counts.behaviour)[options.state]
        return sp.csr_array(options.probability + abstains @ practice)

    @cached_property
    def _pair_rewards(self) -> Floats:
        """Figures × pairs."""
        task, counts, q = self.task, self.task.counts, np.nan_to_num(self.learned.q, neginf=0)
        believed = counts.pairs.total(or_behaviour(counts, self.learned.probability) * q)
        values = np.where(counts.state_visits > 0, believed, task.unknown)
        loads = (load.shrunken[0] for load in self.loads)
        implied = q - _future(counts, values, task.unknown)
        return np.array([counts.model.mean_reward, implied, *loads])

    @cached_property
    def _rewards(self) -> Floats:
        """Figures × options."""
        counts = self.task.counts
        rewards: Floats = (self._mix @ self._pair_rewards.T).T
        to_beat = _by_state(counts.pairs, or_behaviour(counts, self.to_beat))
        departure = self._mix - to_beat[self.options.state]
        rewards[1] -= CAUTION * np.sqrt(departure.power(2) @ self._variances[0])
        return rewards

    @cached_property
    def _variances(self) -> Floats:
        """(1 + loads) × pairs: of each pair's estimated action value."""
        loads = (load.error**2 * load.shrunken[1] for load in self.loads)
        return np.array([standard_errors(self.task, self.task.behaviour_values) ** 2, *loads])

    @cached_property
    def _unknown(self) -> Floats:
        """Each figure where there are no rows: that of the worst state that has some."""
        seen = self.task.counts.state_visits > 0
        loads = ((load.sign * load.task.behaviour_values[seen]).max() for load in self.loads)
        return np.array([self.task.unknown, self.task.unknown, *loads])

    @cached_property
    def _behaviour_values(self) -> Floats:
        """Figures × states, under current practice."""
        counts = self.task.counts
        chain = Chain(counts, counts.behaviour)
        return np.array(
            [
                _values(chain, counts.pairs.total(counts.behaviour * reward), unknown)
                for reward, unknown in zip(self._pair_rewards, self._unknown, strict=True)
            ]
        )


def constrained_table(
    trial: Trial, task: Task, learned: Learned, rival: Rival | None, limits: Sequence[Limit]
) -> tuple[Learned, pl.DataFrame | None]:
    """What was learned, made to beat the baseline and keep to the limits; and the budgets."""
    table = trial.table
    to_beat = rival.to_beat if rival else np.zeros(len(table.pairs))
    if rival and not limits:
        planner = TablePlanner(task, learned, Options.either(task, rival, learned), to_beat)
        plan, budgets = planner.best(np.ones(1)), None
    else:
        for limit in limits:
            if limit.kind == "max_share" and limit.size == 0:
                task = replace(task, allowed=task.allowed & ~limit.counted(trial))
        loads = [Load.of(limit, trial, task) for limit in limits]
        options = Options.deterministic(task, _fallback(trial, task, learned, rival))
        planner = TablePlanner(task, learned, options, to_beat, loads)

        def policy_of(plan: Plan[Ints]) -> Policy:
            return Policy.over(table.pairs, planner.probability(plan), table.encoder)

        search = Search(Programme(planner, len(limits)), limits, trial, policy_of)
        found = search.safest()
        usual = Chain(task.counts, task.counts.behaviour)
        decisions = usual.occupancy(task.estimand.start_weights(task.counts)).sum()
        plan, budgets = found.plan, search.budgets(found, float(decisions))
    return replace(learned, probability=planner.probability(plan), floor=None), budgets


def _fallback(trial: Trial, task: Task, learned: Learned, rival: Rival | None) -> Floats:
    """Under limits: the baseline where its load is known, and else abstaining or a best guess."""
    pairs = task.counts.pairs
    own = rival.on(pairs) * task.eligible if rival else np.zeros(len(pairs))
    known = replace(learned, probability=own * np.isclose(pairs.total(own), 1)[pairs.state])
    return decided(task, known, ~may_abstain(trial, rival))


def _by_state(pairs: Pairs, probability: Floats) -> sp.csr_array:
    """States × pairs."""
    entries = probability, np.arange(len(pairs)), pairs.offsets
    return sp.csr_array(entries, (len(pairs.states), len(pairs)))


def _future(counts: Counts, values: Floats, unknown: float) -> Floats:
    return action_values(counts, values, unknown) - counts.model.mean_reward


def _values(chain: Chain, reward: Floats, unknown: float) -> Floats:
    """V, with this reward in each state in place of the counted one."""
    counts = chain.counts
    return chain.values(
        unknown, reward - counts.pairs.total(chain.taken * counts.model.mean_reward)
    )
