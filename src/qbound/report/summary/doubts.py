"""What stands between a log and a verdict."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

from qbound.core.interval import Interval
from qbound.results.result import Result
from qbound.results.wording import (
    Digits,
    TextTable,
    day,
    interval_of,
    joined,
    label,
    percent,
)

CHANCE, RANGE = "chance", "range"
PARTS = {  # what each part of a margin allows for
    CHANCE: "the scatter of the tested rows",
    "thin pairs": "actions with so few rows that they look steadier than they are",
    "rare outcome": "an outcome too rare for the tested rows to show",
    "bias": "the estimate's own bias where rows are few",
    "unseen exits": "endings and moves that the tested rows may have missed",
    "no rows": "the worst case where the log has next to no rows for the policy's action",
    "unseen jump": "a setback that a rarely tried action may cause, though the log shows none",
    "long tail": "rewards more extreme than any that were logged",
    "few clusters": "an action whose evidence comes from a few clusters",
    "model choice": "the confounding that the regressions may have left",
    "hidden confounding": "the unlogged factor that was allowed for",
    "repeated looks": "looking again and again as the log grows",
    RANGE: "taken off again, since no gain can lie that far out",
}
RARELY = 0.1 + 1e-9  # practice seldom takes an action whose chance is under this


@dataclass(frozen=True)
class Doubts:
    """The margins, overlap and time, in words."""

    result: Result
    digits: Digits

    def obstacle(self) -> str:
        """The part of the margin that most keeps the gain's interval from clearing zero."""
        gain = self.result.improvement
        if gain is None or gain.lower == gain.upper or not gain.lower <= 0 <= gain.upper:
            return ""
        side = "lower" if gain.estimate >= 0 else "upper"
        parts = {p: size for p, size in self.result.margins()["part", side].iter_rows() if size > 0}
        if not parts:
            return ""
        whole, needed = sum(parts.values()), abs(gain.estimate)
        if len(parts) > 1 and parts.get(CHANCE, 0) < needed:  # chance alone would not hide it
            parts.pop(CHANCE, None)
        part, number = max(parts, key=parts.__getitem__), self.digits.number
        meaning = f": {PARTS[part]}" if part in PARTS else ""
        said = f"What most stands in the way of a verdict is '{label(part)}'{meaning}."
        if not math.isfinite(whole):
            return f"{said} It leaves the interval without an end."
        share = "all" if number(parts[part]) == number(whole) else number(parts[part])
        size = (
            f"The interval reaches {number(whole)} {'below' if side == 'lower' else 'above'} the "
            f"estimate, and this part makes up {share} of that."
        )
        decisive = part != CHANCE and whole - parts[part] < needed
        return joined(said, size, "Without it the interval would clear zero." * decisive)

    def margins(self) -> TextTable:
        """The parts that add enough to either margin to show."""
        part = partial(self.digits.bare.part, signed=False)
        rows = [
            [label(name), part(lower), part(upper), PARTS.get(name, "")]
            for name, lower, upper in self.result.margins().iter_rows()
            if {part(lower), part(upper)} != {part(0)}
        ]
        return TextTable(["part", "below", "above", "allows for"], rows, labels=1, remark=True)

    def detectable(self) -> str:
        """The smallest gain that such a log can be expected to prove."""
        least = self.result.detectable_gain
        if not least:
            return ""
        if not math.isfinite(least):
            return "A log like this one cannot prove a gain of any size."
        gain = self.digits.number(least)
        return f"A log like this one would prove a gain of {gain} or more four times in five."

    def overlap(self) -> str:
        """How often the policy's action is one that practice seldom takes."""
        rare = [row for row in self.result.support.overlap if row.high <= RARELY]
        if not rare:
            return ""
        share, chance = sum(row.share for row in rare), max(row.high for row in rare)
        often = f"{100 * chance:.2g}% of the time"
        if not share:
            return f"Wherever the policy decides, practice takes the same action at least {often}."
        return (
            f"In {percent(share)} of the cases that the policy decides, practice takes the same "
            f"action less than {often}. The test rests on few rows there."
        )

    @cached_property
    def periods(self) -> list[tuple[str, Interval]]:
        """The gain in each period, by its dates."""
        return [
            (
                " to ".join(dict.fromkeys((day(row.start), day(row.end)))),
                interval_of(row.gain, row.lower, row.upper),
            )
            for row in self.result.over_time.periods
        ]
