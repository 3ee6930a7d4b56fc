"""Variance-reduced pessimistic Q-learning.

Algorithms 2 to 4 of Yan, Li, Chen and Fan, "The Efficacy of Pessimism in Asynchronous Q-Learning"
(2023). Each epoch estimates μ(s, a) = E V̄(s′) for the last epoch's values V̄, and then learns with
the target r + γ (V(s′) − V̄(s′) + μ(s, a)) − b, whose random part shrinks as V̄ nears V.

The paper form mends these slips in print: it keeps μ in place of the kernel P̃; it takes the root of
the variance in Algorithm 4 (equation 62) and has ι under the root in Algorithm 3 (equation 49); and
it skips, uncounted, a transition whose pair has no reference rows, since its penalty is infinite.

In the practical form every epoch runs to the last row. The reference is the mean of r + γV̄(s′) over
all of a pair's rows, so that the noise of the reward is reduced too, and b is c_b standard errors.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, ratio
from qbound.core.compiled import kernel
from qbound.core.errors import InputError
from qbound.core.pairs import END
from qbound.core.progress import tracked
from qbound.evaluation.plug_in.value import action_values
from qbound.learners.pessimistic_q.paper import Constants, PessimisticSettings, Tables, transitions
from qbound.learners.pessimistic_q.practical import Replayer, Target, replay_count
from qbound.learners.task import STANDARD_ERRORS, Learned, Task, Transitions, standard_errors

REPLAYS_PER_EPOCH = 3  # the paper's three rows of learning to each one of reference


@dataclass(frozen=True, kw_only=True)
class VRLCBQ(PessimisticSettings):
    """Variance-reduced pessimistic Q-learning, as a `method` of `fit`.

    `constants="paper"` follows the paper exactly, with `c_b=√2` by default. The practical form
    takes `c_b` standard errors off, 1.5 by default.
    """

    name: ClassVar[str] = "vr-lcb-q"

    def _learn(self, task: Task) -> Learned:
        if self.constants == "paper":
            return _paper_form(task, Constants.of(task, self.c_b))
        return _practical_form(task, STANDARD_ERRORS if self.c_b is None else self.c_b)


def _practical_form(task: Task, c_b: float) -> Learned:
    run = Replayer(task, c_b * standard_errors(task, task.behaviour_values))
    epochs = max(replay_count(task) // REPLAYS_PER_EPOCH, 2)
    for _ in tracked("Learning", range(epochs), epochs):
        reference = run.values.copy()
        mean = action_values(task.counts, reference, task.unknown)
        target = Target(0.0, mean - c_b * standard_errors(task, reference), reference)
        run.restart()
        for _ in range(REPLAYS_PER_EPOCH):
            run.replay(target)
    return run.learned()


class _Reference(NamedTuple):
    values: Floats  # V̄, and last the value of an ended episode, so that END indexes it
    mean: Floats  # μ
    penalty: Floats  # infinite for a pair without reference rows


class _Moments(NamedTuple):
    """The η-weighted moments of V(s′) − V̄(s′), and their standard deviation."""

    mean: Floats
    square: Floats
    spread: Floats


def _paper_form(task: Task, c: Constants) -> Learned:
    """Algorithm 2."""
    epochs = ((3 * c.transitions // 4).bit_length() - 1) // 2  # ⌊log₄(3T/4)⌋
    if epochs < 1:
        raise InputError("The paper form needs at least 6 transitions. Use the practical form.")
    pairs = task.counts.pairs
    stream, tables = _Stream(transitions(task)), Tables.zeros(pairs)
    for epoch in range(epochs):
        values = np.append(tables.values, c.end_value)
        reference = _algorithm_3(stream.take(4**epoch), values, len(pairs), c)
        tables, moments = Tables.zeros(pairs), _Moments(*np.zeros((3, len(pairs))))
        for steps in stream.take(3 * 4**epoch):
            _algorithm_4(steps, c, pairs.state, task.eligible, reference, moments, tables)
    return tables.learned(task, c)


def _algorithm_3(
    rows: Iterator[Transitions], values: Floats, pairs: int, c: Constants
) -> _Reference:
    sums = np.zeros((3, pairs))
    for steps in rows:
        for power in range(3):
            sums[power] += np.bincount(steps.pair, values[steps.successor] ** power, pairs)
    mean, square = ratio(sums[1], sums[0]), ratio(sums[2], sums[0])
    rate = c.iota / np.maximum(sums[0], 1)
    penalty = np.sqrt(np.maximum(square - mean**2, 0) * rate) + (rate**0.75 + rate) / (1 - c.gamma)
    return _Reference(values, mean, np.where(sums[0] > 0, c.c_b * penalty, np.inf))


@kernel
def _algorithm_4(
    steps: Transitions,
    c: Constants,
    state: Ints,
    eligible: Mask,
    reference: _Reference,
    moments: _Moments,
    tables: Tables,
) -> None:
    q, updates, values, raised_by = tables
    mean, square, spread = moments
    for row in range(len(steps.pair)):
        p, after = steps.pair[row], steps.successor[row]
        if reference.penalty[p] == np.inf:
            continue
        updates[p] += 1
        step = (c.horizon + 1) / (c.horizon + updates[p])
        advantage = 0.0 if after == END else values[after] - reference.values[after]
        mean[p] += step * (advantage - mean[p])
        square[p] += step * (advantage**2 - square[p])
        before, spread[p] = spread[p], math.sqrt(max(square[p] - mean[p] ** 2, 0.0))
        rate = c.horizon * c.iota / updates[p]
        root = math.sqrt(rate)
        penalty = reference.penalty[p] + c.c_b * (
            root * (spread[p] - (1 - step) * before) / step
            + (root * math.sqrt(root) + rate) / (1 - c.gamma)
        )
        reward = (steps.reward[row] - c.low) / c.span
        q[p] += step * (reward + c.gamma * (advantage + reference.mean[p]) - penalty - q[p])
        if q[p] > values[state[p]] and eligible[p]:
            values[state[p]], raised_by[state[p]] = q[p], p


class _Stream:
    """Hands out the rows in stretches of any length, however they were cut into chunks."""

    def __init__(self, chunks: Iterator[Transitions]) -> None:
        self._chunks = chunks
        self._rest = next(chunks)

    def take(self, rows: int) -> Iterator[Transitions]:
        while rows > len(self._rest.pair):
            yield self._rest
            rows -= len(self._rest.pair)
            self._rest = next(self._chunks)
        yield self._rest.some(slice(rows))
        self._rest = self._rest.some(slice(rows, None))
