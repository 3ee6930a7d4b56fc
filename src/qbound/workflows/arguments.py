"""The keywords that `fit` and `evaluate` share, checked and then resolved against the log."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qbound.checks.screening import screened
from qbound.core.column import Edges
from qbound.core.errors import InputError, check_number, check_range, check_whole
from qbound.core.log import CaseLog, Log
from qbound.core.roles import Roles
from qbound.core.scalars import check_switch
from qbound.core.text import shorten
from qbound.evaluation.estimand import Asked
from qbound.evaluation.outcomes import Worth, without_equal_weights
from qbound.evaluation.trial import Trial
from qbound.io.keyed import Naming, same_column
from qbound.io.policies import read_start
from qbound.policies.policy import Policy
from qbound.scores.interval import Range
from qbound.splits.schedule import Stage
from qbound.splits.split import Split
from qbound.states.encoder import Filled
from qbound.states.one_step import standing_alone
from qbound.states.step import within_horizon
from qbound.states.tabular import Tabular

if TYPE_CHECKING:
    from qbound.nuisance.completion import Completion

Start = str | Mapping[Any, float] | None


@dataclass(frozen=True)
class Arguments:
    """What the user asked of a log, in the reward's own units and sign."""

    log: Log
    gamma: float
    level: float = 0.95
    reward_range: Range | None = None
    return_range: Range | None = None
    start: Start = None
    horizon: int | None = None
    confounding: float = 1.0
    anytime: bool = False

    @classmethod
    def checked(
        cls,
        log: Log,
        gamma: float | None,
        level: float = 0.95,
        reward_range: Sequence[float] | None = None,
        return_range: Sequence[float] | None = None,
        start: Start = None,
        horizon: int | None = None,
        confounding: float = 1,
        anytime: bool = False,
    ) -> "Arguments":
        """Refuses what is wrong whatever the log's rows."""
        if not isinstance(log, Log):
            raise InputError(f"log is a {type(log).__name__}; make a Log of it with read_log.")
        if gamma is None and not log.source.roles.one_step:
            raise InputError(
                "gamma is needed, since this log has episodes, times or endings. Give 0 if each "
                "decision stands alone, or else the discount of the next step, such as 0.95."
            )
        if not (isinstance(start, Mapping | None) or start in ("first", "all")):
            raise InputError(f"start is {start!r}; give 'first', 'all', or states with weights.")
        if horizon is not None and start not in (None, "first"):
            raise InputError(
                "With a horizon, values start at episodes' first rows. Leave start out."
            )
        return cls(
            log,
            check_number("gamma", 0 if gamma is None else gamma, 0, 1),
            check_number("level", level, 0, 1, "()"),
            None if reward_range is None else check_range("reward_range", reward_range),
            None if return_range is None else check_range("return_range", return_range),
            start,
            None if horizon is None else check_whole("horizon", horizon, 1),
            check_number("confounding", confounding, 1, math.inf, "[)"),
            check_switch("anytime", anytime),
        )

    @property
    def roles(self) -> Roles:
        """What was said of the log."""
        return self.log.source.roles

    def as_json(self) -> dict[str, Any]:
        """The keywords as they were given. Start states come as [label, weight] pairs."""
        start = self.start
        return {
            "log": self.log.source.settings,
            "gamma": self.gamma,
            "level": self.level,
            "reward_range": self.reward_range and list(self.reward_range),
            "return_range": self.return_range and list(self.return_range),
            "start": _listed(start) if isinstance(start, Mapping) else start,
            **({} if self.horizon is None else {"horizon": self.horizon}),
            **({} if self.confounding == 1 else {"confounding": self.confounding}),
            **({"anytime": True} if self.anytime else {}),
        }

    def rows(self, executor: Executor | None = None, edges: Edges | None = None) -> CaseLog:
        """The log's cases, if they can answer this question, with their rewards as logged."""
        rows = without_equal_weights(self.log.source.rows(executor, edges))
        if self.confounding > 1 and (self.roles.randomized or _every_propensity_logged(rows)):
            raise InputError(
                "confounding is given, but the log is randomized or every row has its logged "
                "propensity, so nothing unlogged can have swayed the actions. Leave confounding "
                "out."
            )
        if self.horizon:
            rows = within_horizon(rows, self.horizon, executor)
        _check_discount(rows, self.gamma)
        (low, high), stated = rows.reward_range, self.reward_range
        if follow_up := self.roles.follow_up:
            low, high = min(low, follow_up), min(high, follow_up)
        slack = 1e-6 * (high - low or abs(high))  # a reward may have been stored as a short float
        if stated and (low < stated[0] - slack or high > stated[1] + slack):
            raise InputError(
                f"The log's rewards run from {low:g} to {high:g}, outside reward_range "
                f"({stated[0]:g} to {stated[1]:g}). Widen the range, or correct the rewards.",
                "reward_range",
            )
        if self.gamma == 0:
            return screened(standing_alone(rows), 0, self.roles)
        rows.check_successors()
        return screened(rows, self.gamma, self.roles)

    def trial(
        self,
        rows: CaseLog,
        split: Split,
        executor: Executor | None = None,
        stages: Sequence[Stage] = (),
    ) -> Trial:
        """In which every reward is known, more is better, and each action's cost has been taken
        off. `stages` are the learner's, if it has more than the split's one."""
        worth, start = Worth.of(self.roles, rows.actions), self.start
        completion = self._completion(rows, split, stages, executor)
        stated = self.reward_range
        if completion and completion.follow_up:
            stated = completion.ends
        asked = Asked(
            self.gamma,
            self.level,
            stated and worth.of_rewards(stated),
            self.return_range and worth.of_values(self.return_range),
            read_start(start, Naming.of(rows)) if isinstance(start, Mapping) else start,  # type: ignore[arg-type]
            self.horizon,
            self.confounding,
            self.anytime,
        )
        if isinstance(start, Mapping) and not rows.state_names:
            raise InputError(_START_WITHIN_STATES)
        log = worth.applied(completion.completed() if completion else rows, executor)
        if completion:
            log = replace(log, reward_range=worth.of_rewards(completion.ends))
        return Trial(log, split, asked, self.roles, executor, completion=completion)

    def _completion(
        self, rows: CaseLog, split: Split, stages: Sequence[Stage], executor: Executor | None
    ) -> "Completion | None":
        """For a log of times to an event, or one with missing rewards."""
        if not (rows.column("event") or (self.roles.missing and rows.has_missing_rewards())):
            return None
        from qbound.nuisance.completion import Completion

        tested = [each.tested for each in stages] or [split.size]
        given = self.gamma, self.roles.follow_up, self.reward_range
        return Completion.fit(rows, split, tested, *given, executor)

    def naming(self, rows: CaseLog) -> Naming:
        """The names by which a table may be keyed. Beside features, those given as `state`."""
        named = self.roles.state
        return Naming.of(rows, [n for name in named for n in rows.features if same_column(name, n)])


