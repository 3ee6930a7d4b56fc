"""Exact values in a known model: discounted, over a horizon, or on average."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.errors import Caveat, InputError
from qbound.core.mdp import SparseMDP
from qbound.io.models.by_state import terminal_rewards
from qbound.io.models.mdp import MDP
from qbound.planning.average import average_caveats, gains_differ, optimise_average, policy_average
from qbound.planning.bellman import backup, policy_values
from qbound.planning.horizon import backward_induction, check_horizon, pairs_by_step
from qbound.planning.optimal import optimise
from qbound.results.solution import Solution
from qbound.simulators.model import check_known
from qbound.workflows.model_policy import complete_policy


def solve(
    model: MDP,
    *,
    policy: Any = None,
    fallback: Any = None,
    horizon: int | None = None,
    terminal_reward: Any = None,
    criterion: Literal["discounted", "average"] = "discounted",
) -> Solution:
    """Q*, V* and an optimal policy; or, with `policy`, that policy's own exact values.

    `policy` and `fallback` are as in `simulate`; a function takes one state as it was given. With a
    `horizon` only that many steps count, the policy may depend on the step, and `terminal_reward`
    (a dict, or one number a state) is paid in the state after the last. With `criterion="average"`
    the model's gamma is not used: `gain` is the reward a step, and `q` is the bias. Otherwise, at
    gamma=1 the episodes must end. In a timed model, gamma and the gain are for a unit of time.

    Example:
        >>> machine = qbound.problems.machine_replacement()
        >>> qbound.solve(machine).values()
        >>> qbound.solve(machine, horizon=12, terminal_reward={9: -15}).table()
        >>> qbound.solve(machine, criterion="average", policy=lambda wear: "keep").gain
    """
    mdp = check_known(model, "solve")
    check_criterion(criterion, horizon, terminal_reward)
    if policy is None and fallback is not None:
        raise InputError("fallback acts where policy abstains; give policy too, or neither.")
    steps = None if horizon is None else check_horizon(horizon, mdp.pairs)
    given = None if policy is None else complete_policy(mdp, policy, fallback, steps)
    settings = {"command": "solve", "gamma": mdp.gamma, "optimal": policy is None}
    settings |= {"timed": True} if mdp.timed else {}
    if steps is not None:
        return _over_horizon(mdp, given, steps, terminal_reward, settings)
    if criterion == "average":
        return _on_average(replace(mdp, gamma=1.0), given, settings)
    return _discounted(mdp, given, settings)


def check_criterion(criterion: object, horizon: object, terminal_reward: object) -> None:
    """Refuse keywords that ask for two kinds of value at once."""
    if criterion not in ("discounted", "average"):
        raise InputError(
            f"criterion is {criterion!r}; give 'discounted' or 'average'.", "criterion"
        )
    if criterion == "average" and horizon is not None:
        raise InputError("The average reward is that of the long run; leave out the horizon.")
    if terminal_reward is not None and horizon is None:
        raise InputError(
            "terminal_reward is paid when the horizon is reached; give a horizon too.",
            "terminal_reward",
        )


def _discounted(mdp: SparseMDP, given: Floats | None, settings: dict[str, Any]) -> Solution:
    if given is None:
        optimum = optimise(mdp)
        q, values, given = optimum.q, optimum.values, optimum.chosen.astype(np.float64)
    else:
        values = policy_values(mdp, given)
        q = backup(mdp, values)
    value = float((mdp.start * values).sum())
    return Solution.of(mdp.pairs, given, q, value, settings, mdp.caveats)


def _over_horizon(
    mdp: SparseMDP, given: Floats | None, steps: int, terminal_reward: Any, settings: dict[str, Any]
) -> Solution:
    final = terminal_rewards(mdp.pairs.states, terminal_reward)
    plan = backward_induction(
        mdp, steps, final, None if given is None else given.reshape(steps, -1)
    )
    paid = np.flatnonzero(final)
    named = dict(zip(mdp.pairs.states.text[paid], final[paid].tolist(), strict=True))
    settings = settings | {"horizon": steps, "terminal_reward": named or None}
    pairs, value = pairs_by_step(mdp.pairs, steps), float(mdp.start @ plan.values[0])
    warnings = mdp.caveats + _unpaid(mdp, final)
    return Solution.of(pairs, plan.probability.ravel(), plan.q.ravel(), value, settings, warnings)


def _unpaid(mdp: SparseMDP, final: Floats) -> tuple[Caveat, ...]:
    """A terminal reward in a state whose every arrival ends the episode is never paid."""
    entered = mdp.transitions.sum(axis=0) > 0
    if not len(states := np.flatnonzero(mdp.terminal & ~entered & (final != 0))):
        return ()
    message = (
        f"terminal_reward is never paid in {mdp.pairs.states.describe_some(states)}, because the "
        "episode ends on arrival. Add it to the reward of the steps that lead there."
    )
    return (Caveat("unpaid-terminal-reward", message),)


def _on_average(mdp: SparseMDP, given: Floats | None, settings: dict[str, Any]) -> Solution:
    average = optimise_average(mdp) if given is None else policy_average(mdp, given)
    gain, warnings = float(mdp.start @ average.gain), average_caveats(mdp, average)
    settings = settings | {"gamma": None, "criterion": "average"}
    gains = average.pair_gain if gains_differ(average.pair_gain, mdp) else None
    return Solution.of(
        mdp.pairs, average.probability, average.q, gain, settings, mdp.caveats + warnings, gains
    )
