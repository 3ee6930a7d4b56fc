"""The verdict's checks, for the effect of each action beside a reference."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from qbound.checks.check import OF_THE_LOG, Evidence
from qbound.checks.drift import DRIFT
from qbound.checks.registry import run_checks
from qbound.checks.support import FEWEST_EFFECTIVE, POOR
from qbound.core.arrays import Floats
from qbound.core.cases import Cases
from qbound.core.errors import Caveat
from qbound.core.text import listing
from qbound.evaluation.doubly_robust.estimator import Regressed, looked_up
from qbound.evaluation.doubly_robust.sensitivity import Sensitivity
from qbound.evaluation.effects.comparing import Answer, Comparing, Question
from qbound.evaluation.estimator import Assumption, Evaluation
from qbound.scores.allowances import effective_groups
from qbound.states.tabular import Tabular

MOST_CHECKED = 4  # actions, the commonest first; each is another chance of a false alarm


@dataclass(frozen=True, eq=False)
class _EffectEvidence(Evidence):
    """An action stands for the policy, and the reference for the baseline."""

    assumed: frozenset[Assumption] = frozenset()

    @property
    def assumptions(self) -> frozenset[Assumption]:
        return self.assumed

    @property
    def is_counted(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class _EffectDetail(Regressed):
    """An effect is a mean over the covered rows, each of which has its own date."""

    @property
    def by_first_date(self) -> bool:
        return False

    @cached_property
    def row_influence(self) -> Callable[[Cases], Floats]:
        """The sample stands for the other rows."""
        action, reference = (self.tested.terms[each.policy] for each in self.contrast.finals)
        score, share = action.score - reference.score, action.occupancy / action.occupancy.sum()
        influence = (score - share * score.sum()) / action.occupancy.sum()
        return partial(looked_up, self.tested.rows.place, influence)


def effect_doubts(
    found: Comparing, overall: Mapping[Question, Answer], table: Tabular
) -> Iterator[Caveat]:
    """The warnings, given each action's effect on all the cases."""
    actions, action = found.trial.log.actions, found.sample.rows.action
    of_the_log = _EffectEvidence(
        found.trial, table, found.policy(0), None, None, assumed=OF_THE_LOG
    )
    yield from run_checks(of_the_log)

    answered = [question for question, answer in overall.items() if answer.scores]
    answered.sort(key=lambda question: -(action == question.actions[0]).sum())
    said: set[str] = set()
    for question in answered[:MOST_CHECKED]:
        evidence = _evidence(found, question, overall[question], table)
        new = [each for each in run_checks(evidence, evidence.assumed) if each.code not in said]
        said |= {each.code for each in new}
        about = f"Take {actions.describe(question.actions[0])} as the policy. "
        for each in new:
            own = "policy" in each.message or each.code == DRIFT.code
            yield replace(each, message=about * own + each.message)
    yield from _support(found, overall)


def _evidence(
    found: Comparing, question: Question, answer: Answer, table: Tabular
) -> _EffectEvidence:
    """The checks look at residuals of one step. Only an ongoing process is valued as Markov."""
    assert answer.scores is not None
    tested, target = found.tested(question), found.sample.practice.target
    value, rival = (tested.scores(found.contrast([each])) for each in question.actions)
    terms = {policy: each._replace(target=target) for policy, each in tested.terms.items()}
    tested, contrast = replace(tested, terms=terms), found.contrast(question.actions)
    detail = _EffectDetail(tested, contrast, answer.scores, Sensitivity(tested))
    evaluation = Evaluation(value, rival, rival, answer.scores, detail)
    assumed = {
        Assumption.LARGE_SAMPLE,
        Assumption.INDEPENDENT_UNITS,
        Assumption.IGNORABLE_CENSORING,
        Assumption.STEADY_GAIN,
    }
    assumed |= {Assumption.MARKOV} if found.scorer.span == 1 else set()
    action, reference = map(found.policy, question.actions)
    return _EffectEvidence(
        found.trial, table, action, reference, evaluation, assumed=frozenset(assumed)
    )


def _support(found: Comparing, overall: Mapping[Question, Answer]) -> Iterator[Caveat]:
    """A thin or a partial effect is still a true one, so this is no objection to the others."""
    actions, sample = found.trial.log.actions, found.sample
    partial, thin = [], set()
    for question, answer in overall.items():
        if answer.covered <= 1 - POOR:
            partial.append(f"{answer.covered:.0%} for {actions.describe(question.actions[0])}")
        among = sample.covers(question.actions)
        for action in question.actions if answer.covered else ():
            weight = sample.terms(action, among).weight
            if weight.any() * found.practice.scale * effective_groups(weight) < FEWEST_EFFECTIVE:
                thin.add(action)
    if partial:
        yield Caveat(
            "unsupported",
            "Some cases never get one of the actions, so an effect is that on the cases that have "
            f"both: {listing(partial)}. It says nothing of the others. To learn about those, try "
            "the action there at random.",
        )
    if few := [actions.describe(each) for each in sorted(thin)]:
        yield Caveat(
            "few-episodes",
            f"What is said of {listing(few)} rests on fewer than {FEWEST_EFFECTIVE} rows in "
            "effect, so the intervals are wide or open. Log more such decisions.",
        )
