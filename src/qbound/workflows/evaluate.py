"""From a given policy and a log to a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qbound.core.bins import range_labels
from qbound.core.errors import InputError
from qbound.core.log import Edges, Log, Rows
from qbound.core.parallel import as_executor
from qbound.core.policy import Policy
from qbound.core.text import shorten
from qbound.inference.caveats import unknown_labels
from qbound.inference.provenance import IN_SAMPLE, was_trained_on
from qbound.inference.split import split_rows
from qbound.logs.policies import read_policy
from qbound.results.load import policy_in
from qbound.results.result import Result
from qbound.workflows.judge import Counted, judge
from qbound.workflows.question import Question, Start
from qbound.workflows.settings import described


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
    question = Question.checked(gamma, level, reward_range, return_range, start)
    executor = as_executor(executor)
    rows = question.rows_of(log, executor)
    columns = rows.pairs.states.names
    given = {"the policy": read_policy(policy_in(policy), columns)}
    if baseline is not None:
        given["the baseline"] = read_policy(policy_in(baseline), columns)
    if (edges := _edges_for(list(given.values()), rows)) != rows.edges:
        rows = question.rows_of(log, executor, edges)

    warnings = [w for name, each in given.items() for w in unknown_labels(each, rows.pairs, name)]
    if any(was_trained_on(each.trained_on, rows) for each in given.values()):
        warnings.append(IN_SAMPLE)
    counted = Counted.of(rows, split_rows(rows, 1, 0, executor), question, executor)
    comparison = counted.compare(*(each.on(rows.pairs) for each in given.values()))
    own = {"policy": described(policy), "baseline": described(baseline)}
    return judge(
        counted,
        replace(given["the policy"], edges=rows.edges),
        comparison,
        q=np.where(counted.visits > 0, comparison.policy.q, np.nan),
        warnings=warnings,
        settings={"command": "evaluate", "log": log.source.settings, **question.as_json(), **own},
    )


def _edges_for(policies: Sequence[Policy], rows: Rows) -> Edges:
    """The bins in which the policies' ranges are whole. The log's own edges fill any gaps."""
    edges = dict(rows.edges)
    for name in dict.fromkeys(name for each in policies for name in each.edges):
        binned = [each for each in policies if name in each.edges]
        ranges = {label for each in binned for label in each.pairs.states.frame[name]}
        needed = {edge for each in binned for edge in each.edges[name]}
        cuts = [tuple(sorted(cut)) for cut in (needed.union(edges.get(name, ())), needed)]
        if not (fitting := [cut for cut in cuts if ranges <= set(range_labels(cut))]):
            raise InputError(
                f"The policy and the baseline cut '{shorten(name)}' into different bins. "
                "Give both the same edges, or evaluate each against current practice."
            )
        edges[name] = fitting[0]
    return edges
