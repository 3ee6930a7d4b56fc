"""From a log to a policy and a verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qbound.checks.in_sample import fingerprints
from qbound.checks.labels import forbidden_practice, unknown_labels
from qbound.core.arrays import Floats, Mask
from qbound.core.errors import Caveat, check_number, check_whole
from qbound.core.log import Edges, EncodedLog, Log
from qbound.core.parallel import as_executor
from qbound.evaluation.estimator import Trial
from qbound.evaluation.plug_in.value import Chain, or_behaviour
from qbound.io.allowed import read_allowed
from qbound.io.keyed import Naming
from qbound.learners.forecast import expected_test_counts
from qbound.learners.registry import learner_for, settings_of
from qbound.learners.task import Learner, Task, Transitions
from qbound.policies.policy import Policy
from qbound.results.result import Result
from qbound.splits.at_random import AtRandom
from qbound.splits.split import Split
from qbound.states.bins import quantile_edges
from qbound.workflows.arguments import Arguments, Start, described
from qbound.workflows.assess import assess

QUANTILE_ROWS = 1_000_000  # a larger log's bins are learned from an even sample of about this size
KEPT_ROWS = 4_000_000  # a log up to this size is fetched once, however often it is replayed


def fit(
    log: Log,
    *,
    gamma: float,
    method: str | Learner = "auto",
    holdout: float = 0.5,
    level: float = 0.95,
    reward_range: Sequence[float] | None = None,
    return_range: Sequence[float] | None = None,
    start: Start = None,
    confounding: float = 1,
    allowed: Any = None,
    seed: int = 0,
    executor: Any = None,
) -> Result:
    """Learn a policy from part of a log, and test it against current practice on the rest.

    Args:
        log: What `read_log` or `simulate` returned.
        gamma: The discount, in [0, 1]. 1 needs episodes that terminate.
        method: "auto", "lcb-q", "vr-lcb-q", "vi-lcb", "spibb", or settings such as `LCBQ(...)`.
        holdout: The share of episodes kept for the test. With 0 there are no intervals.
        level: The two-sided level of each interval.
        reward_range: The lowest and highest possible reward; by default those observed.
        return_range: Bounds on the value of a state or action that was never seen.
        start: Where a value is taken from: "first", "all", or a dict of states and weights.
        allowed: A table of the state-action pairs that may be recommended.
        seed: Decides the split.
        executor: A `concurrent.futures.Executor` or a Dask client. It never changes the result.
    """
    arguments = Arguments.checked(
        gamma, level, reward_range, return_range, start, None, confounding
    )
    holdout, seed = check_number("holdout", holdout, 0, 1, "[)"), check_whole("seed", seed, 0)
    learner, executor = learner_for(method), as_executor(executor)

    rows = arguments.rows_of(log, executor)
    split = AtRandom(holdout, seed).split(rows, executor)
    if holdout and log.source.quantiles:
        rows = arguments.rows_of(log, executor, _training_edges(rows, split, log.source.quantiles))
    permitted, warnings = _permitted(allowed, rows)
    trial = arguments.trial(rows, split, executor)
    training, _, folds = trial.counts

    tested_visits = expected_test_counts(training, folds) if holdout else None
    task = Task(trial.estimand, training, _Replay(rows, split), permitted, tested_visits)
    learned = learner._learn(task)
    policy = Policy.over(rows.pairs, _without_loops(trial, learned.probability))
    policy = replace(policy, encoder=rows.encoder, trained_on=fingerprints(rows, split))
    choice = policy.on(rows.pairs)

    warnings += [*learned.warnings, *forbidden_practice(rows.pairs, permitted, choice)]
    own = {"method": settings_of(learner), "holdout": holdout, "seed": seed}
    settings = {"command": "fit", "log": log.source.settings, **arguments.as_json(), **own}
    return assess(
        trial,
        policy,
        q=np.where(training.visits > 0, learned.q, np.nan),
        floor=learned.floor,
        warnings=warnings,
        settings=settings | {"allowed": described(allowed)},
    )


def _training_edges(rows: EncodedLog, split: Split, quantiles: Mapping[str, int]) -> Edges:
    """The log's bins, with the quantiles taken from the training rows alone."""
    stride = -(-rows.rows // QUANTILE_ROWS)
    sample = []
    for chunk in rows.chunks():
        every = slice(-chunk.first_row % stride, None, stride)
        measured = np.column_stack([chunk.columns[name] for name in rows.encoder.edges])
        sample.append(measured[every][split.training(chunk)[every]])
    return {
        name: quantile_edges(values, quantiles[name]) if name in quantiles else edges
        for (name, edges), values in zip(
            rows.encoder.edges.items(), np.concatenate(sample).T, strict=True
        )
    }


def _permitted(allowed: Any, rows: EncodedLog) -> tuple[Mask, list[Caveat]]:
    """The log's pairs that may be recommended."""
    if allowed is None:
        return np.ones(len(rows.pairs), np.bool_), []
    rules = read_allowed(allowed, Naming.of(rows))
    mentioned = np.arange(len(rules.pairs.states))
    unknown = unknown_labels("the allowed table", rows.pairs, rules.pairs, mentioned)
    return rules.on(rows.pairs), list(unknown)


def _without_loops(trial: Trial, probability: Floats) -> Floats:
    """At γ = 1, abstain wherever the rows on either side show the policy no way to an end."""
    state = trial.log.pairs.state
    while trial.estimand.gamma == 1:
        sides = trial.counts.training, trial.counts.held_out
        endless = np.any([Chain(c, or_behaviour(c, probability)).endless for c in sides], axis=0)
        if not probability[endless[state]].any():
            break
        probability = probability * ~endless[state]
    return probability


class _Replay:
    """The training rows, in order, as often as a learner asks for them."""

    def __init__(self, rows: EncodedLog, split: Split) -> None:
        self._fetch = partial(_training_steps, rows, split)
        self._small = rows.rows <= KEPT_ROWS
        self._kept: list[Transitions] = []

    def __call__(self) -> Iterator[Transitions]:
        if self._small and not self._kept:
            self._kept = list(self._fetch())
        return iter(self._kept) if self._small else self._fetch()


def _training_steps(rows: EncodedLog, split: Split) -> Iterator[Transitions]:
    for chunk in rows.chunks():
        kept = split.training(chunk) if split.tested else slice(None)
        yield Transitions(chunk.pair, chunk.reward, chunk.successor).some(kept)
