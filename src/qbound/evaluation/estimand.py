"""The estimand: a value's discount, where it starts, and the range in which it must lie."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, sum_by
from qbound.core.cases import Part
from qbound.core.compiled import kernel
from qbound.core.counts import Counts
from qbound.core.errors import InputError
from qbound.core.labels import Labels
from qbound.core.log import CaseLog
from qbound.core.pairs import CENSORED, END
from qbound.core.parallel import run_each
from qbound.nuisance.counted_values import typical_return
from qbound.nuisance.counting import SplitCounts
from qbound.scores.interval import Range
from qbound.splits.split import TRAINING, Split

TELLING_ROWS = 40  # with fewer, the observed range of rewards may well be too narrow to clip to

StartKind = Literal["first", "all", "given"]


@dataclass(frozen=True, eq=False)
class Asked:
    """What a user asked. None leaves it to the log."""

    gamma: float
    level: float = 0.95
    reward_range: Range | None = None
    return_range: Range | None = None
    start: StartKind | tuple[Labels, Floats] | None = None  # or some states, with their weights
    horizon: int | None = None
    confounding: float = 1.0
    anytime: bool = False


class Census(NamedTuple):
    """The totals of a split log."""

    tested_rows: int
    tested_episodes: int
    tested_censored: int
    may_end: bool
    continuing: Range | None  # of the rewards in the rows that do not end their episodes

    @classmethod
    def of_counts(cls, counts: SplitCounts) -> "Census":
        """Of a log that has been counted."""
        tested, sides = counts.held_out, counts[:2]
        rows, episodes = tested.rows.sum(), tested.firsts.sum()
        censored = tested.rows @ (tested.successor == CENSORED)
        going = np.hstack([each.reward_ends[:, each.successor != END] for each in sides])
        may_end = any((each.successor == END).any() for each in sides)
        return cls(int(rows), int(episodes), int(censored), may_end, _span(going))

    @classmethod
    def of_log(cls, log: CaseLog, split: Split, executor: Executor | None) -> "Census":
        """In one pass."""
        parts = run_each(partial(_census, split), log.parts, None if log.held else executor)
        rows, episodes, censored, may_end, spans = zip(*parts, strict=True)
        going = _span(np.array([each for each in spans if each]))
        return cls(sum(rows), sum(episodes), sum(censored), any(may_end), going)


def _census(split: Split, part: Part) -> Census:
    chunk = part()
    tested, going = ~split.training(chunk), chunk.successor != END
    episodes = np.count_nonzero(split.openings(chunk)[1] != TRAINING)
    censored = np.count_nonzero(chunk.successor[tested] == CENSORED)
    return Census(
        int(tested.sum()), int(episodes), int(censored), not going.all(), _span(chunk.reward[going])
    )


def _span(rewards: Floats) -> Range | None:
    return (float(np.nanmin(rewards)), float(np.nanmax(rewards))) if rewards.size else None


@dataclass(frozen=True, eq=False)
class Estimand:
    """What learning and testing share, apart from the rows."""

    gamma: float
    level: float
    reward_range: Range
    return_range: Range  # bounds the value of whatever has no rows
    limits: Range  # no value at all lies outside these; infinite unless that is certain
    rewards_stated: bool  # reward_range is the user's, and not the observed one
    start: StartKind
    fixed_start: Floats | None  # the weights, where they are not estimated from the rows
    horizon: int | None = None  # the log has been cut there, and its cases hold the step
    confounding: float = 1.0  # Λ
    anytime: bool = False  # the intervals hold at every look at a growing log

    @classmethod
    def of(
        cls, asked: Asked, log: CaseLog, split: Split, census: Census, counts: SplitCounts | None
    ) -> "Estimand":
        """With the defaults taken from the log. Only one with states has `counts`."""
        loose = not log.labelled and log.breaks >= log.rows / 4
        everywhere = not asked.horizon and (asked.gamma == 0 or log.episodes == 1 or loose)
        start: StartKind = "given"
        fixed = None
        if isinstance(asked.start, tuple):
            assert counts is not None
            fixed = _weights(*asked.start, counts.training.pairs.states)
        else:
            start = asked.start or ("all" if everywhere else "first")
        if start == "first" and split.unit == "block" and counts:
            fixed = (counts.training.firsts + counts.held_out.firsts) / log.episodes
        stated, given = asked.reward_range is not None, (asked.horizon, asked.confounding)
        if census.continuing:  # a reward that stands in for a missing one may lie beyond any real
            low, high = np.clip(census.continuing, *log.reward_range).tolist()
            census = census._replace(continuing=(low, high))
        ranges = (_timed_ranges if log.column("duration") else _ranges)(asked, log, census)
        return cls(asked.gamma, asked.level, *ranges, stated, start, fixed, *given, asked.anytime)

    def start_rows(self, counts: Counts) -> Floats | None:
        """For each state, the rows from which its start weight is estimated, if it is."""
        if self.fixed_start is not None:
            return None
        return counts.firsts if self.start == "first" else counts.state_visits

    def start_weights(self, counts: Counts) -> Floats:
        """The distribution from which values are taken."""
        rows = self.start_rows(counts)
        if rows is not None and counts.weights is not None:
            first = self.start == "first"
            rows = counts.weights.firsts if first else counts.pairs.total(counts.weighed())
        weights = self.fixed_start if rows is None else rows / rows.sum()
        assert weights is not None
        return weights

    def stand_in(self, counts: Counts) -> float:
        """The value that a point estimate gives to whatever has no rows."""
        return float(np.clip(typical_return(counts), *self.return_range))


def _weights(labels: Labels, weights: Floats, states: Labels) -> Floats:
    codes = states.find(labels.frame)
    if (codes < 0).any():
        raise InputError(
            f"start names {labels.describe_some(np.flatnonzero(codes < 0))}, which the log lacks. "
            f"Its states are {states.describe_some(np.arange(len(states)))}."
        )
    return sum_by(codes, weights / weights.sum(), len(states))


def _timed_ranges(asked: Asked, log: CaseLog, census: Census) -> tuple[Range, Range, Range]:
    """Those of steps that are all like the quickest action's on average, or all like the slowest's.

    Steps could be shorter still, so unless they all last alike, no limit is certain.
    """
    sums, shown = np.zeros((2, len(log.actions))), set[float]()
    for chunk in log.chunks():
        going = chunk.successor != END
        action, discount = chunk.action[going], log.discounts(asked.gamma, chunk)[going]
        sums += [np.bincount(action, each, len(log.actions)) for each in (None, 1 - discount)]
        shown.update(_span(discount) or ())
    if asked.gamma < 1 and shown == {1.0}:
        raise InputError(
            "Every duration is 0, so gamma would discount nothing. Name the column that says how "
            "long each step lasted, or leave duration out."
        )
    if len(shown) < 2:
        return _ranges(replace(asked, gamma=max(shown, default=asked.gamma)), log, census)
    rows, faded = sums[:, sums[1] > 0]
    means = [1 - faded.sum() / sums[0].sum(), *(1 - faded / rows)]
    (rewards, one, _), (_, other, _) = (
        _ranges(replace(asked, gamma=float(each)), log, census) for each in (min(means), max(means))
    )
    return rewards, (min(one[0], other[0]), max(one[1], other[1])), (-math.inf, math.inf)


def _ranges(asked: Asked, log: CaseLog, census: Census) -> tuple[Range, Range, Range]:
    """`reward_range`, `return_range` and `limits`. What the user has not stated, the log gives."""
    rewards = asked.reward_range or log.reward_range
    on_the_way = asked.reward_range or census.continuing or rewards
    if asked.gamma == 1 and not (asked.horizon or census.may_end):
        raise InputError(
            "gamma=1 needs episodes that terminate, and none in this log does. Use a gamma "
            "below 1, or mark the endings with a terminated column or ends='terminal'.",
            "gamma=1",
            "ends='terminal'",
        )
    limits = returns = value_range(on_the_way, rewards, asked.gamma, census.may_end, asked.horizon)
    if asked.gamma == 1 and not asked.horizon:
        returns = asked.return_range or observed_range(log)
    if asked.reward_range is None and log.rows < TELLING_ROWS:
        limits = (-math.inf, math.inf)
    low, high = returns = asked.return_range or returns
    return rewards, returns, (min(limits[0], low), max(limits[1], high))


def value_range(
    on_the_way: Range, last: Range, gamma: float, may_end: bool, horizon: int | None
) -> Range:
    """What such rewards allow. One that comes only with an ending is paid once."""
    earlier = (horizon or math.inf) - 1
    length = earlier if gamma == 1 else (1 - gamma**earlier) / (1 - gamma)
    low, high = (
        (each and each * length) + gamma**earlier * end
        for each, end in zip(on_the_way, last, strict=True)
    )
    return (min(low, last[0]), max(high, last[1])) if may_end else (low, high)


def observed_range(rows: CaseLog) -> Range:
    """The lowest and highest sum of rewards from any row to its episode's termination."""
    found, running = np.array([np.inf, -np.inf]), np.zeros(2)
    for chunk in rows.chunks():
        _extend(chunk.reward, chunk.successor, chunk.bounds, chunk.first_step > 0, running, found)
    return float(found[0]), float(found[1])


@kernel
def _extend(
    reward: Floats, successor: Ints, bounds: Ints, resumed: bool, running: Floats, found: Floats
) -> None:
    """`running` holds the lowest and highest sum from an earlier row of the episode to this one."""
    for episode in range(len(bounds) - 1):
        if episode or not resumed:
            running[:] = 0
        for row in range(bounds[episode], bounds[episode + 1]):
            running[0] = min(running[0], 0.0) + reward[row]
            running[1] = max(running[1], 0.0) + reward[row]
            if successor[row] == END:
                found[0], found[1] = min(found[0], running[0]), max(found[1], running[1])
