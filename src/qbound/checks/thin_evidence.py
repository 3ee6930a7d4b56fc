"""Why an interval is wide, or a policy not what was asked for."""

from collections.abc import Iterator

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.errors import Caveat, InputError
from qbound.core.log import EncodedLog
from qbound.core.pairs import PairPolicy, Pairs
from qbound.core.text import plural
from qbound.evaluation.plug_in.comparison import Comparison
from qbound.splits.split import Split

FEW_UNITS = 10
NOTABLE = 0.01  # a chance of leaving the rows behind


def thin_evidence(comparison: Comparison, rows: EncodedLog, split: Split) -> Iterator[Caveat]:
    """What the tested rows cannot tell."""
    estimand, states = comparison.estimand, rows.pairs.states
    valuations = comparison.valuations
    endless = np.any([each.chain.endless & (each.occupancy > 0) for each in valuations], axis=0)
    if endless.any():
        yield Caveat(
            "endless-loop",
            f"From {states.describe_some(np.flatnonzero(endless))}, the tested rows show a loop "
            "with no exit. At gamma=1 its value is unknown, which widens the intervals. "
            "Use a gamma below 1, or log more episodes that pass through there.",
        )
    unvouched = max((each.unobserved_exit_mass for each in valuations), key=np.sum)
    if unvouched.sum() >= NOTABLE:
        yield Caveat(
            "endless-loop",
            f"At {states.describe_some(_by_size(unvouched))}, the tested rows show a loop with no "
            "exit, but are too few to show that it lasts. That widens the intervals. Merge similar "
            "states, or log more rows there.",
        )
    worst = max(valuations, key=lambda each: each.unsupported)
    if worst.unsupported >= NOTABLE:
        where = states.describe_some(_by_size(worst.occupancy * worst.chain.unsupported_mass))
        yield Caveat(
            "unsupported",
            f"{worst.unsupported:.0%} of the way runs through actions or states that were never "
            f"logged in the tested rows, most of all at {where}. The intervals span the worst and "
            "the best case there. Log those decisions, or narrow return_range if you can.",
        )
    if split.size < FEW_UNITS:
        yield Caveat(
            "few-episodes",
            f"The intervals rest on only {plural(split.size, split.unit)}, so they are wide. "
            "More rows in the same ones will help little.",
        )
    if split.unit == "block" and estimand.start == "first":
        yield Caveat(
            "few-episodes",
            f"With only {plural(rows.episodes, 'episode')}, the values are from their own first "
            "states, and the intervals do not allow for other ways to start.",
        )
    if np.ptp(estimand.reward_range) == 0 and not estimand.rewards_stated:
        yield Caveat(
            "constant-reward",
            f"Every logged reward is {estimand.reward_range[0]:g}, and the intervals assume that "
            "no other can occur. If one can, give reward_range.",
        )


def _by_size(chance: Floats) -> Ints:
    return np.argsort(-chance, kind="stable")[: np.count_nonzero(chance)]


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
