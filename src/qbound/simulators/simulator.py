"""A user's own function as a source of samples."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from qbound.core.errors import InputError, check_number
from qbound.core.labels import Labels
from qbound.core.pairs import END, Pairs
from qbound.core.text import plural, shorten
from qbound.io.models.checks import LARGEST_REWARD
from qbound.io.models.names import labels_of, listed, start_distribution

Step = Callable[[Any, Any, np.random.Generator], tuple[Any, float, bool]]
Actions = int | Iterable[Any] | Mapping[Any, Iterable[Any]] | Callable[[Any], Iterable[Any]]


class Simulator:
    """A decision problem that can be sampled from any state, but whose probabilities are unknown.

    `step(state, action, rng)` returns (next_state, reward, terminated), and should draw from `rng`
    alone. `states` is a list or a count. So is `actions`, unless it is a dict or a function that
    gives each state's own. `start` is as in `MDP.from_arrays`.
    """

    def __init__(
        self,
        step: Step,
        *,
        states: int | Iterable[Any],
        actions: Actions,
        gamma: float,
        start: Any = None,
    ) -> None:
        if not callable(step):
            raise InputError("step must be a function of (state, action, rng).")
        self.gamma = check_number("gamma", gamma, 0, 1)
        self._step, self._states = step, _counted(states)
        labels = labels_of("state", self._states)
        self._codes = _numbered("state", self._states)
        self.pairs, self._actions = _pairs(labels, _offers(self._states, actions))
        self.start = start_distribution(labels, start, np.ones(len(labels), np.bool_))
        self._arguments = [
            (self._states[s], self._actions[a])
            for s, a in zip(self.pairs.state.tolist(), self.pairs.action.tolist(), strict=True)
        ]

    def _sample(self, pair: int, rng: np.random.Generator) -> tuple[int, float]:
        """One checked call of `step`: the successor's code and the reward."""
        try:
            answer = self._step(*self._arguments[pair], rng)
        except Exception as error:
            error.add_note(f"Raised by the simulator for {self.pairs.describe(pair)}.")
            raise
        try:
            successor, reward, terminated = answer
            swapped = isinstance(reward, bool) and isinstance(terminated, float)
            code, reward = END if terminated else self._codes[successor], float(reward)
        except KeyError:
            remedy = "Its next state is unknown: add it to states, or return terminated=True"
            raise self._refusal(pair, answer, remedy) from None
        except (TypeError, ValueError):
            remedy = "Return (next_state, reward, terminated), with one of states and a number"
            raise self._refusal(pair, answer, remedy) from None
        if terminated not in (False, True, None) or swapped:
            raise self._refusal(pair, answer, "Return True or False last, after the reward")
        if not abs(reward) < LARGEST_REWARD:
            raise self._refusal(pair, answer, "The reward must be a finite number below 1e100")
        return code, reward

    def _refusal(self, pair: int, answer: Any, remedy: str) -> InputError:
        where = self.pairs.describe(pair)
        return InputError(f"For {where} the simulator returned {shorten(repr(answer))}. {remedy}.")

    def __repr__(self) -> str:
        states, pairs = plural(len(self._states), "state"), plural(len(self.pairs), "pair")
        return f"Simulator({states}, {pairs}, gamma={self.gamma:g})"


def _counted(values: Any) -> list[Any]:
    """Labels as a list. A set has no order that lasts from run to run, so it is sorted."""
    if isinstance(values, Integral):
        return list(range(int(values)))
    if isinstance(values, set | frozenset):
        return sorted(values, key=lambda value: (len(str(value)), str(value)))
    return listed(values)


def _numbered(name: str, values: Iterable[Any]) -> dict[Any, int]:
    try:
        return {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise InputError(f"A {name} must be a number, text or a tuple, not: {error}.") from None


def _offers(states: list[Any], actions: Actions) -> list[list[Any]]:
    if isinstance(actions, Mapping):
        return [_counted(actions.get(state)) for state in states]
    if callable(actions) and not isinstance(actions, Iterable):  # an Enum class is both
        return [_counted(actions(state)) for state in states]
    return [_counted(actions)] * len(states)


def _pairs(states: Labels, offers: list[list[Any]]) -> tuple[Pairs, list[Any]]:
    """The pairs, and the user's own object for each action code."""
    counts = np.array([len(offer) for offer in offers])
    if not counts.all():
        raise InputError(
            f"The state {states.describe(int(counts.argmin()))} has no action. Give it one or, if "
            "the episode ends there, leave it out of states and return terminated=True."
        )
    codes = _numbered("action", (action for offer in offers for action in offer))
    action = np.array([codes[action] for offer in offers for action in offer])
    state = np.repeat(np.arange(len(states)), counts)
    return Pairs.of(states, labels_of("action", codes), state, action)[0], list(codes)
