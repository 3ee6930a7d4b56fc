"""`estimate` on a log: the values of the model that its rows make."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qbound.checks.counted_model import model_doubts
from qbound.checks.registry import doubts
from qbound.checks.screening import screened
from qbound.core.arrays import Ints, Mask
from qbound.core.cases import Cases
from qbound.core.errors import Caveat, InputError, check_number
from qbound.core.hashing import GOLDEN, mixed
from qbound.core.log import CaseLog, Log, some_rows
from qbound.core.text import listing, shorten
from qbound.learners.deconfounding import Deconfounded
from qbound.nuisance.counting import count
from qbound.qstar.bands import miss_rate
from qbound.qstar.logged import LoggedRewards, logged_bands
from qbound.results.estimate import Estimate, Sampled, Subject
from qbound.splits.at_random import AtRandom
from qbound.splits.split import TRAINING, Split, Unit
from qbound.states.one_step import standing_alone
from qbound.states.tabular import Tabular
from qbound.workflows.arguments import Arguments
from qbound.workflows.asking import Asked

ONLY_IN_FIT = (  # to ignore one would mislead
    *("features", "adjust", "date", "cluster"),
    *("weight", "event", "duration", "costs", "minimize"),
)
CHECKED_GAMMA = 0.99  # at most; the checks need values that are finite


@dataclass(frozen=True)
class _Rows(Split):
    """Holds out none of the rows, or about half of them by a hash of their numbers."""

    halved: bool
    unit: Unit = "block"
    units: int = 1

    @property
    def size(self) -> int:
        return 1

    def runs(self, chunk: Cases) -> tuple[Ints, Ints]:
        rows = len(chunk)
        if not self.halved:
            return np.array([0, rows]), np.array([TRAINING])
        number = np.arange(chunk.first_row, chunk.first_row + rows, dtype=np.uint64)
        return np.arange(rows + 1), np.where(mixed(number * GOLDEN) >> np.uint64(63), 0, TRAINING)


def estimate_log(
    log: Log, asked: Asked, gamma: Any, level: float, simultaneous: bool, executor: Executor | None
) -> Estimate:
    """The best policy among the pairs that the log has, or a given one, with intervals."""
    if roles := [role for role in ONLY_IN_FIT if log.source.settings.get(role)]:
        raise InputError(
            f"estimate only counts the rows of each state, and this log has {roles[0]}. Use fit, "
            "or read the log without that, with state and perhaps bins."
        )
    average = asked.criterion == "average"
    if gamma is None and not average:
        raise InputError("A log has no discount of its own; give gamma.")
    gamma = 1.0 if average else check_number("gamma", gamma, 0, 1)
    rows = log.source.rows(executor)
    if log.source.roles.missing and rows.has_missing_rewards():
        raise InputError(
            "estimate only counts the rows of each state, and some of this log's rewards are "
            "missing. Use fit or evaluate, which weight up the rows that are like them."
        )
    if gamma > 0:
        rows.check_successors()
    doubted = _checked(log, rows, gamma, level, timed=average or gamma < 1)
    table = Tabular.of(rows, executor=executor)
    whole, halves = (count(rows, table, _Rows(halved), gamma, executor) for halved in (False, True))
    counts, mdp = whole.training, whole.training.model
    asked = replace(asked.about(mdp), support=None)
    miss = miss_rate(level, asked.rows(len(mdp.pairs)), simultaneous)
    asked.checked_against(*rows.reward_range)
    rewards = LoggedRewards.of(counts, asked.reward_range)
    bands = logged_bands(
        counts, (halves.training, halves.held_out), asked.question(mdp), miss, rewards
    )
    if any(each.code in doubts() and not each.accepted for each in doubted):
        bands = bands.opened()
    settings = {
        "command": "estimate",
        "gamma": None if average else gamma,
        "level": level,
        "simultaneous": bool(simultaneous),
        **asked.settings(mdp.pairs.states),
        "log": dict(log.source.settings),
    }
    subject = Subject(mdp.pairs, mdp.start, "", encoder=table.encoder)
    sampled = Sampled(rows.rows, int(counts.visits.min()))
    return Estimate(rows.warnings + doubted + bands.caveats, settings, subject, sampled, bands)


def _checked(
    log: Log, rows: CaseLog, gamma: float, level: float, timed: bool
) -> tuple[Caveat, ...]:
    """What the first chunk of rows shows of the counted model's faults. Some refuse the log."""
    roles, gamma = log.source.roles, min(gamma, CHECKED_GAMMA)
    rows = some_rows(replace(rows, parts=rows.parts[:1]), _every_row)
    rows = rows if gamma else standing_alone(rows)
    known, rows = len(rows.warnings), screened(rows, gamma, roles)
    arguments, found = Arguments(log, gamma, level), list(rows.warnings[known:])
    if Deconfounded.of(arguments.trial(rows, AtRandom(0).split(rows))).misleading:
        found.append(_confounded(rows).or_refuse(roles.accept))
    found += model_doubts(arguments.trial(rows, AtRandom(1).split(rows)), timed)
    return tuple(each.judged(roles.accept) for each in found)


def _confounded(rows: CaseLog) -> Caveat:
    names = [f"'{shorten(each.name)}'" for each in rows.raw_columns if each.role != "outcome"]
    return Caveat(
        "confounded-counts",
        "estimate only counts the rows of each state, but among those both the action and the "
        f"outcome go with {listing([*names, *['the episode'] * rows.by_unit])}, so an action would "
        "get the credit for that. Use fit or evaluate, which adjust for it.",
    )


def _every_row(chunk: Cases) -> Mask:
    return np.ones(len(chunk), np.bool_)
