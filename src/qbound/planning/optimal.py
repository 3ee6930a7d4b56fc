"""The optimal values and policy of a known model.

Modified policy iteration is tried first, because on a model that mixes fast it proves twelve digits
in a few passes. Where it does not, Howard's policy iteration takes over with exact linear solves.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from qbound.core.arrays import Floats, Mask
from qbound.core.errors import InputError
from qbound.core.mdp import SparseMDP
from qbound.planning.bellman import backup, policy_values, refuse_endless
from qbound.planning.iteration import iterate

MOST_IMPROVEMENTS = 2_000
PASSES = 16  # of modified policy iteration, before and between the exact solves


@dataclass(frozen=True, eq=False)
class Optimum:
    """Q*, V*, and one optimal pair in each state. A state with no pair is worth 0."""

    q: Floats
    values: Floats
    chosen: Mask


def optimise(mdp: SparseMDP, guess: Floats | None = None) -> Optimum:
    """Solve V(s) = max_a [r + γPV](s, a), from a `guess` at V* if there is one.

    At γ = 1 the policy is the best of those whose episodes end.
    """
    if mdp.gamma == 1:
        return _policy_iteration(mdp, _proper_policy(mdp))
    values = np.zeros(len(mdp.pairs.states)) if guess is None else guess
    q, values, chosen, proven = iterate(mdp, values, PASSES)
    return Optimum(q, values, chosen) if proven else _policy_iteration(mdp, chosen)


def _policy_iteration(mdp: SparseMDP, chosen: Mask) -> Optimum:
    """V ← (I − γP_π)⁻¹ r_π and π ← argmax_a [r + γPV](s, a), in turn.

    An action is replaced only by one that is better beyond rounding.
    """
    pairs = mdp.pairs
    for _ in range(MOST_IMPROVEMENTS):
        values = policy_values(mdp, chosen)
        q = backup(mdp, values)
        gain = pairs.largest(q) - pairs.total(q * chosen)
        better = gain > rounding(mdp, values)
        if not better.any():
            return Optimum(q, pairs.total(q * chosen), chosen)
        if mdp.gamma < 1:  # looking ahead carries news along a chain by more than a state a solve
            chosen = iterate(mdp, values, PASSES)[2]
        else:  # where a tie is broken afresh, the policy may turn into a loop
            chosen = np.where(better[pairs.state], pairs.best(q), chosen)
    raise InputError(
        f"The policy still changed after {MOST_IMPROVEMENTS:,} improvements, so solve has not "
        "converged. Give a smaller gamma."
    )


def rounding(mdp: SparseMDP, values: Floats) -> float:
    """The difference below which two of the model's values count as equal."""
    share = np.clip(1e-14 / max(1 - mdp.gamma, 1e-14), 1e-12, 1e-10)
    return float(share * np.abs(values).max())


def _proper_policy(mdp: SparseMDP) -> Mask:
    """A policy whose episodes end: in each state, the action that best nears an end."""
    pairs, outcomes = mdp.pairs, mdp.outcomes
    size, here = len(pairs.states), pairs.state[outcomes.pair]
    rests = (outcomes.expect(outcomes.successor != here) == 0) & (mdp.mean_reward == 0)
    there = np.where((outcomes.successor < 0) | rests[outcomes.pair], size, outcomes.successor)
    backwards = sp.csr_array((outcomes.probability, (there, here)), shape=(size + 1, size + 1))
    backwards.eliminate_zeros()
    ends = np.append(np.flatnonzero(np.diff(pairs.offsets) == 0), size)
    distance = dijkstra(backwards, indices=ends, unweighted=True, min_only=True)
    refuse_endless(mdp, np.isinf(distance[:size]), "no policy reaches an end")
    return pairs.best(outcomes.expect(distance[there] < distance[here]))
