"""Asynchronous Q-learning with a lower-confidence penalty.

Algorithm 1 of Yan, Li, Chen and Fan, "The Efficacy of Pessimism in Asynchronous Q-Learning" (2023).
The n-th visit to a pair makes the update

    Q(s, a) ← (1 − η) Q(s, a) + η (r + γV(s′) − b),    V(s) ← max(V(s), Q(s, a)),

with η = (H + 1) / (H + n) and b = c_b √(Hι / n) / (1 − γ). In the practical form, b is c_b standard
errors of the pair's mean target.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from qbound.core.arrays import Ints, Mask
from qbound.core.compiled import kernel
from qbound.core.errors import Caveat
from qbound.core.pairs import CENSORED, END
from qbound.core.progress import tracked
from qbound.learners.pessimistic_q.paper import Constants, PaperRun, Tables
from qbound.learners.pessimistic_q.practical import Replayer, Target, replay_count
from qbound.learners.pessimistic_q.settings import PessimisticSettings
from qbound.learners.task import STANDARD_ERRORS, Learned, Task, standard_errors
from qbound.states.tabular import Transitions


class Algorithm1(PaperRun):
    """The paper form."""

    def learn(self, steps: Transitions) -> None:
        algorithm_1(steps, self.constants, self._pairs.state, self._eligible, self.tables)


@dataclass(frozen=True, kw_only=True)
class LCBQ(PessimisticSettings):
    """Pessimistic Q-learning, as a `method` of `fit`.

    `constants="paper"` follows the paper exactly, with `c_b=√2` by default, and gives the result a
    finite-sample `floor`. The practical form takes `c_b` standard errors off, 1.5 by default.

    Example:
        >>> log = qbound.simulate(qbound.problems.river_swim(), rows=5_000)
        >>> qbound.fit(log, gamma=0.9, method=qbound.LCBQ(constants="paper"), reward_range=(0, 1))
    """

    name: ClassVar[str] = "lcb-q"
    _paper_run = Algorithm1

    def _learn(self, task: Task) -> Learned:
        task.refuse_uneven_rows(self.name)
        if self.constants == "paper":
            return _with_floor(task, Algorithm1.through(task, self.c_b))
        return _practical_form(task, STANDARD_ERRORS if self.c_b is None else self.c_b)


def _practical_form(task: Task, c_b: float) -> Learned:
    penalty = c_b * standard_errors(task, task.behaviour_values)
    run, replays = Replayer(task, penalty), replay_count(task)
    target = Target(1.0, -penalty, np.zeros_like(run.values))
    for _ in tracked("Learning", range(replays), replays):
        run.replay(target)
    return run.learned()


def _with_floor(task: Task, run: Algorithm1) -> Learned:
    """Lemma 2: with probability 1 − δ, the policy is worth at least V."""
    learned, constants, tables = run.learned(task), run.constants, run.tables
    if obstacle := _floor_obstacle(task, constants):
        caveat = Caveat("no-floor", f"There is no finite-sample floor on the value: {obstacle}.")
        return replace(learned, warnings=(caveat,))
    start = task.estimand.start_weights(task.counts)
    floor = float(start @ constants.in_reward_units(tables.values))
    informative = start @ tables.values > 0 and floor > task.estimand.return_range[0]
    return replace(learned, floor=floor, warnings=() if informative else (_VACUOUS,))


@kernel
def algorithm_1(
    steps: Transitions, c: Constants, state: Ints, eligible: Mask, tables: Tables
) -> None:
    """Update `tables` with each transition in turn. Only an eligible pair raises V."""
    q, updates, values, raised_by = tables
    scale, unit = c.c_b * math.sqrt(c.horizon * c.iota) / (1 - c.gamma), 1 / c.span
    for row in range(len(steps.pair)):
        p, after = steps.pair[row], steps.successor[row]
        updates[p] += 1
        step = (c.horizon + 1) / (c.horizon + updates[p])
        ahead = c.end_value if after == END else values[after]
        target = (
            (steps.reward[row] - c.low) * unit + c.gamma * ahead - scale / math.sqrt(updates[p])
        )
        q[p] = (1 - step) * q[p] + step * target
        if q[p] > values[state[p]] and eligible[p]:
            values[state[p]], raised_by[state[p]] = q[p], p


_VACUOUS = Caveat(
    "vacuous-floor",
    "The finite-sample floor is vacuous: it is no higher than the least that any policy earns. "
    "The paper's constants need far more rows; rely on the held-out interval.",
)


def _floor_obstacle(task: Task, c: Constants) -> str | None:
    """Why Lemma 2 does not apply: it needs Azuma's inequality to hold for all S·A·T updates."""
    successor = task.counts.successor
    needed = math.sqrt(1 + math.log(len(task.counts.pairs.actions)) / c.iota)
    if c.c_b < needed:
        return f"that needs c_b of at least {math.ceil(needed * 100) / 100}"
    if not task.estimand.rewards_stated:
        return (
            "that needs the rewards' range to be known beforehand, so give --reward-range "
            "(reward_range= in Python)"
        )
    (low, high), ends = task.reward_range, task.counts.reward_ends
    if max(low - ends.min(), ends.max() - high) > 1e-6 * (high - low):
        return "the rewards that stand in for censored ones lie outside the rewards' range"
    if (successor == CENSORED).any() and (successor == END).any():
        return "skipping rows without a next state overstates the chance of ending; log next_state"
    return None
