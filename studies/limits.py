"""What `fit` proves under a budget."""

from typing import NamedTuple

import numpy as np
import polars as pl

import qbound
from studies.limit_problems import Problem, machines, visits

FORMS = {  # how the log is read
    "table": {},
    "adjusted": {"adjust": ["shift"]},
    "rules": {"features": ["state", "shift"]},
}
BUDGETS = {
    "One step, `max_share`": (visits(), "max_share", 1 / 3),
    "One step, `at_most`": (visits(), "at_most", 0.6),
    "Ongoing, `max_share`": (machines(), "max_share", 0.2),
    "Ongoing, `at_most`": (machines(), "at_most", 4.0),
}


class Found(NamedTuple):
    improves: bool
    share: float  # of the gain that the budget allows
    falsely: bool  # "improves", with the limit truly broken


def fitted(
    problem: Problem, kind: str, budget: float, seed: int, form: str, size: int = 20_000
) -> Found:
    """One log's result, against the exact values. `shift` is a column that does not matter."""
    rows = problem.log(seed, size)
    rows = rows.with_columns(shift=np.random.default_rng([1, seed]).integers(2, size=len(rows)))
    log = qbound.read_log(rows, outcomes=["cost"], ends="truncated", **FORMS[form])
    limit = {kind: {1 if kind == "max_share" else "cost": budget}}
    result = qbound.fit(log, gamma=problem.gamma, seed=seed, **limit)

    states = np.arange(len(problem.reward))
    cases = (pl.DataFrame({"state": states, "shift": shift}) for shift in (0, 1))
    advice = (qbound.recommend(result, each)["recommended"].to_list() for each in cases)
    policy = np.mean([problem.chances(each) for each in advice], axis=0)
    table, improves = (
        problem.share if kind == "max_share" else problem.cost,
        result.verdict == "improves",
    )
    share = problem.gain(policy) / problem.best_gain(table, budget)
    return Found(improves, share, improves and problem.value(policy, table) > budget)
