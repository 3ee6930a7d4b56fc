"""Which actions may be recommended, as users give them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from qbound.core.arrays import sum_by
from qbound.io.cells import as_flags
from qbound.io.keyed import Keyed, Naming
from qbound.io.policies import respelled_rules
from qbound.policies.allowed import Allowed
from qbound.states.rules import Rules


def read_allowed(source: Any, naming: Naming) -> Allowed:
    """A table of pairs or its file, or a dict from state to its actions.

    As in a policy, the table's keys may be some of the columns, or rules, or none at all.
    """
    keyed = Keyed.open(source, naming, "allowed table", "allowed", _entries)
    named = keyed.has_action()
    marks = keyed.table.optional("allowed")
    allowed = np.ones_like(named) if marks is None else as_flags(marks)
    listed = named | allowed  # a row that allows an empty action is kept, to be refused
    pairs, pair = keyed.pairs(listed)
    encoder = keyed.encoder
    if isinstance(encoder, Rules):
        pairs, encoder = respelled_rules(pairs, encoder, naming, keyed.noun)
    return Allowed(pairs, sum_by(pair, ~allowed[listed], len(pairs)) > 0, encoder)


def _entries(choice: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(choice, Mapping):
        return choice.items() or [(None, False)]
    if isinstance(choice, Collection) and not isinstance(choice, str):
        return [(action, True) for action in choice] or [(None, False)]
    return [(choice, True)]
