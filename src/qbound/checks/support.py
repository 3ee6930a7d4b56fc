"""Does the log have rows for what a policy does, wherever it leads, and are those rows many?"""

from collections.abc import Iterator

import numpy as np

from qbound.checks.check import Check, Evidence
from qbound.core.arrays import Floats, Ints
from qbound.evaluation.estimator import Assumption
from qbound.scores.allowances import effective_groups

NOTABLE, POOR = 0.01, 0.05  # shares of a policy's decisions that no rows stand for
FAR, ASTRAY = 30, 0.25  # cases that it meets so many times as often as practice may have that share
FEWEST_EFFECTIVE = 10  # rows
FEW_EFFECTIVE, SLIVER = 50, 0.01  # so few are too few, where they are this share of the tested rows


def by_size(chance: Floats) -> Ints:
    """The states that have some, most first."""
    return np.argsort(-chance, kind="stable")[: np.count_nonzero(chance)]


def _unsupported(evidence: Evidence) -> Iterator[str]:
    for name, by_state in evidence.detail.unsupported(evidence.table).items():
        if (share := min(by_state.sum(), 1)) >= NOTABLE and (name == "policy" or evidence.baseline):
            yield (
                f"{share:.0%} of the {name}'s way runs through actions or cases for which the "
                f"tested rows have no evidence, most of all at {_where(evidence, by_state)}. The "
                "intervals span the worst and the best case there. Log those decisions, or narrow "
                "--return-range (return_range= in Python) if you can."
            )


def _poor_overlap(evidence: Evidence) -> Iterator[str]:
    tested, finals = evidence.regressed.tested, evidence.regressed.contrast.finals
    unsupported = evidence.detail.unsupported(evidence.table)
    for (name, by_state), final in zip(unsupported.items(), finals, strict=True):
        terms, occupancy = tested.terms[final.policy], tested.occupancy(final)
        effective, rows = effective_groups(np.abs(terms.weight)), len(tested.rows)
        few = effective < min(max(FEWEST_EFFECTIVE, min(FEW_EFFECTIVE, SLIVER * rows)), rows / 4)
        usual = tested.terms[None].occupancy
        far = occupancy[terms.occupancy > FAR * np.maximum(usual, usual.mean())].sum()
        if (share := by_state.sum()) >= POOR and evidence.gain.lower <= 0 <= evidence.gain.upper:
            yield (
                f"In {share:.0%} of its decisions the {name} does what practice all but never does "
                f"in such cases, most of all at {_where(evidence, by_state)}. The intervals span "
                "the worst and the best case there. Keep current practice in those cases, or try "
                "the action there at random and log its propensity."
            )
        elif few and terms.decisions.chances.any():
            yield (
                f"So few logged decisions are like the {name}'s that its value rests on about "
                f"{effective * tested.scale:,.0f} of the tested rows. Log more such decisions."
            )
        elif (
            tested.scorer.forms[final.policy] == "occupancy" and far >= ASTRAY * occupancy.sum() > 0
        ):
            yield (
                f"The {name} leads to cases that the log hardly has: about "
                f"{far / occupancy.sum():.0%} of its decisions are taken there, and their value is "
                "an extrapolation. Change less at a time, or log some episodes that follow it."
            )


def _where(evidence: Evidence, by_state: Floats) -> str:
    return evidence.table.pairs.states.describe_some(by_size(by_state))


UNSUPPORTED = Check("unsupported", Assumption.SUPPORT, _unsupported)
POOR_OVERLAP = Check(
    "poor-overlap",
    Assumption.OVERLAP,
    _poor_overlap,
    doubt="the log hardly shows what the policy does",
)
