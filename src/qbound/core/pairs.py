"""The sparse layout that models, counts and policies share: one row a state-action pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from qbound.core.arrays import Floats, Ints, Mask, max_by, offsets_of, sum_by
from qbound.core.errors import InputError
from qbound.core.labels import UNKNOWN, Labels

END = -1  # as a successor: the episode terminated
CENSORED = -2  # as a successor: the episode went on, to a state that was not recorded


@dataclass(frozen=True, eq=False)
class Pairs:
    """Distinct state-action pairs, sorted by state and then by action. A state may have none."""

    states: Labels
    actions: Labels
    state: Ints
    action: Ints

    @classmethod
    def of(cls, states: Labels, actions: Labels, state: Ints, action: Ints) -> tuple["Pairs", Ints]:
        """The distinct pairs among coded rows, and the pair of each row."""
        keys, pair = np.unique(state.astype(np.int64) * len(actions) + action, return_inverse=True)
        return cls(states, actions, *np.divmod(keys, max(len(actions), 1))), pair

    def __len__(self) -> int:
        return len(self.state)

    @cached_property
    def offsets(self) -> Ints:
        """The pairs of state s are offsets[s]:offsets[s + 1]."""
        return offsets_of(self.state, len(self.states))

    def find(self, state: Ints, action: Ints) -> Ints:
        """The pair with each state and action code; UNKNOWN where there is none."""
        width = len(self.actions)
        keys = np.append(self.state.astype(np.int64) * width + self.action, np.iinfo(np.int64).max)
        wanted = state.astype(np.int64) * width + action
        found = np.searchsorted(keys, wanted)
        return np.where((keys[found] == wanted) & (state >= 0) & (action >= 0), found, UNKNOWN)

    def codes_in(self, other: "Pairs") -> tuple[Ints, Ints]:
        """The state and action of each pair among other labels, matched by their text."""
        frame = self.states.frame
        if set(self.states.names) == set(other.states.names):
            frame = frame.select(other.states.names)
        state, action = other.states.find(frame), other.actions.find(self.actions.frame)
        return state[self.state], action[self.action]

    def total(self, values: NDArray[Any]) -> Floats:
        """The sum of `values` over each state's pairs."""
        return sum_by(self.state, values, len(self.states))

    def largest(self, values: Floats) -> Floats:
        """The largest of `values` among each state's pairs; -inf for a state with none."""
        return max_by(self.state, values, len(self.states))

    def best(self, scores: Floats) -> Mask:
        """Marks each state's first pair with the highest score; none where all are -inf."""
        top = np.flatnonzero((scores == self.largest(scores)[self.state]) & (scores > -np.inf))
        chosen = np.zeros(len(self), np.bool_)
        chosen[top[np.diff(self.state[top], prepend=-1) > 0]] = True
        return chosen

    def subset(self, keep: Mask | Ints) -> "Pairs":
        """Some of the pairs, with the same labels."""
        return Pairs(self.states, self.actions, self.state[keep], self.action[keep])

    def table(self, **columns: Any) -> pl.DataFrame:
        """The state column(s), `action`, and the given values of each pair."""
        labels = (
            self.states.columns(self.state, "state"),
            self.actions.columns(self.action, "action"),
        )
        for name in sorted({"action", *columns}.intersection(labels[0].columns)):
            raise InputError(
                f"The state column '{name}' has the name of a column in qbound's own tables. "
                "Rename it."
            )
        return labels[0].hstack(labels[1]).hstack(pl.DataFrame(columns, nan_to_null=True))

    def describe(self, pair: int) -> str:
        """One pair as it appears in a message."""
        state, action = int(self.state[pair]), int(self.action[pair])
        return f"state {self.states.describe(state)}, action {self.actions.describe(action)}"


@dataclass(frozen=True, eq=False)
class PairPolicy:
    """A policy laid over the pairs of a log or a model."""

    probability: Floats  # for each pair
    elsewhere: Floats  # for each state, the chance of an action that is not among its pairs
    decided: Mask  # for each state; false where the policy abstains
