"""The doubly robust estimator: fit on a bounded sample, and then score the rows in a stream."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints
from qbound.core.cases import Cases, Part
from qbound.core.pairs import CENSORED, END
from qbound.core.parallel import run_each
from qbound.core.progress import announce, tracked
from qbound.evaluation.doubly_robust import diagnostics
from qbound.evaluation.doubly_robust.bias import Bias
from qbound.evaluation.doubly_robust.forms import check_horizon, forms_for, standing_dates
from qbound.evaluation.doubly_robust.scoring import RowTerms, Scored, Scorer
from qbound.evaluation.doubly_robust.sensitivity import Sensitivity
from qbound.evaluation.doubly_robust.starts import start_for
from qbound.evaluation.doubly_robust.tested import Contrast, Tested
from qbound.evaluation.estimator import Assumption, ByState, Changes, Dropouts, Evaluation
from qbound.evaluation.trial import Trial
from qbound.nuisance.rewards import Effort, Targeting
from qbound.nuisance.rows import Rows
from qbound.nuisance.threads import single_threaded
from qbound.nuisance.value_space import ValueSpace
from qbound.policies.policy import Policy
from qbound.scores.interval import SIDES, Scores
from qbound.scores.terms import Terms
from qbound.splits.split import TRAINING
from qbound.states.tabular import Tabular


@single_threaded()
def evaluate(
    trial: Trial, changes: Changes, baseline: Policy | None, constant: Changes
) -> Evaluation:
    """Score the policy, current practice, and any baseline and constant action."""
    compared = [None, baseline, *(each.policy for each in changes)]
    tested = put_to_test(trial, compared, [each.policy for each in constant])
    bias, hidden, groups = Bias(tested), Sensitivity(tested), trial.split.size

    def scores(contrast: Contrast) -> tuple[Scores, Scores]:
        plain = bias.widened(tested.scores(contrast), contrast)
        return plain, hidden.widened(plain, contrast, trial.estimand.confounding, SIDES)

    policy, practice = Contrast.of(changes, baseline, groups), Contrast.of((), None, groups)
    value, logged_value = scores(policy)[1], scores(practice)[1]

    def over(rival: Contrast, over_constant: Evaluation | None = None) -> Evaluation:
        plain, gain = scores(contrast := policy - rival)
        own = None if rival.policy is None else scores(rival)[1]
        detail = Regressed(tested, contrast, plain, hidden)
        return Evaluation(value, logged_value, own, gain, detail, over_constant)

    single = over(Contrast.of(constant, baseline, groups)) if constant else None
    return over(Contrast.of((), baseline, groups), single)


@single_threaded()
def put_to_test(
    trial: Trial, compared: Iterable[Scored], others: Iterable[Scored] = (), stream: bool = True
) -> Tested:
    """The terms of some policies that are to be `compared` in one form, and of any others.

    Without `stream`, even the sums are only those of the sample.
    """
    nuisances, estimand = trial.nuisances, trial.estimand
    models, fold, covariates = nuisances.models, nuisances.fold, nuisances.models.covariates
    check_horizon(nuisances.rows, estimand.horizon)
    rows = nuisances.rows.holding(dates := standing_dates(nuisances.rows, covariates, estimand))

    announce("Fitting the test's models", 0, 1)
    estimated = bool(np.isnan(rows.propensity).any()) and not trial.roles.randomized
    effort = Effort(12) if trial.aside else Effort(30, network=estimated)
    rewards, reward = nuisances.rewards(rows, models.folds, effort)
    targeting, missed = Targeting(), np.zeros(len(covariates.actions))
    if estimated and not rewards.exact:
        targeting = Targeting.fit(rows, nuisances.practice, reward)
        missed = rewards.missed(rows, fold)
    forms = forms_for(trial, list(compared), list(others), bool(dates))
    scorer = Scorer(models, rewards, targeting, forms, start_for(trial, dates))
    view = scorer.viewed(rows.x, nuisances.practice, reward).as_logged(rows)
    if forms[None] != "one step":
        read = [name for policy in forms if policy for name in policy.encoder.names]
        space = ValueSpace.of(rewards.splines, rows, covariates, estimand.gamma, read)
        scorer = scorer.looking_ahead(space, rows, fold, view)
    announce("Fitting the test's models", 1, 1)

    held = np.flatnonzero(rows.group != TRAINING)
    rows, view = rows[held], view.some(held)
    terms = scorer.score(rows, fold[held], view)
    if models.reader.shares[1] == 1 or not stream:
        sums = _folded(scorer, rows, terms)
    else:
        parts = run_each(partial(_sums_of, scorer), trial.log.parts, trial.executor)
        sums = dict(
            zip(forms, _joined(tracked("Testing", parts, len(trial.log.parts))), strict=True)
        )
    return Tested(trial, scorer, sums, rows, view, terms, missed)


def scored(scorer: Scorer, chunk: Cases) -> Iterator[tuple[Rows, Mapping[Scored, RowTerms]]]:
    """The held-out rows of a batch, block by block, with each policy's terms."""
    for block in scorer.models.blocks(chunk, tested=True):
        rows, fold = block.holding(scorer.start.dates), scorer.models.folds(block)
        with single_threaded():
            terms = scorer.score(rows, fold, scorer.view(rows.x, fold).as_logged(rows))
        yield rows, terms


