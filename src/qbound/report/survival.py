"""Each action's survival curve, on shared axes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from qbound.report.chart import Scale
from qbound.results.sections import Censoring
from qbound.results.wording import label

MOST_STEPS = 200  # of one curve
# Okabe and Ito's colours, each with a dash pattern, so that colour is only an aid.
STROKES = (
    ("#0072b2", ()),
    ("#d55e00", (7, 3)),
    ("#009e73", (2, 2)),
    ("#cc79a7", (9, 3, 2, 3)),
    ("#17212b", (4, 4)),
    ("#e69f00", (12, 3)),
)


class Line(NamedTuple):
    """One action's curve: the times at which it was estimated, with the chance of no event yet."""

    name: str
    points: list[tuple[float, float]]
    colour: str
    dashes: tuple[int, ...]


@dataclass(frozen=True)
class SurvivalCurves:
    """The chance of no event against time."""

    title: str
    across: str
    lines: list[Line]
    omitted: int  # actions beyond those drawn
    x: Scale
    y = Scale(0, 1, factor=100, unit="%")

    @classmethod
    def of(cls, censoring: Censoring | None, time: str | None) -> "SurvivalCurves | None":
        """Those of a result, if it has any. `time` names the reward's column."""
        if not (censoring and censoring.curves):
            return None
        steps: dict[str, list[tuple[float, float]]] = {}
        for action, moment, chance in censoring.curves:
            steps.setdefault(action, []).append((moment, chance))
        end = censoring.follow_up or max(point.time for point in censoring.curves) or 1
        lines = [
            Line(label(action), _drawn(own, end), *stroke)
            for (action, own), stroke in zip(steps.items(), STROKES, strict=False)
        ]
        title = f"The share with no '{label(censoring.event)}' yet, adjusted, under each action"
        return cls(title, label(time or "time"), lines, len(steps) - len(lines), Scale(0, end))

    def path(self, line: Line) -> str:
        """Its corners, as SVG's points in a box of 100 × 100."""
        return " ".join(f"{self.x.at(x):g},{100 - self.y.at(y):.2f}" for x, y in line.points)


def _drawn(steps: list[tuple[float, float]], end: float) -> list[tuple[float, float]]:
    """From 0 to `end`, and evenly thinned."""
    known = sorted(step for step in steps if step[0] <= end and math.isfinite(step[1]))
    thinned = [(0.0, 1.0), *known[:: -math.ceil(len(known) / MOST_STEPS) or 1][::-1]]
    return [*thinned, (end, thinned[-1][1])]
