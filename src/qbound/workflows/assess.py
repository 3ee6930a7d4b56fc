"""From a policy and a trial to a result: scores, intervals, checks and a verdict."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from qbound.checks.check import Evidence
from qbound.checks.registry import doubts, run_checks
from qbound.core.arrays import Floats
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.evaluation.estimator import Evaluation, Trial
from qbound.evaluation.registry import estimator_for
from qbound.evaluation.scores import growth_needed, interval
from qbound.policies.policy import Policy
from qbound.results.practice import changes
from qbound.results.result import Facts, Result, Verdict


def assess(
    trial: Trial,
    policy: Policy,
    baseline: Policy | None = None,
    *,
    q: Floats | None = None,
    floor: float | None = None,
    reused: bool = False,
    warnings: Iterable[Caveat],
    settings: Mapping[str, Any],
) -> Result:
    """The result for `policy`. `q` and `floor` are a learner's, where one chose it."""
    estimator, pairs, visits = estimator_for(trial.log), trial.log.pairs, trial.counts.visits
    found = estimator.evaluate(trial, policy, baseline) if trial.split.tested else None
    value, logged_value, gain = _intervals(found, trial.estimand.level)
    evidence = Evidence(trial, policy, baseline, found, reused)
    caveats = (*trial.log.warnings, *warnings, *run_checks(evidence, estimator.assumptions))
    return Result(
        policy=policy,
        verdict=_verdict(gain, caveats),
        value=value,
        logged_value=logged_value,
        improvement=gain,
        floor=floor,
        unsupported=found.unsupported if found else None,
        episodes_needed=_more_needed(trial, found, gain),
        warnings=caveats,
        settings=settings,
        _facts=_facts(trial),
        _pairs=pairs.table(visits=visits.astype(np.int64), q=_q(trial, found) if q is None else q),
        _changes=changes(pairs, visits, policy.on(pairs), found.gain_by_state if found else None),
        _evidence=_data_needed(trial, found),
    )


def _intervals(found: Evaluation | None, level: float) -> list[Interval | None]:
    if found is None:
        return [None] * 3
    return [interval(scores, level) for scores in (found.value, found.logged_value, found.gain)]


def _verdict(gain: Interval | None, caveats: Iterable[Caveat]) -> Verdict:
    if gain is None:
        return "untested"
    if gain.lower <= 0 <= gain.upper or doubts().keys() & {caveat.code for caveat in caveats}:
        return "inconclusive"
    return "improves" if gain.lower > 0 else "worse"


def _more_needed(trial: Trial, found: Evaluation | None, gain: Interval | None) -> int | None:
    if found is None or gain is None or not gain.lower <= 0 <= gain.upper:
        return None
    growth = growth_needed(found.gain, gain)
    size = trial.log.rows if trial.split.unit == "block" else trial.log.episodes
    return None if growth is None else math.ceil((growth - 1) * size)


def _q(trial: Trial, found: Evaluation | None) -> Floats:
    q = np.nan if found is None or found.q is None else found.q
    return np.where(trial.counts.visits > 0, q, np.nan)


def _data_needed(trial: Trial, found: Evaluation | None) -> pl.DataFrame:
    if found is not None and found.data_needed is not None:
        return found.data_needed
    none = np.arange(0)
    return trial.log.pairs.subset(none).table(visits=none, uncertainty=np.zeros(0))


def _facts(trial: Trial) -> Facts:
    log, split, estimand = trial.log, trial.split, trial.estimand
    episodes = int(trial.counts.held_out.firsts.sum())
    return Facts(
        rows=log.rows,
        transitions=log.transitions,
        episodes=log.episodes,
        states=len(log.pairs.states),
        actions=len(log.pairs.actions),
        tested_rows=int(trial.counts.held_out.rows.sum()),
        tested_units=episodes if split.unit == "episode" else split.units,
        unit="row" if split.unit == "episode" and log.episodes == log.rows else split.unit,
        start=estimand.start,
        reward_range=estimand.reward_range,
        return_range=estimand.return_range,
    )
