"""A user's policy, laid over the pairs of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qbound.core.arrays import Floats, Mask, ratio
from qbound.core.errors import InputError
from qbound.core.mdp import SparseMDP
from qbound.core.pairs import PairPolicy, Pairs
from qbound.core.scalars import plain
from qbound.io.keyed import Naming
from qbound.io.models.names import SUM_TOLERANCE, numbers
from qbound.io.policies import read_policy
from qbound.planning.chain import leading_to, policy_step, reached_from
from qbound.results.load import policy_in
from qbound.simulators.model import Model


@dataclass(frozen=True, eq=False)
class ModelPolicy:
    """The probability of each pair. It is uniform in the states that were left `undecided`."""

    pairs: Pairs
    probability: Floats
    undecided: Mask

    def check_decides(self, reached: Mask) -> None:
        """Refuse a policy that gets to a state where it abstains: a model has no practice."""
        if len(states := np.flatnonzero(reached & self.undecided)):
            raise InputError(
                "The policy reaches states where it has no action: "
                f"{self.pairs.states.describe_some(states)}. Add rows for them, or give the policy "
                "that acts there as fallback."
            )


def lay_policy(model: Model, policy: Any, fallback: Any = None) -> ModelPolicy:
    """`policy`, with `fallback` where it abstains. No policy at all is the uniformly random one."""
    pairs = model.pairs
    probability = ratio(np.ones(len(pairs)), np.diff(pairs.offsets)[pairs.state])
    undecided = has_choice(model) & (policy is not None)
    for source in (fallback, policy):
        if source is not None:
            given = _pair_policy(source, pairs)
            probability = np.where(given.decided[pairs.state], given.probability, probability)
            undecided &= ~given.decided
    return ModelPolicy(pairs, probability, undecided)


def complete_policy(mdp: SparseMDP, policy: Any, fallback: Any = None) -> Floats:
    """The probability of each pair under a policy that decides wherever it can get to."""
    laid = lay_policy(mdp, policy, fallback)
    if laid.undecided.any():
        laid.check_decides(reached_from(policy_step(mdp, laid.probability), mdp.start > 0))
    return laid.probability


def has_choice(model: Model) -> Mask:
    """Leaves out the states with one action, and those from which nothing is ever paid."""
    several: Mask = np.diff(model.pairs.offsets) > 1
    if not isinstance(model, SparseMDP):
        return several
    pays = model.pairs.total(model.mean_reward != 0) > 0
    if (pays | ~several).all():
        return several
    return several & leading_to(policy_step(model, np.ones(len(model.pairs))), pays)


def _pair_policy(source: Any, pairs: Pairs) -> PairPolicy:
    if isinstance(source, np.ndarray | list):
        given = _from_array(numbers("The policy", source), pairs)
    else:
        policy = read_policy(_respelled(policy_in(source)), Naming(pairs.states.names))
        given = policy.on(pairs)
        if len(policy.pairs) and not given.decided.any():
            raise InputError(
                "None of the policy's states is in the model, whose states are "
                f"{pairs.states.describe_some(np.arange(len(pairs.states)))}."
            )
    if len(states := np.flatnonzero(given.elsewhere > 0)):
        offered = pairs.action[pairs.state == states[0]]
        raise InputError(
            f"In state {pairs.states.describe(states[0])} the policy takes an action that the "
            f"model does not offer. The actions there are: {pairs.actions.describe_some(offered)}."
        )
    return given


def _respelled(source: Any) -> Any:
    """A dict gets its labels spelled as the model's tables do."""
    if isinstance(source, Mapping):
        return {
            plain(state): _respelled(given) if isinstance(given, Mapping) else plain(given)
            for state, given in source.items()
        }
    return source


def _from_array(table: Floats, pairs: Pairs) -> PairPolicy:
    shape = len(pairs.states), len(pairs.actions)
    totals = table.sum(axis=-1)
    whole = (abs(totals - 1) <= SUM_TOLERANCE) | (totals == 0)
    if table.shape != shape or not ((table >= 0).all() and whole.all()):
        raise InputError(
            f"A policy given as an array must have the shape {list(shape)}, with the probabilities "
            "of the actions in each row. To name one action a state, give a dict."
        )
    taken = table[pairs.state, pairs.action]
    elsewhere = np.where(totals - pairs.total(taken) > 1e-12, 1.0, 0.0)
    return PairPolicy(ratio(taken, totals[pairs.state]), elsewhere, totals > 0)