def terms_of(scorer: Scorer, rows: Rows, terms: RowTerms) -> Terms:
    """Those that add, subtract and group."""
    start = scorer.start.weights(rows) * rows.weight
    return Terms(terms.score, start, rows.group, scorer.models.reader.split.size)


def _folded(scorer: Scorer, rows: Rows, terms: Mapping[Scored, RowTerms]) -> dict[Scored, Terms]:
    return {policy: terms_of(scorer, rows, each).folded() for policy, each in terms.items()}


def _sums_of(scorer: Scorer, part: Part) -> list[Terms]:
    """In the order of the scorer's policies, which a worker has only copies of."""
    return _joined(list(_folded(scorer, *each).values()) for each in scored(scorer, part()))


def _joined(parts: Iterable[list[Terms]]) -> list[Terms]:
    total: list[Terms] = []
    for sums in filter(None, parts):
        total = [a.joined(b) for a, b in zip(total, sums, strict=True)] if total else sums
    return total


@dataclass(frozen=True, eq=False)
class Regressed:
    """The `Detail` of a doubly robust gain, from the sample of its rows."""

    tested: Tested
    contrast: Contrast
    plain: Scores  # with no hidden confounding
    hidden: Sensitivity

    @property
    def assumptions(self) -> frozenset[Assumption]:
        """Only the ratio of occupancies rests on a Markov state."""
        forms = {self.tested.scorer.forms[each.policy] for each in self.contrast.finals}
        markov = {Assumption.MARKOV} if "occupancy" in forms else set()
        return frozenset({Assumption.OVERLAP, Assumption.KNOWN_BEFOREHAND, *markov})

    @property
    def by_first_date(self) -> bool:
        """Whether values are those of whole episodes, along which the calendar moves on."""
        start = self.tested.scorer.start
        return start.first and not start.dates and self.tested.trial.estimand.gamma > 0

    @cached_property
    def row_influence(self) -> Callable[[Cases], Floats]:
        """The rows are scored again only if the sample lacks some."""
        tested, starts = self.tested, self.tested.sums[None].start
        parts = [
            (
                policy,
                groups,
                self.contrast.parts[policy, groups],
                mean.estimate,
                starts[:groups].sum(),
            )
            for policy, groups, mean in tested.means(self.contrast)
        ]
        influence = partial(_influence, tested.scorer, parts)
        if tested.scorer.models.reader.shares[1] < 1:
            return partial(_scored_again, tested.scorer, influence)
        return partial(looked_up, tested.rows.place, influence(tested.rows, tested.terms))

    def confounded(self, strength: float, side: int) -> Scores | None:
        """Nothing is hidden about an action whose chance was logged."""
        if not self.hidden.applies:
            return None
        with single_threaded():
            return self.hidden.widened(self.plain, self.contrast, strength, [side])

    def unsupported(self, table: Tabular) -> dict[str, Floats]:
        """As shares of each policy's decisions."""
        named = zip(("policy", "baseline"), self.contrast.finals, strict=True)
        return {
            name: diagnostics.unsupported(self.tested, self.contrast, each, table)
            for name, each in named
        }

    def by_state(self, table: Tabular, gain: float) -> ByState:
        """On the rows that had no part in choosing the policy."""
        return diagnostics.by_state(self.tested, self.contrast, table, gain)

    @single_threaded()
    def odds(self) -> pl.DataFrame:
        """In the model of practice."""
        return diagnostics.odds(self.tested)

    def dropouts(self) -> Dropouts:
        """Each row by itself, with the policy's ratio less its rival's, which has mean 0."""
        rows, (own, rival) = (
            self.tested.rows,
            (self.tested.terms[f.policy] for f in self.contrast.finals),
        )
        going = rows.successor != END
        censored = (rows.successor[going] == CENSORED).astype(np.float64)
        favour = (own.ratio - rival.ratio)[going]
        return Dropouts(rows.step[going], favour, np.ones(len(favour)), censored)


def _influence(
    scorer: Scorer,
    parts: Iterable[tuple[Scored, int, int, float, float]],
    rows: Rows,
    terms: Mapping[Scored, RowTerms],
) -> Floats:
    """A part is a policy, the groups that test it, its sign, its signed mean and their starts."""
    influence = np.zeros(len(rows))
    for policy, groups, sign, mean, starts in parts:
        own = terms_of(scorer, rows, terms[policy])
        influence += (rows.group < groups) * (sign * own.score - mean * own.start) / starts
    return influence


def _scored_again(
    scorer: Scorer, of: Callable[[Rows, Mapping[Scored, RowTerms]], Floats], chunk: Cases
) -> Floats:
    influence = np.zeros(len(chunk))
    for rows, terms in scored(scorer, chunk):
        influence[rows.place - chunk.first_row] = of(rows, terms)
    return influence


def looked_up(place: Ints, values: Floats, chunk: Cases) -> Floats:
    """The `values` of the rows at those places, and 0 for the batch's others."""
    influence = np.zeros(len(chunk))
    own = slice(*place.searchsorted([chunk.first_row, chunk.first_row + len(chunk)]))
    influence[place[own] - chunk.first_row] = values[own]
    return influence
