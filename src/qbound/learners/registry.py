"""The learners that `fit` knows by name."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from qbound.core.errors import InputError
from qbound.core.log import Log
from qbound.learners import auto, spibb, vi_lcb
from qbound.learners.pessimistic_q import lcb_q, vr_lcb_q
from qbound.learners.task import Learner

OwnLearner = Callable[[Log, float], Any]  # from the training log and γ to a policy in any form

LEARNERS: tuple[type[Learner], ...] = (
    auto.Auto,
    lcb_q.LCBQ,
    vr_lcb_q.VRLCBQ,
    vi_lcb.VILCB,
    spibb.SPIBB,
)


def learner_for(method: str | Learner | OwnLearner) -> Learner | OwnLearner:
    """The learner that a user's `method=` means."""
    if callable(method) and not isinstance(method, type):
        return method
    for learner in LEARNERS:
        if isinstance(method, learner):
            return method
        if method == learner.name:
            return learner()
    names = ", ".join(repr(learner.name) for learner in LEARNERS)
    raise InputError(
        f"method is {method!r}; give one of {names}, settings such as LCBQ(), or a function of "
        "the training log and gamma."
    )


def settings_of(learner: Learner | OwnLearner) -> dict[str, Any]:
    """Its name and its settings, as JSON values."""
    if callable(learner):
        return {"name": "<function>"}
    return {"name": learner.name, **asdict(learner)}
