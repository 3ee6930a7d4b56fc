"""What the policy does, beside what current practice does: rule by rule, or state by state."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from qbound.core.interval import Interval
from qbound.core.labels import UNKNOWN
from qbound.core.text import listing, plural
from qbound.policies.policy import Policy
from qbound.report.summary.finding import Finding
from qbound.report.summary.notes import action_name
from qbound.results.practice import Practice
from qbound.results.result import Result
from qbound.results.wording import TextTable, interval_of, joined, label, level_of, percent
from qbound.states.conditions import parse_rule, rule_text
from qbound.states.encoder import NO_STATE
from qbound.states.proposals import Proposals
from qbound.states.rules import Rules

RULE_WIDTH = 400
OTHERWISE = "any other case"  # than those of a user's rules, which need not cover all
KEEP = "as now"  # in place of an action, where the policy abstains
FOLLOWED = 0.75  # practice that agrees with a policy this often may be that policy's rollout


@dataclass(frozen=True)
class RuleRow:
    """One rule, with what the log says of its cases."""

    text: str
    action: str | None  # the likeliest; None where the policy abstains
    probability: float
    share: float  # of the log's rows
    practice: list[tuple[str, float]]  # the logged actions with their shares, commonest first
    part: Interval | None  # of the change, in the column's own sign

    @property
    def advice(self) -> str:
        """The action, with its chance where others are taken too."""
        return KEEP if self.action is None else with_chance(self.action, self.probability)


@dataclass(frozen=True)
class Decisions:
    """The policy in words and tables."""

    result: Result
    finding: Finding

    @cached_property
    def practice(self) -> Practice:
        """What the log does in each state."""
        return Practice.of(self.result.table(), self.result.policy)

    @cached_property
    def by_rule(self) -> bool:
        """Whether the result's states are the policy's rules, or a function's proposals."""
        policy, logged = self.result.policy, self.practice.pairs.states
        if policy.is_table or len(logged.names) > 1:
            return False
        known = policy.pairs.states.find(logged.frame) != UNKNOWN
        return bool((known | (logged.text == NO_STATE).to_numpy()).all())

    @property
    def is_function(self) -> bool:
        """Whether the policy is a user's function, of which only the proposals are known."""
        return self.result.policy.is_function

    @cached_property
    def state_names(self) -> list[str]:
        """The user's names for the state columns."""
        if self.by_rule:
            return ["where"]
        return [label(name) for name in self.practice.pairs.states.names]

    @cached_property
    def rules(self) -> list[RuleRow]:
        """Those that decide come first, and among them those with the largest gain."""
        practice, policy = self.practice, self.result.policy
        pairs, own = practice.pairs, policy.pairs
        rows = pairs.total(practice.visits)
        surest, rules = own.largest(policy.probability), []
        for state, code in enumerate(own.states.find(pairs.states.frame).tolist()):
            logged = np.arange(pairs.offsets[state], pairs.offsets[state + 1])
            logged = logged[np.argsort(-practice.shares[logged], kind="stable")]
            action = int(policy.likeliest[code])
            rules.append(
                RuleRow(
                    OTHERWISE if code == UNKNOWN else shown_rule(policy, own.states.text[code]),
                    None if action == UNKNOWN else label(own.actions.text[action]),
                    surest[code],
                    rows[state] / rows.sum(),
                    [
                        (label(pairs.actions.text[int(pairs.action[pair])]), practice.shares[pair])
                        for pair in logged
                    ],
                    self._part(state),
                )
            )

        def order(rule: RuleRow) -> tuple[bool, float, float]:
            gain = self.finding.units.change(rule.part).estimate if rule.part else 0
            return rule.action is None, -gain, -rule.share

        return sorted(rules, key=order)

    @cached_property
    def has_parts(self) -> bool:
        """Whether each state's part of the change is known, and the verdict is not withheld."""
        by_state = self.result.by_state
        return bool(by_state and by_state.gains) and not self.finding.objections

    @property
    def beside_practice(self) -> bool:
        """Whether the logged actions are worth showing, as a trial's coin is not."""
        return not self.result.reading.randomized

    def reach(self) -> str:
        """For how many cases the action would change, and how much each action would be used."""
        practice, cases = (
            self.practice,
            "cases" if self.result.question.one_step else "logged decisions",
        )
        if not practice.choice.decided.any():
            return ""
        moves = practice.usage().filter((pl.col("after") - pl.col("before")).abs() > 1e-9)
        if not self.beside_practice:
            given = practice.usage().filter(pl.col("after") > 0)
            given = given.sort("after", descending=True, maintain_order=True)
            uses = [
                f"{self._named(action)} to {percent(share)}" for action, _, share in given.rows()
            ]
            return f"The policy gives {listing(uses)} of the {cases}."
        total, changed = practice.visits.sum(), practice.changed_rows
        if not changed:
            return ""
        uses = [f"{self._named(a)} from {percent(x)} to {percent(y)}" for a, x, y in moves.rows()]
        return joined(
            f"The policy would change the action in {percent(changed / total)} of the {cases}: "
            f"{changed:,.0f} of the log's {total:,.0f}.",
            f"That takes {listing(uses, most=4)}." if uses else "",
        )

    def outline(self) -> str:
        """How many rules there are, and how many of the cases they decide."""
        encoder, rules = self.result.policy.encoder, self.rules
        decided = sum(rule.share for rule in rules if rule.action is not None)
        if isinstance(encoder, Proposals):
            said = f"The policy is {encoder.title}, which proposes an action in"
        elif not decided:
            return "The policy keeps current practice in every case."
        elif (count := len(self.result.policy.pairs.states)) == 1:
            said = "The policy has one rule, which chooses an action in"
        else:
            said = f"The policy has {count:,} rules, which choose an action in"
        if all(rule.action is not None for rule in rules):
            return f"{said} every case."
        return f"{said} {percent(decided)} of the cases. In the rest, practice stays {KEEP}."

    def rule_table(self, most: int) -> TextTable:
        """The first rules. Each ends in its text, which may be long."""
        rules = self.rules[:most]
        columns = {"policy": [rule.advice for rule in rules]}
        if self.beside_practice:
            usual = (rule.practice[0] for rule in rules)
            columns["usual action"] = [f"{action} ({percent(share)})" for action, share in usual]
        labels = len(columns)
        columns["cases"] = [percent(rule.share) for rule in rules]
        columns |= self._part_columns([rule.part for rule in rules])
        columns["where"] = [rule.text for rule in rules]
        return TextTable.of(columns, labels, remark=True)

    def size(self, part: Interval) -> str:
        """A part of the change. One too small to show beside the whole is no more than that."""
        return self.finding.units.changes.bare.part(part.estimate)

    def span(self, part: Interval) -> str:
        """The interval of a part, where it has one."""
        if part.lower == part.upper or (math.isinf(part.lower) and math.isinf(part.upper)):
            return ""
        return self.finding.units.changes.bare.span(part, signed=True)

    def targeting(self) -> str:
        """Whether telling cases apart beats one action for all."""
        over = self.result.over_constant
        if over is None:
            return ""
        action = self._named(self.result.constant_action)
        best = f"On the rows that it learned from, the best single action was {action}."
        if over.lower == over.upper == 0:
            return f"{best} The policy comes to the same as taking it in every case."
        if self.finding.distrust:
            judged = "but the warnings put that in doubt too"
        elif over.lower > 0:
            judged = "so telling cases apart pays"
        elif self.result.trade_offs.limits:
            judged = "but that action was not held to the limits"
        elif over.upper < 0:
            judged = "so that one action does better"
        else:
            judged = "so the log does not show that telling cases apart pays"
        units = self.finding.units
        change = units.change(over)
        return (
            f"{best} Compared with taking it every time, the policy changes {units.subject} by "
            f"{units.changes.number(change.estimate, signed=True)} ({level_of(over)} interval: "
            f"{units.changes.span(change, signed=True)}), {judged}."
        )

    def rollout(self) -> str:
        """A caution where a policy may have been tested against itself."""
        question = self.result.question
        if question.command != "evaluate" or question.baseline or not self.beside_practice:
            return ""
        if (agreement := self.practice.agreement) < FOLLOWED:
            return ""
        return (
            f"Where the policy decides, {percent(agreement)} of the rows already follow it. If "
            "this log is of its own rollout, it has been compared with itself: give a baseline, "
            "such as the action that was usual before."
        )

    def extent(self) -> str:
        """Where the policy departs from practice, and where it abstains."""
        practice, changed = self.practice, self.result.changes().height
        if not practice.choice.decided.any():
            return "The policy keeps current practice in every state."
        counts = {
            "prefers another action to the usual one": changed,
            "takes an action that was never logged there": practice.unlogged().height,
            "always takes the usual action, where practice makes exceptions": (
                practice.exceptions().height
            ),
            "abstains, so current practice stays": int((~practice.choice.decided).sum()),
        }
        said = " ".join(f"In {plural(n, 'state')} it {does}." for does, n in counts.items() if n)
        return said.replace(" it ", " the policy ", 1) or "The policy keeps to the usual actions."

    def exceptions(self, most: int) -> TextTable:
        """The states with the most exceptions that the policy no longer makes."""
        rows = [
            [
                *self._state(row),
                label(row["action"]),
                percent(row["usual_share"]),
                f"{row['visits']:,.0f}",
            ]
            for row in self.practice.exceptions().head(most).iter_rows(named=True)
        ]
        header = [*self.state_names, "policy", "its share in the log", "rows (exceptions)"]
        return TextTable(header, rows, labels=len(self.state_names) + 1)

    def changes(self, most: int) -> TextTable:
        """The first of the changes, with their evidence."""
        rows = self.result.changes().head(most).to_dicts()
        header = [*self.state_names, "usual action", "policy", "rows (usual)", "rows (policy)"]
        parts = self._part_columns([self._change_in(row) for row in rows])
        cells = [
            [
                *self._state(row),
                f"{label(row['usual_action'])} ({percent(row['usual_share'])})",
                with_chance(label(row["action"]), row["probability"]),
                *(f"{row[name]:,.0f}" for name in ("usual_visits", "visits")),
                *(column[place] for column in parts.values()),
            ]
            for place, row in enumerate(rows)
        ]
        return TextTable([*header, *parts], cells, labels=len(self.state_names) + 2)

    def lacking(self, most: int) -> TextTable:
        """The first of the pairs that lack evidence."""
        rows = [
            [
                *self._state(row),
                label(row["action"]),
                f"{row['visits']:,.0f}",
                percent(row["uncertainty"]),
            ]
            for row in self.result.data_needed().head(most).iter_rows(named=True)
        ]
        header = [*self.state_names, "action", "tested rows", "share of the uncertainty"]
        return TextTable(header, rows, labels=len(self.state_names) + 1)

    def _named(self, action: Any) -> str:
        return f"'{action_name(self.result.reading, action)}'"

    def _part(self, state: int) -> Interval | None:
        gains = self.result.by_state and self.result.by_state.gains
        if not (gains and self.has_parts):
            return None
        gain = interval_of(gains.estimate[state], gains.lower[state], gains.upper[state])
        return self.finding.units.change(gain)

    def _change_in(self, row: dict[str, Any]) -> Interval | None:
        *_, lower, upper = row.values()
        gain = interval_of(row["gain"], lower, upper)
        return self.finding.units.change(gain) if self.has_parts else None

    def _part_columns(self, parts: list[Interval | None]) -> dict[str, list[str]]:
        """Those of the two columns that have anything to show."""
        columns = {
            "part of change": [self.size(part) if part else "" for part in parts],
            f"{self.finding.level} interval": [self.span(part) if part else "" for part in parts],
        }
        return {name: cells for name, cells in columns.items() if any(cells)}

    def _state(self, row: dict[str, Any]) -> list[str]:
        labels = list(row.values())[: len(self.state_names)]
        if self.by_rule:
            policy = self.result.policy
            return [OTHERWISE if text == NO_STATE else shown_rule(policy, text) for text in labels]
        return [label(value) for value in labels]


def shown_rule(policy: Policy, text: str) -> str:
    """One of a policy's rules, with `x = 1` for a cut of a column that held only 0 and 1."""
    extents = policy.coverage.extents if policy.coverage else ()
    flags = {each.column.name for each in extents if each.column.binary}
    if flags and isinstance(policy.encoder, Rules) and (rule := parse_rule(text)):
        text = rule_text([each.as_flag() if each.column.name in flags else each for each in rule])
    return label(text, RULE_WIDTH)


def with_chance(action: str, probability: float) -> str:
    """An action, with its chance where others are taken too."""
    return action if probability > 1 - 1e-9 else f"{action} ({percent(probability)})"
