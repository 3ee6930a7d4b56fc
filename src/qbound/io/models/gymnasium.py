"""The model inside a Gymnasium environment that has a transition table."""

from collections.abc import Iterable, Mapping
from typing import Any

from qbound.core.errors import InputError
from qbound.io.models.checks import Parts
from qbound.io.models.table import parts_of_table, table_of


def parts_of_environment(env: Any) -> Parts:
    """See `MDP.from_gymnasium`. P[s][a] lists (probability, next state, reward, terminated)."""
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P"):
        raise InputError(
            f"{type(inner).__name__} has no transition table P, as FrozenLake, Taxi and "
            "CliffWalking have. If it can be put into any state, wrap it in qbound.Simulator."
        )
    rows = [
        (state, action, successor, probability, reward, terminated)
        for state, by_action in _entries(inner.P)
        for action, outcomes in _entries(by_action)
        for probability, successor, reward, terminated in outcomes
    ]
    first = getattr(inner, "initial_state_distrib", None)
    start = None if first is None else {s: p for s, p in enumerate(first) if p > 0}
    return parts_of_table(table_of(rows), start, None)


def _entries(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
