"""Do the logged columns hold all of the past that matters? If so, nothing earlier in an episode
predicts the residual Y − Q̂(H, A).

Three things are tried, each for what it would do to the estimate. Sums are taken by the test's
groups, so an episode's rows may depend on each other.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qbound.checks.check import Evidence
from qbound.core.arrays import Floats, Ints, centred
from qbound.scores.chance import beyond_chance, standard_errors_of

LAGS = 4  # earlier actions that are tried; each more takes a share of the error rate
STEP_SHARE = 0.02  # of the residual's variance
STEP_BANDS = 8  # enough for a rise and a fall


class _Sum(NamedTuple):
    total: float
    real: bool

    @classmethod
    def of(cls, terms: Floats, group: Ints) -> "_Sum":
        return cls(float(terms.sum()), abs(standard_errors_of(terms, group)) > beyond_chance(4))


def in_residuals(evidence: Evidence) -> Iterator[str]:
    """What the past predicts of the residuals that the regressions leave."""
    tested, gamma = evidence.regressed.tested, evidence.trial.estimand.gamma
    rows, finals = tested.rows, evidence.regressed.contrast.finals
    own, rival = (tested.terms[each.policy] for each in finals)
    if gamma == 0 or not rows.follows.any():
        return
    residual = tested.residual(finals[0].policy)
    share = tested.scale * tested.share(evidence.trial.split.size)
    excess = share * own.occupancy * (own.ratio - rival.ratio)  # it has mean 0, given H
    material = evidence.material

    def before(values: Floats) -> Floats:
        return np.roll(values, 1) * rows.follows

    # What the policy's earlier actions still do, which the estimate leaves out.
    earlier, lagged = np.zeros(len(rows)), excess
    for _ in range(LAGS):
        earlier += (lagged := gamma * before(lagged))
    for effect in (
        _Sum.of(each * residual, rows.group) for each in (gamma * before(excess), earlier)
    ):
        if effect.real and abs(effect.total) >= material:
            yield _message(
                "earlier actions still predict", "Add the last actions, or what they change"
            )
            return

    # Something unlogged that lasts, and that sways both the action and the outcome.
    last = before(residual)
    lasting, swaying = _Sum.of(last * residual, rows.group), _Sum.of(last * excess, rows.group)
    if (
        lasting.real
        and swaying.real
        and abs(lasting.total * swaying.total) >= material * (last @ last)
    ):
        yield _message("the last outcome predicts the action and", "Add the last outcome")
        return

    if evidence.trial.asked.horizon:  # the step is then a part of the case
        return
    band = np.searchsorted(np.quantile(rows.step, np.arange(1, STEP_BANDS) / STEP_BANDS), rows.step)
    trend = residual - centred(band, residual) - residual.mean()
    large = trend @ trend > max(STEP_SHARE * len(rows), 4 * STEP_BANDS) * residual.var()
    if large and _Sum.of(trend * residual, rows.group).real:
        yield _message("the step still predicts", "Give a horizon, or add the step")


def _message(finding: str, remedy: str) -> str:
    return (
        f"The logged columns are not enough: {finding} what follows a decision, so the values may "
        f"be wrong. {remedy} to the features or the state."
    )
