"""The plug-in estimator: scores for a policy, for the behaviour policy and for their difference."""

import math
from dataclasses import dataclass
from functools import cached_property

from qbound.core.arrays import Floats
from qbound.core.log import EncodedLog
from qbound.evaluation.estimator import Assumption, Evaluation, Trial
from qbound.evaluation.plug_in.comparison import Comparison
from qbound.evaluation.plug_in.contrast import Contrast
from qbound.evaluation.plug_in.diagnostics import gain_by_state, lacking_evidence
from qbound.evaluation.plug_in.influence import Influence, group_sums
from qbound.evaluation.plug_in.value import PlugInValue
from qbound.evaluation.scores import (
    SIDES,
    UNSUPPORTED,
    End,
    ModelVariance,
    Range,
    Scores,
    effective_groups,
)
from qbound.policies.policy import Policy


@dataclass(frozen=True, eq=False, kw_only=True)
class PlugInEvaluation(Evaluation):
    """It keeps the counted values, so that the checks need not solve for them again."""

    comparison: Comparison


class PlugIn:
    """A policy's value in the model made by counting the tested rows."""

    name = "plug-in"
    assumptions = frozenset(
        {
            Assumption.MARKOV,
            Assumption.COUNTED_SUPPORT,
            Assumption.THICK_PAIRS,
            Assumption.IGNORABLE_CENSORING,
        }
    )

    def suits(self, log: EncodedLog) -> bool:
        """Every log has pairs to count."""
        return True

    def evaluate(self, trial: Trial, policy: Policy, baseline: Policy | None) -> Evaluation:
        """Solve the counted model, and then sum each group's influence in a second pass."""
        comparison = Comparison.of(trial, policy, baseline)
        value, logged_value, gain = _Scorer(trial, comparison).scores()
        return PlugInEvaluation(
            value,
            logged_value,
            gain,
            q=comparison.policy.q,
            gain_by_state=gain_by_state(comparison),
            unsupported=comparison.policy.unsupported,
            data_needed=lacking_evidence(comparison, policy),
            comparison=comparison,
        )


@dataclass(frozen=True, eq=False)
class _Scorer:
    trial: Trial
    comparison: Comparison

    def scores(self) -> tuple[Scores, Scores, Scores]:
        """Of the policy, of the behaviour policy, and of the gain."""
        low, high = self.trial.estimand.limits
        same = self.comparison.policy is self.comparison.baseline
        limits = (low, high), (low, high), (0.0, 0.0) if same else (low - high, high - low)
        value, logged_value, gain = map(self._scores, self._extremes, limits)
        return value, logged_value, gain

    @cached_property
    def _extremes(self) -> dict[Contrast, list[Contrast]]:
        """The three contrasts, each with its worst and its best case."""
        comparison, estimand = self.comparison, self.trial.estimand
        contrasts = Contrast(comparison.policy), Contrast(comparison.behaviour), comparison.gain
        return {each: [each.extreme(side, estimand) for side in SIDES] for each in contrasts}

    @cached_property
    def _sums(self) -> dict[PlugInValue | Contrast, Floats]:
        """By group: the influence on each value and, with clusters, each contrast's Σ weight²."""
        trial, states = self.trial, len(self.trial.log.pairs.states)
        involved = (each for own, cases in self._extremes.items() for each in (own, *cases))
        values = dict.fromkeys(value for each in involved for _, value in each.terms)
        wanted: dict[PlugInValue | Contrast, Influence] = {
            value: Influence.on(value, trial.estimand) for value in values
        }
        if trial.split.unit == "cluster":
            wanted |= {each: Influence.tallying(each.weight**2, states) for each in self._extremes}
        sums = group_sums(trial.log, trial.split, list(wanted.values()), trial.executor)
        return dict(zip(wanted, sums, strict=True))

    def _influence(self, contrast: Contrast) -> Floats:
        return self._sums[contrast.plus] - (self._sums[contrast.minus] if contrast.minus else 0)

    def _scores(self, contrast: Contrast, limits: Range) -> Scores:
        thin = max(float(contrast.thin_variance(self.comparison.noise).sum()), 0.0)
        lower, upper = (self._end(contrast, side, thin) for side in SIDES)
        groups = effective_groups(self._sums[contrast]) if contrast in self._sums else None
        return Scores(contrast.estimate, self._influence(contrast), groups, (lower, upper), limits)

    def _end(self, contrast: Contrast, side: int, thin: float) -> End:
        estimand, extreme = self.trial.estimand, self._extremes[contrast][side > 0]
        rows, start = float(extreme.row_variance.sum()), extreme.start_variance(estimand)
        exits = contrast.unseen_exits(side, estimand)
        return End(
            influence=self._influence(extreme),
            model=ModelVariance(rows, thin, start),
            rare_row=contrast.heaviest_row(side, self.comparison.noise, estimand),
            shifts={
                "bias": max(-side * self.comparison.bias(contrast), 0),
                "unseen exits": math.inf if self._runs_away(contrast, side) else exits,
                UNSUPPORTED: side * (extreme.estimate - contrast.estimate),
            },
        )

    def _runs_away(self, contrast: Contrast, side: int) -> bool:
        """Whether a policy reaches a loop that pays, or costs, for ever.

        Where some rows were kept for training, those show a way out of every loop.
        """
        whole_log = self.comparison.counts.rows.sum() == self.trial.log.rows
        return whole_log and any(value.runs_away(side * sign) for sign, value in contrast.terms)
