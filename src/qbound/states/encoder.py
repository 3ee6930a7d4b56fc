"""From the columns of a sorted log to its states, by any encoder."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from qbound.core.arrays import Ints, Keys
from qbound.core.hashing import Index, combined, hashed
from qbound.core.labels import MAX_PAIRS, MAX_STATES, RANGE, Labels, check_label_count
from qbound.core.log import Chunk, Edges, EncodedLog, HeldPart, Part
from qbound.core.log import Encoder as Encoder
from qbound.core.pairs import Pairs
from qbound.core.parallel import run_each
from qbound.states.bins import binned, range_labels
from qbound.states.values import measurements

NO_STATE = "(none)"  # the label of the cases to which an encoder gives no state


@dataclass(frozen=True)
class Grid:
    """A state for each combination of some columns: their bins, or else their plain labels."""

    names: tuple[str, ...]
    edges: Edges = field(default_factory=dict)

    def states(self, cases: pl.DataFrame) -> pl.DataFrame:
        """The label columns of each case's state."""
        cut = (_in_bins(cases[name], edges) for name, edges in self.edges.items())
        return cases[list(self.names)].with_columns(cut)


@dataclass(frozen=True, eq=False)
class Filled:
    """Another encoder, with a state of their own for the cases to which that gives none."""

    encoder: Encoder

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return self.encoder.names

    @property
    def edges(self) -> Edges:
        """Those of them that are cut into bins."""
        return self.encoder.edges

    def states(self, cases: pl.DataFrame) -> pl.DataFrame:
        """The label columns of each case's state."""
        states = self.encoder.states(cases)
        return states.with_columns(
            column.cast(pl.String).fill_null(NO_STATE) for column in states if column.has_nulls()
        )


def encode(log: EncodedLog, encoder: Encoder, executor: Executor | None = None) -> EncodedLog:
    """The same rows and columns, in the states that `encoder` makes of their cases.

    One pass finds the states. The rows of a log that is not held are then coded as they are
    fetched, so nothing grows with their number.
    """
    reader = _StateReader(replace(log, parts=()), encoder)
    seen = reduce(_Seen.merged, run_each(reader.seen, log.parts, None if log.held else executor))
    states, state = Labels.of(seen.states.with_columns(pl.col(pl.Enum).cast(pl.String)))
    index = Index.of(seen.keys, state)
    pair_states = index(seen.pairs["state"])
    pairs, pair = Pairs.of(states, log.pairs.actions, pair_states, seen.pairs["action"].to_numpy())
    recode = partial(reader.recoded, index, Index.of(seen.pairs["key"], pair))
    parts = [HeldPart(recode(part)) if log.held else partial(recode, part) for part in log.parts]
    return replace(log, pairs=pairs, parts=tuple(parts), encoder=encoder)


class _Seen(NamedTuple):
    """The distinct states and pairs of some rows."""

    keys: pl.Series  # the hash of each state
    states: pl.DataFrame
    pairs: pl.DataFrame  # key, the hash of the state, and the code of the action

    @classmethod
    def of(cls, keys: pl.Series, states: pl.DataFrame, pairs: pl.DataFrame) -> "_Seen":
        first, first_pair = keys.arg_unique(), pairs["key"].arg_unique()
        check_label_count(len(first), MAX_STATES, "states")
        check_label_count(len(first_pair), MAX_PAIRS, "state-action pairs")
        return cls(keys[first], states[first], pairs[first_pair])

    def merged(self, other: "_Seen") -> "_Seen":
        return _Seen.of(
            pl.concat([self.keys, other.keys]),
            pl.concat([self.states, other.states]),
            pl.concat([self.pairs, other.pairs]),
        )


@dataclass(frozen=True, eq=False)
class _StateReader:
    """Applies an encoder to the chunks of a log."""

    log: EncodedLog  # without its parts, so that it is light to send to a worker
    encoder: Encoder

    def seen(self, part: Part) -> _Seen:
        """The states of a chunk's rows and of their successors."""
        chunk = part()
        states, keys = self._states(chunk)
        state, action = keys[: len(chunk.pair)], self.log.pairs.action[chunk.pair]
        pairs = pl.DataFrame({"key": _pair_keys(state, action), "state": state, "action": action})
        return _Seen.of(pl.Series(keys), states, pairs)

    def recoded(self, state_of: Index, pair_of: Index, part: Part) -> Chunk:
        """The chunk, with the codes of the new pairs and states."""
        chunk = part()
        own, following = np.split(self._states(chunk)[1], [len(chunk.pair)])
        successor = chunk.successor.copy()
        successor[successor >= 0] = state_of(following)
        pair = pair_of(_pair_keys(own, self.log.pairs.action[chunk.pair]))
        return replace(chunk, pair=pair, successor=successor, labels=self.log.label_codes(chunk))

    def _states(self, chunk: Chunk) -> tuple[pl.DataFrame, Keys]:
        """The state of each row and then of each successor, with their hashes."""
        own = self.log.cases(chunk, names=self.encoder.names or None)
        following = self.log.next_cases(chunk, chunk.successor >= 0, self.encoder.names or None)
        states = self.encoder.states(pl.concat([own, following]))
        return states, combined([hashed(column) for column in states])


def _in_bins(values: pl.Series, edges: tuple[float, ...]) -> pl.Series:
    """The bin of each measurement. A value that is already the label of a range stays."""
    if values.dtype.is_numeric():
        return binned(values, edges)
    text = values.cast(pl.String)
    is_label = (text.str.contains(RANGE) | text.is_in(range_labels(()))).fill_null(False)
    measured = measurements(text.set(is_label, None), "number")
    return text.zip_with(is_label, binned(measured, edges).cast(pl.String))


def _pair_keys(state: Keys, action: Ints) -> Keys:
    return combined([state, action.astype(np.uint64)])
