"""The policies that a verdict compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.counts import Counts
from qbound.core.policy import Choice
from qbound.inference.bias import biases
from qbound.inference.margins import Contrast
from qbound.inference.noise import Noise
from qbound.inference.setting import Setting
from qbound.inference.valuation import Valuation, current_practice


@dataclass(frozen=True, eq=False)
class Comparison:
    """A policy, current practice and the policy to beat, all valued on the same counts."""

    setting: Setting
    folds: Sequence[Counts]  # independent parts of those counts
    policy: Valuation
    practice: Valuation
    baseline: Valuation

    @classmethod
    def of(
        cls,
        counts: Counts,
        folds: Sequence[Counts],
        setting: Setting,
        policy: Choice,
        baseline: Choice | None,
    ) -> "Comparison":
        """Policies that are the same share one valuation, so their difference is exactly 0."""
        start, stand_in = setting.start_weights(counts), setting.stand_in(counts)
        valued: list[Valuation] = []
        for choice in (current_practice(counts), baseline or current_practice(counts), policy):
            same = next((each for each in valued if _alike(each.choice, choice)), None)
            valued.append(same or Valuation.of(counts, choice, start, stand_in))
        return cls(setting, folds, valued[2], valued[0], valued[1])

    @property
    def counts(self) -> Counts:
        """The rows behind the valuations."""
        return self.policy.chain.counts

    @property
    def valuations(self) -> list[Valuation]:
        """Those of the three that differ."""
        return list(dict.fromkeys([self.policy, self.practice, self.baseline]))

    @cached_property
    def gain(self) -> Contrast:
        """The policy less the baseline."""
        return Contrast(self.policy, self.baseline)

    def noise(self, valuation: Valuation) -> Noise:
        """The pairs' variances under one of the valuations."""
        if valuation not in self._noises:
            self._noises[valuation] = Noise(
                self.counts, valuation.values, self.setting.reward_range
            )
        return self._noises[valuation]

    def bias(self, contrast: Contrast) -> float:
        """By how much its estimate is likely to be too high."""
        return sum(sign * self._biases[each] for sign, each in contrast.terms)

    @cached_property
    def _biases(self) -> dict[Valuation, float]:
        found = biases(self.valuations, self.folds, self.setting)
        return dict(zip(self.valuations, found.tolist(), strict=True))

    @cached_property
    def _noises(self) -> dict[Valuation, Noise]:
        return {}


def _alike(one: Choice, other: Choice) -> bool:
    return (
        np.array_equal(one.decided, other.decided)
        and np.array_equal(one.probability, other.probability)
        and not (one.elsewhere.any() or other.elsewhere.any())
    )
