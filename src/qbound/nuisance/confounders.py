"""Adjusting for the time, the cluster or the episode, where a log shows that it confounds.

Each is named for another purpose: to order the rows, or to say which depend on each other. It is
adjusted for as well if rows that share it share both their actions and their rewards.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats, centred
from qbound.core.column import CASE_ROLES, Column
from qbound.core.log import CaseLog
from qbound.io.guards.excerpt import Excerpt, numbered
from qbound.nuisance.sharing import MIXED, Groups, periods
from qbound.scores.chance import FALSE_ALARMS
from qbound.splits.at_random import FEWEST_EPISODES

# Where one link is beyond chance, a faint other one is enough to bias an estimate. A needless
# adjustment costs little, so this p-value will do for it (Maldonado and Greenland, 1993).
FAINT = 0.2


def with_confounders(log: CaseLog, gamma: float) -> CaseLog:
    """The log, with its time as a covariate or `by_unit`, as far as it needs them.

    Above γ = 0 an action may move the time, and an episode's later rows are its consequences. Only
    clusters are then adjusted for.
    """
    links, time = _Links(log), None if gamma else unadjusted_time(log)
    if time:
        times, row = links.rows.cases.columns[time.name], np.arange(len(links.rows))
        if links.confound([Groups.of(each, row) for each in periods(time, times)]):
            covariate = replace(time, role="adjust" if log.column("date") else "date")
            log = replace(log, columns=(*log.columns, covariate))
    panel = log.labelled and FEWEST_EPISODES <= log.episodes < log.rows and not gamma
    if (log.clustered or panel) and not log.features:
        rows = links.rows
        cell = rows.episode if gamma else np.arange(len(rows))
        levels = [rows.unit, rows.episode] if log.clustered and panel else [rows.unit]
        if rows.mixed > MIXED and links.confound([Groups.of(each, cell) for each in levels]):
            log = replace(log, by_unit=True)
    return log


def unadjusted_time(log: CaseLog) -> Column | None:
    """The column that orders the rows, unless the regressions see it already."""
    seen = {*log.case_names, *(c.name for c in log.columns if c.role in (*CASE_ROLES, "date"))}
    time = log.column("time")
    return time if time and time.name not in seen else None


class _Links:
    """What the state leaves of the action, and what both leave of the reward."""

    def __init__(self, log: CaseLog) -> None:
        self._log = log

    @cached_property
    def rows(self) -> Excerpt:
        return Excerpt.of(self._log)

    @cached_property
    def _residual(self) -> Floats:
        cases = self.rows.cases
        pair = numbered(cases.label.astype(np.int64) * len(self._log.actions) + cases.action)
        known = ~np.isnan(cases.reward)
        reward = np.nan_to_num(cases.reward)
        residual = known * centred(pair, reward, known.astype(np.float64))
        return np.where(np.abs(residual) > 1e-9 * np.abs(reward).max(), residual, 0)  # or rounding

    def confound(self, groupings: Sequence[Groups]) -> bool:
        """Whether in some grouping one link is beyond chance, and the other at least faint."""
        state, taken = self.rows.cases.label, self.rows.taken
        surprises = [centred(state, each) for each in (taken[:1] if len(taken) == 2 else taken)]
        for groups in groupings:
            if (level := groups.p_value(self._residual)) < FAINT:
                propensity = len(surprises) * min(map(groups.p_value, surprises))
                if propensity < FAINT and min(level, propensity) < FALSE_ALARMS / len(groupings):
                    return True
        return False
