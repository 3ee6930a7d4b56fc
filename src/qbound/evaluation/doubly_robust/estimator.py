"""The doubly robust estimator: fit on a bounded sample, and then score the rows in a stream."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import numpy as np

from qbound.core.arrays import Floats, Ints, ratio, sum_by
from qbound.core.errors import InputError
from qbound.core.log import Chunk, Part
from qbound.core.pairs import CENSORED
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.core.text import plural
from qbound.evaluation.doubly_robust import diagnostics
from qbound.evaluation.doubly_robust.allowances import BEHAVIOUR, POLICY, Tested
from qbound.evaluation.doubly_robust.regressions import Prediction, fitting, single_threaded
from qbound.evaluation.doubly_robust.rows import Covariates, Reader, Rows
from qbound.evaluation.doubly_robust.scoring import (
    Decisions,
    Form,
    Plan,
    Scorer,
    Start,
    Terms,
    chance_floors,
    path_weights,
)
from qbound.evaluation.doubly_robust.sensitivity import Sensitivity
from qbound.evaluation.doubly_robust.stacking import Effort, Nuisance, Stacked, cross_fit, others
from qbound.evaluation.estimator import Evaluation, Trial
from qbound.evaluation.scores import SIDES, Scores
from qbound.policies.policy import Policy
from qbound.splits.split import TRAINING

MOST_INFLATION = 40  # of the variance, by the products of ratios along a path
FEWEST_PATHS = 50  # episodes, divided by that inflation
MOST_UNFINISHED = 0.01  # of the episodes, at a last step before the horizon
MOST_CENSORED = 0.25  # of the episodes; without a horizon, more make the process an ongoing one


@dataclass(frozen=True, eq=False, kw_only=True)
class DoublyRobustEvaluation(Evaluation):
    """It keeps a sample of the scored rows, for the checks."""

    tested: Tested
    rival: int  # the place among `tested.terms` of what the gain is taken over


def evaluate(trial: Trial, policy: Policy, baseline: Policy | None) -> Evaluation:
    """Score the policy, the behaviour policy, and any baseline and constant action."""
    rivals = [each for each in (baseline, trial.constant) if each is not None]
    rival = BEHAVIOUR if baseline is None else BEHAVIOUR + 1
    with fitting():
        stream, sample = _fitted(trial, [policy, None, *rivals], rival)
        rows, stacked, terms = stream.scored(sample[sample.group != TRAINING])
        nuisance, plan = stream.scorers[0].nuisance, stream.scorers[0].plan
        tested = Tested(trial, rows, stacked, plan.covariates.levels, nuisance, plan.forms, terms)
        whole = stream.reader.sampled_share == 1
        sums = stream.group_sums(rows, terms) if whole else stream.sums_over(trial)
        sensitivity = Sensitivity(tested)

        plain = cache(partial(_scores, tested, sums))

        def scores(plus: int, minus: int | None, confounding: float) -> Scores:
            with fitting():
                return sensitivity.widened(plain(plus, minus), plus, minus, confounding)

        strength = trial.estimand.confounding
        gain = scores(POLICY, rival, strength)
        return DoublyRobustEvaluation(
            scores(POLICY, None, strength),
            scores(BEHAVIOUR, None, strength),
            gain,
            over_constant=scores(POLICY, len(terms) - 1, strength) if trial.constant else None,
            q=diagnostics.mean_q(tested),
            gain_by_state=diagnostics.gain_by_state(tested, rival, gain.estimate),
            unsupported=tested.unsupported(POLICY),
            data_needed=diagnostics.data_needed(tested, rival),
            confounded=partial(scores, POLICY, rival) if sensitivity.applies else None,
            row_influence=partial(stream.row_influence, rival, gain.estimate),
            exhibits=diagnostics.exhibits(tested, stream.reader.covariates),
            waived=diagnostics.unneeded(plan.forms[POLICY]),
            tested=tested,
            rival=rival,
        )


def _scores(tested: Tested, sums: Floats, plus: int, minus: int | None) -> Scores:
    """`sums` has a row for each policy's scores by group, and last one for the start weights."""
    by_group = sums[plus] - (0 if minus is None else sums[minus])
    estimate, (low, high) = float(by_group.sum()), tested.trial.estimand.limits
    limits = (low, high) if minus is None else (low - high, high - low)
    if minus is not None and np.array_equal(
        tested.terms[plus].chances, tested.terms[minus].chances
    ):
        limits = limits if by_group.any() else (0.0, 0.0)
    lower, upper = (tested.end(plus, minus, side) for side in SIDES)
    influence = by_group - sums[-1] * estimate
    groups, shared = tested.clustering(plus, minus)
    return Scores(estimate, influence, groups, (lower, upper), limits, shared)


