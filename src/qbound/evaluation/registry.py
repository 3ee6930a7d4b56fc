"""The estimators that `fit` and `evaluate` choose among."""

from qbound.core.log import EncodedLog
from qbound.evaluation.estimator import Estimator
from qbound.evaluation.plug_in.estimator import PlugIn

ESTIMATORS: tuple[Estimator, ...] = (PlugIn(),)


def estimator_for(log: EncodedLog) -> Estimator:
    """The first that suits the log."""
    return next(estimator for estimator in ESTIMATORS if estimator.suits(log))
