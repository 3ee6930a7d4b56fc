"""What the report on `fit` or `evaluate` shows, beyond the summary's sentences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.checks.registry import doubts
from qbound.core.arrays import Floats, Ints
from qbound.policies.policy import Policy
from qbound.report.chart import Chart
from qbound.report.picture import Picture
from qbound.report.settings import command_of, rows_of, subject_of
from qbound.results.result import Result
from qbound.results.summary import Summary

BADGES = {
    "improves": "✓ Improves",
    "inconclusive": "? Inconclusive",
    "worse": "✕ Worse",
    "untested": "– Untested",
}
BANDS = {
    "none": 0,
    "1 to 4": 1,
    "5 to 19": 5,
    "20 to 99": 20,
    "100 to 999": 100,
    "1,000 or more": 1000,
}


@dataclass(frozen=True)
class Band:
    """The pairs with about the same number of rows: a count and a bar's length for each column."""

    name: str
    bars: list[tuple[int, float]]


class ResultView:
    """A `Result`, arranged for result.html and for its plot."""

    template = "result.html"

    def __init__(self, result: Result) -> None:
        self.result = result
        self.summary = Summary(result)
        self.title = self.summary.headline()
        self.badge = BADGES[result.verdict]
        self.warnings = sorted(result.warnings, key=lambda warning: warning.code not in doubts())
        self.subject = subject_of(result.settings)
        self.settings = rows_of(result.settings)
        self.command = command_of(result.settings)

    @cached_property
    def charts(self) -> list[Chart]:
        """The gain, and the two values; nothing where the policy is untested."""
        if self.result.improvement is None:
            return []
        *values, gain = self.summary.intervals.items()
        return [
            Chart(f"Gain over {self.summary.rival}", [gain], zero=True),
            Chart("What each is worth", values),
        ]

    @cached_property
    def picture(self) -> Picture:
        """The policy beside current practice."""
        practice = self.summary.practice
        pairs, changed = practice.pairs, self.result.changes()[:, : len(self.summary.state_names)]
        return Picture.of(
            {"Current practice": Policy.over(pairs, practice.shares), "Policy": self.result.policy},
            weight=pairs.total(practice.visits),
            marked=changed.vstack(practice.unlogged()),
            mark="differs from the usual action",
        )

    @property
    def coverage(self) -> list[Band]:
        """How many pairs have how many rows: all of them, and those that the policy takes."""
        practice, own = self.summary.practice, self.result.policy.pairs
        pairs, visits = practice.pairs, practice.visits
        taken = Policy.over(own, np.ones(len(own))).on(pairs)
        columns = (
            _in_bands(visits, len(pairs.states) * len(pairs.actions) - len(pairs)),
            _in_bands(visits[taken.probability > 0], int(taken.elsewhere.sum())),
        )
        return [
            Band(name, [(int(counts[i]), counts[i] / max(counts.max(), 1)) for counts in columns])
            for i, name in enumerate(BANDS)
        ]


def _in_bands(visits: Floats, never_logged: int) -> Ints:
    band = np.searchsorted(list(BANDS.values()), visits, side="right") - 1
    counts = np.bincount(band, minlength=len(BANDS))
    counts[0] += never_logged
    return counts
