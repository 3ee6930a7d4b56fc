"""Running a tabular learner on a trial: its task, and what is then made of its policy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Mask, ratio, sum_by
from qbound.core.errors import Caveat
from qbound.core.log import CaseLog
from qbound.core.pairs import Pairs
from qbound.evaluation.limits import Limit
from qbound.evaluation.plug_in.estimator import PlugIn
from qbound.evaluation.registry import estimator_for
from qbound.evaluation.trial import Trial
from qbound.evaluation.unseen import seen_to_the_end
from qbound.learners.deconfounding import Deconfounded
from qbound.learners.fallback import Rival, decided, may_abstain
from qbound.learners.forecast import expected_test_counts
from qbound.learners.task import Learned, Learner, Task
from qbound.nuisance.counted_values import Chain, or_behaviour
from qbound.policies.allowed import Allowed
from qbound.policies.policy import Policy
from qbound.states.tabular import Tabular, Transitions

KEPT_ROWS = 4_000_000  # a log up to this size is fetched once, however often it is replayed
SLIVER = 0.01  # of a state's cases; the test's worst case for more would outweigh a typical gain


def learn_table(
    trial: Trial,
    fair: Deconfounded,
    learner: Learner,
    allowed: Allowed | None,
    baseline: Policy | None,
    limits: Sequence[Limit],
) -> tuple[Learned, pl.DataFrame | None]:
    """The learner's policy over the trial's table; and with limits, the gain by budget."""
    (training, _, folds), split = trial.counts, trial.split
    tested = expected_test_counts(training, folds, split.at_random) if split.tested else None
    may = permitted(allowed, trial.log, trial.table)
    supported = _supported(trial) & seen_to_the_end(trial)
    replay = _Replay(trial, fair.shift)
    task = Task(trial.estimand, fair.counts, replay, may, tested, supported, fair.premium)
    learned, budgets, rival = learner._learn(task), None, _rival(trial, baseline, allowed)
    if learned.floor is not None and fair.shift is not None:
        said = "There is no finite-sample floor: practice went by more than the state."
        learned = replace(learned, floor=None, warnings=(Caveat("no-floor", said),))
    if rival or limits:
        from qbound.learners.constrained.tables import constrained_table

        learned, budgets = constrained_table(trial, task, learned, rival, limits)
    elif trial.roles.randomized:
        learned = replace(learned, probability=decided(task, learned, ~may_abstain(trial, None)))
    return replace(learned, probability=_without_loops(trial, learned.probability)), budgets


def policy_of(
    trial: Trial, learned: Learned, baseline: Policy | None, allowed: Allowed | None
) -> Policy:
    """What `learn_table` learned. Wherever that is nothing, the baseline's actions stand."""
    table, own, rival = trial.table, trial.table.pairs, _rival(trial, baseline, allowed)
    if rival is None:
        return Policy.over(own, learned.probability, table.encoder)
    kept = rival.probability * (own.total(learned.probability) == 0)[rival.pairs.state]
    codes = np.append(own.state, rival.pairs.state), np.append(own.action, rival.pairs.action)
    pairs, pair = Pairs.of(own.states, own.actions, *codes)
    probability = sum_by(pair, np.append(learned.probability, kept), len(pairs))
    return Policy.over(pairs, probability, table.encoder)


def _rival(trial: Trial, baseline: Policy | None, allowed: Allowed | None) -> Rival | None:
    if baseline is None:
        return None
    rival = Rival.of(baseline, trial)
    return rival.within(permitted(allowed, trial.log, replace(trial.table, pairs=rival.pairs)))


def permitted(allowed: Allowed | None, log: CaseLog, table: Tabular) -> Mask:
    """The pairs whose action is allowed for every logged case of their state."""
    pairs = table.pairs
    if allowed is None:
        return np.ones(len(pairs), np.bool_)
    if not log.raw_columns and log.state_names:
        return allowed.on(pairs)
    banned = np.zeros((len(pairs.states), len(pairs.actions)), np.bool_)
    for chunk in log.chunks():
        row, action = np.nonzero(~allowed.mask(log.frame(chunk, names=allowed.names), log.actions))
        banned[table.state_of(chunk)[row], action] = True
    return np.asarray(~banned[pairs.state, pairs.action])


def _supported(trial: Trial) -> Mask | bool:
    """The pairs whose action has support in nearly all the raw cases of their state."""
    if isinstance(estimator_for(trial.log), PlugIn):
        return True
    nuisances, pairs = trial.nuisances, trial.table.pairs
    cases = nuisances.models.covariates.frame(nuisances.rows.x, trial.table.encoder.names)
    state, size = trial.table.states_in(cases), len(pairs.states)
    outside = np.transpose([sum_by(state, each, size) for each in nuisances.practice.unsupported.T])
    share = ratio(outside, np.bincount(state, minlength=size)[:, None])
    return np.less_equal(share[pairs.state, pairs.action], SLIVER)


def _without_loops(trial: Trial, probability: Floats) -> Floats:
    """At γ = 1, abstain wherever the rows on either side show the policy no way to an end."""
    state = trial.table.pairs.state
    while trial.estimand.gamma == 1:
        sides = trial.counts[:2] if trial.split.at_random else trial.counts[:1]
        endless = np.any([Chain(c, or_behaviour(c, probability)).endless for c in sides], axis=0)
        if not probability[endless[state]].any():
            break
        probability = probability * ~endless[state]
    return probability


class _Replay:
    """The training rows, in order, as often as a learner asks for them."""

    def __init__(self, trial: Trial, shift: Floats | None) -> None:
        self._fetch = partial(_training_steps, trial, shift)
        self._small = trial.log.rows <= KEPT_ROWS
        self._kept: list[Transitions] = []

    def __call__(self) -> Iterator[Transitions]:
        if self._small and not self._kept:
            self._kept = list(self._fetch())
        return iter(self._kept) if self._small else self._fetch()


def _training_steps(trial: Trial, shift: Floats | None) -> Iterator[Transitions]:
    for chunk in trial.log.chunks():
        kept = trial.split.training(chunk) if trial.split.tested else slice(None)
        steps = trial.table.transitions(chunk).some(kept)
        yield steps if shift is None else steps._replace(reward=steps.reward + shift[steps.pair])
