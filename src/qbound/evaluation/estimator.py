"""What every estimator is given, what it gives back, and what it may assume."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints
from qbound.core.cases import Cases
from qbound.core.interval import Interval
from qbound.core.log import CaseLog
from qbound.evaluation.trial import Trial
from qbound.policies.policy import Policy
from qbound.scores.interval import Scores, interval
from qbound.states.tabular import Tabular


class Assumption(Enum):
    """What an interval may rest on. A check runs only under an estimator that assumes its own."""

    FRESH_ROWS = "the tested rows played no part in choosing the policy"
    LARGE_SAMPLE = "the tested units are many, and show how rewards vary"
    INDEPENDENT_UNITS = "nothing that units share sways both their actions and their outcomes"
    ONE_HISTORY = "each row of an episode follows from the one before"
    EVEN_STEPS = "steps that are discounted alike last about as long"
    IGNORABLE_CENSORING = "an episode that was cut off went on like others in the same case"
    SUPPORT = "the log has rows for what the policy does, wherever it leads"
    MARKOV = "what is logged of a case holds all of the past that bears on what follows"
    THICK_PAIRS = "pairs have rows enough for their counts to be trusted"
    OVERLAP = "the weights of those rows are shared among many"
    KNOWN_BEFOREHAND = "every column that is adjusted for was known before the decision"
    STEADY_GAIN = "the gain over all the tested rows is still there at the latest of them"
    WITHIN_LIMITS = "the policy keeps to the limits that it was learned under"


ALWAYS_ASSUMED = frozenset(
    {
        Assumption.FRESH_ROWS,
        Assumption.LARGE_SAMPLE,
        Assumption.INDEPENDENT_UNITS,
        Assumption.IGNORABLE_CENSORING,
        Assumption.SUPPORT,
    }
)


class Change(NamedTuple):
    """A policy that took the place of the last one, and the groups that had no part in that."""

    policy: Policy
    tested: int  # those from 0 up to this


Changes = Sequence[Change]  # from the baseline to the policy that is returned, stage by stage


class ByState(NamedTuple):
    """What an estimator says of the states and pairs of a table."""

    q: Floats  # the policy's value of each pair
    gain: Floats  # each state's part of the gain
    error: Floats  # and the standard error of that
    data_needed: pl.DataFrame  # as `Result.data_needed` gives it


class Dropouts(NamedTuple):
    """Sets of rows whose episodes did not end there."""

    stratum: Ints  # sets that are to be compared with each other share one
    favour: Floats  # how much more the policy takes their action than its rival does
    rows: Floats
    censored: Floats


class Detail(Protocol):
    """What else an estimator can tell. It is worked out only when asked for."""

    @property
    def assumptions(self) -> frozenset[Assumption]:
        """What these intervals rest on, beside what is always assumed."""

    @property
    def by_first_date(self) -> bool:
        """Whether a row's influence belongs to the date on which its episode began."""

    @property
    def row_influence(self) -> Callable[[Cases], Floats]:
        """Each row's influence on the gain. It is picklable."""

    def confounded(self, strength: float, side: int) -> Scores | None:
        """The gain, with that side's end at its worst for that Λ; None if nothing is hidden."""

    def unsupported(self, table: Tabular) -> dict[str, Floats]:
        """For the policy and the baseline: the share of its way, by state, that has no rows."""

    def by_state(self, table: Tabular, gain: float) -> ByState:
        """For a table in each of whose states the policy acts alike."""

    def odds(self) -> pl.DataFrame:
        """The `factor` by which each `column` moves the odds of an action."""

    def dropouts(self) -> Dropouts:
        """Where the recording stopped."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores behind a verdict."""

    value: Scores
    logged_value: Scores
    baseline_value: Scores | None
    gain: Scores  # over the baseline, or else over current practice
    detail: Detail
    over_constant: "Evaluation | None" = None  # the same, with the best single action as baseline

    def improvement(self, level: float) -> Interval:
        """The gain's interval, which reaches no further than those of its two values allow."""
        own, rival = (
            interval(self.value, level),
            interval(self.baseline_value or self.logged_value, level),
        )
        low, high = np.clip([own.lower - rival.upper, own.upper - rival.lower], *self.gain.limits)
        return interval(replace(self.gain, limits=(low, high)), level)

    def each(self, change: Callable[[Scores], Scores]) -> "Evaluation":
        """With all of its scores changed so."""
        return replace(
            self,
            value=change(self.value),
            logged_value=change(self.logged_value),
            baseline_value=self.baseline_value and change(self.baseline_value),
            gain=change(self.gain),
            over_constant=self.over_constant and self.over_constant.each(change),
        )


class Estimator(Protocol):
    """A method of off-policy evaluation."""

    @property
    def name(self) -> str:
        """As a result gives it."""

    def suits(self, log: CaseLog) -> bool:
        """Whether it is meant for a log with these columns."""

    def evaluate(
        self, trial: Trial, policy: Changes, baseline: Policy | None, constant: Changes
    ) -> Evaluation:
        """Score the policy, current practice and the gain, on the held-out rows."""
