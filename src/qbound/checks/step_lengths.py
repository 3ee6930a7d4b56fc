"""Does each action's step last as long? If not, a discount by the step favours the short ones: a
cheap repair that must soon be made again looks better than a dear one that lasts."""

from collections.abc import Iterator

import numpy as np

from qbound.checks.check import Check, Evidence
from qbound.core.arrays import centred
from qbound.core.text import shorten
from qbound.evaluation.estimator import Assumption
from qbound.io.guards.excerpt import Excerpt
from qbound.scores.chance import beyond_chance, standard_errors_of

MATERIAL = 0.1  # of the mean step


def _uneven_steps(evidence: Evidence) -> Iterator[str]:
    """The gap to the next row, against what the case leaves unexplained of the action."""
    trial, log = evidence.trial, evidence.trial.log
    said = log.column("duration") or trial.roles.even_steps
    if said or not (time := log.column("time")) or not 0 < trial.asked.gamma < 1:
        return
    rows = evidence.excerpt if evidence.is_counted else Excerpt.of(log, trial.nuisances.rows.place)
    at = np.flatnonzero(rows.follows) - 1
    gap = np.diff(rows.cases.columns[time.name])[at]
    if not len(gap) or np.ptp(gap) <= MATERIAL * gap.mean():
        return
    if evidence.is_counted:
        state = trial.table.state_of(rows.cases)[at]
        surprises = [centred(state, taken[at]) for taken in rows.taken]
    else:
        surprises = list((rows.taken - trial.nuisances.practice.chance.T[rows.actions])[:, at])
    group, longer = rows.assignment[at], gap - gap.mean()
    for action, surprise in zip(rows.actions.tolist(), surprises, strict=True):
        real = abs(standard_errors_of(surprise * longer, group)) > beyond_chance(len(surprises))
        if real and abs(surprise @ longer) > MATERIAL * gap.mean() * (surprise @ surprise):
            own = rows.cases.action[at] == action
            yield (
                f"How long a step lasts depends on the action: '{shorten(time.name)}' moves on by "
                f"{gap[own].mean():.3g} after '{shorten(log.actions.text[action])}' on average, "
                f"and by {gap[~own].mean():.3g} after the others, yet gamma would discount each "
                "alike. Name that column with --duration as well (duration= in Python), which "
                'makes gamma the discount for one unit of it, or give duration="" to count each '
                "row as one step."
            )
            return


UNEVEN_STEPS = Check("uneven-steps", Assumption.EVEN_STEPS, _uneven_steps, refuses=True)
