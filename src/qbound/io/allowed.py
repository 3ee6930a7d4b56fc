"""Which pairs may be recommended."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qbound.core.arrays import Mask, sum_by
from qbound.core.labels import UNKNOWN
from qbound.core.pairs import Pairs
from qbound.io.cells import as_flags
from qbound.io.keyed import Keyed, Naming


@dataclass(frozen=True, eq=False)
class Allowed:
    """A user's rules. Its labels also hold the states for which it lists no action."""

    pairs: Pairs
    banned: Mask  # for each pair: marked false

    def on(self, pairs: Pairs) -> Mask:
        """Which of other pairs are allowed.

        One that is not listed is allowed only if its state is not mentioned, or has only bans.
        """
        own = self.pairs
        only_bans = (own.total(self.banned) > 0) & (own.total(~self.banned) == 0)
        state, action = pairs.codes_in(own)
        pair = own.find(state, action)
        allowed: Mask = state == UNKNOWN
        allowed[~allowed] = only_bans[state[~allowed]]
        allowed[pair != UNKNOWN] = ~self.banned[pair[pair != UNKNOWN]]
        return allowed


def read_allowed(source: Any, naming: Naming) -> Allowed:
    """A table of pairs or its file, or a dict from state to its actions."""
    keyed = Keyed.open(source, naming, "allowed table", "allowed", _entries)
    named = keyed.has_action()
    marks = keyed.table.optional("allowed")
    allowed = np.ones_like(named) if marks is None else as_flags(marks)
    listed = named | allowed  # a row that allows an empty action is kept, to be refused
    pairs, pair = keyed.pairs(listed)
    return Allowed(pairs, sum_by(pair, ~allowed[listed], len(pairs)) > 0)


def _entries(choice: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(choice, Mapping):
        return choice.items() or [(None, False)]
    if isinstance(choice, Collection) and not isinstance(choice, str):
        return [(action, True) for action in choice] or [(None, False)]
    return [(choice, True)]
