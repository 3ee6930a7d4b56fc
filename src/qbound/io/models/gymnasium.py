"""The model inside a Gymnasium environment that has a transition table, and a test of that table.

A wrapper, or `step` itself, may do what the table does not say. So a copy of the environment is
played for a while, and each of its steps is looked up.
"""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from qbound.core.errors import Caveat, InputError
from qbound.core.mdp import SparseMDP
from qbound.core.scalars import plain
from qbound.core.text import printable, shorten
from qbound.io.models.checks import Parts
from qbound.io.models.names import as_given
from qbound.io.models.table import parts_of_table, table_of
from qbound.planning.optimal import optimise

PLAYED_STEPS = 4_000  # in the environment, to check its table
LONGEST_EPISODE = 100  # of that check, so that it sees many starts
EXPLORATION = 1.0, 0.1, 0.3  # of episodes in turn: random actions seldom get as far as good ones
FALSE_ALARM = 1e-7  # the chance of refusing a true table, shared among the outcomes seen


class _Row(NamedTuple):
    state: Any
    action: Any
    successor: Any
    probability: float
    reward: float
    terminated: bool


def has_table(env: Any) -> bool:
    """Whether the environment tells its transition probabilities."""
    return hasattr(getattr(env, "unwrapped", env), "P")


def parts_of_environment(env: Any) -> Parts:
    """See `MDP.from_gymnasium`. P[s][a] lists (probability, next state, reward, terminated)."""
    inner = getattr(env, "unwrapped", env)
    if not has_table(env):
        raise InputError(
            f"{type(inner).__name__} has no transition table P, as FrozenLake, Taxi and "
            "CliffWalking have. Make a log of it with simulate, and give that to estimate or fit."
        )
    return parts_of_table(table_of(_rows(inner)), _start(inner), None)


def _rows(inner: Any) -> list[_Row]:
    try:
        rows = [
            _Row(state, action, successor, float(chance), float(reward), bool(terminated))
            for state, by_action in _entries(inner.P)
            for action, outcomes in _entries(by_action)
            for chance, successor, reward, terminated in outcomes
        ]
    except (TypeError, ValueError):
        rows = []
    if not rows:
        raise InputError(
            f"In {type(inner).__name__}, P[state][action] must list (probability, next state, "
            "reward, terminated). For arrays of probabilities and rewards, use MDP.from_arrays."
        )
    return rows


def _entries(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _start(inner: Any) -> Any:
    """`initial_state_distrib`, whose first entry is the lowest state's, which need not be 0."""
    first = getattr(inner, "initial_state_distrib", None)
    if first is None or isinstance(first, Mapping):
        return first
    states = [state for state, _ in _entries(inner.P)]
    if all(isinstance(state, Integral) for state in states):
        lowest = int(getattr(getattr(inner, "observation_space", None), "start", 0))
        states = (
            sorted(states) if len(states) == len(first) else [*range(lowest, lowest + len(first))]
        )
    if len(states) != len(first):
        raise InputError(
            f"initial_state_distrib has {len(first):,} entries, and P has {len(states):,} states. "
            "Give one probability a state."
        )
    return {state: chance for state, chance in zip(states, first, strict=True) if chance > 0}


def table_caveats(env: Any, mdp: SparseMDP) -> tuple[Caveat, ...]:
    """A warning if playing the environment contradicts the model that its table gave."""
    inner = getattr(env, "unwrapped", env)
    table: dict[tuple[Any, Any], list[_Row]] = {}
    for row in _rows(inner):
        table.setdefault((plain(row.state), plain(row.action)), []).append(row)
    try:
        trial = copy.deepcopy(env)
        getattr(trial, "unwrapped", trial).render_mode = None
        fault = _contradiction(_played(trial, mdp), table)
    except Exception as error:  # a table alone, with no working reset or step, is still a model
        fault = None if env is inner else f"it could not be played ({shorten(repr(error))})"
    if fault is None:
        return ()
    message = (
        f"The environment may not follow its table P: {printable(fault)}. The table's values would "
        "not be its own. Give the environment itself to play or fit, or its log from simulate to "
        "estimate."
    )
    return (Caveat("table-disagrees", message),)


def _played(env: Any, mdp: SparseMDP) -> Iterator[_Row | str]:
    """Seeded steps, some under the table's best policy. Text says why no more can be taken."""
    pairs, rng = mdp.pairs, np.random.default_rng(0)
    states, actions = as_given(pairs.states), as_given(pairs.actions)
    codes = {plain(state): code for code, state in enumerate(states)}
    best = np.flatnonzero(optimise(replace(mdp, gamma=0.99)).chosen)
    steps = episode = 0
    while steps < PLAYED_STEPS:
        state, episode = plain(env.reset(seed=None if episode else 0)[0]), episode + 1
        if state not in codes or mdp.start[codes[state]] == 0:
            yield f"reset gave '{shorten(str(state))}', where the table never starts"
        for _ in range(LONGEST_EPISODE):
            own, steps = pairs.offsets[codes[state] : codes[state] + 2], steps + 1
            explores = rng.random() < EXPLORATION[episode % len(EXPLORATION)]
            action = actions[pairs.action[rng.integers(*own) if explores else best[codes[state]]]]
            successor, reward, terminated, truncated, _ = env.step(action)
            yield _Row(state, plain(action), plain(successor), 1, float(reward), bool(terminated))
            if terminated or truncated:
                break
            state = plain(successor)


def _contradiction(steps: Iterable[_Row | str], table: Mapping[Any, list[_Row]]) -> str | None:
    """A step that the table rules out, or else an outcome that came far too often."""
    seen: Counter[_Row] = Counter()
    tried: Counter[tuple[Any, Any]] = Counter()
    for step in steps:
        if isinstance(step, str):
            return step
        chance = sum(row.probability for row in table[step[:2]] if _is_alike(step, row))
        if chance == 0:
            return f"{_described(step)}, which the table rules out"
        seen[step._replace(probability=min(chance, 1))] += 1
        tried[step[:2]] += 1
    for step, count in seen.items():
        tries = tried[step[:2]]
        if bdtr(tries - count, tries, 1 - step.probability) < FALSE_ALARM / len(seen):
            return (
                f"{_described(step)} in {count:,} of {tries:,} tries, where the table gives that "
                f"the chance {step.probability:.3g}"
            )
    return None


def _is_alike(step: _Row, row: _Row) -> bool:
    arrives = row.terminated or step.successor == plain(row.successor)
    pays = math.isclose(step.reward, row.reward, rel_tol=1e-6, abs_tol=1e-9)
    return arrives and pays and step.terminated == row.terminated


def _described(step: _Row) -> str:
    state, action, successor = (shorten(str(label)) for label in step[:3])
    where = "an end" if step.terminated else f"'{successor}'"
    return f"in state '{state}', action '{action}' led to {where} and paid {step.reward:g}"
