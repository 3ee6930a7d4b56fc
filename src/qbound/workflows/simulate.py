"""A log of decisions from a model or a simulator."""

from typing import Any

import numpy as np

from qbound.core.errors import InputError, check_whole
from qbound.core.log import Log
from qbound.io.read import read_log
from qbound.simulators.model import Model, check_model
from qbound.simulators.rollout import roll_out
from qbound.workflows.model_policy import lay_policy

MOST_ROWS = 200_000_000


def simulate(
    model: Model,
    policy: Any = None,
    *,
    rows: int,
    horizon: int | None = None,
    fallback: Any = None,
    seed: int = 0,
) -> Log:
    """A log of `rows` decisions under `policy`; without one, actions are uniformly random.

    An episode begins in the model's start distribution, and runs until it terminates or has had
    `horizon` steps. With neither, the log is one long trajectory. `policy` is a Policy, a table or
    its file, a dict, or an array [S, A]. Where it abstains, the policy `fallback` acts.
    """
    model, seed = check_model(model), check_whole("seed", seed, 0)
    if (rows := check_whole("rows", rows, 1)) > MOST_ROWS:
        raise InputError(
            f"rows is {rows:,}, and the limit is {MOST_ROWS:,}. Write several files, each with "
            "its own seed."
        )
    horizon = rows if horizon is None else min(check_whole("horizon", horizon, 1), rows)
    behaviour = lay_policy(model, policy, fallback)
    steps = roll_out(model, behaviour.probability, rows, horizon, seed)
    visits = np.bincount(model.pairs.state[steps.pair], minlength=len(model.start))
    behaviour.check_decides(visits > 0)
    return read_log(steps.table(model.pairs))
