"""A result of `fit` or `evaluate` in plain words. The terminal and the report share them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qbound.checks.registry import doubts
from qbound.core.interval import Interval
from qbound.core.text import listing, plural
from qbound.results.practice import Practice
from qbound.results.wording import Digits, TextTable, label, level_of, paragraph, percent, roughly

if TYPE_CHECKING:
    from qbound.results.result import Result

ROWS_SHOWN = 5

UNTESTABLE = (
    "No test can check that whatever drove both the decisions and their outcomes is in the state. "
    "If those who decided knew more than the state records, these figures can mislead."
)
STARTS = {
    "first": "from the first state of an episode",
    "all": "averaged over the states as often as the log has them",
    "given": "from the start states that were given",
}


@dataclass(frozen=True)
class Summary:
    """Each method gives one sentence or table; an empty string where there is nothing to say."""

    result: "Result"

    @cached_property
    def rival(self) -> str:
        """What the improvement is measured against."""
        return "the baseline policy" if self.result.settings.get("baseline") else "current practice"

    @cached_property
    def state_names(self) -> list[str]:
        """The user's names for the state columns."""
        return [label(name) for name in self.result.policy.pairs.states.names]

    @cached_property
    def practice(self) -> Practice:
        """What the log does in each state."""
        return Practice.of(self.result.table(), self.result.policy)

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """The three intervals by their titles; none where the policy is untested."""
        result = self.result
        gain = "Gain over the baseline" if result.settings.get("baseline") else "Gain"
        titled = {"Policy": result.value, "Current practice": result.logged_value}
        return {title: i for title, i in (titled | {gain: result.improvement}).items() if i}

    @cached_property
    def digits(self) -> Digits:
        """How precisely values are shown."""
        return Digits.of(*self.intervals.values())

    @cached_property
    def doubts(self) -> list[str]:
        """What keeps a gain from being believed."""
        codes = {warning.code for warning in self.result.warnings}
        return [doubt for code, doubt in doubts().items() if code in codes]

    def headline(self) -> str:
        """The verdict as a sentence."""
        verdict, gain = self.result.verdict, self.result.improvement
        if gain is None:
            return "The policy has not been tested."
        if verdict != "inconclusive":
            return (
                f"The policy is {'better' if verdict == 'improves' else 'worse'} than {self.rival}."
            )
        if gain.lower == gain.upper == 0:
            return f"The log shows no difference between the policy and {self.rival}."
        if gain.lower > 0 or gain.upper < 0:
            looks = "better" if gain.lower > 0 else "worse"
            return f"The policy looks {looks} than {self.rival}, but that cannot be trusted."
        return f"The log does not show whether the policy is better than {self.rival}."

    def reason(self) -> str:
        """Why the verdict is what it is."""
        gain = self.result.improvement
        if gain is None:
            return (
                "It learned from every row, so none was left to test it on. "
                "Hold some out to get intervals and a verdict."
            )
        if gain.lower == gain.upper == 0:
            return "In every state that they reach, the two act alike or earn alike."
        if gain.lower <= 0 <= gain.upper:
            return f"The {level_of(gain)} interval for the gain includes zero."
        side = "above" if gain.lower > 0 else "below"
        clear = f"The whole {level_of(gain)} interval for the gain is {side} zero"
        if self.result.verdict != "inconclusive":
            return f"{clear}."
        return f"{clear}, but {' and '.join(self.doubts) or 'see the warnings'}."

    def figures(self) -> TextTable:
        """The three estimates with their intervals."""
        rows = []
        for title, interval in self.intervals.items():
            signed = title.startswith("Gain")
            estimate = self.digits.number(interval.estimate, signed=signed)
            rows.append([title, estimate, self.digits.span(interval, signed=signed)])
        level = level_of(next(iter(self.intervals.values())))
        return TextTable(["", "estimate", f"{level} interval"], rows, labels=1)

    def meaning(self) -> str:
        """What a value is."""
        gamma, start = self.result.settings["gamma"], STARTS[self.result._facts.start]
        if gamma == 0:
            return f"A value is the expected reward of one decision, {start}."
        if gamma == 1:
            return f"A value is the expected total reward, with no discount, {start}."
        return f"A value is the expected total reward, discounted by {gamma:g} a step, {start}."

    def basis(self) -> str:
        """What was tested, and on how much."""
        facts = self.result._facts
        episodes = f" in {plural(facts.episodes, 'episode')}" if facts.episodes < facts.rows else ""
        log = (
            f"The log has {plural(facts.rows, 'row')}{episodes}, "
            f"with {plural(facts.states, 'state')} and {plural(facts.actions, 'action')}."
        )
        if not self.intervals:
            return log
        tested = plural(facts.tested_rows, "row")
        if facts.unit != "row":
            tested += f" ({plural(facts.tested_units, facts.unit)})"
        if self.result.settings["command"] == "fit":
            return f"{log} The policy was tested on {tested} that it did not learn from."
        return f"{log} The policy was tested on {tested}."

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
        tested = self.result.improvement is not None
        header = [*self.state_names, "usual action", "policy", "rows (usual)", "rows (policy)"]
        rows = [
            self._change(row, tested)
            for row in self.result.changes().head(most).iter_rows(named=True)
        ]
        return TextTable(header + ["gain"] * tested, rows, labels=len(self.state_names) + 2)

    def _change(self, row: dict[str, Any], tested: bool) -> list[str]:
        usual = f"{label(row['usual_action'])} ({percent(row['usual_share'])})"
        chance = "" if row["probability"] > 1 - 1e-9 else f" ({percent(row['probability'])})"
        visits = [f"{row[name]:,.0f}" for name in ("usual_visits", "visits")]
        gain = "" if row["gain"] is None else self.digits.number(row["gain"], signed=True)
        return [*self._state(row), usual, label(row["action"]) + chance, *visits, *[gain] * tested]

    def data_needed(self) -> str:
        """What would settle an inconclusive verdict."""
        gain, needed = self.result.improvement, self.result.episodes_needed
        if self.result.verdict != "inconclusive" or gain is None or gain.lower == gain.upper:
            return ""
        if self.doubts:
            return f"More rows alone will not settle this, because {' and '.join(self.doubts)}."
        if needed is None:
            return "More data of the same kind is unlikely to settle this."
        noun = "episode" if self.result._facts.unit in ("episode", "cluster") else "row"
        more = f"{roughly(needed)} more {noun}{'s' * (needed != 1)}"
        return f"About {more} would likely settle this, if the gain is as estimated."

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

    def _state(self, row: dict[str, Any]) -> list[str]:
        return [label(value) for value in list(row.values())[: len(self.state_names)]]

    def notes(self) -> list[str]:
        """What the figures rest on."""
        figures = self._baseline(), self._unsupported(), self._floor()
        return [note for note in (*figures, UNTESTABLE, self._ranges()) if note]

    def _baseline(self) -> str:
        """What a baseline policy is worth, which the figures leave to subtraction."""
        value, gain = self.result.value, self.result.improvement
        if not (value and gain and self.result.settings.get("baseline")):
            return ""
        return f"The baseline is worth about {self.digits.number(value.estimate - gain.estimate)}."

    def _unsupported(self) -> str:
        share = self.result.unsupported or 0
        if share < 1e-9 or any(w.code == "unsupported" for w in self.result.warnings):
            return ""
        return (
            f"The policy has a {percent(share)} chance of meeting an action or a state that the "
            "tested rows do not have. The intervals allow for the worst and the best case there."
        )

    def _ranges(self) -> str:
        facts, settings = self.result._facts, self.result.settings
        taken = {}
        if settings.get("reward_range") is None:
            taken["rewards"] = facts.reward_range
        if settings.get("return_range") is None and settings["gamma"] == 1:
            taken["returns"] = facts.return_range
        ranges = [f"{name} ({low:,.6g} to {high:,.6g})" for name, (low, high) in taken.items()]
        if len(ranges) == 2:
            return f"The ranges of {' and '.join(ranges)} were taken from the data."
        return f"The range of {listing(ranges)} was taken from the data." if ranges else ""

    def _floor(self) -> str:
        if self.result.floor is None:
            return ""
        level = f"{100 * self.result.settings['level']:g}%"
        return (
            f"Algorithm 1's finite-sample floor: with probability {level}, "
            f"the policy's value is at least {self.result.floor:,.4g}."
        )

    def __str__(self) -> str:
        result = self.result
        blocks = [f"Verdict: {result.verdict}\n{paragraph(f'{self.headline()} {self.reason()}')}"]
        if self.intervals:
            blocks.append(str(self.figures()))
        blocks.append(paragraph(f"{self.meaning()} {self.basis()}"))
        listed = self.changes if result.changes().height else self.exceptions
        blocks += self._listed(self.extent(), "The main changes:", listed(ROWS_SHOWN))
        if (result.changes()["gain"].head(ROWS_SHOWN) == 0).any():
            blocks.append("A state's gain is zero if the policy never gets there.")
        if needed := self.data_needed():
            blocks += self._listed(
                needed, "Evidence is most lacking for:", self.lacking(0 if self.doubts else 3)
            )
        blocks += [paragraph(f"Warning ({w.code}): {w.message}") for w in result.warnings]
        blocks.append("\n".join(paragraph(note, "- ") for note in self.notes()))
        return "\n\n".join(blocks)

    @staticmethod
    def _listed(sentence: str, lead: str, table: TextTable) -> list[str]:
        return (
            [paragraph(f"{sentence} {lead}"), str(table)] if table.rows else [paragraph(sentence)]
        )
