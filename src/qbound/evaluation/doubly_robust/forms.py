"""Which form of the doubly robust estimate suits a log."""

from collections.abc import Sequence

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.errors import InputError
from qbound.core.pairs import CENSORED, END
from qbound.core.text import plural
from qbound.evaluation.doubly_robust.decisions import Decisions, chances_of
from qbound.evaluation.doubly_robust.scoring import Form, Scored
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.trial import Trial
from qbound.nuisance.covariates import Covariates
from qbound.nuisance.rows import Rows

MOST_INFLATION = 40  # of the variance, by the products of ratios along a path
FEWEST_PATHS = 50  # episodes, divided by that inflation
FEWEST_FOR_VARIANCE = 10  # effective rows behind Σw², which shows that inflation
MOST_UNFINISHED = 0.01  # of the episodes, at a last step before the horizon
MOST_CENSORED = 0.25  # of the episodes; without a horizon, more make the process an ongoing one
FELT_ENDING = 0.05  # the mean of γᵗ at an episode's end, from which on that end bears on its value


def forms_for(
    trial: Trial, compared: Sequence[Scored], others: Sequence[Scored], ongoing: bool
) -> dict[Scored, Form]:
    """All that a gain compares share a form. Any others may need the occupancy form."""
    forms = {each: _form(trial, each) for each in dict.fromkeys([*compared, *others])}
    if ongoing or any(forms[each] == "occupancy" for each in compared):
        return dict.fromkeys(forms, "occupancy")
    return forms


def standing_dates(rows: Rows, covariates: Covariates, estimand: Estimand) -> Sequence[int]:
    """The calendar's columns, where it is to stand still along a path.

    An ongoing path would walk off the log's dates. Whole episodes do not, and their dates may be
    what ends them, so those keep the dates that they had.
    """
    if not estimand.gamma:
        return ()
    episodes = max(int((rows.step == 0).sum()), 1)
    ending = (estimand.gamma ** rows.step[rows.successor == END]).sum() / episodes
    censored = (rows.successor == CENSORED).sum() / episodes
    return () if _whole(rows, censored, estimand) and ending >= FELT_ENDING else covariates.dates


def check_horizon(rows: Rows, horizon: int | None) -> None:
    """No regression can tell what follows the last step that any episode shows."""
    last, episodes = int(rows.step.max()), max((rows.step == 0).sum(), 1)
    cut_off = ((rows.step == last) & (rows.successor == CENSORED)).sum() / episodes
    if horizon and last < horizon - 1 and cut_off > MOST_UNFINISHED:
        raise InputError(
            f"horizon is {horizon:,}, but {cut_off:.0%} of the episodes are cut off after "
            f"{plural(last + 1, 'step')}, and none lasts longer. Give a horizon of at most "
            f"{last + 1:,}, or leave it out and give a gamma below 1.",
            "horizon",
        )


def _form(trial: Trial, policy: Scored) -> Form:
    """Paths where episodes are whole and the products of ratios stay small."""
    estimand, census, nuisances = trial.estimand, trial.census, trial.nuisances
    in_blocks = estimand.start == "first" and trial.split.unit == "block"
    if estimand.gamma == 0 and not in_blocks:
        return "one step"
    rows, episodes = nuisances.rows, max(census.tested_episodes, 1)
    whole = _whole(rows, census.tested_censored / episodes, estimand)
    if estimand.start != "first" or in_blocks or not whole:
        return "occupancy"
    chances = chances_of(policy, nuisances.models.covariates, rows.x)
    decisions = Decisions.of(chances, nuisances.practice)
    return "paths" if not chances.any() or _stable(rows, decisions, episodes) else "occupancy"


def _stable(rows: Rows, policy: Decisions, episodes: float) -> bool:
    """Whether the products w inflate the variance little, and by a sum that many rows share.

    Where episodes have no bound on their length, a few long ones may hold most of E Σw². A sample
    then seldom shows their weights, and looks steadier than it is.
    """

    def moment(power: int, floor: float) -> Floats:
        """E ρ^power at each row's case."""
        each = policy.chances**power / policy.behaviour.clip(floor) ** (power - 1)
        return np.asarray(each.sum(axis=1) + policy.kept)

    def along_paths(power: int, factor: Floats | float) -> Floats:
        return rows.product_before(rows.discount**power * factor)

    square, tested = moment(2, 0.01), episodes / max((rows.step == 0).sum(), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        second, fourth = (along_paths(k, moment(k, 0.05)).sum() for k in (2, 4))
        inflation = along_paths(2, square) @ square / (along_paths(2, 1) @ square)
        shown = tested * second**2 / fourth >= min(FEWEST_FOR_VARIANCE, episodes / 2)
    return bool(shown and inflation <= max(min(MOST_INFLATION, episodes / FEWEST_PATHS), 2))


def _whole(rows: Rows, censored: float, estimand: Estimand) -> bool:
    """Whether few episodes are `censored`, or enough reach the horizon to stand for those."""
    if censored <= MOST_CENSORED or estimand.horizon is None:
        return bool(censored <= MOST_CENSORED)
    reaching = (rows.step == estimand.horizon - 1).sum()
    return bool(4 * reaching >= (rows.successor == CENSORED).sum())
