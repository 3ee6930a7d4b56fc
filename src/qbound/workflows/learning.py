"""From the training rows to a policy: a table over states, a few rules, or the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from qbound.checks.labels import forbidden_practice, unknown_to
from qbound.core.arrays import Floats
from qbound.core.errors import Caveat, InputError
from qbound.core.log import CaseLog
from qbound.core.text import printable
from qbound.evaluation.estimator import Change, Changes
from qbound.evaluation.limits import Limit
from qbound.evaluation.trial import Trial
from qbound.io.keyed import Naming
from qbound.io.policies import read_policy
from qbound.io.subset import log_of
from qbound.learners.auto import Auto
from qbound.learners.deconfounding import Deconfounded
from qbound.learners.iteration import best_constant
from qbound.learners.registry import OwnLearner
from qbound.learners.tables import learn_table, permitted, policy_of
from qbound.learners.task import Learner
from qbound.policies.allowed import Allowed
from qbound.policies.policy import Policy, always, refined
from qbound.results.load import policy_in
from qbound.splits.schedule import Schedule, Stage
from qbound.states.proposals import title_of
from qbound.states.tabular import Tabular
from qbound.workflows.arguments import table_for

if TYPE_CHECKING:
    from qbound.learners.rules.advantages import Advantage
    from qbound.learners.rules.learner import RuleLearner
    from qbound.learners.rules.pruning import Tree
    from qbound.learners.rules.space import RuleSpace


@dataclass(frozen=True, eq=False)
class Choice:
    """What was learned, stage by stage, and the log in the states of the last policy."""

    changes: Changes
    table: Tabular
    constant: Changes = ()  # likewise for the best single action, if any is logged widely enough
    q: Floats | None = None  # the learner's own value of each of the table's pairs
    floor: float | None = None
    warnings: tuple[Caveat, ...] = ()
    budgets: pl.DataFrame | None = None  # the gain against the size of each limit

    @property
    def policy(self) -> Policy:
        """The one that is returned."""
        return self.changes[-1].policy


@dataclass(frozen=True, eq=False)
class Learning:
    """All that a learner may go by. Only the default one for rules has more than one stage."""

    trial: Trial
    logged: CaseLog  # the trial's cases, with their rewards as they were logged
    schedule: Schedule
    allowed: Allowed | None
    max_rules: int
    baseline: Policy | None = None
    limits: Sequence[Limit] = ()

    def choose(self, method: Learner | OwnLearner) -> Choice:
        """The policy that `method` learns."""
        if callable(method):
            choice = replace(self._own(method), constant=self._constant())
        elif self.trial.has_states:
            choice = replace(self._table(self.trial, self._fair, method), constant=self._constant())
        elif isinstance(method, Auto):
            choice = self._within_limits() if self.limits else self._rules()
        else:
            choice = replace(self._over_tree(method), constant=self._constant())
        pairs, allowed = choice.table.pairs, permitted(self.allowed, self.trial.log, choice.table)
        forbidden = forbidden_practice(pairs, allowed, choice.policy.on(pairs))
        return replace(choice, warnings=(*choice.warnings, *forbidden))

    @property
    def _stage(self) -> Stage:
        return self.schedule.stages[0]

    @cached_property
    def _fair(self) -> Deconfounded:
        return Deconfounded.of(self.trial)

    @cached_property
    def _space(self) -> "RuleSpace":
        from qbound.learners.rules.space import RuleSpace

        return RuleSpace.of(self.trial, self.allowed, self.baseline, self.max_rules)

    @cached_property
    def _learner(self) -> "RuleLearner":
        from qbound.learners.rules.stages import first_learner

        return first_learner(self._space, self._stage)

    def _constant(self) -> Changes:
        trial = self.trial
        if not trial.has_states:
            return self._always([(self._learner.best_constant(), self._stage)])
        allowed = permitted(self.allowed, trial.log, trial.table)
        action = best_constant(self._fair.counts, trial.estimand, allowed)
        return self._always([(action, self._stage)])

    def _always(self, found: Sequence[tuple[int | None, Stage]]) -> Changes:
        """Each stage's action, where it is another than the last."""
        changes, last = [], None
        for action, stage in found if found[-1][0] is not None else ():
            if action not in (last, None):
                changes.append(
                    Change(always(self.trial.log.actions.frame.item(action, 0)), stage.tested)
                )
                last = action
        return changes

    def _table(self, trial: Trial, fair: Deconfounded, learner: Learner) -> Choice:
        asked = self.allowed, self.baseline, self.limits
        learned, budgets = learn_table(trial, fair, learner, *asked)
        table, q = trial.table, np.where(trial.counts.training.visits > 0, learned.q, np.nan)
        change = Change(policy_of(trial, learned, self.baseline, self.allowed), self._stage.tested)
        return Choice([change], table, (), q, learned.floor, learned.warnings, budgets)

    def _rules(self) -> Choice:
        from qbound.learners.rules.stages import in_stages

        space, changes, constants = self._space, list[Change](), []
        for found in in_stages(space, self.schedule):
            constants.append((found.learner.best_constant(), found.stage))
            if found.changed or (self.baseline and not changes):
                changes.append(Change(space.policy(found.tree), found.stage.tested))
        if not found.tree.chances(len(self.trial.log.actions)).any():
            changes = [Change(space.policy(found.tree), self._stage.tested)]
        return self._of_tree(changes, found.tree, found.advantage, self._always(constants))

    def _within_limits(self) -> Choice:
        from qbound.learners.constrained.rules import constrained_rules

        tree, advantage, budgets = constrained_rules(self._learner, self._stage, self.limits)
        change = Change(self._space.policy(tree), self._stage.tested)
        return replace(self._of_tree([change], tree, advantage, self._constant()), budgets=budgets)

    def _of_tree(
        self, changes: Changes, tree: "Tree", advantage: "Advantage", constant: Changes
    ) -> Choice:
        policy = changes[-1].policy
        table = table_for(policy, self.trial)
        q = np.array([advantage.q[leaf.rows].sum(axis=0) for leaf in tree.root.leaves()])
        cases = np.array([[len(leaf.rows) or np.nan] for leaf in tree.root.leaves()])
        rule = policy.pairs.states.find(table.pairs.states.frame)[table.pairs.state]
        return Choice(changes, table, constant, (q / cases)[rule, table.pairs.action])

    def _over_tree(self, learner: Learner) -> Choice:
        """A tabular learner, with the leaves of a tree as its states."""
        rules, actions = self._learner.states(self._learner.learn()[1]), self.trial.log.actions
        trial = self.trial.in_states_of(rules)
        choice = self._table(trial, Deconfounded.of(trial), learner)
        state = choice.table.pairs.states.find(pl.DataFrame({"state": rules.texts}))
        policy = Policy.of(rules, actions, choice.policy.by_state(actions)[state, :-1])
        leaves = Caveat(
            "no-floor", "There is no finite-sample floor: a tree's leaves are not Markov."
        )
        warnings = choice.warnings if choice.floor is None else (leaves,)
        changes = [Change(policy, self._stage.tested)]
        return replace(choice, changes=changes, floor=None, warnings=warnings)

    def _own(self, method: OwnLearner) -> Choice:
        trial, log = self.trial, self.trial.log
        try:
            returned = method(
                log_of(self.logged, trial.split.training, trial.roles), trial.asked.gamma
            )
        except Exception as error:
            raise InputError(
                f"method is {title_of(method)}, which raised {type(error).__name__}: "
                f"{printable(str(error))}. It is called with the training log and gamma, and must "
                "return a policy.",
                "method",
            ) from error
        policy = refined(
            read_policy(policy_in(returned), Naming.of(log).without_adjust()), log.edges
        )
        table = table_for(policy, trial)
        banned = policy.on(table.pairs).probability * ~permitted(self.allowed, log, table)
        if banned.any():
            raise InputError(
                f"The policy from {title_of(method)} takes what `allowed` forbids: "
                f"{table.pairs.describe(int(banned.argmax()))}. Make it keep to that, or leave "
                "`allowed` out."
            )
        warnings = unknown_to(log, "the policy", policy.pairs, policy.encoder, policy.pairs.state)
        return Choice([Change(policy, self._stage.tested)], table, warnings=tuple(warnings))
