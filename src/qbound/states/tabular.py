"""A log seen as a table: the states that an encoder makes of its cases, and their actions."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Keys, sum_by
from qbound.core.cases import Cases, Part, Selection
from qbound.core.hashing import Index, combined, hashed
from qbound.core.labels import MAX_PAIRS, MAX_STATES, Labels, check_label_count
from qbound.core.log import CaseLog
from qbound.core.pairs import Pairs
from qbound.core.parallel import run_each
from qbound.states.encoder import Encoder, Grid

DENSE_KEYS = 1 << 24  # with no more states × actions than this, a pair is found in one look-up


class Transitions(NamedTuple):
    """Consecutive rows, in a table's codes."""

    pair: Ints
    reward: Floats
    successor: Ints  # a state, END or CENSORED

    def some(self, rows: Selection) -> "Transitions":
        """Those rows."""
        return Transitions(self.pair[rows], self.reward[rows], self.successor[rows])


@dataclass(frozen=True, eq=False)
class Tabular:
    """The pairs that a log's rows have, and the way from any row to its pair. It is picklable."""

    pairs: Pairs
    visits: Floats  # each pair's rows in the whole log
    encoder: Encoder
    log: CaseLog  # without its parts
    index: Index | None  # each state's code by its hash; None where the labels are the states

    @classmethod
    def of(
        cls, log: CaseLog, encoder: Encoder | None = None, executor: Executor | None = None
    ) -> "Tabular":
        """One pass finds the states, by default those that the user gave."""
        own, light = Grid(log.state_names, log.edges), replace(log, parts=())
        encoder = encoder or own
        executor = None if log.held else executor
        if encoder == own and log.labels and set(log.labels.names) == set(own.names):
            states, index = log.labels, None
            found = run_each(partial(_labelled_pairs, light), log.parts, executor)
            key, rows = reduce(_added, found)
            state, action = np.divmod(key, len(log.actions))
        else:
            found_states = run_each(partial(_Seen.among, light, encoder), log.parts, executor)
            seen = reduce(_Seen.merged, found_states)
            states, code = Labels.of(seen.states)
            index = Index.of(seen.keys, code)
            state = index(seen.pairs["state"])
            action, rows = (seen.pairs[name].to_numpy() for name in ("action", "rows"))
        pairs, pair = Pairs.of(states, log.actions, state, action)
        return cls(pairs, sum_by(pair, rows, len(pairs)), encoder, light, index)

    def state_of(self, chunk: Cases) -> Ints:
        """Each row's state."""
        if self.index is None:
            return chunk.label
        return self.states_in(self.log.frame(chunk, names=self.encoder.names))

    def states_in(self, cases: pl.DataFrame) -> Ints:
        """The state of each of the log's cases in a frame of the encoder's columns."""
        states = self.encoder.states(cases)
        return self.pairs.states.find(states) if self.index is None else self.index(_keys(states))

    def pair_of(self, chunk: Cases) -> Ints:
        """Each row's pair."""
        state, actions = self.state_of(chunk), len(self.pairs.actions)
        if len(self.pairs) == len(self.pairs.states) * actions:  # every state has every action
            return state * np.int32(actions) + chunk.action
        if self._pair_by_key is None:
            return self.pairs.find(state, chunk.action).astype(np.int32)
        return self._pair_by_key.take(state * np.int32(actions) + chunk.action)

    def transitions(self, chunk: Cases) -> Transitions:
        """The rows, with their pairs and the states that followed."""
        successor = chunk.successor
        if self.index is not None and (known := successor >= 0).any():
            following = self.log.next_frame(chunk, known, self.encoder.names)
            successor = successor.copy()
            successor[known] = self.index(_keys(self.encoder.states(following)))
        return Transitions(self.pair_of(chunk), chunk.reward, successor)

    @cached_property
    def _pair_by_key(self) -> Ints | None:
        pairs, actions = self.pairs, len(self.pairs.actions)
        if len(pairs.states) * actions > DENSE_KEYS:
            return None
        pair = np.zeros(len(pairs.states) * actions, np.int32)
        pair[pairs.state * actions + pairs.action] = np.arange(len(pairs))
        return pair


def _labelled_pairs(log: CaseLog, part: Part) -> tuple[Ints, Floats]:
    """The distinct values of label × actions + action, and the rows of each."""
    chunk = part()
    key = chunk.label * np.int64(len(log.actions)) + chunk.action
    if len(log.labels or ()) * len(log.actions) > 4 * len(key):
        distinct, rows = np.unique(key, return_counts=True)
        return distinct, rows.astype(np.float64)
    rows = np.bincount(key)
    return np.flatnonzero(rows), rows[rows > 0].astype(np.float64)


def _added(one: tuple[Ints, Floats], other: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
    key, entry = np.unique(np.append(one[0], other[0]), return_inverse=True)
    return key, sum_by(entry, np.append(one[1], other[1]), len(key))


class _Seen(NamedTuple):
    """The distinct states and pairs of some rows."""

    keys: pl.Series  # the hash of each state
    states: pl.DataFrame
    pairs: pl.DataFrame  # the hash of the state, the code of the action, and their rows

    @classmethod
    def among(cls, log: CaseLog, encoder: Encoder, part: Part) -> "_Seen":
        """A successor is a state too, though no row may have it."""
        chunk = part()
        beyond = chunk.successor >= 0
        frames = log.frame(chunk, names=encoder.names), log.next_frame(chunk, beyond, encoder.names)
        states = [encoder.states(each) for each in frames if each.height]
        keys = [pl.Series(_keys(each)) for each in states]
        pairs = pl.DataFrame({"state": keys[0], "action": chunk.action}).with_columns(rows=1.0)
        seen = (
            cls._distinct(*each) for each in zip(keys, states, [pairs, pairs.clear()], strict=False)
        )
        return reduce(cls.merged, seen)

    def merged(self, other: "_Seen") -> "_Seen":
        return self._distinct(
            pl.concat([self.keys, other.keys]),
            pl.concat([self.states, other.states]),
            pl.concat([self.pairs, other.pairs]),
        )

    @classmethod
    def _distinct(cls, keys: pl.Series, states: pl.DataFrame, pairs: pl.DataFrame) -> "_Seen":
        first, pairs = keys.arg_unique(), pairs.group_by("state", "action").sum()
        check_label_count(len(first), MAX_STATES, "states")
        check_label_count(pairs.height, MAX_PAIRS, "state-action pairs")
        return cls(keys[first], states[first].with_columns(pl.col(pl.Enum).cast(pl.String)), pairs)


def _keys(states: pl.DataFrame) -> Keys:
    return combined([hashed(column) for column in states])
