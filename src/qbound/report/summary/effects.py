"""What each action does, in plain words. The terminal and the report share them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from qbound.core.interval import Interval
from qbound.core.text import listing
from qbound.report.summary import notes
from qbound.report.summary.units import Units
from qbound.results.effects import Effects
from qbound.results.wording import (
    TextTable,
    as_level,
    bullets,
    interval_of,
    joined,
    label,
    paragraph,
    percent,
)

ACTIONS_NAMED = 4  # in the answer
ROWS_SHOWN = 40
MOST = 0.95  # of the cases; a plot says so where fewer are covered
NEARLY_ALL = 0.995  # of the cases; a larger share goes without saying
IMBALANCE = 0.1  # the usual bound on a standardised difference that does not matter
ALL = "all cases"


class Effect(NamedTuple):
    """One row of `Effects.table()`, in words."""

    by: str | None
    group: str
    action: str
    interval: Interval
    rows: int
    covered: float | None
    p_differs: float | None

    @classmethod
    def of(cls, row: dict[str, Any], named: Callable[[Any], str]) -> "Effect":
        """From that row."""
        by = None if row["by"] is None else label(row["by"])
        group = "empty" if row["group"] is None else label(row["group"])
        return cls(
            by,
            ALL if by is None else f"{by}: {group}",
            named(row["action"]),
            interval_of(row["effect"], row["lower"], row["upper"]),
            row["rows"],
            row["covered"],
            row["p_differs"],
        )

    def of_covered(self, name: str) -> str:
        """Its name in a plot, which says where it is the effect on only a part of the cases."""
        some = self.covered is not None and self.covered < MOST
        return f"{name} ({percent(self.covered or 0)} covered)" if some else name


@dataclass(frozen=True)
class EffectsSummary:
    """The question and its answer, each effect, and how alike the compared cases were."""

    result: Effects

    @cached_property
    def effects(self) -> list[Effect]:
        """Those on all the cases come first."""
        effects = (Effect.of(row, self.named) for row in self.result.table().iter_rows(named=True))
        return sorted(effects, key=lambda effect: effect.by is not None)

    @cached_property
    def overall(self) -> list[Effect]:
        """Each action's, on all the cases."""
        return [effect for effect in self.effects if effect.by is None]

    @cached_property
    def values(self) -> list[tuple[str, Interval]]:
        """The mean under each action."""
        rows = self.result.values()["action", "value", "lower", "upper"].iter_rows()
        return [(self.named(action), interval_of(*figures)) for action, *figures in rows]

    @cached_property
    def units(self) -> Units:
        """How the figures are shown."""
        result, intervals = self.result, [effect.interval for effect in self.overall]
        return Units.of(result.question, result.reading, result.censoring, intervals)

    @cached_property
    def level(self) -> str:
        """That of the intervals."""
        return as_level(self.result.question.level)

    @cached_property
    def distrust(self) -> str:
        """Why no figure can be trusted, as a clause."""
        return " and ".join(objection.reason for objection in self.result.doubts.objections)

    @cached_property
    def reference(self) -> str:
        """The action that the others are compared with."""
        return self.named(self.result.reference)

    def named(self, action: Any) -> str:
        """An action, for a sentence."""
        return notes.action_name(self.result.reading, action)

    def question(self) -> str:
        """What was asked."""
        actions = f"'{self.overall[0].action}'" if len(self.overall) == 1 else "each action"
        return f"What does {actions} do to {self.units.subject}, compared with '{self.reference}'?"

    def answer(self) -> str:
        """The effects that are clear of zero, the largest first."""
        if self.distrust:
            return "This log cannot be trusted to answer that."
        clear = [
            each for each in self.overall if not each.interval.lower <= 0 <= each.interval.upper
        ]
        clear.sort(key=lambda effect: -abs(effect.interval.estimate))
        if not clear:
            return f"The log shows no clear effect on {self.units.subject}."
        said = [
            f"'{effect.action}' {'raises' if effect.interval.estimate > 0 else 'lowers'} "
            f"{'it' if place else self.units.subject} by about "
            + (self.units.changes.number if place else self.units.amount)(
                abs(effect.interval.estimate)
            )
            for place, effect in enumerate(clear)
        ]
        return f"{_series(said, ACTIONS_NAMED)}."

    def reason(self) -> str:
        """What else the answer needs."""
        if self.distrust:
            return f"The effects were estimated, but {self.distrust}."
        least = min((each.covered or 0 for each in self.overall), default=1)
        return joined(
            "Less is better." * self.units.minimize,
            self._groups(),
            f"An effect is that on the cases in which the log has both actions: "
            f"{'as few as ' * (len(self.overall) > 1)}{percent(least)} of them."
            * (least < NEARLY_ALL),
        )

    def caution(self) -> str:
        """What goes before figures that are in doubt."""
        return self.distrust and f"These figures cannot be trusted, because {self.distrust}."

    def table(self, most: int) -> TextTable:
        """The first effects."""
        effects, digits = self.effects[:most], self.units.changes
        columns = {"action": [each.action for each in effects]}
        if len(self.effects) > len(self.overall):
            columns["among"] = [each.group for each in effects]
        labels = len(columns)
        columns |= {
            "effect": [digits.number(each.interval.estimate, signed=True) for each in effects],
            f"{self.level} interval": [digits.bare.span(e.interval, signed=True) for e in effects],
            "rows": [f"{each.rows:,}" for each in effects],
        }
        if any((each.covered or 0) < NEARLY_ALL for each in effects):
            columns["covered"] = [percent(each.covered or 0) for each in effects]
        return TextTable.of(columns, labels)

    def value_table(self, most: int) -> TextTable:
        """The mean under each of the first actions."""
        digits = self.units.values
        rows = [[name, digits.number(x.estimate), digits.span(x)] for name, x in self.values[:most]]
        once = "" if self.result.question.one_step else ", once"
        headings = [f"if every case got{once}", "mean", f"{self.level} interval"]
        if min(covered := self.result.values()["covered"].to_list()) < NEARLY_ALL:
            headings = [f"if each covered case got{once}", *headings[1:], "covered"]
            rows = [[*row, percent(share)] for row, share in zip(rows, covered, strict=False)]
        return TextTable(headings, rows, labels=1)

    def balance(self) -> str:
        """How alike the cases of each action were, before and after weighting."""
        sizes = self.result.balance().select("column", pl.col("before", "after").abs())
        sizes = sizes.drop_nulls().drop_nans()
        if sizes.is_empty():
            return ""
        (name, before, _), (worst, _, after) = (
            sizes.row(int(sizes[side].to_numpy().argmax())) for side in ("before", "after")
        )
        return joined(
            "Between the cases that got each action, the largest standardised difference is",
            f"{before:.2f} ({label(name)}) before weighting,",
            f"and {after:.2f} ({label(worst)}) after.",
            f"Under {IMBALANCE} is usually taken as alike.",
        )

    def meaning(self) -> str:
        """What an effect is, and how large the log was."""
        question, reading, facts = self.result.question, self.result.reading, self.result.facts
        said = f"An effect is the mean under an action less that under '{self.reference}'."
        if not question.one_step:
            said += (
                " The action is taken once, and practice acts afterwards. Later rewards count too, "
                f"{notes.discounting(question, reading)}."
            )
        if any(math.isinf(each.interval.upper) for each in self.effects):
            said += " An interval is unbounded where too few of the cases got one of the actions."
        return joined(said, notes.size_of(facts, question, with_states=False) if facts else "")

    def notes(self) -> list[str]:
        """What to know before acting."""
        result, logged = self.result, self.result.support.logged_propensities
        return [
            *notes.gap_notes(result.reading, result.support.gaps),
            *notes.reward_notes(result.reading, result.censoring),
            notes.assignment(result.reading, logged),
        ]

    def __str__(self) -> str:
        result, rest = self.result, len(self.effects) - ROWS_SHOWN
        warnings = [paragraph(f"{notes.heading(w)}: {w.message}") for w in result.warnings]
        figures = [
            paragraph(self.caution()),
            str(self.table(ROWS_SHOWN)),
            f"table() and effects.csv have the other {rest:,}." * (rest > 0),
            str(self.value_table(ROWS_SHOWN)),
        ]
        blocks = [
            paragraph(self.question()),
            paragraph(joined(self.answer(), self.reason())),
            *(warnings + figures if self.distrust else figures + warnings),
            bullets("Before you act:", self.notes()),
            paragraph(joined(self.meaning(), self.balance())),
            paragraph(notes.kinds_of_columns(result.reading, result.question)),
        ]
        return "\n\n".join(filter(None, blocks))

    def _groups(self) -> str:
        """Each `by` column's tests, one an action, with the error rate shared among them."""
        tests: dict[str, dict[str, float]] = {}
        for effect in self.effects:
            if effect.by is not None and effect.p_differs is not None:
                tests.setdefault(effect.by, {})[effect.action] = effect.p_differs
        miss, said, alike = 1 - self.result.question.level, [], []
        for by, p in tests.items():
            if differing := [f"'{action}'" for action in p if p[action] < miss / len(p)]:
                said.append(f"The effect of {_series(differing)} differs by {by}.")
            else:
                alike.append(by)
        return joined(
            *said, f"No difference is found by {_series(alike, last='or')}." * bool(alike)
        )


def _series(items: list[str], most: int = 5, last: str = "and") -> str:
    """The first few, with a word before the `last`."""
    if not 1 < len(items) <= most:
        return listing(items, most=most)
    return f"{', '.join(items[:-1])} {last} {items[-1]}"
