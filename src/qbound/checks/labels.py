"""Warnings on a user's policy or `allowed`, where they do not fit the log."""

from collections.abc import Iterator

import numpy as np

from qbound.core.arrays import Ints, Mask
from qbound.core.errors import Caveat, InputError
from qbound.core.pairs import PairPolicy, Pairs
from qbound.core.text import plural


def forbidden_practice(pairs: Pairs, allowed: Mask, choice: PairPolicy) -> Iterator[Caveat]:
    """Where the policy leaves practice as it is, and practice breaks the rules."""
    states = np.flatnonzero((pairs.total(~allowed) > 0) & ~choice.decided)
    if len(states):
        yield Caveat(
            "forbidden-practice",
            f"In {plural(len(states), 'state')} the policy abstains for lack of an allowed action "
            "with evidence, and current practice takes an action that is not allowed: "
            f"{pairs.states.describe_some(states)}. Decide those by other means.",
        )


def unknown_labels(name: str, logged: Pairs, given: Pairs, states: Ints) -> Iterator[Caveat]:
    """The `states` and actions of a user's table that the log lacks. To lack all is a slip."""
    sides = (
        ("state", given.states, states, logged.states),
        ("action", given.actions, given.action, logged.actions),
    )
    for role, labels, codes, known in sides:
        found = known.find(labels.frame)[codes]
        if not len(unknown := np.unique(codes[found < 0])):
            continue
        named, spelled = labels.describe_some(unknown), known.describe_some(np.arange(len(known)))
        if (found < 0).all():
            raise InputError(
                f"No {role} of {name} is in the log: it names {named}, and the log has {spelled}. "
                "Spell them as the log does."
            )
        yield Caveat(
            "unknown-labels",
            f"The log lacks {plural(len(unknown), role)} of {name}: {named}. "
            f"If that is unexpected, check their spelling: the log has {spelled}.",
        )
