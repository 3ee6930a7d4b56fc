"""The policies that a verdict compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.counts import Counts
from qbound.core.pairs import PairPolicy
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.estimator import Trial
from qbound.evaluation.plug_in.bias import biases
from qbound.evaluation.plug_in.contrast import Contrast
from qbound.evaluation.plug_in.noise import Noise
from qbound.evaluation.plug_in.value import PlugInValue, behaviour_policy
from qbound.policies.policy import Policy


@dataclass(frozen=True, eq=False)
class Comparison:
    """A policy, current practice and the policy to beat, all valued on the same counts."""

    estimand: Estimand
    folds: Sequence[Counts]  # independent parts of those counts
    policy: PlugInValue
    behaviour: PlugInValue
    baseline: PlugInValue

    @classmethod
    def of(cls, trial: Trial, policy: Policy, baseline: Policy | None) -> "Comparison":
        """On the held-out rows. Without any, on the training rows, for the checks alone.

        Policies that are the same share one valuation, so their difference is exactly 0.
        """
        estimand, folds = trial.estimand, trial.counts.folds
        counts = trial.counts.held_out if trial.split.tested else trial.counts.training
        behaviour = behaviour_policy(counts)
        rival = behaviour if baseline is None else baseline.on(counts.pairs)
        start, stand_in = estimand.start_weights(counts), estimand.stand_in(counts)
        valued: list[PlugInValue] = []
        for choice in (behaviour, rival, policy.on(counts.pairs)):
            same = next((each for each in valued if _alike(each.choice, choice)), None)
            valued.append(same or PlugInValue.of(counts, choice, start, stand_in))
        return cls(estimand, folds, valued[2], valued[0], valued[1])

    @property
    def counts(self) -> Counts:
        """The rows behind the valuations."""
        return self.policy.chain.counts

    @property
    def valuations(self) -> list[PlugInValue]:
        """Those of the three that differ."""
        return list(dict.fromkeys([self.policy, self.behaviour, self.baseline]))

    @cached_property
    def gain(self) -> Contrast:
        """The policy less the baseline."""
        return Contrast(self.policy, self.baseline)

    def noise(self, valuation: PlugInValue) -> Noise:
        """The pairs' variances under one of the valuations."""
        if valuation not in self._noises:
            self._noises[valuation] = Noise(
                self.counts, valuation.values, self.estimand.reward_range
            )
        return self._noises[valuation]

    def bias(self, contrast: Contrast) -> float:
        """By how much its estimate is likely to be too high."""
        return sum(sign * self._biases[each] for sign, each in contrast.terms)

    @cached_property
    def _biases(self) -> dict[PlugInValue, float]:
        found = biases(self.valuations, self.folds, self.estimand)
        return dict(zip(self.valuations, found.tolist(), strict=True))

    @cached_property
    def _noises(self) -> dict[PlugInValue, Noise]:
        return {}


def _alike(one: PairPolicy, other: PairPolicy) -> bool:
    return (
        np.array_equal(one.decided, other.decided)
        and np.array_equal(one.probability, other.probability)
        and not (one.elsewhere.any() or other.elsewhere.any())
    )
