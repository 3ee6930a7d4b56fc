"""A log of decisions from a model, a simulator or an environment."""

from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError, check_whole
from qbound.core.log import Log
from qbound.io.formats.frames import generated
from qbound.io.read import read_log
from qbound.results.load import policy_in
from qbound.simulators.environment import Environment, is_environment
from qbound.simulators.episodes import SimulatedWorld, decisions, log_table
from qbound.simulators.model import Model, check_model
from qbound.simulators.rollout import NEXT, roll_out
from qbound.simulators.simulator import Simulator
from qbound.workflows.acting import actor_of
from qbound.workflows.model_policy import (
    depends_on_step,
    lay_policy,
)

MOST_SIMULATED_ROWS = 200_000_000
MOST_STEPPED_ROWS = 20_000_000  # which are held as Python objects until the last is made


def simulate(
    model: Any,
    policy: Any = None,
    *,
    rows: int,
    horizon: int | None = None,
    fallback: Any = None,
    seed: int = 0,
) -> Log:
    """A log of `rows` decisions under `policy`; without one, actions are uniformly random.

    `model` is an MDP, a Simulator, or a Gymnasium environment with discrete actions. An episode
    runs from the start until it ends or has had `horizon` steps. `policy` is a Policy, a table or
    its file, a dict, an array [S, A], or a function of one state. Where it abstains, the policy
    `fallback` acts.

    An environment's log has propensities. A discrete observation is one label in it, and a
    continuous one becomes the features x0, x1, ...

    Example:
        >>> import gymnasium
        >>> log = qbound.simulate(gymnasium.make("Blackjack-v1"), rows=5_000)
        >>> qbound.estimate(log, gamma=1).values()
    """
    stepped = is_environment(model) or (isinstance(model, Simulator) and model._discovers)
    seed, most = check_whole("seed", seed, 0), MOST_STEPPED_ROWS if stepped else MOST_SIMULATED_ROWS
    if (rows := check_whole("rows", rows, 1)) > most:
        raise InputError(
            f"rows is {rows:,}, and the limit is {most:,}. Write several files, each with its own "
            "seed.",
            "rows",
        )
    horizon = None if horizon is None else check_whole("horizon", horizon, 1)
    policies = [policy_in(policy), policy_in(fallback)]
    if not stepped:
        return _of_listed(check_model(model), policies, rows, horizon, seed)
    rng = np.random.default_rng(seed)
    world = SimulatedWorld(model, rng) if isinstance(model, Simulator) else Environment(model, seed)
    layout = world.layout()
    actor = actor_of(policies[0], policies[1], layout, horizon, "fallback")
    table = log_table(decisions(world, actor, rows, horizon or rows, rng), layout)
    if isinstance(model, Simulator):
        return _as_log(model, table.drop("propensity", *["duration"] * (not model.timed)))
    features = layout.features if layout.continuous else None
    return read_log(generated(table.drop("duration")), features=features, propensity="propensity")


def _as_log(model: Model, table: pl.DataFrame) -> Log:
    names = model.pairs.states.names
    roles: dict[str, Any] = {"duration": "duration"} if model.timed else {}
    if names != ["state"]:
        roles |= {"state": names, "next_state": [NEXT + name for name in names]}
    return read_log(generated(table), **roles)


def _of_listed(model: Model, policies: list[Any], rows: int, horizon: int | None, seed: int) -> Log:
    steps = horizon if any(map(depends_on_step, policies)) else None
    behaviour = lay_policy(model, policies[0], policies[1], steps)
    walked = roll_out(model, behaviour.probability, rows, min(horizon or rows, rows), seed)
    earlier_states = 0 if steps is None else walked.time * len(model.start)
    states = earlier_states + model.pairs.state[walked.pair]
    behaviour.check_decides(np.bincount(states, minlength=len(behaviour.undecided)) > 0)
    return _as_log(model, walked.table(model.pairs))
