"""Following a policy through what can only be reset and stepped, so that no state is known before.

That is a Gymnasium environment, or a simulator that lists no states.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.core.progress import announce
from qbound.core.text import shorten
from qbound.io.models.names import LARGEST_REWARD, column_of
from qbound.simulators.rollout import PYTHON_ROWS, stepper
from qbound.simulators.simulator import Simulator, note_pair, refusal
from qbound.simulators.streams import derived_seed

MOST_FEATURES = 1_000

Chances = Callable[
    [Any, int, Sequence[Any]], Sequence[float]
]  # of the actions, in a state at a step


class World(Protocol):
    """Episodes, one step at a time."""

    def reset(self) -> Any:
        """The first state of a new episode."""

    def actions(self, state: Any) -> Sequence[Any]:
        """Those that a state offers."""

    def step(self, state: Any, action: Any) -> tuple[Any, float, bool, bool]:
        """The next state, the reward, terminated and truncated."""

    def recorded(self, state: Any) -> Any:
        """The state as the log keeps it, safe from later steps."""


class Decision(NamedTuple):
    """One row of a log."""

    time: int
    state: Any
    action: Any
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool
    propensity: float


def decisions(
    world: World, chances: Chances, rows: int, horizon: int, rng: np.random.Generator
) -> Iterator[Decision]:
    """`rows` of them, in episodes of at most `horizon`. The last episode is cut short."""
    state, kept, time = None, None, 0
    for row in range(rows):
        if row % PYTHON_ROWS == 0:
            announce("Simulating", row, rows)
        if time == 0:
            kept = world.recorded(state := world.reset())
        actions = world.actions(state)
        chance = chances(state, time, actions)
        running = list(accumulate(chance))
        taken = bisect_right(running, rng.random() * running[-1])
        state, reward, ended, cut = world.step(state, actions[taken])
        cut = not ended and (cut or time + 1 == horizon or row + 1 == rows)
        after = None if ended else world.recorded(state)
        yield Decision(time, kept, actions[taken], reward, after, ended, cut, chance[taken])
        kept, time = after, 0 if ended or cut else time + 1


def table_of(rows: Iterator[Decision], features: Callable[[], Sequence[str]]) -> pl.DataFrame:
    """The rows under the names that read_log looks for, with any `features` in place of states."""
    log = Decision(*zip(*rows, strict=True))
    time, ended, names = np.array(log.time), np.array(log.terminated), features()
    if names:
        states, after = dict(zip(names, np.array(log.state).T, strict=True)), {}
    else:
        going = np.flatnonzero(~ended)
        labels = column_of("state", [*log.state, *(log.next_state[i] for i in going)]).to_series()
        following = labels.clear(len(time)).scatter(going, labels[len(time) :])
        states, after = {"state": labels[: len(time)]}, {"next_state": following}
    columns = {
        "episode": np.cumsum(time == 0) - 1,
        "time": time,
        **states,
        "action": column_of("action", log.action).to_series(),
        "reward": np.array(log.reward),
        **after,
        "terminated": ended,
        "truncated": np.array(log.truncated),
        "propensity": np.array(log.propensity),
    }
    return pl.DataFrame(columns)


@dataclass
class SimulatedWorld:
    """A simulator's episodes."""

    simulator: Simulator
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._step, self._running = (
            stepper(self.simulator),
            np.cumsum(self.simulator.start).tolist(),
        )

    def reset(self) -> Any:
        """See `World`."""
        chance = self.rng.random() * self._running[-1]
        return self.simulator._states[bisect_right(self._running, chance)]

    def actions(self, state: Any) -> Sequence[Any]:
        """See `World`."""
        return self.simulator._actions_in(state)

    def step(self, state: Any, action: Any) -> tuple[Any, float, bool, bool]:
        """See `World`."""
        return *self._step(state, action, self.rng), False

    def recorded(self, state: Any) -> Any:
        """See `World`."""
        return state


