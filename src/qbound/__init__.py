"""Tabular reinforcement learning that says how far its answers can be trusted.

Names are imported on first use, so that ``import qbound`` and ``qbound --help`` load nothing heavy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qbound.core.errors import InputError as InputError
    from qbound.core.interval import Interval as Interval
    from qbound.core.log import Log as Log
    from qbound.core.mdp import MDP as MDP
    from qbound.core.policy import Policy as Policy

_HOMES = {
    "AveragedQ": "learners.averaged_q",
    "InputError": "core.errors",
    "Interval": "core.interval",
    "LCBQ": "learners.lcb_q",
    "Log": "core.log",
    "MDP": "core.mdp",
    "Policy": "core.policy",
    "Result": "results.result",
    "Simulator": "simulators.simulator",
    "VRLCBQ": "learners.vr_lcb_q",
    "estimate": "workflows.estimate",
    "evaluate": "workflows.evaluate",
    "fit": "workflows.fit",
    "hardness": "workflows.hardness",
    "load": "results.load",
    "read_log": "logs.read",
    "recommend": "workflows.recommend",
    "simulate": "workflows.simulate",
    "solve": "workflows.solve",
}

__all__ = [*_HOMES, "problems"]


def __getattr__(name: str) -> Any:
    if name == "problems":
        return import_module("qbound.problems")
    if name not in _HOMES:
        raise AttributeError(f"module 'qbound' has no attribute {name!r}")
    return getattr(import_module(f"qbound.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