@dataclass(frozen=True, eq=False)
class _Stream:
    """Scores any held-out rows, each by the models of its own fold. It is picklable."""

    reader: Reader
    scorers: Sequence[Scorer]

    def scored(self, rows: Rows) -> tuple[Rows, Stacked, list[Terms]]:
        """The rows, with μ̂ and r̂ and each policy's terms."""
        rows = rows.holding(self.scorers[0].plan.start.dates)
        fold = _folds(rows, self.reader.split.size, len(self.scorers))
        parts = [self.scorers[k].score(rows[fold == k]) for k in np.unique(fold)]
        order = np.argsort(np.argsort(fold, kind="stable"), kind="stable")

        def joined(records: Sequence[Sequence[Floats]]) -> list[Floats]:
            return [np.concatenate(arrays)[order] for arrays in zip(*records, strict=True)]

        stacks, terms = zip(*parts, strict=True)
        kinds = [Prediction(*joined(each)) for each in zip(*(s.kinds for s in stacks), strict=True)]
        behaviour, reward = joined([each[:2] for each in stacks])
        each_policy = [Terms(*joined(each)) for each in zip(*terms, strict=True)]
        return rows, Stacked(behaviour, reward, kinds), each_policy

    def group_sums(self, rows: Rows, terms: Sequence[Terms]) -> Floats:
        """Each policy's scores and then the start weights, by group."""
        columns = [*(each.score for each in terms), terms[0].start]
        return np.array([sum_by(rows.group, each, self.reader.split.size) for each in columns])

    def sums_over(self, trial: Trial) -> Floats:
        """`group_sums` of the whole log."""
        parts = run_each(self._sum_part, trial.log.parts, trial.executor)
        return reduce(np.add, tracked("Testing", parts, len(trial.log.parts)))

    def row_influence(self, rival: int, gain: float, chunk: Chunk) -> Floats:
        """Each row's influence on the gain; 0 for a training row."""
        influence = np.zeros(len(chunk.pair))
        with single_threaded():
            for at, rows in self.reader.blocks(chunk):
                terms = self.scored(rows)[2]
                influence[at] = (
                    terms[POLICY].score - terms[rival].score - terms[POLICY].start * gain
                )
        return influence

    def _sum_part(self, part: Part) -> Floats:
        sums = np.zeros((len(self.scorers[0].plan.policies) + 1, self.reader.split.size))
        with single_threaded():
            for _, rows in self.reader.blocks(part()):
                sums += self.group_sums(rows, self.scored(rows)[2])
        return sums


def _fitted(trial: Trial, policies: Sequence[Policy | None], rival: int) -> tuple[_Stream, Rows]:
    """The models of each fold, and the sample that they come from."""
    log, split, estimand = trial.log, trial.split, trial.estimand
    covariates = Covariates.of(log)
    reader = Reader.of(log, covariates, split, estimand.gamma)
    tested_rows, share = int(trial.counts.held_out.rows.sum()), reader.sampled_share
    sample = reader.sample(log.parts, trial.executor, share, share * log.rows / tested_rows / 2)
    _check_horizon(sample, estimand.horizon)
    held, teaching = sample.group != TRAINING, sample.holding(covariates.dates)
    units = max(len(np.unique(each[held])) for each in (sample.lot, sample.group))
    folds = min(3 if held.mean() > 0.75 else 2, units)
    fold = np.where(held, _folds(sample, split.size, folds), TRAINING)
    estimated = np.isnan(sample.propensity).any()
    effort = Effort(rounds=50 if estimated and not estimand.gamma else 25, network=bool(estimated))
    if "nuisances" not in trial.models:
        stage = "Fitting the test's models"
        trial.models["nuisances"] = cross_fit(teaching, fold, folds, covariates, effort, stage)
    nuisances: list[Nuisance] = trial.models["nuisances"]

    forms = [_form(trial, sample, covariates, nuisances[0], each) for each in policies]
    shared = "occupancy" if "occupancy" in (forms[POLICY], forms[rival]) else forms[POLICY]
    forms = [shared if i <= rival or shared != "paths" else own for i, own in enumerate(forms)]
    start = _start(trial, sample, covariates.dates if shared == "occupancy" else ())
    floors = chance_floors(sample, len(covariates.actions))
    plan = Plan(covariates, estimand, policies, forms, start, tested_rows, floors)

    scorers = [
        Scorer.fit(plan, each, teaching[others(fold == k)]) for k, each in enumerate(nuisances)
    ]
    return _Stream(reader, scorers), sample


