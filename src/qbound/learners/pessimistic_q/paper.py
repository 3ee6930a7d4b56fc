"""What the paper forms of Yan, Li, Chen and Fan's two algorithms share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.errors import InputError, check_number
from qbound.core.pairs import CENSORED, END, Pairs
from qbound.learners.iteration import greedy
from qbound.learners.task import Learned, Task, Transitions


@dataclass(frozen=True, kw_only=True)
class PessimisticSettings:
    """`constants` picks the form. `c_b` scales the penalty; each form has its own default."""

    constants: Literal["practical", "paper"] = "practical"
    c_b: float | None = None

    def __post_init__(self) -> None:
        if self.constants not in ("practical", "paper"):
            raise InputError(f"constants is {self.constants!r}; give 'practical' or 'paper'.")
        if self.c_b is not None:
            object.__setattr__(self, "c_b", check_number("c_b", self.c_b, 0, math.inf, "[)"))


class Constants(NamedTuple):
    """The paper's symbols. A reward r enters as (r − low) / span, which lies in [0, 1]."""

    gamma: float
    c_b: float
    transitions: int  # T
    states: int  # S
    iota: float  # ι = ln(S·T/δ)
    horizon: float  # H = ⌈4ι/(1−γ)⌉
    low: float
    span: float
    end_value: float  # an ended episode earns 0 for ever, which is not 0 on that scale

    @classmethod
    def of(cls, task: Task, c_b: float | None) -> "Constants":
        """The constants for the task's training rows."""
        counts, gamma = task.counts, task.estimand.gamma
        if gamma == 1:
            raise InputError("The paper form needs gamma below 1. Use the practical form.")
        known = counts.successor != CENSORED
        if not (transitions := int(counts.rows[known].sum())):
            raise InputError("No training row has a known next state. Use the practical form.")
        met = np.append(counts.pairs.state[counts.pair[known]], counts.successor[known])
        states = int(np.count_nonzero(np.bincount(met[met != END])))
        iota = math.log(states * transitions / (1 - task.estimand.level))
        low, high = min(0.0, task.estimand.reward_range[0]), max(0.0, task.estimand.reward_range[1])
        span = high - low or 1.0
        horizon = float(math.ceil(4 * iota / (1 - gamma)))
        c_b = math.sqrt(2) if c_b is None else c_b
        end_value = -low / span / (1 - gamma)
        return cls(gamma, c_b, transitions, states, iota, horizon, low, span, end_value)

    def in_reward_units(self, value: Floats) -> Floats:
        """A value on the paper's scale, on that of the log."""
        return value * self.span + self.low / (1 - self.gamma)


class Tables(NamedTuple):
    """The iterates, all starting from 0."""

    q: Floats
    updates: Floats  # n(s, a)
    values: Floats
    raised_by: Ints  # for each state, the pair that last raised its value, or −1

    @classmethod
    def zeros(cls, pairs: Pairs) -> "Tables":
        """Tables over those pairs."""
        size, states = len(pairs), len(pairs.states)
        return cls(np.zeros(size), np.zeros(size), np.zeros(states), np.full(states, -1))

    def learned(self, task: Task, constants: Constants) -> Learned:
        """The policy of equation 17; where V never rose, the best of the updated actions."""
        scores = np.where(self.updates > 0, self.q, -np.inf)
        scores[self.raised_by[self.raised_by >= 0]] = np.inf
        q = np.where(self.updates > 0, constants.in_reward_units(self.q), np.nan)
        return Learned(greedy(task, scores), q)


def transitions(task: Task) -> Iterator[Transitions]:
    """The training rows whose next state or ending is known."""
    for steps in task.replay():
        known = steps.successor != CENSORED
        yield steps if known.all() else steps.some(known)
