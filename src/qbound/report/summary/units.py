"""The reward in the user's own name, units and sign."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from qbound.core.interval import Interval
from qbound.results.sections import Censoring, Question, Reading
from qbound.results.wording import Digits, label


@dataclass(frozen=True)
class Units:
    """What is measured, and how its figures are written."""

    subject: str  # such as "profit", "total profit" or "the rate of died"
    per: str  # such as " per case"
    minimize: bool
    values: Digits
    changes: Digits

    @classmethod
    def of(
        cls,
        question: Question,
        reading: Reading,
        censoring: Censoring | None,
        intervals: Iterable[Interval],
        by_episode: bool = False,
    ) -> "Units":
        """Digits that suit `intervals`. A value `by_episode` starts where an episode does."""
        named = reading.reward and reading.reward.casefold() != "reward"
        subject, per = label(reading.reward) if named else "reward", " per case"
        if censoring and censoring.event:
            subject = f"{subject} before '{label(censoring.event)}'"
            subject += f" (counted up to {censoring.follow_up:,.6g})" if censoring.follow_up else ""
        if reading.costs:
            subject = f"{subject} {'plus' if reading.minimize else 'net of'} costs"
        if reading.is_share:
            values = Digits.of(*intervals, unit="%", scale=100)
            changes = replace(values, unit=" points")
            return cls(f"the rate of {subject}", "", reading.minimize, values, changes)
        if question.gamma is None:
            per = " per unit of time" if reading.duration else " per step"
        elif not question.one_step:
            whole = "total" if by_episode else "future"
            subject = f"{'discounted ' * (question.gamma < 1)}{whole} {subject}"
            per = " per episode" if by_episode else per
        digits = Digits.of(*intervals)
        return cls(subject if named else f"the {subject}", per, reading.minimize, digits, digits)

    def change(self, gain: Interval) -> Interval:
        """A gain as a change in the column, which is a fall where less is better."""
        if not self.minimize:
            return gain
        return replace(gain, estimate=-gain.estimate, lower=-gain.upper, upper=-gain.lower)

    def verb(self, better: bool) -> str:
        """What a gain, or a loss, does to the subject."""
        return "raise" if better != self.minimize else "lower"

    def amount(self, change: float) -> str:
        """The size of a change, for a sentence."""
        return self.changes.number(abs(change)).replace(" points", " percentage points") + self.per
