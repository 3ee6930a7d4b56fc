"""What `fit`, `evaluate` and `play` return."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import polars as pl

from qbound.core.errors import Caveat
from qbound.core.interval import Interval, Verdict
from qbound.policies.policy import Policy
from qbound.results.archive import Contents, pack_policy, unpack_policy
from qbound.results.base import Saved, as_json
from qbound.results.practice import no_states
from qbound.results.section import Section
from qbound.results.sections import (
    ByState,
    Censoring,
    Doubts,
    Facts,
    Margin,
    OutcomeChange,
    OverTime,
    Question,
    Reading,
    Runs,
    Sensitivity,
    Support,
    TradeOffs,
)

CONSTANT = "constant_action"  # saved as a table, which keeps the label's type


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Saved, Section):
    """A policy, what it is worth beside current practice, and how far that can be trusted.

    Example:
        >>> log = qbound.read_log("mailing.csv", action="offer", reward="spend", features="age")
        >>> result = qbound.fit(log, gamma=0)
        >>> result.verdict, result.improvement, result.policy.rules(), result.margins()
        >>> result.save("run")
    """

    kind = "result"

    policy: Policy
    verdict: Verdict
    estimator: str
    question: Question
    settings: Mapping[str, Any]  # the call's keywords as JSON values, to be shown and repeated
    warnings: tuple[Caveat, ...] = ()

    value: Interval | None = None
    logged_value: Interval | None = None
    baseline_value: Interval | None = None
    improvement: Interval | None = None  # over the baseline, or else over current practice
    constant_action: Any = None  # the single action that did best on the training rows
    over_constant: Interval | None = None  # the policy's gain over always taking that action
    floor: float | None = None  # the paper form of Algorithm 1 only: a finite-sample floor
    unsupported: float | None = None  # the chance that the policy leaves the log's evidence
    episodes_needed: int | None = None  # further episodes, or rows, to settle the verdict
    detectable_gain: float | None = None  # what a log like this proves four times in five
    tolerated_confounding: float | None = None  # the Λ at which the verdict would be lost

    facts: Facts | None = None  # a result on a log has these two
    by_state: ByState | None = None
    runs: Runs | None = None  # and a result on a model has this
    reading: Reading = field(default_factory=Reading)
    doubts: Doubts = field(default_factory=Doubts)
    support: Support = field(default_factory=Support)
    sensitivity: Sensitivity = field(default_factory=Sensitivity)
    over_time: OverTime = field(default_factory=OverTime)
    trade_offs: TradeOffs = field(default_factory=TradeOffs)
    censoring: Censoring | None = None

    def table(self) -> pl.DataFrame:
        """The state column(s), `action`, `visits` and `q`: one row a logged pair."""
        return self._by_state.table

    def changes(self) -> pl.DataFrame:
        """The states where the policy differs from the usual action, largest gain first.

        The state column(s); `action`, the policy's likeliest, and its `probability`;
        `usual_action` and its `usual_share` of the log; `gain`, the state's part of the
        improvement (null without a hold-out); `visits` and `usual_visits` of the two actions; and
        the `lower` and `upper` ends of the interval of that part, by itself. Where a state column
        has the name of an end, that end's is followed by an underscore.
        """
        return self._by_state.changes

    def data_needed(self) -> pl.DataFrame:
        """The pairs that most lack evidence.

        The state column(s), `action`, `visits` among the tested rows, and `uncertainty`: the
        pair's share of the width of the improvement's interval.
        """
        return self._by_state.data_needed

    def margins(self) -> pl.DataFrame:
        """What each `part` adds to the `lower` and to the `upper` margin of the improvement.

        Each column adds up to the distance from the estimate to that end of the interval.
        """
        return _figures(self.doubts.margins, *Margin._fields)

    def outcomes(self) -> pl.DataFrame:
        """What the policy does to each of the log's other outcomes.

        `outcome`; its `logged_value` under current practice and its `value` under the policy;
        and the `change`, with the `lower` and `upper` ends of its interval.
        """
        return _figures(self.trade_offs.outcomes, *OutcomeChange._fields)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        intervals = {
            "value": self.value,
            "logged_value": self.logged_value,
            "baseline_value": self.baseline_value,
            "improvement": self.improvement,
            "over_constant": self.over_constant,
        }
        return as_json(
            {
                "verdict": self.verdict,
                **{name: interval and interval.to_dict() for name, interval in intervals.items()},
                "floor": self.floor,
                "unsupported": self.unsupported,
                "episodes_needed": self.episodes_needed,
                "estimator": self.estimator,
                "tolerated_confounding": self.tolerated_confounding,
                "detectable_gain": self.detectable_gain,
                CONSTANT: self.constant_action,
                **self._rules_as_json(),
                "margins": self.doubts.margins,
                "outcomes": self.trade_offs.outcomes,
                "censoring": self.censoring,
                "warnings": self.warnings,
                **self._sizes_as_json(),
                "settings": self.settings,
            }
        )

    @property
    def _by_state(self) -> ByState:
        return self.by_state or no_states(self.policy)

    def _rules_as_json(self) -> dict[str, Any]:
        """Null for a table, which may have millions of states, and for a function."""
        if self.policy.is_table or self.policy.is_function:
            return {"rules": None, "changes": None}
        return {"rules": self.policy.rules().to_dicts(), "changes": self.changes().to_dicts()}

    def _sizes_as_json(self) -> dict[str, Any]:
        """The same keys for a log and for a model, with null for those that do not apply."""
        sizes = asdict(self.facts) if self.facts else dict.fromkeys(f.name for f in fields(Facts))
        del sizes["stages"]
        return sizes | ({"episodes": self.runs.episodes} if self.runs else {})

    def _contents(self) -> Contents:
        label = self.constant_action
        tables = {} if label is None else {CONSTANT: pl.DataFrame({"action": [label]})}
        own = self.packed("policy", CONSTANT) | Contents(tables=tables)
        return own | pack_policy(self.policy)

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        label = contents.tables[CONSTANT].item() if CONSTANT in contents.tables else None
        return cls.unpacked(contents, policy=unpack_policy(contents), constant_action=label)


def _figures(rows: tuple[tuple[Any, ...], ...], name: str, *figures: str) -> pl.DataFrame:
    schema = {name: pl.String} | dict.fromkeys(figures, pl.Float64)
    return pl.DataFrame([tuple(row) for row in rows], schema, orient="row")
