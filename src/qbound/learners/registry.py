"""The learners that `fit` knows by name."""

from dataclasses import asdict
from typing import Any

from qbound.core.errors import InputError
from qbound.learners import auto, spibb, vi_lcb
from qbound.learners.pessimistic_q import lcb_q, vr_lcb_q
from qbound.learners.task import Learner

LEARNERS: tuple[type[Learner], ...] = (
    auto.Auto,
    lcb_q.LCBQ,
    vr_lcb_q.VRLCBQ,
    vi_lcb.VILCB,
    spibb.SPIBB,
)


def learner_for(method: str | Learner) -> Learner:
    """The learner that a user's `method=` means."""
    for learner in LEARNERS:
        if isinstance(method, learner):
            return method
        if method == learner.name:
            return learner()
    names = ", ".join(repr(learner.name) for learner in LEARNERS)
    raise InputError(f"method is {method!r}; give one of {names}, or settings such as LCBQ().")


def settings_of(learner: Learner) -> dict[str, Any]:
    """Its name and its settings, as JSON values."""
    return {"name": learner.name, **asdict(learner)}
