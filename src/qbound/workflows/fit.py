"""From a log to a policy and a verdict."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from qbound.checks.fingerprint import fingerprint, recognises
from qbound.checks.labels import unknown_to
from qbound.core.column import Edges
from qbound.core.errors import Caveat, InputError, check_number, check_whole
from qbound.core.log import CaseLog, some_rows
from qbound.core.parallel import as_executor
from qbound.evaluation.trial import Trial
from qbound.io.allowed import read_allowed
from qbound.io.keyed import Naming
from qbound.io.policies import described, read_policy
from qbound.learners.auto import Auto
from qbound.learners.registry import OwnLearner, learner_for, settings_of
from qbound.learners.task import Learner
from qbound.policies.allowed import Allowed
from qbound.policies.policy import Policy
from qbound.results.load import policy_in
from qbound.results.result import Result
from qbound.splits.at_random import AtRandom
from qbound.splits.schedule import FEWEST_UNITS, STAGES, Schedule
from qbound.splits.split import Split, Splitter
from qbound.states.bins import quantile_edges
from qbound.workflows.arguments import Arguments, Start
from qbound.workflows.assess import assess
from qbound.workflows.fit_model import fit_model, is_model
from qbound.workflows.learning import Learning
from qbound.workflows.limits import limits_as_json, read_limits

HOLDOUT = 0.5
STAGED_ROWS = 60_000  # in a larger log, half of the rows are plenty for either side
MOST_RULES = 200
QUANTILE_ROWS = 1_000_000  # a larger log's bins are learned from an even sample of about this size


def fit(
    log: Any,
    *,
    gamma: float | None = None,
    method: str | Learner | OwnLearner = "auto",
    max_rules: int = 16,
    samples: int | None = None,
    baseline: Any = None,
    at_most: Mapping[str, float | str] | None = None,
    at_least: Mapping[str, float | str] | None = None,
    max_share: Mapping[Any, float] | None = None,
    holdout: float | None = None,
    holdout_after: Any = None,
    level: float = 0.95,
    reward_range: Sequence[float] | None = None,
    return_range: Sequence[float] | None = None,
    start: Start = None,
    horizon: int | None = None,
    confounding: float = 1,
    allowed: Any = None,
    seed: int = 0,
    executor: Any = None,
) -> Result:
    """Learn a policy from part of a log, and test it against current practice on the rest.

    Args:
        log: What `read_log` or `simulate` returned. Or an MDP, a Simulator or an environment,
            whose rules are tested by `play` against `baseline`, by default random actions.
        gamma: The discount, in [0, 1]. 1 needs episodes that terminate, or a horizon. A log
            of single decisions needs none.
        method: "auto", "lcb-q", "vr-lcb-q", "vi-lcb", "spibb", settings such as `LCBQ(...)`, or
            a function of the training log and gamma that returns a policy in any form.
        max_rules: With features, the most rules that the policy may have.
        samples: With a model, the most steps to take, a million by default.
        baseline: A policy in any form, which is to be beaten instead of current practice.
        at_most: For each named outcome, the highest value that it may have, or "practice".
        at_least: Likewise, the lowest.
        max_share: For each named action, its largest share of the discounted decisions.
        holdout: The share of episodes kept for the test; with 0 there are no intervals. By
            default it is half, except that rules are learned and tested in stages.
        holdout_after: A date: learn on the rows before it, and test on the rest.
        level: The two-sided level of each interval.
        reward_range: The lowest and highest possible reward; by default those observed.
        return_range: Bounds on the value of a state or action that was never seen.
        start: Where a value is taken from: "first", "all", or a dict of states and weights.
        horizon: A value counts only so many steps from an episode's first, and the policy may
            depend on the step.
        confounding: Allow for an unlogged factor that sways an action's odds by up to this much.
        allowed: A table of the state-action pairs that may be recommended.
        seed: Decides the split.
        executor: A `concurrent.futures.Executor` or a Dask client. It never changes the result.

    Example:
        >>> log = qbound.read_log("mailing.csv", action="offer", reward="spend", features=["age"])
        >>> result = qbound.fit(log, gamma=0)
        >>> print(result.verdict, result.improvement, result.policy.rules())
    """
    keywords = dict(locals())
    max_rules = check_whole("max_rules", max_rules, 1)
    if max_rules > MOST_RULES:
        raise InputError(f"max_rules is {max_rules:,}; give at most {MOST_RULES}.", "max_rules")
    if is_model(log):
        return fit_model(log, keywords, fit.__kwdefaults__ or {})
    if samples is not None:
        raise InputError("A log brings its own samples, so leave out samples.")
    arguments = Arguments.checked(
        log, gamma, level, reward_range, return_range, start, horizon, confounding
    )
    holdout = None if holdout is None else check_number("holdout", holdout, 0, 1, "[)")
    seed = check_whole("seed", seed, 0)
    learner, executor = learner_for(method), as_executor(executor)

    rows = arguments.rows(executor)
    limits = read_limits(rows, at_most, at_least, max_share)
    staged = isinstance(learner, Auto) and not (
        rows.state_names or limits or rows.rows > STAGED_ROWS
    )
    rows, schedule = _schedule(arguments, rows, holdout, holdout_after, seed, staged, executor)
    split, naming = schedule.split, arguments.naming(rows)
    permitted, warnings = _allowed(allowed, rows, naming)
    trial = arguments.trial(rows, split, executor, schedule.stages)
    rival = None if baseline is None else _baseline(baseline, trial, naming)
    if rival:
        warnings += unknown_to(rows, "the baseline", rival.pairs, rival.encoder, rival.pairs.state)
    choice = Learning(trial, rows, schedule, permitted, max_rules, rival, limits).choose(learner)

    policy = replace(choice.policy, fingerprint=fingerprint(rows, schedule))
    stages = tuple(each.learned_share for each in schedule.stages) * (len(schedule.stages) > 1)
    holdout = HOLDOUT if holdout is None and not stages else holdout
    own: dict[str, Any] = {"method": settings_of(learner), "holdout": holdout, "seed": seed}
    own |= {} if holdout_after is None else {"holdout_after": str(holdout_after)}
    own |= {"allowed": described(allowed)} | ({"max_rules": max_rules} if rows.features else {})
    own |= ({"baseline": described(baseline)} if rival else {}) | limits_as_json(limits)
    return assess(
        arguments,
        trial,
        choice,
        policy.covering(rows, permitted, choice.table),
        rival,
        reused=rival is not None and _tested_on_its_own_rows(rival, rows, split),
        limits=limits,
        stages=stages,
        warnings=warnings,
        settings={"command": "fit", **arguments.as_json(), **own},
    )


def _schedule(
    arguments: Arguments,
    rows: CaseLog,
    holdout: float | None,
    date: Any,
    seed: int,
    staged: bool,
    executor: Executor | None,
) -> tuple[CaseLog, Schedule]:
    """The rows, in bins that the training rows alone have set, and who learns and who tests."""
    if staged and holdout is None and date is None:
        split = AtRandom(1 - STAGES[0], seed).split(rows, executor)
        if split.units >= FEWEST_UNITS * (1 - STAGES[0]):
            return rows, Schedule.in_stages(split)
    share, source = HOLDOUT if holdout is None else holdout, arguments.log.source
    splitter: Splitter = AtRandom(share, seed)
    if date is not None:
        from qbound.splits.by_date import ByDate

        if share != HOLDOUT:
            raise InputError(
                "holdout and holdout_after each choose the tested rows. Give just one.",
                "holdout_after",
            )
        splitter = ByDate.of(date, rows, source.roles.time_format, bool(arguments.horizon))
    split = splitter.split(rows := splitter.recut(rows, executor), executor)
    if split.tested and source.quantiles and not rows.features:
        rows = replace(rows, edges=_training_edges(rows, split, source.quantiles))
    return rows, Schedule.once(split, share)


def _baseline(source: Any, trial: Trial, naming: Naming) -> Policy:
    """Ranges over a state that the log has as labels are laid over those labels."""
    policy, log = read_policy(policy_in(source), naming), trial.log
    labelled = policy.encoder.edges and set(policy.encoder.names) <= set(log.state_names)
    return policy.tabulated(trial.table.pairs.states) if labelled and not log.edges else policy


def _tested_on_its_own_rows(baseline: Policy, rows: CaseLog, split: Split) -> bool:
    if not (baseline.fingerprint and split.tested):
        return False
    return recognises(baseline.fingerprint, some_rows(rows, lambda chunk: ~split.training(chunk)))


def _allowed(source: Any, rows: CaseLog, naming: Naming) -> tuple[Allowed | None, list[Caveat]]:
    if source is None:
        return None, []
    allowed = read_allowed(source, naming.without_adjust())
    mentioned = np.arange(len(allowed.pairs.states))
    return allowed, list(
        unknown_to(rows, "the allowed table", allowed.pairs, allowed.encoder, mentioned)
    )


def _training_edges(rows: CaseLog, split: Split, quantiles: Mapping[str, int]) -> Edges:
    """The log's bins, with the quantiles taken from the training rows alone."""
    stride = -(-rows.rows // QUANTILE_ROWS)
    sample = []
    for chunk in rows.chunks():
        every = slice(-chunk.first_row % stride, None, stride)
        measured = np.column_stack([chunk.columns[name] for name in rows.edges])
        sample.append(measured[every][split.training(chunk)[every]])
    return {
        name: quantile_edges(values, quantiles[name]) if name in quantiles else edges
        for (name, edges), values in zip(rows.edges.items(), np.concatenate(sample).T, strict=True)
    }
