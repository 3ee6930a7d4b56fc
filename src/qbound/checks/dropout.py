"""Is censoring ignorable? It is suspect where recording stops more often after some actions."""

import math
from collections.abc import Iterator

import numpy as np

from qbound.checks.check import Check, Evidence
from qbound.core.arrays import centred, ratio
from qbound.core.pairs import CENSORED, END
from qbound.evaluation.estimator import Assumption

REAL = 3.5  # standard errors
FEWEST_CENSORED = 20
LEAST_VARIANCE = 2.5  # of a count, for a normal test of it


def _uneven_dropout(evidence: Evidence) -> Iterator[str]:
    """Whether, state by state, recording stops more often after one side's actions."""
    comparison = evidence.comparison
    counts, pairs = comparison.counts, comparison.counts.pairs
    lost, going_on = (
        counts.total(counts.successor == CENSORED),
        counts.total(counts.successor != END),
    )
    rate = ratio(pairs.total(lost), pairs.total(going_on))[pairs.state]
    favoured = centred(pairs.state, np.where(comparison.gain.weight > 0, 1.0, 0.0), going_on)
    excess, variance = favoured @ lost, favoured**2 @ (going_on * rate * (1 - rate))
    if variance >= LEAST_VARIANCE and abs(excess) > REAL * math.sqrt(variance):
        yield _message(float(excess))


def _uneven_given_covariates(evidence: Evidence) -> Iterator[str]:
    """The same, by the policy's ratio less its rival's, which has mean 0 for any case."""
    tested = evidence.scored.tested
    going_on = tested.rows.successor != END
    favoured = (tested.terms[0].ratio - tested.terms[evidence.scored.rival].ratio)[going_on]
    censored = (tested.rows.successor[going_on] == CENSORED).astype(np.float64)
    excess = favoured * centred(tested.rows.step[going_on], censored)
    if abs(excess.sum()) > REAL * math.sqrt(excess @ excess) and censored.sum() >= FEWEST_CENSORED:
        yield _message(float(excess.sum()))


def _message(excess: float) -> str:
    return (
        f"Episodes are cut off {'more' if excess > 0 else 'less'} often after the policy's "
        "actions than after others in the same state. The intervals assume that those went on "
        "like the rest. If dropping out is itself an outcome, log it as a termination with its "
        "reward, or give next_state."
    )


UNEVEN_DROPOUT = Check("uneven-dropout", Assumption.IGNORABLE_CENSORING, _uneven_dropout)
UNEVEN_GIVEN_COVARIATES = Check(
    "uneven-dropout", Assumption.CENSORING_BY_COVARIATES, _uneven_given_covariates
)
