"""From a given policy and a log to a verdict."""

from collections.abc import Collection, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from qbound.checks.in_sample import was_trained_on
from qbound.checks.labels import unknown_labels
from qbound.core.errors import Caveat
from qbound.core.log import Edges, EncodedLog, Log
from qbound.core.parallel import as_executor
from qbound.io.keyed import Naming
from qbound.io.policies import read_policy
from qbound.policies.policy import Policy, refined
from qbound.results.load import policy_in
from qbound.results.result import Result
from qbound.splits.at_random import AtRandom
from qbound.workflows.arguments import Arguments, Start, described
from qbound.workflows.assess import assess


def evaluate(
    policy: Any,
    log: Log,
    *,
    gamma: float,
    baseline: Any = None,
    level: float = 0.95,
    reward_range: Sequence[float] | None = None,
    return_range: Sequence[float] | None = None,
    start: Start = None,
    confounding: float = 1,
    executor: Any = None,
) -> Result:
    """Test a policy on every row of a log. It must not have been chosen by looking at them.

    Args:
        policy: A `Policy`, a table of state, action and optionally probability, a file of such a
            table, a saved result's folder, or a dict from state to action.
        log: What `read_log` or `simulate` returned.
        gamma: The discount, in [0, 1].
        baseline: Another policy, over which the improvement is taken instead of current practice.

    The other keywords are those of `fit`.
    """
    arguments = Arguments.checked(
        gamma, level, reward_range, return_range, start, None, confounding
    )
    executor = as_executor(executor)
    rows = arguments.rows_of(log, executor)
    naming = Naming.of(rows)
    given = {"the policy": read_policy(policy_in(policy), naming)}
    if baseline is not None:
        given["the baseline"] = read_policy(policy_in(baseline), naming)
    seen = any(_learned_from(each, log, arguments, executor) for each in given.values())
    rows = arguments.rows_of(log, executor, _edges_for(given.values(), rows, log.source.quantiles))
    given = {name: refined(each, rows.encoder.edges) for name, each in given.items()}

    warnings: list[Caveat] = []
    for name, each in given.items():
        warnings += unknown_labels(name, rows.pairs, each.pairs, each.pairs.state)
    trial = arguments.trial(rows, AtRandom(holdout=1).split(rows, executor), executor)
    own = {"policy": described(policy), "baseline": described(baseline)}
    return assess(
        trial,
        replace(given["the policy"], encoder=rows.encoder),
        given.get("the baseline"),
        reused=seen,
        warnings=warnings,
        settings={"command": "evaluate", "log": log.source.settings, **arguments.as_json(), **own},
    )


def _learned_from(
    policy: Policy, log: Log, arguments: Arguments, executor: Executor | None
) -> bool:
    """A policy remembers its rows in its own bins."""
    if not policy.trained_on:
        return False
    return was_trained_on(policy.trained_on, arguments.rows_of(log, executor, policy.encoder.edges))


def _edges_for(policies: Collection[Policy], rows: EncodedLog, quantiles: Collection[str]) -> Edges:
    """Every edge of the policies, and those of the log.

    The log's quantiles count only where they are finer than the policies' bins. Otherwise they
    would only cut slivers off them.
    """
    edges = dict(rows.encoder.edges)
    for name in dict.fromkeys(name for each in policies for name in each.encoder.edges):
        needed = {edge for each in policies for edge in each.encoder.edges.get(name, ())}
        own = edges.get(name, ())
        if name not in quantiles or len(own) > len(needed):
            needed.update(own)
        edges[name] = tuple(sorted(needed))
    return edges
