"""The sections of a result that describe the question, the log and its states."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qbound.checks.check import Evidence
from qbound.core.arrays import Floats
from qbound.evaluation.outcomes import Worth
from qbound.evaluation.trial import Trial
from qbound.policies.policy import Policy
from qbound.results import sections
from qbound.results.practice import by_state
from qbound.results.section import rows_of
from qbound.scores.interval import normal_margin
from qbound.states.tabular import Tabular
from qbound.workflows.arguments import Arguments


def question(
    arguments: Arguments, baseline: Policy | None, settings: Mapping[str, Any]
) -> sections.Question:
    """What was asked."""
    return sections.Question(
        command=settings["command"],
        gamma=arguments.gamma,
        level=arguments.level,
        horizon=arguments.horizon,
        baseline=_in_words(baseline) if baseline else None,
        confounding=arguments.confounding,
        anytime=arguments.anytime,
        holdout_after=settings.get("holdout_after"),
        reward_range_given=arguments.reward_range is not None,
        return_range_given=arguments.return_range is not None,
    )


def _in_words(baseline: Policy) -> str:
    pairs = baseline.pairs
    if baseline.encoder.names or len(pairs) > 1:
        return "the baseline policy"
    return f"always {pairs.actions.describe(int(pairs.action[0]))}"


def reading(arguments: Arguments, trial: Trial) -> sections.Reading:
    """How the log was read."""
    log, roles, given = trial.log, trial.roles, arguments.log.source.settings
    one_step = arguments.gamma == 0 or arguments.horizon == 1
    return sections.Reading(
        reward=given.get("reward"),
        action=given.get("action"),
        is_share=one_step and not roles.costs and _rewards_are_flags(trial),
        minimize=roles.minimize,
        randomized=roles.randomized,
        costs=roles.costs,
        weight=given.get("weight") or None,
        duration=given.get("duration") or None,
        columns=tuple(
            sections.ColumnRead(each.name, each.role, each.kind, len(each.categories) or None)
            for each in log.raw_columns
        ),
    )


def _rewards_are_flags(trial: Trial) -> bool:
    """Whether each reward that was recorded is 0 or 1, and no time until an event."""
    log, sign = trial.log, -1 if trial.roles.minimize else 1
    if trial.completion:
        log, sign = trial.completion.log, 1
    if log.column("event") or set(np.abs(trial.log.reward_range)) != {0, 1}:
        return False
    rewards = (sign * each.reward for each in log.chunks())
    return all((np.isin(each, (0, 1)) | np.isnan(each)).all() for each in rewards)


def facts(trial: Trial, table: Tabular, stages: tuple[float, ...] = ()) -> sections.Facts:
    """The size of the log, and what was taken from it."""
    log, split, estimand, census = trial.log, trial.split, trial.estimand, trial.census
    worth = Worth.of(trial.roles, log.actions)
    return sections.Facts(
        rows=log.rows,
        transitions=log.transitions,
        episodes=log.episodes,
        states=len(table.pairs.states),
        actions=len(log.actions),
        tested_rows=census.tested_rows,
        tested_units=census.tested_episodes if split.unit == "episode" else split.units,
        unit="row" if split.unit == "episode" and log.episodes == log.rows else split.unit,
        start=estimand.start,
        reward_range=worth.of_values(estimand.reward_range),
        return_range=worth.of_values(estimand.return_range),
        stages=stages,
    )


def states(evidence: Evidence, q: Floats | None) -> sections.ByState:
    """The tables by state. `q` is the learner's, where one chose the policy."""
    table, trial, gains, needed = evidence.table, evidence.trial, None, None
    if evidence.evaluation:
        found = evidence.detail.by_state(table, evidence.evaluation.gain.estimate)
        margin = normal_margin(1, trial.estimand.level) * found.error
        gains = sections.Gains(found.gain, found.gain - margin, found.gain + margin)
        if np.count_nonzero(alone := (found.gain != 0) | (margin > 0)) == 1:  # it is the whole gain
            gains.lower[alone], gains.upper[alone] = evidence.gain.lower, evidence.gain.upper
        q, needed = found.q if q is None else q, found.data_needed
    q = -q if q is not None and trial.roles.minimize else q
    return by_state(table.pairs, table.visits, evidence.policy, q, gains, needed)


def support(evidence: Evidence) -> sections.Support:
    """Where practice never takes an action, and how often it takes the policy's."""
    if evidence.is_counted:
        return sections.Support()
    from qbound.evaluation.doubly_robust.diagnostics import overlap

    regressed = evidence.regressed if evidence.evaluation else None
    bands = overlap(regressed.tested, regressed.contrast.finals[0]) if regressed else []
    return sections.Support(
        gaps(evidence.trial),
        tuple(sections.OverlapBand(*each) for each in bands),
        logged_propensities(evidence.trial),
    )


def logged_propensities(trial: Trial) -> float:
    """The share of the rows that have one."""
    return float(np.mean(~np.isnan(trial.nuisances.rows.propensity)))


def gaps(trial: Trial) -> tuple[sections.Gap, ...]:
    """In words, each with its share of the cases."""
    models, x = trial.nuisances.models, trial.nuisances.rows.x
    return tuple(
        sections.Gap(
            trial.log.actions.text[action],
            region.text(models.covariates),
            float(region.holds(x).mean()),
        )
        for action, region in models.behaviour.gaps
    )


def over_time(evidence: Evidence) -> sections.OverTime:
    """The gain by date."""
    timeline, estimand = evidence.timeline, evidence.trial.estimand
    if not timeline:
        return sections.OverTime()
    return sections.OverTime(
        rows_of(sections.Period, timeline.periods(estimand.level)),
        rows_of(sections.Look, timeline.watch(estimand.level) if estimand.anytime else None),
    )
