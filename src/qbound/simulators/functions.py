"""Sweeps from a user's step. One that takes a pair at a time is called here; others, in arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import repeat
from types import NoneType
from typing import Any

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.pairs import END
from qbound.core.parallel import TASKS_AHEAD
from qbound.io.models.names import LARGEST_REWARD
from qbound.simulators.simulator import Simulator, note_pair
from qbound.simulators.streams import generator, restart, restartable
from qbound.simulators.sweeps import Block, Each, Samples, pieces

SAMPLES_A_TASK = 8_192
UNCODED = -9  # as a successor: not among the states


@dataclass
class Draft:
    """A block while it is drawn. It ends after a sweep that finds a state, or on a failure."""

    simulator: Simulator
    pairs: Ints
    sweeps: range
    filled: int = 0  # samples
    found: dict[Any, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.size = len(self.sweeps) * len(self.pairs)  # at which it ends
        self.successor, self.reward = np.empty(self.size, np.int32), np.empty(self.size)

    def pair_at(self, place: int) -> tuple[Any, Any]:
        """The state and action of a sample, as the user gave them."""
        simulator, pair = self.simulator, self.pairs[place % len(self.pairs)]
        state, action = simulator.pairs.state[pair], simulator.pairs.action[pair]
        return simulator._states[state], simulator._actions[action]

    def extend(self, successor: Ints, reward: Floats, answer_at: Callable[[Any], Any]) -> None:
        """Add samples. Where one is uncoded or has no fit reward, `answer_at` it is looked into."""
        first, stop = self.filled, self.filled + len(reward)
        self.successor[first:stop], self.reward[first:stop] = successor, reward
        sound = len(reward) == 0 or (
            successor.min() > UNCODED
            and -LARGEST_REWARD < reward.min() <= reward.max() < LARGEST_REWARD
        )
        if not sound:
            for place in np.flatnonzero((successor == UNCODED) | ~(abs(reward) < LARGEST_REWARD)):
                if first + place >= self.size:
                    break
                self.filled = first + int(place)
                self._put(answer_at(place))
        self.filled = min(stop, self.size)

    def _put(self, answer: Any) -> None:
        place, codes, width = self.filled, self.simulator._codes, len(self.pairs)
        state, self.reward[place], ended = self.simulator._checked(*self.pair_at(place), answer)
        if not ended and state not in codes:
            self.size = (place // width + 1) * width
            self.successor[place] = self.found.setdefault(state, len(codes) + len(self.found))
        else:
            self.successor[place] = END if ended else codes[state]

    def block(self) -> Block:
        """The whole sweeps."""
        width = len(self.pairs)
        whole = self.filled // width * width
        samples = Samples(
            self.successor[:whole].reshape(-1, width), self.reward[:whole].reshape(-1, width)
        )
        return Block(samples, tuple(self.found) if whole == self.size else ())


@dataclass(frozen=True, eq=False)
class FunctionSampler:
    """Sweeps from a step in Python, each with a generator of its own."""

    model: Simulator
    common: bool = False

    def blocks(
        self, seed: int, sweeps: range, each: Each, pairs: Ints | None = None
    ) -> Iterator[Block]:
        """See `Sampler`. The sweeps before a failure are yielded before it is raised."""
        pairs = np.arange(len(self.model.pairs)) if pairs is None else pairs
        tasks = self._tasks(sweeps, len(pairs), shared=each is not map)
        for block, failure in each(partial(self._draw, seed, pairs), tasks):
            yield block
            if failure is not None:
                raise failure
            if block.found:
                return

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.common)  # a worker fills its own caches

    def answers(
        self, states: Sequence[Any], actions: Sequence[Any], rng: np.random.Generator
    ) -> list[Any]:
        """What the step returns for each of some pairs, whose states need not be known."""
        step, answers = self._plain_step, []
        for state, action in zip(states, actions, strict=True):
            try:
                answers.append(step(state, action, rng))
            except Exception as error:
                note_pair(error, state, action)
                raise
        return answers

    @property
    def _plain_step(self) -> Any:
        return self.model._step

    def _tasks(self, sweeps: range, width: int, shared: bool) -> Iterator[range]:
        most = len(sweeps) // TASKS_AHEAD if shared else len(sweeps)  # workers share even a few
        return pieces(sweeps, max(1, min(SAMPLES_A_TASK // width, most)))

    def _draw(self, seed: int, pairs: Ints, sweeps: range) -> tuple[Block, BaseException | None]:
        draft = Draft(self.model, pairs, sweeps)
        try:
            self._fill(draft, seed)
        except (Exception, KeyboardInterrupt) as failure:
            return draft.block(), failure
        return draft.block(), None

    def _fill(self, draft: Draft, seed: int) -> None:
        step, answers = self.model._step, list[Any]()
        states, actions = (labels[draft.pairs].tolist() for labels in self._arguments)
        try:
            for done, generators in enumerate(self._generators(seed, draft.sweeps), 1):
                answers.extend(map(step, states, actions, generators))
                if len(answers) < done * len(states):  # `extend` took it for the end of the pairs
                    raise RuntimeError("The simulator raised StopIteration.")
        except (Exception, KeyboardInterrupt) as error:
            note_pair(error, *draft.pair_at(len(answers)))
            raise
        finally:
            draft.extend(*_coded(answers, self.model._codes), answers.__getitem__)

    @cached_property
    def _arguments(self) -> tuple[Any, Any]:
        """The state and the action of each pair."""
        model = self.model
        states, actions = (
            np.fromiter(labels, object) for labels in (model._states, model._actions)
        )
        return states[model.pairs.state], actions[model.pairs.action]

    def _generators(self, seed: int, sweeps: range) -> Iterator[Iterator[np.random.Generator]]:
        """For each sweep, the generator of each pair in turn."""
        if not self.common:
            return (repeat(generator(seed, sweep)) for sweep in sweeps)
        rng, state = restartable(seed, sweeps.start)

        def rewinding(sweep: int) -> Iterator[np.random.Generator]:
            restart(state, np.uint64(seed), sweep)
            beginning = state.copy()
            while True:
                state[:] = beginning
                yield rng

        return map(rewinding, sweeps)


def _coded(answers: list[Any], codes: dict[Any, int]) -> tuple[Ints, Floats]:
    """The successors and rewards of answers in the usual form, at once. Others are left uncoded."""
    count = len(answers)
    try:
        states, rewards, ends = zip(*answers, strict=True)
        kinds = set(map(type, ends))
        if kinds <= {bool, np.bool_} or (
            kinds <= {bool, int, NoneType} and set(ends) <= {0, 1, None}
        ):
            successor = np.fromiter(map(codes.get, states, repeat(UNCODED)), np.int32, count)
            if any(ends):
                successor[np.fromiter(ends, np.bool_, count)] = END
            return successor, np.fromiter(rewards, np.float64, count)
    except (TypeError, ValueError):
        pass
    return np.full(count, UNCODED, np.int32), np.zeros(count)