@dataclass
class Environment:
    """A Gymnasium environment with discrete actions, through `reset` and `step` alone.

    An observation of whole numbers is one label. Any other becomes the `features` x0, x1, ...
    """

    env: Any
    seed: int | None  # until the first reset
    features: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        space: Any = getattr(self.env, "action_space", None)
        if not isinstance(getattr(space, "n", None), Integral) or getattr(space, "shape", None):
            raise InputError(
                f"The environment's action_space is {shorten(repr(space))}; simulate needs "
                "Discrete actions. Wrap it, as in gymnasium.wrappers.DiscretizeAction."
            )
        first = int(getattr(space, "start", 0))
        self._actions = list(range(first, first + int(space.n)))

    def reset(self) -> Any:
        """See `World`."""
        seed, self.seed = self.seed, None
        answer = self.env.reset() if seed is None else self.env.reset(seed=derived_seed(seed) >> 33)
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
            raise InputError(
                f"The environment's reset returned {shorten(repr(answer))}. Return (observation, "
                "info), as Gymnasium has it."
            )
        if seed is not None:
            self._learn_kind(answer[0])
        return answer[0]

    def actions(self, state: Any) -> Sequence[Any]:
        """See `World`."""
        return self._actions

    def step(self, state: Any, action: Any) -> tuple[Any, float, bool, bool]:
        """See `World`."""
        try:
            answer = self.env.step(action)
        except Exception as error:
            note_pair(error, state, action)
            raise
        try:
            after, reward, terminated, truncated, _ = answer
            checked = after, float(reward), bool(terminated), bool(truncated)
        except (TypeError, ValueError):
            remedy = "Return (observation, reward, terminated, truncated, info)"
            raise refusal(state, action, answer, remedy) from None
        if not abs(checked[1]) < LARGEST_REWARD:
            raise refusal(state, action, answer, "The reward must be a finite number below 1e100")
        return checked

    def recorded(self, state: Any) -> Any:
        """See `World`."""
        if not self.features:
            return label_of(state)
        if len(numbers := flattened(state)) != len(self.features):
            raise InputError(
                f"The observation {shorten(repr(state))} has {len(numbers)} numbers, and the first "
                f"had {len(self.features)}. Give every observation the same shape."
            )
        return numbers

    def _learn_kind(self, observation: Any) -> None:
        if isinstance(observation, str):
            return
        numbers = flattened(observation)
        if len(numbers) > MOST_FEATURES:
            raise InputError(
                f"An observation has {len(numbers):,} numbers, and the limit is {MOST_FEATURES:,}. "
                "Wrap the environment so that it gives a few that matter."
            )
        kind = getattr(getattr(self.env, "observation_space", None), "dtype", None)
        if (kind is not None and np.dtype(kind).kind == "f") or float in map(type, numbers):
            self.features = [f"x{i}" for i in range(len(numbers))]


def is_environment(model: Any) -> bool:
    """Whether `model` has Gymnasium's two methods."""
    return not isinstance(model, type) and all(hasattr(model, name) for name in ("reset", "step"))


def label_of(observation: Any) -> Any:
    """A discrete observation in a form that can be hashed: an array or a dict as a tuple."""
    if isinstance(observation, np.ndarray | np.generic):
        return observation.item() if observation.ndim == 0 else tuple(observation.ravel().tolist())
    if isinstance(observation, Mapping):
        return tuple(map(label_of, observation.values()))
    return (
        tuple(map(label_of, observation)) if isinstance(observation, tuple | list) else observation
    )


def flattened(observation: Any) -> list[Any]:
    """All the numbers of an observation, in order."""
    if isinstance(observation, Mapping):
        observation = tuple(observation.values())
    if isinstance(observation, tuple | list):
        return [number for part in observation for number in flattened(part)]
    return list(np.ravel(observation).tolist())
