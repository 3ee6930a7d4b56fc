"""The checks that every verdict goes through."""

from collections.abc import Iterator, Set

from qbound.checks import (
    drift,
    dropout,
    groups,
    histories,
    in_sample,
    leakage,
    limits,
    markov,
    small_sample,
    step_lengths,
    support,
    thin_pairs,
)
from qbound.checks.check import Check, Evidence
from qbound.core.errors import Caveat
from qbound.evaluation.estimator import ALWAYS_ASSUMED, Assumption

CHECKS: tuple[Check, ...] = (  # in the order of their warnings
    histories.UNNAMED_EPISODE,
    step_lengths.UNEVEN_STEPS,
    groups.UNNAMED_ID,
    groups.TIME_CONFOUNDS,
    groups.CLUSTER_CONFOUNDS,
    in_sample.IN_SAMPLE,
    thin_pairs.ENDLESS_LOOP,
    support.UNSUPPORTED,
    small_sample.FEW_EPISODES,
    small_sample.CONSTANT_REWARD,
    thin_pairs.BIASED_ESTIMATE,
    dropout.UNEVEN_DROPOUT,
    thin_pairs.UNSEEN_TRANSITION,
    markov.NOT_MARKOV,
    groups.EPISODE_CONFOUNDS,
    support.POOR_OVERLAP,
    leakage.LEAKY_COLUMN,
    leakage.TELLING_COLUMN,
    drift.DRIFT,
    limits.LIMIT_BROKEN,
)


def run_checks(evidence: Evidence, among: Set[Assumption] | None = None) -> Iterator[Caveat]:
    """The warnings of the checks that test what was assumed, or some of that."""
    assumed = evidence.assumptions if among is None else evidence.assumptions & among
    for check in (each for each in CHECKS if each.assumption in assumed):
        yield from check.warnings(evidence)


def doubts(of_a_loss: bool = False) -> dict[str, str]:
    """The codes under which a gain proves nothing, each with why. The log's own faults lead."""
    checks = sorted(CHECKS, key=lambda check: check.assumption in ALWAYS_ASSUMED)
    blocking = (check for check in checks if check.doubts_a_loss or not of_a_loss)
    return {check.code: check.doubt for check in blocking if check.doubt}
