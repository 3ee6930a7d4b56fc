"""From a policy and today's cases to the action for each."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError, check_number, check_whole
from qbound.core.labels import Labels
from qbound.core.pairs import Pairs
from qbound.core.text import listing, printable, shorten
from qbound.io.as_logged import read_as
from qbound.io.cases import Cases
from qbound.io.formats.table import simplified
from qbound.io.keyed import Naming
from qbound.io.policies import described, read_table_policy
from qbound.io.tables import SmallTable, read_table
from qbound.policies.advice import ADDED, PROPENSITY, advise
from qbound.policies.policy import Policy, proposing
from qbound.results.load import policy_in
from qbound.states.proposals import PolicyFunction, Proposals, ProposedIn, proposed_by, title_of
from qbound.states.values import empty_cells

LOGGER = logging.getLogger("qbound")


def recommend(
    policy: Any,
    states: Any,
    *,
    state: str | Sequence[str] | None = None,
    encoding: str = "utf-8",
    seed: int | None = None,
    explore: float | None = None,
) -> pl.DataFrame:
    """The rows of `states`, in order, with the columns `recommended` and `recommended_status`.

    The status is "decided"; "likeliest" where the policy mixes several actions; or "drawn" where
    the action was drawn at random. With any other, `recommended` is null: "abstains" (keep current
    practice), "unseen" (the policy does not know the state or a category) or "missing" (a table's
    state column is empty). The logger `qbound` says, at the level INFO, how many cases lie outside
    what the log covered.

    Args:
        policy: A result or its folder, a `Policy`, a policy's table or its file, a dict, or a
            function of a Polars frame of cases.
        states: A frame or file with the columns that the policy reads, and any others. A binned
            column holds the raw measurement.
        state: The state columns of `states`, in the policy's order, where their names differ.
        encoding: That of a text file of `states`.
        seed: With one, a policy that mixes draws its action. It fixes every draw.
        explore: How often to advise an action drawn evenly from those that are allowed and were
            logged in the state. It adds the column `propensity`, the chance of the advised action.

    Example:
        >>> qbound.recommend("run", "today.csv", explore=0.1, seed=7)
    """
    advice = Advice.of(policy, states, state, encoding, seed, explore)
    if LOGGER.isEnabledFor(logging.INFO) and (remark := advice.outside()):
        LOGGER.info(remark)
    return advice.table


@dataclass(frozen=True, eq=False)
class Advice:
    """What `recommend` returns, beside the policy and the cases that it came from."""

    policy: Policy
    cases: Cases
    table: pl.DataFrame

    @classmethod
    def of(
        cls,
        source: Any,
        states: Any,
        state: str | Sequence[str] | None,
        encoding: str,
        seed: int | None,
        explore: float | None,
    ) -> "Advice":
        """From the arguments of `recommend`."""
        seed = None if seed is None else check_whole("seed", seed, 0)
        explore = None if explore is None else check_number("explore", explore, 0, 1)
        names = [state] if isinstance(state, str) else list(state or ())
        policy, cases = _opened(source, states, names, encoding)
        _check_room(cases.table, explore is not None)
        read = _columns_read(policy, cases, exploring=bool(explore))
        cases.check_no_total(read)
        return cls(policy, cases, cases.table.frame().hstack(advise(policy, read, seed, explore)))

    def outside(self) -> str | None:
        """A remark on the cases that lie outside what the policy's log covered.

        None if that is not known, or if the log had only labels: the statuses then say it all.
        """
        if self.policy.coverage is None or not self.policy.coverage.extents:
            return None
        strays, unread = {}, []
        for extent in self.policy.coverage.extents:
            name = extent.column.name
            try:  # a column that the policy does not read may be absent, or hold anything
                if cells := self.cases.optional(name):
                    strays[name] = extent.outside(read_as(cells, extent.column))
            except InputError:
                unread.append(shorten(name))
        unseen = (self.table[ADDED[1]] == "unseen").to_numpy()
        count = int(np.any([unseen, *strays.values()], axis=0).sum())
        counts = sorted(((int(each.sum()), name) for name, each in strays.items()), reverse=True)
        by_column = listing([f"{n:,} in {shorten(name)}" for n, name in counts if n])
        return (
            f"{count:,} of {self.table.height:,} cases {'lies' if count == 1 else 'lie'} outside "
            f"what the log covered{f' ({by_column})' if by_column else ''}."
        ) + (f" Not checked, having cells unlike the log's: {listing(unread)}." if unread else "")


def standalone_policy(source: Any, names: Sequence[str] = (), rules: bool = True) -> Policy:
    """A policy with no log beside it. A table's state columns are those before its `action`."""
    source = policy_in(source)
    if isinstance(source, Policy):
        return source
    if callable(source):
        return proposing(Proposals(source, title_of(source), (), Labels.numbered("action", 0)))
    if not isinstance(source, Mapping):
        header = read_table(source, expected=["action"]).columns
        if "action" not in map(simplified, header):
            raise InputError(
                f"{printable(described(source) or '')} has no column 'action'. A policy is a "
                "result, its folder, or a table of states or rules with a column action."
            )
        names = list(takewhile(lambda name: simplified(name) != "action", header))
    nothing = Labels.numbered("", 0)
    no_pairs = Pairs(nothing, nothing, np.arange(0), np.arange(0))
    return read_table_policy(source, Naming(names or ["state"], pairs=no_pairs if rules else None))