_START_WITHIN_STATES = (
    "start names states, but this policy tells cases apart within a state. Leave start out, or "
    "give the policy as a table over the states."
)


def table_for(policy: Policy, trial: Trial) -> Tabular:
    """The log in states in each of which the policy acts alike: its own, if they will do."""
    log, encoder = trial.log, policy.encoder
    same_bins = policy.is_table and encoder.edges == log.edges
    known = set(log.state_names) - (set() if same_bins else set(log.edges))
    if log.state_names and set(encoder.names) <= known:
        return trial.table
    if isinstance(trial.asked.start, tuple):
        raise InputError(_START_WITHIN_STATES)
    return Tabular.of(log, Filled(encoder), trial.executor)


def _listed(start: Mapping[Any, float]) -> list[Any]:
    return [
        [[str(part) for part in state] if isinstance(state, tuple) else str(state), float(weight)]
        for state, weight in start.items()
    ]


def _check_discount(rows: CaseLog, gamma: float) -> None:
    if gamma and (event := rows.column("event")):
        raise InputError(
            f"event ('{shorten(event.name)}') is for logs of one step, but gamma is {gamma:g}. "
            "Give gamma=0: a value is then the mean time without the event.",
            "gamma=0",
        )
    if not gamma and (duration := rows.column("duration")):
        raise InputError(
            f"duration ('{shorten(duration.name)}') says how far to discount what follows a step, "
            "but at gamma=0 nothing follows. Give the discount for one unit of time, such as "
            "gamma=0.999, or leave duration out.",
            "gamma=0",
            "gamma=0.999",
        )


def _every_propensity_logged(rows: CaseLog) -> bool:
    column = rows.column("propensity")
    return bool(column and not any(np.isnan(c.columns[column.name]).any() for c in rows.chunks()))
