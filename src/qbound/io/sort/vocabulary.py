"""A log's states, actions and pairs, and the way from their hashes to their codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from qbound.core.arrays import Ints, Keys, Mask
from qbound.core.labels import Labels
from qbound.core.pairs import CENSORED, Pairs
from qbound.io.sort.hashing import looked_up
from qbound.io.sort.pieces import Plan
from qbound.io.sort.sightings import LabelSet, Types

# What other programs write for an empty cell. 'None' is absent, being a common action.
EMPTY_MARKS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", r"\N")


@dataclass(frozen=True, eq=False)
class Index:
    """The code of each hash."""

    known: Keys  # sorted
    codes: Ints

    @classmethod
    def of(cls, keys: pl.Series, codes: Ints) -> "Index":
        """The index that gives each key its code."""
        order = keys.arg_sort().to_numpy()
        return cls(keys.to_numpy()[order], codes[order].astype(np.int32))

    def __call__(self, keys: Keys | pl.Series) -> Ints:
        """The codes; CENSORED for a hash that has none."""
        hashes = keys.to_numpy(writable=True) if isinstance(keys, pl.Series) else keys
        return looked_up(hashes, self.known, self.codes, CENSORED)


@dataclass(frozen=True, eq=False)
class Codes:
    """What a task needs to code rows."""

    pair: Index
    next_state: Index
    state_of_pair: Ints
    state_count: int


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Labels as text, including next states that may turn out to follow only an episode's end."""

    pairs: Pairs
    codes: Codes
    sightings: LabelSet

    @classmethod
    def of(cls, seen: LabelSet) -> "Vocabulary":
        """Codes in reading order, so that they do not depend on the order of the rows."""
        assert seen.pairs is not None and seen.states is not None and seen.actions is not None  # noqa: PT018
        following = _as_states(seen.next_states, seen.states)
        states, state = Labels.of(pl.concat([seen.states, following]).drop("key"))
        actions, action = Labels.of(seen.actions.drop("key"))
        pairs, pair = Pairs.of(
            states,
            actions,
            Index.of(seen.states["key"], state[: seen.states.height])(seen.pairs["state"]),
            Index.of(seen.actions["key"], action)(seen.pairs["action"]),
        )
        next_state = Index.of(following["key"], state[seen.states.height :])
        state_of_pair = pairs.state.astype(np.int32)
        codes = Codes(Index.of(seen.pairs["key"], pair), next_state, state_of_pair, len(states))
        return cls(pairs, codes, seen)

    def final(self, reached: Mask, plan: Plan) -> tuple[Pairs, Ints | None]:
        """The pairs in the user's names and types, and the new state codes if any were dropped."""
        kept = reached.copy()
        kept[self.pairs.state] = True
        code = (np.cumsum(kept) - 1).astype(np.int32)
        texts = self.pairs.states.frame.filter(kept)
        states = _typed(texts, plan.state_names, self.sightings.state_types)
        actions = _typed(self.pairs.actions.frame, [plan.action_name], self.sightings.action_types)
        pairs = Pairs(states, actions, code[self.pairs.state].astype(np.int64), self.pairs.action)
        return pairs, None if kept.all() else code


def _as_states(following: pl.DataFrame | None, states: pl.DataFrame) -> pl.DataFrame:
    """Next states as the state columns spell them, without the marks for an empty cell.

    A column of whole numbers with gaps, as next states often are, leaves pandas as 1.0, 2.0.
    """
    following = states.clear() if following is None else following
    for name in states.drop("key").columns:
        own, text = states[name], pl.col(name)
        marks = set(EMPTY_MARKS) - set(own.filter(own.is_in(EMPTY_MARKS)))
        following = following.filter(~text.is_in(list(marks)))
        if own.str.contains(r"^-?\d+$").all():
            following = following.with_columns(text.str.replace(r"^(-?\d+)\.0$", "$1"))
        elif own.str.contains(r"^-?\d+\.0$").all():
            following = following.with_columns(text.str.replace(r"^(-?\d+)$", "${1}.0"))
    return following


def _typed(texts: pl.DataFrame, names: Sequence[str], types: Types) -> Labels:
    columns = zip(texts, names, zip(*types, strict=True), strict=True)
    return Labels(
        pl.DataFrame([_restored(text, set(kinds)).alias(name) for text, name, kinds in columns])
    )


def _restored(text: pl.Series, kinds: set[pl.DataType]) -> pl.Series:
    """The labels in the type that they came in, if they all did and it spells them the same."""
    if len(kinds) > 1 and not all(kind.is_integer() for kind in kinds):
        return text
    kind = kinds.pop() if len(kinds) == 1 else pl.Int64()
    if kind == pl.Boolean:
        values = text == "true"
    elif isinstance(kind, pl.Date | pl.Time) or kind == pl.Datetime(time_zone=None):
        values = text.str.strptime(kind, strict=False)  # type: ignore[arg-type]
    else:
        values = text if kind.is_temporal() else text.cast(kind, strict=False)
    return values if values.cast(pl.String).equals(text) else text
