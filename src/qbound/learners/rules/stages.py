"""Learning rules in stages. A later stage changes the policy only where that pays for its test.

Rows that have tested a policy cannot test its successor, so a late change rests on few rows, and
widens the interval more than an early one. The learner knows what the earlier rows have tested,
and weighs each change against what it would add to the margin.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, taken
from qbound.core.progress import tracked
from qbound.learners.rules.advantages import Advantage, Training
from qbound.learners.rules.learner import Outstanding, RuleLearner
from qbound.learners.rules.pruning import ABSTAIN, Tree
from qbound.learners.rules.space import RuleSpace
from qbound.nuisance.threads import single_threaded
from qbound.splits.schedule import Schedule, Stage

WIDTH_PRICE = 1.96  # standard errors: a change must raise the lower end of a 95% interval


class Learned(NamedTuple):
    """The tree that stands after one stage, over that stage's training rows."""

    stage: Stage
    learner: RuleLearner
    tree: Tree
    advantage: Advantage
    changed: bool


def first_learner(space: RuleSpace, stage: Stage) -> RuleLearner:
    """For a stage that no test has come before."""
    return _learner(space, stage, space.to_beat, 0.0)


def in_stages(space: RuleSpace, schedule: Schedule) -> Iterator[Learned]:
    """The outcome of each stage in turn."""
    tested, variance, actions = space.to_beat, 0.0, space.to_beat.shape[1]
    stages, standing = schedule.stages, None
    for stage, following in tracked(
        "Learning", zip(stages, [*stages[1:], None], strict=True), len(stages)
    ):
        with single_threaded():
            learner = _learner(space, stage, tested, variance)
            found = _chosen(stage, learner, standing)
            if not (standing and following) and not _beats_rival(found):
                rival = space.rival.over(learner.cells.codes)
                found = Learned(stage, learner, rival, learner.of_rival, standing is not None)
        yield found
        standing = found if found.changed else standing
        if following:
            spent = 1 - following.tested / stage.tested
            variance += spent * _variance(found)
            tested = tested + spent * (found.tree.over(space.cells.codes).chances(actions) - tested)


def _learner(space: RuleSpace, stage: Stage, tested: Floats, variance: float) -> RuleLearner:
    training, trial = Training.of(space.trial, stage), space.trial
    rows = trial.census.tested_rows * stage.tested / trial.split.size / len(training.rows)
    outstanding = Outstanding(tested[training.learns], rows or training.scale, variance)
    streams = training.scale > 1 and stage.is_only(trial.split)
    return RuleLearner(space, training, outstanding, streams, stage.draft)


def _chosen(stage: Stage, learner: RuleLearner, standing: Learned | None) -> Learned:
    """The learner's new tree, unless what stands is about as good and needs less testing."""
    training, actions = learner.training, learner.to_beat.shape[1]
    rival = learner.space.rival.over(learner.cells.codes)
    old = standing.tree.over(learner.cells.codes) if standing else rival
    new, after = learner.learn(old if standing else None)
    found = Learned(stage, learner, new, after, not _alike(new, old))
    if not taken(learner.allowed, old.options()).all():
        return found._replace(changed=True)
    if standing:
        kept = Learned(stage, learner, old, training.advantage(old.chances(actions)), False)
        price = 0.0 if _alike(new, rival) else WIDTH_PRICE * (_error(found) - _error(kept))
        return found if after.value - kept.advantage.value > price else kept
    return found if found.changed else found._replace(tree=old)


def _beats_rival(found: Learned) -> bool:
    """At one step the pruning has seen to that. Over many, each round of policy iteration builds on
    the last one's noise, so the tree as a whole must lead by more than luck."""
    learner, advantage = found.learner, found.advantage
    if not learner.training.trial.estimand.gamma or not learner.allowed[:, :ABSTAIN].all():
        return True
    rival = learner.of_rival
    return advantage.value - rival.value > learner.optimism(found.tree, advantage, rival)


def _alike(one: Tree, other: Tree) -> bool:
    return np.array_equal(one.options(), other.options())


def _error(found: Learned) -> float:
    """The standard error of the whole test, if this tree is the last."""
    return math.sqrt(found.learner.outstanding.variance + _variance(found))


def _variance(found: Learned) -> float:
    variances = found.learner.variances(found.advantage, found.advantage.occupancy)
    return float(taken(variances, found.tree.options()).sum())
