"""Replaying a log through Algorithm 1, against table-rl's Q-learning update."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import table_rl

import qbound
from benchmarks.timing import Comparison, compare, threads
from qbound.learners.pessimistic_q.lcb_q import algorithm_1
from qbound.learners.pessimistic_q.paper import Constants, Tables
from qbound.states.tabular import Tabular

STATES, ACTIONS, GAMMA = 50, 4, 0.9
ROWS = 10_000_000
PEER_ROWS = 200_000  # its time is linear in the rows, so it is scaled up from these


def comparisons() -> Iterator[Comparison]:
    """The kernel alone, and the whole of `fit` with and without a hold-out."""
    mdp = qbound.problems.random_mdp(STATES, ACTIONS, gamma=GAMMA)
    log = qbound.simulate(mdp, rows=ROWS, horizon=100)
    rows = log.source.rows()
    table = Tabular.of(rows)
    chunks = [table.transitions(chunk) for chunk in rows.chunks()]
    columns = "state", "action", "reward", "terminated", "next_state"
    plain = log.table().head(PEER_ROWS).select(columns).rows()  # Python numbers suit it best
    method, eligible = qbound.LCBQ(constants="paper"), np.ones(len(table.pairs), np.bool_)
    constants = Constants(GAMMA, 2**0.5, ROWS, STATES, 23.0, 920.0, 0.0, 1.0, 0.0)

    def peer() -> None:
        step_size = table_rl.step_size_schedulers.ConstantStepSize(0.1)
        learner = table_rl.learners.QLearning(STATES, ACTIONS, step_size, None, discount=GAMMA)
        for row in plain:
            learner.update_q(*row)

    def kernel() -> None:
        tables = Tables.zeros(table.pairs)
        for steps in chunks:
            algorithm_1(steps, constants, table.pairs.state, eligible, tables)

    works = {
        "Algorithm 1's kernel": kernel,
        "`fit`, paper form, `holdout=0`": lambda: qbound.fit(
            log, gamma=GAMMA, method=method, holdout=0
        ),
        "`fit`, paper form, to a verdict": lambda: qbound.fit(log, gamma=GAMMA, method=method),
    }
    for name, work in works.items():
        with threads(1):
            found = compare(f"{name}, 10 million rows, 50 × 4", work, {"table-rl": peer}, turns=2)
        yield replace(found, theirs=found.theirs * ROWS / PEER_ROWS)