def _folds(rows: Rows, groups: int, folds: int) -> Ints:
    """By group, so that no unit teaches its own scores. Too few groups are cut up."""
    return rows.group % folds if groups >= folds else (rows.lot % folds).astype(np.int64)


def _form(
    trial: Trial, rows: Rows, covariates: Covariates, nuisance: Nuisance, policy: Policy | None
) -> Form:
    """Paths where episodes are whole and the products of ratios stay tame. No reward is used."""
    estimand, tested = trial.estimand, trial.counts.held_out
    if estimand.gamma == 0 and estimand.start == "all":
        return "one step"
    censored = tested.rows[tested.successor == CENSORED].sum() / max(tested.firsts.sum(), 1)
    whole = _reach_horizon(rows, estimand.horizon) or censored <= MOST_CENSORED
    if estimand.start != "first" or trial.split.unit == "block" or not whole:
        return "occupancy"
    decisions = Decisions.of(policy, covariates, rows.x)
    if not decisions.decided.any():
        return "paths"
    behaviour = nuisance.predict(rows.x).behaviour.clip(0.01)
    square = np.where(decisions.decided, (decisions.chances[:, :-1] ** 2 / behaviour).sum(1), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        paths = path_weights(rows, estimand.gamma**2, square)
        inflation = (paths @ square) / (estimand.gamma ** (2 * rows.step) @ square)
    tame = inflation <= max(min(MOST_INFLATION, tested.firsts.sum() / FEWEST_PATHS), 2)
    return "paths" if tame else "occupancy"


def _reach_horizon(rows: Rows, horizon: int | None) -> bool:
    """Whether enough episodes last to the horizon to stand for those that were cut off."""
    if horizon is None:
        return False
    return bool(4 * (rows.step == horizon - 1).sum() >= (rows.successor == CENSORED).sum())


def _check_horizon(rows: Rows, horizon: int | None) -> None:
    """No regression can tell what follows the last step that any episode shows."""
    last = int(rows.step.max())
    cut_off = ((rows.step == last) & (rows.successor == CENSORED)).sum() / max(
        (rows.step == 0).sum(), 1
    )
    if horizon and last < horizon - 1 and cut_off > MOST_UNFINISHED:
        raise InputError(
            f"horizon is {horizon:,}, but {cut_off:.0%} of the episodes are cut off after "
            f"{plural(last + 1, 'step')}, and none lasts longer. Give a horizon of at most "
            f"{last + 1:,}, or leave it out and give a gamma below 1."
        )


def _start(trial: Trial, rows: Rows, dates: Sequence[int]) -> Start:
    estimand, tested = trial.estimand, trial.counts.held_out
    start = Start(False, tested.rows.sum(), dates)
    if estimand.fixed_start is None:
        return Start(True, tested.firsts.sum(), dates) if estimand.start == "first" else start
    if estimand.start == "first":  # a few long trajectories, whose own first rows count as given
        first = rows.x[rows.step == 0]
        return replace(start, fixed=(first, np.full(len(first), 1 / len(first))))
    pairs, cases = trial.log.pairs, tested.state_visits
    if len(lacking := np.flatnonzero((estimand.fixed_start > 0) & (cases == 0))):
        raise InputError(
            f"start names {pairs.states.describe_some(lacking)}, where no tested row takes a "
            "decision. Leave that out of start, or use coarser bins."
        )
    return replace(start, by_pair=ratio(estimand.fixed_start, cases)[pairs.state])
