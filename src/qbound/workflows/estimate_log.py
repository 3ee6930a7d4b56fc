"""`estimate` on a log: the values of the model that its rows make."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qbound.core.arrays import Ints
from qbound.core.cases import Cases
from qbound.core.errors import InputError, check_number
from qbound.core.hashing import GOLDEN, mixed
from qbound.core.log import Log
from qbound.nuisance.counting import count
from qbound.qstar.bands import miss_rate
from qbound.qstar.logged import LoggedRewards, logged_bands
from qbound.results.estimate import Estimate, Sampled, Subject
from qbound.splits.split import TRAINING, Split, Unit
from qbound.states.tabular import Tabular
from qbound.workflows.asking import Asked

ONLY_IN_FIT = (  # to ignore one would mislead
    *("features", "adjust", "date", "cluster"),
    *("weight", "event", "duration", "costs", "minimize"),
)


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
    return Estimate(rows.warnings + bands.caveats, settings, subject, sampled, bands)
