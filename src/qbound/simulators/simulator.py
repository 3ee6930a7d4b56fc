"""A user's own function as a source of samples, and the checks on what it returns."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from qbound.core.errors import InputError, check_number, check_whole
from qbound.core.labels import Labels
from qbound.core.mdp import check_discount
from qbound.core.pairs import Pairs
from qbound.core.scalars import check_switch, quoted
from qbound.core.text import plural, shorten
from qbound.io.models.by_state import start_distribution
from qbound.io.models.names import LARGEST_REWARD, column_names, labels_of, listed

Step = Callable[[Any, Any, np.random.Generator], tuple[Any, ...]]
Actions = int | Iterable[Any] | Mapping[Any, Iterable[Any]] | Callable[[Any], Iterable[Any]]
Transition = tuple[Any, float, bool, float]  # the next state, reward, terminated and duration

FLAGS = bool, np.bool_


class Simulator:
    """A decision problem that can be sampled from any state, but whose probabilities are unknown.

    `step(state, action, rng)` returns (next_state, reward, terminated), and should draw from `rng`
    alone. If `vectorized`, it takes arrays of states and actions, and returns three arrays. A step
    that Numba compiled runs in a compiled loop. If `timed`, it returns a fourth value, how long the
    step lasted, and `gamma` and the average reward are for one unit of that time.

    `actions` is a list or a count, or a dict or a function that gives each state's own. `states` is
    a list or a count, and then `start` is as in `MDP.from_arrays`. Without `states`, `start` is one
    state or a dict of weights, and the states that it leads to are found by sampling, up to
    `max_states`. `columns` names the parts of a state that is a tuple, for tables, rules and SQL.

    Example:
        >>> def step(queue, speed, rng):
        ...     served = rng.random() < (0.8 if speed == "fast" else 0.4)
        ...     after = min(max(queue - served, 0) + (rng.random() < 0.5), 9)
        ...     return after, -queue - (speed == "fast"), False
        >>> shop = qbound.Simulator(step, start=0, actions=["slow", "fast"], gamma=0.9)
        >>> qbound.estimate(shop, steps=300).values()
    """

    def __init__(
        self,
        step: Step,
        *,
        states: int | Iterable[Any] | None = None,
        actions: Actions,
        gamma: float,
        start: Any = None,
        columns: Sequence[str] | None = None,
        vectorized: bool = False,
        timed: bool = False,
        max_states: int = 1_000_000,
    ) -> None:
        if not callable(step):
            raise InputError("step must be a function of (state, action, rng).")
        vectorized, timed = check_switch("vectorized", vectorized), check_switch("timed", timed)
        self.gamma, self.timed = check_number("gamma", gamma, 0, 1), timed
        check_discount(self.gamma, timed)
        self._columns = None if columns is None else column_names(columns)
        self._step, self._vectorized = step, vectorized
        self._max_states = check_whole("max_states", max_states, 1)
        self._offered: Any = actions if _varies(actions) else _counted(actions)
        self._discovers = states is None
        self._start = _starts(start) if self._discovers else start
        self._lay_out(_counted(self._start if self._discovers else states))

    def _over(self, states: Sequence[Any]) -> Self:
        """The same simulator, with these as the states that have been found."""
        larger = copy.copy(self)
        larger._lay_out(list(states))
        return larger

    def _lay_out(self, states: list[Any]) -> None:
        labels = labels_of("state", states, self._columns)
        self._states, self._codes = states, _numbered("state", states)
        self.pairs, self._actions = _pairs(labels, [self._actions_in(state) for state in states])
        start = self._start
        if self._discovers:  # an equal state may have been found in another spelling, as 0.0 is
            start = {states[self._codes[state]]: weight for state, weight in start.items()}
        self.start = start_distribution(labels, start, np.ones(len(labels), np.bool_))

    def _actions_in(self, state: Any) -> list[Any]:
        offered = self._offered
        if isinstance(offered, list):
            actions = offered
        else:
            actions = _counted(
                offered.get(state) if isinstance(offered, Mapping) else offered(state)
            )
        if not actions:
            raise InputError(
                f"The state {quoted(state)} has no action. Give it one or, if the episode ends "
                "there, leave it out of states and return terminated=True."
            )
        return actions

    def _checked(self, state: Any, action: Any, answer: Any) -> Transition:
        """What `step` returned for one pair, or a refusal that names the pair."""
        try:
            successor, reward, terminated, duration = answer if self.timed else (*answer, 1)
            lasts = 0 <= float(duration) < LARGEST_REWARD and not isinstance(duration, FLAGS)
            swapped = isinstance(reward, bool) and isinstance(terminated, float)
            reward, flagged = float(reward), terminated in (False, True, None)
        except (TypeError, ValueError):
            raise refusal(state, action, answer, self._form_of_answer(answer)) from None
        if swapped or not flagged:
            place = "third" if self.timed else "last"
            raise refusal(state, action, answer, f"Return True or False {place}, after the reward")
        if not lasts:
            raise refusal(state, action, answer, "The duration comes last, and must be 0 or more")
        if not abs(reward) < LARGEST_REWARD:
            raise refusal(state, action, answer, "The reward must be a finite number below 1e100")
        if not terminated and (remedy := self._fault_of(successor)):
            raise refusal(state, action, answer, remedy)
        return successor, reward, bool(terminated), float(duration)

    def _form_of_answer(self, answer: Any) -> str:
        if self.timed:
            return (
                "Return (next_state, reward, terminated, duration), with a number for each amount"
            )
        timed = isinstance(answer, tuple) and len(answer) == 4
        hint = ". If the fourth value is how long the step lasted, give timed=True" * timed
        return f"Return (next_state, reward, terminated), where the reward is a number{hint}"

    def _fault_of(self, successor: Any) -> str:
        try:
            if successor in self._codes:
                return ""
        except TypeError:
            return (
                "Its next state cannot be hashed. Return (next_state, reward, terminated), with a "
                "state that is a number, text or a tuple"
            )
        if not self._discovers:
            return "Its next state is unknown: add it to states, or return terminated=True"
        if successor is None or successor != successor:
            return "Its next state is missing: return one, or terminated=True"
        return ""

    def __repr__(self) -> str:
        states, pairs = plural(len(self._states), "state"), plural(len(self.pairs), "pair")
        size = f"starts in {states}" if self._discovers else f"{states}, {pairs}"
        return f"Simulator({size}, gamma={self.gamma:g})"


def refusal(state: Any, action: Any, answer: Any, remedy: str) -> InputError:
    """The error for what `step` returned for a pair."""
    returned = shorten(repr(answer))
    return InputError(f"For {_named(state, action)} the simulator returned {returned}. {remedy}.")


def note_pair(error: BaseException, state: Any, action: Any) -> None:
    """Say on an error of the user's own for which pair it was raised."""
    if isinstance(error, Exception):
        error.add_note(f"Raised by the simulator for {_named(state, action)}.")


def _named(state: Any, action: Any) -> str:
    return f"state {quoted(state)}, action {quoted(action)}"


def _varies(actions: Actions) -> bool:
    """Whether each state has its own actions. An Enum class is callable, and yet a list."""
    return isinstance(actions, Mapping) or (callable(actions) and not isinstance(actions, Iterable))


def _starts(start: Any) -> dict[Any, Any]:
    """Where the states are to be found from, with the weight of each."""
    if start is None:
        raise InputError("Give start, from which the states are found, or list them in states.")
    if isinstance(start, Mapping):
        return dict(start)
    try:
        return {start: 1.0}
    except TypeError:
        raise InputError(
            f"start is {shorten(repr(start))}. Without states, give one state (a number, text or "
            "a tuple), or a dict of states and weights."
        ) from None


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


def _pairs(states: Labels, offers: list[list[Any]]) -> tuple[Pairs, list[Any]]:
    """The pairs, and the user's own object for each action code."""
    codes = _numbered("action", (action for offer in offers for action in offer))
    action = np.array([codes[action] for offer in offers for action in offer])
    state = np.repeat(np.arange(len(states)), [len(offer) for offer in offers])
    return Pairs.of(states, labels_of("action", codes), state, action)[0], list(codes)
