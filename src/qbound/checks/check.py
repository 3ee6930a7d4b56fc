"""What a check is, and the evidence that it may look at."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from qbound.core.arrays import Floats, Ints, centred, groups_of
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.core.log import CaseLog
from qbound.core.pairs import CENSORED
from qbound.evaluation.estimator import ALWAYS_ASSUMED, Assumption, Detail, Evaluation
from qbound.evaluation.limits import LimitTest
from qbound.evaluation.over_time import Timeline
from qbound.evaluation.plug_in.comparison import Comparison
from qbound.evaluation.plug_in.estimator import Counted, PlugIn
from qbound.evaluation.registry import estimator_for
from qbound.evaluation.trial import Trial
from qbound.io.guards.excerpt import Excerpt
from qbound.policies.policy import Policy
from qbound.states.tabular import Tabular

if TYPE_CHECKING:
    from qbound.evaluation.doubly_robust.estimator import Regressed

# Labelled episodes come in the order of their hashes, so the first ones are a random sample.
SAMPLE_ROWS = 250_000
ROUNDING = 1e-9  # of the outcomes; a pair's rows would all share so small a residual
MATERIAL = 0.5  # of the gain's lower margin, or half of that of the gain itself

# What even an untested policy rests on.
OF_THE_LOG = frozenset({Assumption.ONE_HISTORY, Assumption.EVEN_STEPS, Assumption.KNOWN_BEFOREHAND})

Found = TypeVar("Found")


@dataclass(frozen=True)
class Check:
    """A test of one assumption. Each message that `test` yields is a warning with `code`."""

    code: str
    assumption: Assumption
    test: Callable[["Evidence"], Iterable[str]]
    doubt: str | None = None  # given if it blocks a verdict: the words that follow "but"
    doubts_a_loss: bool = True  # it blocks "worse" as well as "improves"
    refuses: bool = False  # the interval itself would be wrong, so there is no result

    def warnings(self, evidence: "Evidence") -> Iterator[Caveat]:
        """What it finds. If it `refuses`, that is an InputError unless its code was accepted."""
        for caveat in (Caveat(self.code, message) for message in self.test(evidence)):
            yield caveat.or_refuse(evidence.trial.roles.accept) if self.refuses else caveat


@dataclass(frozen=True, eq=False)
class Evidence:
    """A policy's trial, and what the estimator made of it."""

    trial: Trial
    table: Tabular  # the states in which a message speaks
    policy: Policy
    baseline: Policy | None
    evaluation: Evaluation | None  # None without a hold-out
    reused: bool = False  # one of the policies was learned from rows of this log
    limits: Sequence[LimitTest] = ()
    _found: dict[Any, Any] = field(default_factory=dict, init=False)

    def once(self, finding: Callable[["Evidence"], Found]) -> Found:
        """What several checks share."""
        if finding not in self._found:
            self._found[finding] = finding(self)
        return cast(Found, self._found[finding])

    @property
    def assumptions(self) -> frozenset[Assumption]:
        """What the estimator needed for this log, and what its dates and the limits add."""
        if self.evaluation is None:
            return OF_THE_LOG | {Assumption.MARKOV} if self.is_counted else OF_THE_LOG
        added = {Assumption.STEADY_GAIN: self.timeline, Assumption.WITHIN_LIMITS: self.limits}
        own = self.detail.assumptions | {each for each in added if added[each]}
        return OF_THE_LOG | ALWAYS_ASSUMED | own

    @property
    def is_counted(self) -> bool:
        """Whether the plug-in estimator made the evaluation, or else would have."""
        if self.evaluation is not None:
            return isinstance(self.detail, Counted)
        return isinstance(estimator_for(self.trial.log), PlugIn)

    @property
    def detail(self) -> Detail:
        """For the checks that need a hold-out."""
        assert self.evaluation is not None
        return self.evaluation.detail

    @cached_property
    def gain(self) -> Interval:
        """Without a hold-out, just the estimate on the training rows."""
        if self.evaluation is not None:
            return self.evaluation.improvement(self.trial.estimand.level)
        estimate = self.comparison.gain.estimate
        return Interval(estimate, estimate, estimate)

    @property
    def material(self) -> float:
        """The least shift of the gain that matters."""
        gain = self.gain
        return MATERIAL * max(gain.estimate - gain.lower, abs(gain.estimate) / 2)

    @cached_property
    def randomized(self) -> bool:
        """Whether the actions' chances are known, so that nothing else can have swayed them."""
        column = self.trial.log.column("propensity")
        logged = column and not np.isnan(self.excerpt.cases.columns[column.name]).any()
        return bool(logged or self.trial.roles.randomized)

    @cached_property
    def excerpt(self) -> Excerpt:
        """For the checks that compare the log's own columns."""
        return Excerpt.of(self.trial.log)

    @cached_property
    def residuals(self) -> "Residuals":
        """For the checks that ask what the estimator has left."""
        return Residuals.counted(self) if self.is_counted else Residuals.regressed(self)

    @cached_property
    def comparison(self) -> Comparison:
        """The policies' values in the counted model, for the checks of the plug-in estimator."""
        if self.evaluation is None:
            return Comparison.of(self.trial, self.policy, self.baseline)
        return cast(Counted, self.detail).comparison

    @property
    def regressed(self) -> "Regressed":
        """The scored rows, for the checks of the doubly robust estimator."""
        return cast("Regressed", self.detail)

    @cached_property
    def timeline(self) -> Timeline | None:
        """The gain by date, where the log has one."""
        found, date = self.evaluation, self.trial.log.column("date")
        taken_up = None if self.baseline else self.policy
        return Timeline.of(self.trial, date, found, taken_up) if found and date else None

    @cached_property
    def sample(self) -> "Sample":
        """For the checks that look at neighbouring rows."""
        return Sample.of(self.trial.log, self.trial.table)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Some rows, in which the gain's error is about Σ leverage × residual."""

    rows: Excerpt
    leverage: (
        Floats  # how far a unit of the row's outcome moves the gain, less its mean in that case
    )
    residual: Floats  # R + γV(H′) − Q(H, A)
    unit: Ints  # rows that share one may depend on each other
    scale: float  # for how many tested rows each stands

    @classmethod
    def counted(cls, evidence: Evidence) -> "Residuals":
        """On either side of the split, since counts cannot overfit a pair's mean by much."""
        rows, table, comparison = evidence.excerpt, evidence.trial.table, evidence.comparison
        pair, reward, successor = table.transitions(rows.cases)
        ahead = np.where(successor >= 0, comparison.policy.values[successor.clip(0)], 0)
        target = reward + comparison.counts.gamma * ahead
        known = np.isfinite(target) & (successor != CENSORED)
        residual = known * centred(pair, np.where(known, target, 0), known.astype(np.float64))
        residual *= np.abs(residual) > ROUNDING * np.abs(target[known]).max(initial=0)
        scale = evidence.trial.census.tested_rows / len(rows)
        leverage = scale * centred(table.pairs.state[pair], comparison.gain.weight[pair])
        return cls._of(evidence, rows, leverage, residual, scale)

    @classmethod
    def regressed(cls, evidence: Evidence) -> "Residuals":
        """On the sample of the tested rows."""
        tested, contrast = evidence.regressed.tested, evidence.regressed.contrast
        leverage = np.zeros(len(tested.rows))
        for policy, share in tested.shares(contrast):
            terms = tested.terms[policy]
            leverage += tested.scale * share * terms.occupancy * (terms.ratio - 1)
        rows = Excerpt.of(evidence.trial.log, tested.rows.place)
        residual = np.nan_to_num(tested.residual(contrast.policy))
        return cls._of(evidence, rows, leverage, residual, tested.scale)

    @classmethod
    def _of(
        cls, evidence: Evidence, rows: Excerpt, leverage: Floats, residual: Floats, scale: float
    ) -> "Residuals":
        unit = np.arange(len(rows)) if evidence.trial.split.unit == "block" else rows.unit
        return cls(rows, leverage, residual - residual.mean(), unit, scale)


@dataclass(frozen=True, eq=False)
class Sample:
    """The first rows of a log, in memory: episode after episode, each in time order."""

    pair: Ints
    reward: Floats
    successor: Ints
    episode: Ints  # numbered from 0
    step: Ints

    @classmethod
    def of(cls, rows: CaseLog, table: Tabular) -> "Sample":
        """The same rows however the log is cut into chunks."""
        pieces, wanted = [], SAMPLE_ROWS
        for chunk in rows.chunks():
            size = min(wanted, len(chunk))
            bounds = np.append(chunk.bounds[chunk.bounds < size], size)
            step = np.arange(size) - bounds[groups_of(bounds)]
            step[: bounds[1]] += chunk.first_step
            columns = *table.transitions(chunk), step
            pieces.append([column[:size] for column in columns])
            if not (wanted := wanted - size):
                break
        pair, reward, successor, step = map(np.concatenate, zip(*pieces, strict=True))
        return cls(pair, reward, successor, np.cumsum(step == 0) - 1, step)
