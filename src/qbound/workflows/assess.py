"""From a policy and a trial to a result: scores, intervals, checks and a verdict."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qbound.checks.beside_the_gain import constant_doubts, outcome_doubts
from qbound.checks.check import Evidence
from qbound.checks.drift import after_a_fall
from qbound.checks.registry import doubts, run_checks
from qbound.core.errors import Caveat
from qbound.core.interval import Interval, verdict_of
from qbound.evaluation.estimator import Evaluation
from qbound.evaluation.limits import Limit, Measures, limits_table
from qbound.evaluation.registry import as_often_as_asked, estimator_for, evaluated
from qbound.evaluation.trial import Trial
from qbound.policies.policy import Policy
from qbound.results import sections
from qbound.results.result import Result
from qbound.results.section import rows_of
from qbound.scores.confounding import tolerated_confounding
from qbound.scores.interval import Scores, detectable_gain, growth_needed, interval, margins
from qbound.workflows import describing
from qbound.workflows.arguments import Arguments
from qbound.workflows.censoring import censoring
from qbound.workflows.learning import Choice


def assess(
    arguments: Arguments,
    trial: Trial,
    choice: Choice,
    policy: Policy,
    baseline: Policy | None = None,
    *,
    reused: bool = False,
    limits: Sequence[Limit] = (),
    stages: tuple[float, ...] = (),
    warnings: Iterable[Caveat],
    settings: Mapping[str, Any],
) -> Result:
    """The result for what was chosen. `policy` is that, with what it remembers of its log."""
    found, level = None, trial.estimand.level
    if trial.split.tested:
        found = evaluated(trial, choice.changes, baseline, choice.constant)
    gain = found.improvement(level) if found else None
    measures = Measures(trial, choice.changes)
    tested = [measures.test(limit) for limit in limits if found]
    evidence = Evidence(trial, choice.table, choice.policy, baseline, found, reused, tested)
    given = (*trial.log.warnings, *warnings, *choice.warnings, *_checked(evidence, measures))
    caveats = tuple(each.judged(trial.roles.accept) for each in given)
    objections = _objections(gain, caveats)
    result = Result(
        policy=policy,
        estimator=estimator_for(trial.log).name,
        constant_action=choice.constant[-1].policy({}) if choice.constant else None,
        verdict=verdict_of(gain, bool(objections)),
        floor=choice.floor and (-choice.floor if trial.roles.minimize else choice.floor),
        warnings=caveats,
        settings=settings,
        question=describing.question(arguments, baseline, settings),
        reading=describing.reading(arguments, trial),
        facts=describing.facts(trial, choice.table, stages),
        by_state=describing.states(evidence, choice.q),
        doubts=sections.Doubts(objections=objections),
        support=describing.support(evidence),
        censoring=censoring(trial),
        over_time=describing.over_time(evidence),
        trade_offs=sections.TradeOffs(
            rows_of(sections.OutcomeChange, measures.outcomes()),
            rows_of(sections.LimitCheck, limits_table(tested) if tested else None),
            rows_of(sections.Budget, choice.budgets),
        ),
    )
    if found is None:
        return result
    result = _with_test(result, evidence, found)
    codes = {caveat.code for caveat in caveats}
    if choice.constant and constant_doubts(evidence, choice.constant[-1].policy) - codes:
        return replace(result, constant_action=None, over_constant=None)
    return result


def _checked(evidence: Evidence, measures: Measures) -> list[Caveat]:
    """The warnings about the gain, and any others about a limited outcome."""
    caveats = list(run_checks(evidence))
    codes = {caveat.code for caveat in caveats}
    return caveats + [each for each in outcome_doubts(evidence, measures) if each.code not in codes]


def _objections(gain: Interval | None, caveats: Iterable[Caveat]) -> tuple[sections.Objection, ...]:
    codes = {caveat.code for caveat in caveats if not caveat.accepted}
    blocking = doubts(of_a_loss=gain is not None and gain.upper < 0)
    return tuple(sections.Objection(*each) for each in blocking.items() if each[0] in codes)


def _with_test(result: Result, evidence: Evidence, found: Evaluation) -> Result:
    """The members that only held-out rows can give. Values go back to the reward's own sign."""
    trial, level = evidence.trial, evidence.trial.estimand.level

    def value(scores: Scores) -> Interval:
        return interval(-scores if trial.roles.minimize else scores, level)

    side = {"improves": -1, "worse": 1}.get(result.verdict)
    tolerated, bounds = _tolerance(evidence, side) if side else (None, ())
    detectable = detectable_gain(found.gain, level)
    return replace(
        result,
        value=value(found.value),
        logged_value=value(found.logged_value),
        baseline_value=value(found.baseline_value) if found.baseline_value else None,
        improvement=evidence.gain,
        over_constant=interval(found.over_constant.gain, level) if found.over_constant else None,
        unsupported=min(float(found.detail.unsupported(evidence.table)["policy"].sum()), 1.0),
        episodes_needed=_more_needed(trial, found.gain, evidence.gain),
        detectable_gain=detectable if 0 < detectable < math.inf else None,
        tolerated_confounding=tolerated,
        sensitivity=sections.Sensitivity(bounds, rows_of(sections.Odds, found.detail.odds())),
        doubts=replace(result.doubts, margins=_margins(found.gain, evidence.gain)),
    )


def _margins(gain: Scores, shown: Interval) -> tuple[sections.Margin, ...]:
    """The parts add up to each margin, the last being what the range of values takes back."""
    below, above = (margins(gain, end, shown.level) for end in gain.ends)
    for parts, margin in (
        (below, shown.estimate - shown.lower),
        (above, shown.upper - shown.estimate),
    ):
        if not math.isclose(
            total := sum(parts.values()), margin, abs_tol=1e-9 * abs(gain.estimate)
        ):
            parts["range"] = margin - total
    rows = [(part, below.get(part, 0.0), above.get(part, 0.0)) for part in below | above]
    return tuple(sections.Margin(*row) for row in rows if row[0] == "chance" or any(row[1:]))


def _tolerance(evidence: Evidence, side: int) -> tuple[float | None, tuple[sections.Bound, ...]]:
    """The Λ at which the gain's end on that side reaches 0, and that end at some others.

    Where the gain has faded, the verdict is also lost once the latest rows do not show it.
    """
    trial, timeline = evidence.trial, evidence.timeline
    if evidence.detail.confounded(1, side) is None:
        return None, ()
    latest = after_a_fall(timeline, -side, trial.estimand.anytime) if timeline else {}

    def clearance(strength: float) -> float:
        confounded = evidence.detail.confounded(strength, side)
        assert confounded is not None
        gain = as_often_as_asked(confounded, trial)
        lately = [replace(timeline, gain=gain).weighted(w) for w in latest.values() if timeline]
        found = (interval(each, trial.estimand.level) for each in (gain, *lately))
        return min(-side * (each.upper if side > 0 else each.lower) for each in found)

    tolerated, curve = tolerated_confounding(clearance, trial.estimand.confounding)
    return tolerated, tuple(sections.Bound(at, -side * end) for at, end in curve.iter_rows())


def _more_needed(trial: Trial, scores: Scores, gain: Interval) -> int | None:
    growth = growth_needed(scores, gain) if gain.lower <= 0 <= gain.upper else None
    size = trial.log.rows if trial.split.unit == "block" else trial.log.episodes
    return None if growth is None else math.ceil((growth - 1) * size)
