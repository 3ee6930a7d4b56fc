"""Which actions may be recommended for which cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from qbound.core.arrays import Ints, Mask
from qbound.core.labels import UNKNOWN, Labels
from qbound.core.pairs import Pairs
from qbound.states.encoder import Encoder
from qbound.states.values import label_codes, state_codes


@dataclass(frozen=True, eq=False)
class Allowed:
    """A user's table. Its labels also hold the states for which it lists no action.

    An action that is not listed is allowed only if its state is not mentioned, or has only bans.
    """

    pairs: Pairs
    banned: Mask  # for each pair: marked false
    encoder: Encoder  # from a case to one of the table's states

    @property
    def names(self) -> Sequence[str]:
        """The columns on which it depends; none for a table of actions alone."""
        return self.encoder.names

    def states_of(self, cases: pl.DataFrame) -> Ints:
        """The table's state for each case; UNKNOWN where it mentions none."""
        return state_codes(self.pairs.states, self.encoder.states(cases))

    def mask(self, cases: pl.DataFrame, actions: Labels) -> Mask:
        """Cases × actions: whether each is allowed."""
        listed = label_codes(actions.frame.to_series(), self.pairs.actions.text)
        state, row = np.unique(self.states_of(cases), return_inverse=True)
        grid = self._permits(np.repeat(state, len(actions)), np.tile(listed, len(state)))
        return grid.reshape(len(state), len(actions))[row]

    def on(self, pairs: Pairs) -> Mask:
        """Which of a log's pairs are allowed. Its states must have the columns `names`."""
        listed = label_codes(pairs.actions.frame.to_series(), self.pairs.actions.text)
        return self._permits(self.states_of(pairs.states.frame)[pairs.state], listed[pairs.action])

    def _permits(self, state: Ints, action: Ints) -> Mask:
        own = self.pairs
        only_bans = (own.total(self.banned) > 0) & (own.total(~self.banned) == 0)
        pair = own.find(state, action)
        allowed: Mask = np.append(only_bans, True)[state]
        allowed[pair != UNKNOWN] = ~self.banned[pair[pair != UNKNOWN]]
        return allowed
