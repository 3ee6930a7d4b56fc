"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from qbound.core.arrays import Floats, Mask, ratio
from qbound.core.counts import Counts
from qbound.core.errors import Caveat, InputError
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.plug_in.noise import Noise
from qbound.evaluation.plug_in.sensitivity import confounding_cost
from qbound.nuisance.counted_values import Chain
from qbound.states.tabular import Transitions


@dataclass(frozen=True, eq=False)
class Task:
    """The training rows, as counts and as a stream, and the pairs to choose among."""

    estimand: Estimand
    counts: Counts
    replay: Callable[[], Iterator[Transitions]]  # episode after episode, each in time order
    allowed: Mask
    tested_visits: Floats | None  # about how many held-out rows each pair has
    supported: Mask | bool = True  # no gap in the raw columns' support runs through the pair
    premium: Floats | float = 0.0  # what practice gains by knowing more than each pair's state

    @property
    def reward_range(self) -> tuple[float, float]:
        """As the user stated it, or else the training rows' own."""
        ends, estimand = self.counts.reward_ends, self.estimand
        seen = float(ends.min()), float(ends.max())
        return estimand.reward_range if estimand.rewards_stated else seen

    def refuse_uneven_rows(self, method: str) -> None:
        """For a learner that takes every row alike."""
        if self.counts.weights is not None:
            raise InputError(
                f"method is '{method}', which weighs every row alike, but this log has sampling "
                "weights. Use 'auto', 'vi-lcb' or 'spibb', which honour them.",
                "method",
            )
        if self.counts.timing is not None:
            raise InputError(
                f"method is '{method}', which discounts every step alike, but this log's steps "
                "differ in duration. Use 'auto', 'vi-lcb' or 'spibb', which honour it.",
                "method",
            )

    def noise(self, values: Floats) -> Noise:
        """Under those values."""
        return Noise(self.counts, values, self.reward_range)

    @cached_property
    def eligible(self) -> Mask:
        """The pairs that may be recommended: allowed, and seen on both sides of the split."""
        tested = True if self.tested_visits is None else self.tested_visits > 0
        return self.allowed & (self.counts.visits > 0) & tested & self.supported

    @cached_property
    def shares(self) -> Floats:
        """How often practice takes each pair in its state, over the whole log."""
        visits = self.counts.visits + (0 if self.tested_visits is None else self.tested_visits)
        return ratio(visits, self.counts.pairs.total(visits)[self.counts.pairs.state])

    @cached_property
    def behaviour_values(self) -> Floats:
        """V of current practice. A state without training rows is worth `unknown`."""
        return Chain(self.counts, self.counts.behaviour).values(self.unknown)

    @cached_property
    def confounding_cost(self) -> Floats:
        """What taking each pair in practice's place may cost: its `premium`, and what hidden
        confounding of the assumed strength could take."""
        if self.estimand.confounding == 1:
            return np.zeros(len(self.counts.pairs)) + self.premium
        noise = self.noise(self.behaviour_values)
        return confounding_cost(noise, self.unknown, self.estimand.confounding) + self.premium

    @cached_property
    def may_abstain(self) -> Mask:
        """The states in which current practice takes only allowed actions."""
        return np.equal(self.counts.pairs.total(~self.allowed), 0)

    @cached_property
    def unknown(self) -> float:
        """The value of a state without training rows: that of the worst state that has some."""
        counts = self.counts
        values = Chain(counts, counts.behaviour).values(self.estimand.stand_in(counts))
        return float(np.min(values[counts.state_visits > 0]))


@dataclass(frozen=True, eq=False)
class Learned:
    """A policy over the task's pairs. It abstains in a state whose pairs all have probability 0."""

    probability: Floats
    q: Floats  # the learner's own action values, shown for the pairs that have training rows
    floor: float | None = None  # a finite-sample floor on the policy's value
    warnings: tuple[Caveat, ...] = ()


class Learner(Protocol):
    """A frozen dataclass of settings, with the algorithm as its one method."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]

    def _learn(self, task: Task) -> Learned:
        """Choose among `task.eligible`, from the training rows alone."""


STANDARD_ERRORS = 1.5  # what the practical pessimists take off an action's value

# A pair that was lucky also looks steady, so a choice trusts the pooled variance for longer than
# an interval needs to.
CHOICE_POOL_ROWS = 100


def standard_errors(task: Task, values: Floats) -> Floats:
    """For each pair, the spread of r + γV(s′) over the root of its training rows."""
    return np.sqrt(task.noise(values).blended(CHOICE_POOL_ROWS) / task.counts.evidence)
