"""The distinct labels and pairs seen so far, each under its hash."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from qbound.core.arrays import Keys
from qbound.core.errors import InputError

MAX_STATES = 5_000_000
MAX_PAIRS = 20_000_000

Types = frozenset[tuple[pl.DataType, ...]]  # each way in which some batch typed the columns


@dataclass(frozen=True, eq=False)
class LabelSet:
    """Tables of labels have a `key`, and then the text of each column as "0", "1", and so on."""

    pairs: pl.DataFrame | None = None  # key, and the keys of its state and action
    states: pl.DataFrame | None = None
    actions: pl.DataFrame | None = None
    next_states: pl.DataFrame | None = None
    state_types: Types = frozenset()
    action_types: Types = frozenset()

    def merged(self, other: "LabelSet") -> "LabelSet":
        """What either has seen, refused as soon as it passes a limit."""
        return LabelSet(
            _union(self.pairs, other.pairs, MAX_PAIRS, "state-action pairs"),
            _union(self.states, other.states, MAX_STATES, "states"),
            _union(self.actions, other.actions, MAX_PAIRS, "actions"),
            _union(self.next_states, other.next_states, MAX_STATES, "next states"),
            self.state_types | other.state_types,
            self.action_types | other.action_types,
        )


def distinct(keys: Keys, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """The table of the labels in `columns`, whose rows have these hashes."""
    first = pl.Series(keys).arg_unique()
    texts = {str(i): values[first].cast(pl.String) for i, values in enumerate(columns)}
    return pl.DataFrame({"key": keys[first], **texts})


def _union(
    first: pl.DataFrame | None, second: pl.DataFrame | None, limit: int, noun: str
) -> pl.DataFrame | None:
    if first is None or second is None:
        both = second if first is None else first
    else:
        both = pl.concat([first, second.join(first, on="key", how="anti")], rechunk=True)
    if both is not None and both.height > limit:
        raise InputError(
            f"The log has more than {limit:,} {noun}, which is the limit. Leave ids out of the "
            "state, and cut measurements into ranges with --bins (bins= in Python)."
        )
    return both
