"""From a policy and a log's counts to a result: intervals, checks and a verdict."""

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qbound.checks.coarse_bins import check_bins
from qbound.checks.fragility import fragility
from qbound.checks.markov import check_markov
from qbound.checks.sample import Sample
from qbound.checks.thin_evidence import thin_evidence
from qbound.core.arrays import Floats
from qbound.core.counts import Counts
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.core.log import EncodedLog
from qbound.core.pairs import PairPolicy
from qbound.evaluation.counting import count
from qbound.evaluation.estimand import Estimand
from qbound.evaluation.plug_in import diagnostics
from qbound.evaluation.plug_in.comparison import Comparison
from qbound.evaluation.plug_in.estimator import intervals
from qbound.policies.policy import Policy
from qbound.results.result import Facts, Result, Verdict
from qbound.results.summary import DOUBTS
from qbound.splits.split import Split
from qbound.workflows.arguments import Arguments


@dataclass(frozen=True, eq=False)
class SplitCounts:
    """A log that has been split and counted for one question."""

    rows: EncodedLog
    split: Split
    estimand: Estimand
    training: Counts
    held_out: Counts
    folds: list[Counts]  # of the held-out rows
    executor: Executor | None

    @classmethod
    def of(
        cls, rows: EncodedLog, split: Split, arguments: Arguments, executor: Executor | None
    ) -> "SplitCounts":
        """One pass over the rows."""
        training, held_out, folds = count(rows, split, arguments.gamma, executor)
        estimand = arguments.estimand(rows, split, (training, held_out))
        return cls(rows, split, estimand, training, held_out, folds, executor)

    @property
    def tested(self) -> bool:
        """Whether any rows are held out."""
        return self.split.cut is not None

    @cached_property
    def visits(self) -> Floats:
        """Each pair's rows in the whole log."""
        return self.training.visits + self.held_out.visits

    def compare(self, policy: PairPolicy, baseline: PairPolicy | None = None) -> Comparison:
        """On the held-out rows. Without any, on the training rows, for the checks alone."""
        counts = self.held_out if self.tested else self.training
        return Comparison.of(counts, self.folds, self.estimand, policy, baseline)


def assess(
    counted: SplitCounts,
    policy: Policy,
    comparison: Comparison,
    *,
    q: Floats,
    floor: float | None = None,
    warnings: Iterable[Caveat],
    settings: Mapping[str, Any],
) -> Result:
    """The result for `policy`, whose valuations are `comparison`."""
    rows, pairs, tested = counted.rows, counted.rows.pairs, counted.tested
    value = logged_value = gain = None
    caveats = [*rows.warnings, *warnings]
    if tested:
        value, logged_value, gain = intervals(comparison, rows, counted.split, counted.executor)
        caveats += [*thin_evidence(comparison, rows, counted.split), *fragility(comparison, gain)]
    sample = Sample.of(rows)
    checks = check_markov(sample, comparison), check_bins(sample, rows, comparison, gain)
    caveats += filter(None, checks)
    by_state = diagnostics.gain_by_state(comparison) if tested else None
    lacking = diagnostics.lacking_evidence(comparison, policy)
    return Result(
        policy=policy,
        verdict=_verdict(gain, caveats),
        value=value,
        logged_value=logged_value,
        improvement=gain,
        floor=floor,
        unsupported=comparison.policy.unsupported if tested else None,
        episodes_needed=_more_needed(counted, comparison, gain),
        warnings=tuple(caveats),
        settings=settings,
        _facts=_facts(counted),
        _pairs=pairs.table(visits=counted.visits.astype(np.int64), q=q),
        _changes=diagnostics.changes(pairs, counted.visits, comparison.policy.choice, by_state),
        _evidence=lacking if tested else lacking.clear(),
    )


def _verdict(gain: Interval | None, caveats: Iterable[Caveat]) -> Verdict:
    if gain is None:
        return "untested"
    if gain.lower <= 0 <= gain.upper or any(caveat.code in DOUBTS for caveat in caveats):
        return "inconclusive"
    return "improves" if gain.lower > 0 else "worse"


def _more_needed(counted: SplitCounts, comparison: Comparison, gain: Interval | None) -> int | None:
    if gain is None or not gain.lower <= 0 <= gain.upper:
        return None
    growth = diagnostics.growth_needed(comparison, gain)
    size = counted.rows.rows if counted.split.unit == "block" else counted.rows.episodes
    return None if growth is None else math.ceil((growth - 1) * size)


def _facts(counted: SplitCounts) -> Facts:
    rows, split, estimand = counted.rows, counted.split, counted.estimand
    episodes = int(counted.held_out.firsts.sum())
    return Facts(
        rows=rows.rows,
        transitions=rows.transitions,
        episodes=rows.episodes,
        states=len(rows.pairs.states),
        actions=len(rows.pairs.actions),
        tested_rows=int(counted.held_out.rows.sum()),
        tested_units=episodes if split.unit == "episode" else split.units,
        unit="row" if split.unit == "episode" and rows.episodes == rows.rows else split.unit,
        start=estimand.start,
        reward_range=estimand.reward_range,
        return_range=estimand.return_range,
    )
