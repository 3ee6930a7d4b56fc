"""Sweeps from a step that is vectorised, or that Numba compiled. Both answer in arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted
from numba.typed import List
from numpy.typing import NDArray

from qbound.core.arrays import Ints, Keys
from qbound.core.compiled import kernel
from qbound.core.pairs import END
from qbound.core.parallel import TASKS_AHEAD
from qbound.simulators.functions import UNCODED, Draft, FunctionSampler
from qbound.simulators.simulator import Simulator, note_pair, refusal
from qbound.simulators.streams import generator, restart, restartable
from qbound.simulators.sweeps import BATCHES, pieces

SAMPLES_A_CALL = 1 << 14  # of a vectorised step, so that its temporaries stay in the cache
SAMPLES_AN_ARRAY_TASK = 1 << 18
MOST_COMMON_SAMPLES = 1 << 22  # that are drawn at once under common random numbers

Answers = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # next states, rewards, terminated


def sampler_of(simulator: Simulator, common: bool = False) -> FunctionSampler:
    """The fastest way to call the simulator's step."""
    if simulator._vectorized:
        return VectorSampler(simulator, common)
    return (CompiledSampler if is_jitted(simulator._step) else FunctionSampler)(simulator, common)


@dataclass(frozen=True, eq=False)
class ArraySampler(FunctionSampler):
    """What the two share: labels as arrays, and answers in arrays as codes."""

    @cached_property
    def _labels(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return array_of(self.model._states), array_of(self.model._actions)

    @cached_property
    def _grid(self) -> tuple[Ints, Ints, Ints] | None:
        """For whole numbers, or tuples of them, that lie close: a box, and each cell's code."""
        states = self._labels[0]
        if states.dtype.kind != "i":
            return None
        points = states.reshape(len(states), -1)
        low, sides = points.min(axis=0), np.ptp(points.astype(np.float64), axis=0) + 1
        if sides.prod() > 16 * len(states) + (1 << 20):
            return None
        shape = sides.astype(np.int64)
        codes = np.full(shape.prod(), UNCODED, np.int32)
        codes[np.ravel_multi_index((points - low).T, shape)] = np.arange(len(states))
        return low, shape, codes

    def _extend(self, draft: Draft, answers: Answers) -> None:
        states, rewards, ends = answers
        successor = self._codes_of(states)
        if ends.any():
            successor[ends == 1] = END
            successor[(ends != 0) & (ends != 1)] = UNCODED
        if rewards.dtype.kind == "b" and ends.dtype.kind == "f":  # the two are swapped
            successor[:] = UNCODED
        draft.extend(successor, rewards.astype(np.float64, copy=False), lambda i: _row(answers, i))

    def _codes_of(self, states: NDArray[Any]) -> Ints:
        grid, codes = self._grid, self.model._codes
        if grid and states.dtype.kind == "i" and states.shape[1:] == self._labels[0].shape[1:]:
            return _look_up(*grid, states.reshape(len(states), len(grid[0])))
        if states.dtype == object:
            distinct, place = states, np.arange(len(states))
        else:
            distinct, place = np.unique(
                states, axis=0 if states.ndim > 1 else None, return_inverse=True
            )
        try:
            return np.array([codes.get(s, UNCODED) for s in _objects(distinct)], np.int32)[place]
        except TypeError:
            return np.full(len(states), UNCODED, np.int32)


@dataclass(frozen=True, eq=False)
class VectorSampler(ArraySampler):
    """Sweeps from a step that takes arrays.

    One call serves several sweeps. Which those are depends on the sweeps' numbers alone, and a call
    that is needed only in part is made whole, so that a run may stop anywhere.
    """

    def answers(
        self, states: Sequence[Any], actions: Sequence[Any], rng: np.random.Generator
    ) -> list[Any]:
        """See `FunctionSampler`."""
        successors, rewards, ends = self._call(array_of(states), array_of(actions), rng)
        return list(zip(_objects(successors), rewards.tolist(), ends.tolist(), strict=True))

    def _tasks(self, sweeps: range, width: int, shared: bool) -> Iterator[range]:
        first, most = sweeps.start, 0 if shared else SAMPLES_AN_ARRAY_TASK // width
        for span in self._spans(sweeps, width):
            if span.stop - first >= most or span.stop >= sweeps.stop:
                yield range(first, min(span.stop, sweeps.stop))
                first = span.stop

    def _spans(self, sweeps: range, width: int) -> Iterator[range]:
        """The sweeps that are drawn together. They grow, so that a short run wastes little."""
        sweep = sweeps.start
        while sweep < sweeps.stop:
            if self.common:
                most = min(sweep, MOST_COMMON_SAMPLES // width) // BATCHES
                size = BATCHES << max(0, most.bit_length() - 1)
            else:
                most = _round_down(SAMPLES_A_CALL // width, (1, 2, 5))
                size = min(most, _round_down(sweep, (1,)))
            first = sweep - sweep % size
            yield range(first, sweep := first + size)

    def _fill(self, draft: Draft, seed: int) -> None:
        pairs, sweeps, width = self.model.pairs, draft.sweeps, len(draft.pairs)
        states = self._labels[0][pairs.state[draft.pairs]]
        actions = self._labels[1][pairs.action[draft.pairs]]
        draw = self._in_common if self.common else self._apart
        for span in self._spans(sweeps, width):
            begin, end = (
                max(0, sweep - span.start) * width for sweep in (sweeps.start, sweeps.stop)
            )
            successors, rewards, ends = draw(states, actions, seed, span)
            self._extend(draft, (successors[begin:end], rewards[begin:end], ends[begin:end]))
            if draft.found:
                return

    def _apart(self, states: Any, actions: Any, seed: int, span: range) -> Answers:
        states, actions = (np.tile(x.T, len(span)).T for x in (states, actions))
        return self._call(states, actions, generator(seed, span.start))

    def _in_common(self, states: Any, actions: Any, seed: int, span: range) -> Answers:
        """A call for each pair and each batch of sweeps, from the same generator for every pair.

        Two pairs may use its numbers at different rates, but then mix only sweeps of one batch.
        """
        length, calls = len(span) // BATCHES, []
        for sweep in span[:BATCHES]:
            rng, state = restartable(seed, sweep, length)
            beginning = state.copy()
            for j in range(len(states)):
                state[:] = beginning
                own = [labels[j : j + 1].repeat(length, axis=0) for labels in (states, actions)]
                calls.append([part.copy() for part in self._call(own[0], own[1], rng)])
        stacked = (np.stack(part, axis=1) for part in zip(*calls, strict=True))
        successors, rewards, ends = (part.reshape(-1, *part.shape[2:]) for part in stacked)
        return successors, rewards, ends

    def _call(self, states: Any, actions: Any, rng: np.random.Generator) -> Answers:
        """One call, whose answer has the right shape. A single reward or flag serves for all."""
        count, first = len(states), (_objects(states[:1])[0], _objects(actions[:1])[0])
        try:
            answer: Any = self.model._step(states, actions, rng)
        except Exception as error:
            error.add_note(f"Raised by the simulator for arrays of {count:,} states and actions.")
            raise
        try:
            successors, rewards, ends = map(np.asarray, answer)
            rewards, ends = (np.full(count, x) if x.ndim == 0 else x for x in (rewards, ends))
            successors = np.full(count, successors) if successors.ndim == 0 else successors
            numeric = rewards.dtype.kind in "biuf" and ends.dtype.kind in "biuf"
            if numeric and (len(successors),) == rewards.shape == ends.shape == (count,):
                return successors, rewards, ends
            answer = [f"{part.dtype}{list(part.shape)}" for part in map(np.asarray, answer)]
        except (TypeError, ValueError):
            pass
        remedy = (
            f"That pair was the first of {count:,} in the call. Return three arrays with a row for "
            "each: the next states, the rewards, and terminated"
        )
        raise refusal(*first, answer, remedy)


@dataclass(frozen=True, eq=False)
class CompiledSampler(ArraySampler):
    """Sweeps from a compiled step, in a loop that is compiled around it."""

    @property
    def _plain_step(self) -> Any:
        """A call from Python is faster uncompiled, as Numba is slow to take a generator."""
        return self.model._step.py_func  # type: ignore[attr-defined]

    def _tasks(self, sweeps: range, width: int, shared: bool) -> Iterator[range]:
        most = len(sweeps) // TASKS_AHEAD if shared else len(sweeps)
        return pieces(sweeps, max(1, min(SAMPLES_AN_ARRAY_TASK // width, most)))

    @cached_property
    def _typed_labels(self) -> list[Any]:
        """The states and the actions: numbers in an array, and others in a list of Numba's."""
        given = self.model._states, self.model._actions
        return [
            array if array.ndim == 1 and array.dtype.kind in "bif" else List(labels)
            for array, labels in zip(self._labels, given, strict=True)
        ]

    @cached_property
    def _types(self) -> tuple[np.dtype[Any] | None, np.dtype[Any], np.dtype[Any]] | None:
        """Those of a trial answer, if a loop can be compiled. None stands for any state's."""
        model, known = self.model, self._labels[0]
        state, action = model._states[0], model._actions[model.pairs.action[0]]
        try:
            answer = model._step(state, action, generator(0))
        except Exception as error:
            note_pair(error, state, action)
            raise
        successor = model._checked(state, action, answer)[0]
        numeric = known.dtype.kind in "bif"
        kind = np.asarray(known if successor is None else successor).dtype if numeric else None
        types = kind, np.asarray(answer[1]).dtype, np.asarray(answer[2]).dtype
        try:
            self._sweep(np.arange(0), 0, range(0), types, np.zeros(1, np.int64))
        except (NumbaError, TypeError, ValueError, AssertionError):  # labels that it cannot list
            return None
        return types

    def _fill(self, draft: Draft, seed: int) -> None:
        if self._types is None:
            super()._fill(draft, seed)
            return
        place = np.zeros(1, np.int64)
        answers, failure = self._sweep(draft.pairs, seed, draft.sweeps, self._types, place)
        self._extend(draft, answers)
        if failure is not None:
            note_pair(failure, *draft.pair_at(int(place[0])))
            raise failure

    def _sweep(
        self, pairs: Ints, seed: int, sweeps: range, types: Any, place: Ints
    ) -> tuple[Answers, Exception | None]:
        """The answers until the step raised, if it did."""
        model, size, failure = self.model, len(pairs) * len(sweeps), None
        states, actions = self._typed_labels
        if types[0] is None:
            successors = List(model._states[:1] * (size + 1))
        else:
            successors = np.zeros((size, *self._labels[0].shape[1:]), types[0])
        out = successors, np.empty(size, types[1]), np.empty(size, types[2])
        arguments = states, model.pairs.state[pairs], actions, model.pairs.action[pairs]
        stream = *restartable(seed), np.uint64(seed), self.common
        try:
            _loop(model._step, arguments, stream, sweeps.start, len(sweeps), out, place)
        except Exception as error:
            if size == 0:
                raise
            size, failure = int(place[0]), error
        successors = successors if types[0] is not None else np.fromiter(successors, object)
        return (successors[:size], out[1][:size], out[2][:size]), failure


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _loop(
    step: Any,
    arguments: tuple[Any, Ints, Any, Ints],
    stream: tuple[np.random.Generator, Keys, np.uint64, bool],
    first: int,
    count: int,
    out: Answers,
    place: Ints,
) -> None:
    """Compiled anew for each step, so it is not kept on disk. `place` tells where it raised."""
    (states, state, actions, action), (rng, words, seed, common) = arguments, stream
    (successors, rewards, ends), at = out, 0
    for sweep in range(first, first + count):
        restart(words, seed, sweep)
        a, b, c = words[0], words[1], words[2]
        for j in range(len(state)):
            if common:
                words[0], words[1], words[2], words[3], words[4] = a, b, c, 1, 0
            place[0] = at
            successor, rewards[at], ends[at] = step(states[state[j]], actions[action[j]], rng)
            if not ends[at]:
                successors[at] = successor
            at += 1


@kernel
def _look_up(low: Ints, shape: Ints, codes: Ints, points: Ints) -> Ints:
    out = np.empty(len(points), np.int32)
    for i in range(len(points)):
        cell, inside = 0, True
        for axis in range(len(shape)):
            offset = points[i, axis] - low[axis]
            cell, inside = cell * shape[axis] + offset, inside & (0 <= offset < shape[axis])
        out[i] = codes[np.uint64(cell)] if inside else UNCODED
    return out


def array_of(labels: Sequence[Any]) -> NDArray[Any]:
    """Numbers or text as such, tuples of numbers as rows, and anything else as objects."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, tuple) for kind in kinds) and len(set(map(len, labels))) == 1:
        parts = {type(part) for label in labels for part in label}
        if all(map(_is_number, parts)):
            return np.array(labels)
    elif all(map(_is_number, kinds)) or kinds <= {str, np.str_}:
        return np.array(labels)
    return np.fromiter(labels, object)


def _is_number(kind: type) -> bool:
    return kind in (bool, int, float) or issubclass(kind, np.number | np.bool_)


def _objects(labels: NDArray[Any]) -> list[Any]:
    """The inverse of `array_of`."""
    objects: list[Any] = labels.tolist()
    return list(map(tuple, objects)) if labels.ndim > 1 else objects


def _row(answers: Answers, place: int) -> tuple[Any, ...]:
    return tuple(_objects(part[place : place + 1])[0] for part in answers)


def _round_down(number: int, leads: tuple[int, ...]) -> int:
    """The largest of `leads` times a power of ten that is at most `number`; 1 at least."""
    power: int = 10 ** (len(str(number)) - 1)
    return max([1, *(lead * power for lead in leads if lead * power <= number)])