def _opened(source: Any, states: Any, names: list[str], encoding: str) -> tuple[Policy, Cases]:
    if callable(source) and not isinstance(source, Policy):
        return _applied(source, SmallTable.open(states, names, encoding, every_row=True))
    source = policy_in(source)
    policy = standalone_policy(source, names)
    expected = names or [*policy.encoder.names, "state"]
    table = SmallTable.open(states, expected, encoding, every_row=True)
    if not (policy.is_table or isinstance(source, Policy)) and _has_labels(table, names, policy):
        policy = standalone_policy(source, names, rules=False)
    own = policy.encoder.names
    if len(names or own) != len(own):
        raise InputError(
            f"The policy's state is {listing([shorten(name) for name in own]) or 'no column'}. "
            "Name one state column for each of those."
        )
    renamed = dict(zip(own, names or own, strict=True))
    lone = own[0] if policy.is_table and len(own) == 1 else None
    return policy, Cases(table, renamed, lone, policy.is_table)


def _has_labels(table: SmallTable, names: list[str], policy: Policy) -> bool:
    """Whether what reads as a table's rules is, for these cases, the labels of their states."""
    cells = table.optional(names[0] if names else "state") or table.optional("rule")
    if cells is None or cells.values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    lacking = any(table.optional(name) is None for name in policy.encoder.names)
    listed = cells.values.cast(pl.String).is_in(policy.pairs.states.text.implode()).any()
    return listed or (lacking and not names and cells.values.is_empty())


def _applied(function: PolicyFunction, table: SmallTable) -> tuple[Policy, Cases]:
    """A function that has met no log: its actions are whatever it proposes for these cases."""
    cases, title = Cases(table, {}), title_of(function)
    if isinstance(function, ProposedIn):
        proposed = cases.column(function.name).values.alias("action")
    else:
        proposed = proposed_by(function, title, cases.whole())
    actions = Labels(proposed.filter(~empty_cells(proposed)).unique().to_frame())
    return proposing(Proposals(lambda _: proposed, title, (), actions)), cases


def _check_room(table: SmallTable, exploring: bool) -> None:
    origin = table.table.origin
    if table.optional(ADDED[0]) or table.optional(ADDED[1]):
        raise InputError(
            f"{origin} already has a column '{ADDED[0]}' or '{ADDED[1]}'. Rename or remove it."
        )
    if exploring and table.optional(PROPENSITY):
        raise InputError(
            f"{origin} already has a column '{PROPENSITY}', which explore adds. Rename it."
        )


def _columns_read(policy: Policy, cases: Cases, exploring: bool) -> pl.DataFrame:
    """Those that the policy reads and, to explore, those on which the allowed actions depend."""
    coverage = policy.coverage
    logged = [extent.column for extent in coverage.extents] if coverage else []
    columns = {each.name: each for each in cases.read_by(policy.encoder, logged)}
    if exploring and coverage and coverage.allowed:
        columns = {each.name: each for each in cases.read_by(coverage.allowed.encoder)} | columns
    return pl.DataFrame(columns or None, height=len(cases))
