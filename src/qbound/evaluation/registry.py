"""The estimators that `fit` and `evaluate` choose among."""

from qbound.core.log import EncodedLog
from qbound.evaluation.doubly_robust import DoublyRobust
from qbound.evaluation.estimator import Estimator
from qbound.evaluation.plug_in.estimator import PlugIn

ESTIMATORS: tuple[Estimator, ...] = (DoublyRobust(), PlugIn())


def estimator_for(log: EncodedLog) -> Estimator:
    """The first that suits the log."""
    return next(estimator for estimator in ESTIMATORS if estimator.suits(log))
