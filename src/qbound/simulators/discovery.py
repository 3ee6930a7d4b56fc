"""Finding the states of a simulator that lists none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qbound.core.errors import InputError
from qbound.core.scalars import plain, quoted
from qbound.simulators.functions import FunctionSampler
from qbound.simulators.simulator import Simulator
from qbound.simulators.spelling import native

TRIES = 8  # of each pair of a new state
LAST_TRIES = 4_096  # in all, of the states found last: a slow way on may lead on for ever
LONG_CHASE = 32  # states found one from another, after which the last is not soon given up


def explored(sampler: FunctionSampler, found: Sequence[Any], rng: np.random.Generator) -> Simulator:
    """The simulator with the states `found`, and all that a few trial steps reach from them.

    The newest states are tried first, so that states without end soon pass `max_states`. The trials
    are no part of any estimate: a state that they miss joins the run when a sweep finds it.
    """
    explorer = _Explorer(sampler, rng, dict.fromkeys([*sampler.model._states, *map(native, found)]))
    newest, stalled = [*map(native, found)], LONG_CHASE
    waiting = [(newest, 0)]
    while waiting:
        states, tried = waiting.pop()
        tries = tried or 1
        if more := tried + tries < TRIES:
            waiting.append((states, tried + tries))
        reached = explorer.new_after(states, tries)
        chasing = states is newest and not more and len(waiting) > stalled
        if not reached and (chasing or not waiting):
            reached = explorer.patiently_after(newest)
            stalled *= 1 if reached else 2
        if reached:
            waiting.append((newest := reached, 0))
    return sampler.model._over(_in_order(list(explorer.known)))


@dataclass
class _Explorer:
    sampler: FunctionSampler
    rng: np.random.Generator
    known: dict[Any, None]

    def new_after(self, states: list[Any], tries: int) -> list[Any]:
        """The unknown states that `tries` steps with each action of these lead to."""
        simulator, known, new = self.sampler.model, self.known, []
        if len(known) > simulator._max_states:
            raise _too_many(simulator, states[-1])
        pairs = [(state, action) for state in states for action in simulator._actions_in(state)]
        tried, calls = (pairs, tries) if len(pairs) > LAST_TRIES else (pairs * tries, 1)
        for _ in range(calls):
            for pair, answer in zip(tried, self.sampler.answers(tried, self.rng), strict=True):
                successor, _, ended, _ = simulator._checked(pair[0], pair[1], answer)
                if not ended and successor not in known:
                    new.append(successor := native(successor))
                    known[successor] = None
        return new

    def patiently_after(self, states: list[Any]) -> list[Any]:
        """Likewise with ever more tries, until something is found."""
        tries, pairs = TRIES, len(states) * len(self.sampler.model._actions_in(states[0]))
        while tries <= min(256, LAST_TRIES // pairs):
            if new := self.new_after(states, tries):
                return new
            tries *= 2
        return []


def _too_many(simulator: Simulator, state: Any) -> InputError:
    """The refusal of a simulator whose states may have no end."""
    limit = f"max_states={simulator._max_states:,}"
    return InputError(
        f"The simulator reached more than {limit} states, such as "
        f"{quoted(state)}, so they may have no end. Cap what grows, round what is "
        "continuous and keep clocks out of the state, or give a larger max_states.",
        limit,
        "max_states",
    )


def _in_order(states: list[Any]) -> list[Any]:
    """Sorted, and in one type where they are numbers of several, as 0, True and 2.0 are."""
    if len(kinds := set(map(type, states))) > 1 and kinds <= {bool, int, float}:
        whole = all(float(state).is_integer() for state in states)
        states = list(map(int if whole else float, states))
    try:
        return sorted(states)
    except TypeError:
        return sorted(states, key=lambda state: (len(text := str(plain(state))), text))
