"""Does something that rows share bear on both their actions and their outcomes?

Whatever is left of that after `nuisance.confounders` shows in two things that should each be noise:
a row's leverage, which is how much more its action counts for the gain than chance would have it,
and its residual. The gain's error is the sum of their products.
"""

from collections.abc import Iterator

import numpy as np

from qbound.checks.check import Check, Evidence, Residuals
from qbound.core.arrays import Floats, Ints, centred, ratio
from qbound.core.column import Column
from qbound.core.text import shorten
from qbound.evaluation.estimator import Assumption
from qbound.io.guards.excerpt import numbered
from qbound.nuisance.confounders import unadjusted_time
from qbound.nuisance.sharing import Groups, mean_before, periods
from qbound.scores.chance import FALSE_ALARMS, beyond_chance, standard_errors_of

DESIGN_EFFECT = 1.3  # with the variance understated so far, 95% intervals hold 91% of the time
FEWEST_GROUPS = 8  # fewer cannot show what a group shares
FEWEST_CODES = 50  # with fewer values, the regressions can give each a level of its own

_NO_TRIAL = " The actions' chances were not the same throughout, so leave out randomized too."


def _unnamed_id(evidence: Evidence) -> Iterator[str]:
    """Among the unused columns, and those that may be codes which were read as amounts."""
    columns = [each for each in evidence.trial.log.columns if _may_be_id(each)]
    for column in columns:
        found, unused = evidence.residuals, column.role == "unused"
        group = _small_groups(found.rows.cases.columns[column.name])
        if np.count_nonzero(np.bincount(group) > 1) < (FEWEST_GROUPS if unused else FEWEST_CODES):
            continue
        groups = Groups.of(group, found.unit)
        if _misleads(evidence, groups, len(columns)) and not _is_smooth(groups, found.residual):
            yield (
                f"Rows with the same '{shorten(column.name)}', a column that "
                f"{'has no role' if unused else 'the regressions cannot make use of'}, share both "
                "their action and their outcome, so they are not separate pieces of evidence. If "
                "it says whose or where each row is, name it with --cluster (cluster= in Python). "
                "If it is something else that was known beforehand, name it with --adjust, and "
                "also with --categories if its numbers are codes."
            )


def _may_be_id(column: Column) -> bool:
    coded = column.kind == "category" or (column.kind == "number" and column.whole)
    return column.role == "unused" or (coded and column.role in ("feature", "adjust"))


def _small_groups(values: Floats) -> Ints:
    """In the order of their values. Empty cells and the commonest value, which may stand for
    "none", make no group: each of their rows is by itself."""
    group = numbered(values)
    alone = np.isnan(values)
    alone |= group == np.bincount(group, ~alone).argmax()
    return np.where(alone, group.max() + np.cumsum(alone), group)


def _is_smooth(groups: Groups, residual: Floats) -> bool:
    """Whether neighbouring values are half as alike as equal ones. So they are in a measurement,
    such as another outcome, and not in an id."""
    ones = np.ones(len(residual))
    pairs = groups.products(ones)
    sums, rows = (groups.by_group(groups.by_cell(each))[pairs > 0] for each in (residual, ones))
    mean, within = sums / rows, ratio(groups.products(residual), pairs)[pairs > 0]
    return bool(2 * mean[1:] @ mean[:-1] > within.sum())


def _misleads(evidence: Evidence, groups: Groups, tests: int) -> bool:
    """Whether groups share both, by enough to shift the gain or to make it look too sure."""
    found = evidence.residuals
    leverage, residual = found.leverage, found.residual
    if any(groups.p_value(each) >= FALSE_ALARMS / tests for each in (leverage, residual)):
        return False
    if evidence.is_counted:  # a thin pair's leverage also tells how long its episodes lasted
        state, taken = evidence.trial.table.state_of(found.rows.cases), found.rows.taken
        if min(groups.p_value(centred(state, each)) for each in taken) >= FALSE_ALARMS:
            return False
    influence = leverage * residual
    shared = found.scale * groups.products(influence).sum()
    too_sure = shared > (DESIGN_EFFECT - 1) * np.square(groups.by_cell(influence)).sum()
    return bool(too_sure or abs(leverage @ groups.of_others(residual)) >= evidence.material)


def _time_confounds(evidence: Evidence) -> Iterator[str]:
    if not (time := unadjusted_time(evidence.trial.log)):
        return
    found = evidence.residuals
    ways = periods(time, found.rows.cases.columns[time.name])
    if any(_misleads(evidence, Groups.of(each, found.unit), len(ways)) for each in ways):
        yield (
            f"Both the actions and the outcomes change with '{shorten(time.name)}', so an action "
            "gets the credit for its time. If that column is a calendar, name it with --date as "
            "well (date= in Python). If it counts an episode's steps, give a horizon, or add it to "
            "the state or the features." + _NO_TRIAL * evidence.trial.roles.randomized
        )


def _cluster_confounds(evidence: Evidence) -> Iterator[str]:
    if not evidence.trial.log.clustered or evidence.randomized:
        return
    found = evidence.residuals
    level = Groups.of(found.unit, found.rows.episode).of_others(found.residual)
    if _confounds(evidence, found, level):
        yield (
            "Clusters that differ in their actions also differ in their outcomes, beyond what "
            "those actions do within a cluster, and the test could not adjust for that. Name the "
            "cluster's column with --adjust as well (adjust= in Python), or add what sets the "
            "clusters apart."
        )


def _episode_confounds(evidence: Evidence) -> Iterator[str]:
    log = evidence.trial.log
    if log.episodes == log.rows or evidence.trial.split.unit == "block" or evidence.randomized:
        return
    found = evidence.residuals
    if _confounds(evidence, found, mean_before(found.residual, found.rows.episode)):
        yield (
            "An episode's earlier outcomes predict both its next action and its next outcome, so "
            "something lasting that is not logged may get its actions the credit. Add what sets "
            "the episodes apart, or the mean of the earlier outcomes, to the features or the state."
        )


def _confounds(evidence: Evidence, found: Residuals, level: Floats) -> bool:
    """Whether a level that other rows show predicts both, by enough to shift the gain."""
    lasting, swaying = level * found.residual, level * found.leverage
    enough = beyond_chance()
    return bool(
        standard_errors_of(lasting, found.unit) > enough
        and abs(standard_errors_of(swaying, found.unit)) > enough
        and abs(lasting.sum() * swaying.sum()) >= evidence.material * (level @ level)
    )


_ANY_TEST = Assumption.INDEPENDENT_UNITS
UNNAMED_ID = Check("unnamed-id", _ANY_TEST, _unnamed_id, refuses=True)
TIME_CONFOUNDS = Check("time-confounds", _ANY_TEST, _time_confounds, refuses=True)
CLUSTER_CONFOUNDS = Check("cluster-confounds", _ANY_TEST, _cluster_confounds, refuses=True)
EPISODE_CONFOUNDS = Check(
    "episode-confounds",
    _ANY_TEST,
    _episode_confounds,
    doubt="episodes differ in a way that sways both actions and outcomes",
)
