"""What `fit` and `evaluate` return."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import polars as pl

from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.policies.policy import Policy
from qbound.results.archive import Contents, pack_policy, unpack_policy
from qbound.results.base import Saved, as_json
from qbound.results.summary import Summary

Verdict = Literal["improves", "inconclusive", "worse", "untested"]

INTERVALS = ("value", "logged_value", "improvement")
FIGURES = ("floor", "unsupported", "episodes_needed")


@dataclass(frozen=True)
class Facts:
    """The size of the log, and what a run took from it."""

    rows: int
    transitions: int
    episodes: int
    states: int
    actions: int
    tested_rows: int  # the rows behind the intervals
    tested_units: int  # the independent groups that they fall into
    unit: Literal["episode", "cluster", "block", "row"]
    start: Literal["first", "all", "given"]
    reward_range: tuple[float, float]
    return_range: tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Saved):
    """A policy, what it is worth beside current practice, and how far that can be trusted."""

    kind = "result"

    policy: Policy
    verdict: Verdict
    value: Interval | None
    logged_value: Interval | None
    improvement: Interval | None  # over `baseline` where settings has one
    floor: float | None  # the paper form of Algorithm 1 only: a finite-sample floor on the value
    unsupported: float | None  # the chance that the policy meets a pair or state without rows
    episodes_needed: int | None  # further episodes (or rows, see Facts.unit) to settle the verdict
    warnings: tuple[Caveat, ...]

    # "command" ("fit" or "evaluate"), "log" (read_log's arguments), and the call's keywords as
    # given, all as JSON values. "method" is {"name": ..., and its settings}.
    settings: Mapping[str, Any]
    _facts: Facts
    _pairs: pl.DataFrame  # state column(s), action, visits, q
    _changes: pl.DataFrame
    _evidence: pl.DataFrame

    def table(self) -> pl.DataFrame:
        """The state column(s), `action`, `visits` and `q`: one row a logged pair."""
        return self._pairs

    def changes(self) -> pl.DataFrame:
        """The states where the policy differs from the usual action, largest gain first.

        The state column(s); `action`, the policy's likeliest, and its `probability`;
        `usual_action` and its `usual_share` of the log; `gain`, the state's part of the
        improvement (null without a hold-out); `visits` and `usual_visits` of the two actions.
        """
        return self._changes

    def data_needed(self) -> pl.DataFrame:
        """The pairs that most lack evidence.

        The state column(s), `action`, `visits` among the tested rows, and `uncertainty`: the
        pair's share of the width of the improvement's interval.
        """
        return self._evidence

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        intervals: dict[str, Interval | None] = {name: getattr(self, name) for name in INTERVALS}
        return as_json(
            {
                "verdict": self.verdict,
                **{name: interval and interval.to_dict() for name, interval in intervals.items()},
                **{name: getattr(self, name) for name in FIGURES},
                "warnings": [asdict(warning) for warning in self.warnings],
                **asdict(self._facts),
                "settings": self.settings,
            }
        )

    def __str__(self) -> str:
        return str(Summary(self))

    def _contents(self) -> Contents:
        intervals: dict[str, Interval | None] = {name: getattr(self, name) for name in INTERVALS}
        fields = {
            "verdict": self.verdict,
            **{name: interval and asdict(interval) for name, interval in intervals.items()},
            **{name: getattr(self, name) for name in FIGURES},
            "warnings": [asdict(warning) for warning in self.warnings],
            "facts": asdict(self._facts),
            "settings": self.settings,
        }
        tables = {"pairs": self._pairs, "changes": self._changes, "data_needed": self._evidence}
        return Contents(fields, tables) | pack_policy(self.policy)

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        fields, tables = contents.fields, contents.tables
        intervals: dict[str, Any] = {n: fields[n] and Interval(**fields[n]) for n in INTERVALS}
        ranges = {name: tuple(fields["facts"][name]) for name in ("reward_range", "return_range")}
        return cls(
            policy=unpack_policy(contents),
            verdict=fields["verdict"],
            **intervals,
            **{name: fields[name] for name in FIGURES},
            warnings=tuple(Caveat(**warning) for warning in fields["warnings"]),
            settings=fields["settings"],
            _facts=Facts(**fields["facts"] | ranges),
            _pairs=tables["pairs"],
            _changes=tables["changes"],
            _evidence=tables["data_needed"],
        )
