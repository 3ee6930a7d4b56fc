"""Exact values in a known model."""

from typing import Any

import numpy as np

from qbound.core.errors import InputError
from qbound.io.models.mdp import MDP
from qbound.planning.bellman import backup, policy_values
from qbound.planning.optimal import optimise
from qbound.policies.policy import Policy
from qbound.results.solution import Solution
from qbound.simulators.model import check_known
from qbound.workflows.model_policy import complete_policy


def solve(model: MDP, *, policy: Any = None, fallback: Any = None) -> Solution:
    """Q*, V* and an optimal policy; or, with `policy`, that policy's own exact values.

    `policy` and `fallback` are as in `simulate`. At gamma=1 the episodes must end.
    """
    mdp = check_known(model, "solve")
    if policy is not None:
        probability = complete_policy(mdp, policy, fallback)
        values = policy_values(mdp, probability)
        q = backup(mdp, values)
    elif fallback is not None:
        raise InputError("fallback acts where policy abstains; give policy too, or neither.")
    else:
        optimum = optimise(mdp)
        q, values, probability = optimum.q, optimum.values, optimum.chosen.astype(np.float64)
    settings = {"command": "solve", "gamma": mdp.gamma, "optimal": policy is None}
    value = float((mdp.start * values).sum())
    return Solution(Policy.over(mdp.pairs, probability), value, q, settings, mdp.pairs, probability)
