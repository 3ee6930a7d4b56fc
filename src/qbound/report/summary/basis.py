"""What the figures of a result mean, and what they rest on."""

from dataclasses import dataclass
from functools import cached_property

from qbound.core.text import listing, plural
from qbound.report.summary.notes import discounting, gap_notes, reward_notes, size_of
from qbound.results.result import Result
from qbound.results.sections import Facts, Runs
from qbound.results.wording import as_level, joined, label, percent

STARTS = {
    "first": "from the first state of an episode",
    "all": "averaged over the states as often as the log has them",
    "given": "from the start states that were given",
}
RAW_STARTS = {"first": "from the start of an episode", "all": "averaged over the log's cases"}


@dataclass(frozen=True)
class Basis:
    """The estimand, the test and their small print."""

    result: Result

    def meaning(self) -> str:
        """What a value is."""
        question, reading, facts = self.result.question, self.result.reading, self.result.facts
        named = reading.reward and reading.reward.casefold() != "reward"
        reward = f"reward ({label(reading.reward)})" if named else "reward"
        start = (STARTS | RAW_STARTS if self._raw else STARTS)[facts.start if facts else "first"]
        if question.gamma is None:
            said = f"the average {reward} in the long run"
        elif question.one_step:
            said = f"the expected {reward} of one decision, {start}"
        else:
            steps = f" of the first {question.horizon:,} steps" if question.horizon else ""
            said = f"the expected total {reward}{steps}, {discounting(question, reading)}, {start}"
        sign = "Less is better, so a gain is a fall in it." * reading.minimize
        return joined(f"A value is {said}.", sign)

    def evidence(self) -> str:
        """What was tested, and on how much."""
        result = self.result
        if result.runs:
            return self._played(result.runs)
        if not result.facts:
            return ""
        size = size_of(result.facts, result.question, with_states=not self._raw)
        return joined(size, self._tested(result.facts) if result.value else "")

    def notes(self) -> list[str]:
        """What to know before acting on the figures."""
        result = self.result
        notes = (
            *gap_notes(result.reading, result.support.gaps),
            self._unsupported(),
            *reward_notes(result.reading, result.censoring),
            "The intervals hold however often the test is run again as the log grows."
            * result.question.anytime,
        )
        return [note for note in notes if note]

    def small_print(self) -> str:
        """The ranges that were assumed, and the paper's floor."""
        return joined(self._floor(), self._ranges(self.result.facts) if self.result.facts else "")

    @cached_property
    def _raw(self) -> bool:
        """Whether the log has cases with columns, where another has states."""
        roles = {column.role for column in self.result.reading.columns}
        return "feature" in roles or bool(self.result.facts and self.result.facts.states == 1)

    def _played(self, runs: Runs) -> str:
        played = f"played for {plural(runs.steps, 'step')} in {plural(runs.episodes, 'episode')}"
        if runs.training_steps:
            played = f"learned from {plural(runs.training_steps, 'step')}, and then {played}"
        paired = ", with the same random numbers as the baseline" * bool(self.result.improvement)
        return f"The policy was {played}{paired}."

    def _tested(self, facts: Facts) -> str:
        question, tested = self.result.question, plural(facts.tested_rows, "row")
        if facts.unit != "row":
            tested += f" ({plural(facts.tested_units, facts.unit)})"
        if len(facts.stages) > 1:
            shares = listing([percent(share) for share in facts.stages], most=10)
            return (
                f"The policy was tested in {len(facts.stages)} stages, on {tested} in all. The "
                f"stages learned from {shares} of the {facts.unit}s, and each was tested on others."
            )
        if question.holdout_after:
            tested += f" from {label(question.holdout_after)} on, having learned from earlier ones"
        elif question.command == "fit":
            tested += " that it did not learn from"
        return f"The policy was tested on {tested}."

    def _unsupported(self) -> str:
        share = self.result.unsupported or 0
        if share < 1e-9 or any(w.code == "unsupported" for w in self.result.warnings):
            return ""
        unknown = "an action or a state that the tested rows do not have"
        if self.result.estimator != "plug-in":
            unknown = "cases in which the log hardly ever takes its action"
        return (
            f"The policy has a {percent(share)} chance of meeting {unknown}. "
            "The intervals allow for the worst and the best case there."
        )

    def _ranges(self, facts: Facts) -> str:
        question, taken = self.result.question, {}
        if not question.reward_range_given and not self.result.reading.is_share:
            taken["rewards"] = facts.reward_range
        if not question.return_range_given and question.gamma == 1:
            taken["returns"] = facts.return_range
        ranges = [f"{name} ({low:,.6g} to {high:,.6g})" for name, (low, high) in taken.items()]
        if len(ranges) == 2:
            return f"The ranges of {' and '.join(ranges)} were taken from the data."
        return f"The range of {listing(ranges)} was taken from the data." if ranges else ""

    def _floor(self) -> str:
        result = self.result
        if result.floor is None:
            return ""
        level, end = as_level(result.question.level), "most" if result.reading.minimize else "least"
        return (
            f"Algorithm 1's finite-sample floor: with probability {level}, the policy's value is "
            f"at {end} {result.floor:,.4g}."
        )
