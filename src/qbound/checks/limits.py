"""Is each limit shown to hold on the tested rows?"""

from collections.abc import Iterator

from qbound.checks.check import Check, Evidence
from qbound.evaluation.estimator import Assumption


def _limit_broken(evidence: Evidence) -> Iterator[str]:
    for tested in evidence.limits:
        (limit, size, found, holds), broken = tested, tested.broken
        if holds:
            continue
        practice = f", against {size:.4g} under current practice" if limit.size is None else ""
        remedy = "Loosen the limit" + ("." if broken else ", or log more rows.")
        yield (
            f"The limit that keeps {limit} is {'broken' if broken else 'not shown to hold'}: on "
            f"the tested rows the policy gives {found}{practice}. {remedy}"
        )


LIMIT_BROKEN = Check(
    "limit-broken",
    Assumption.WITHIN_LIMITS,
    _limit_broken,
    doubt="a limit is not shown to hold",
    doubts_a_loss=False,
)
