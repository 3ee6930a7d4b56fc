"""Plug-in intervals for Q*, from the model that the counted sweeps make.

With Q̂ its solution, π its best policy and Z = r + γV̂(s′), they are the paper's equation 9:

    Q̂ ± z √(diag(Var_Q) / T),    Var_Q = (I − γP^π)⁻¹ Var(Z) (I − γP^π)⁻ᵀ.

That holds where one policy is clearly best. Where actions are close, the max makes Q̂ too high, and
the variance depends on which action is really best. So the lower end is moved down to a
cross-fitted estimate, and the upper end also allows for the policy that looks best under optimism.
"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from qbound.core.arrays import Floats, Mask
from qbound.core.mdp import SparseMDP
from qbound.planning.bellman import EndlessError, backup, noise_variance, policy_values
from qbound.planning.optimal import Optimum, optimise, rounding
from qbound.qstar.bands import ROUNDING, Bands
from qbound.qstar.outcome_counts import OutcomeCounts
from qbound.qstar.propagation import propagate

# Among k tied actions with normal noise, the two halves of a cross-fit have the correlation
# μₖ² / (k − 1), where μₖ is the mean of the largest of k standard normals. It peaks at k = 3.
TIED_CORRELATION = 0.36


def plug_in_bands(
    mdp: SparseMDP, counts: OutcomeCounts, sweeps: int, guess: Floats, miss: float
) -> Bands:
    """`mdp` is the counted model of at least two sweeps, and `guess` is near its V*."""
    best = optimise(mdp, guess)
    scale = float(stdtrit(sweeps - 1, miss / 2) ** 2 / (sweeps - 1))  # variance to half-width²
    noise = _squared_margins(mdp, counts, scale, best.values)
    margin, lead = np.sqrt(propagate(mdp, best.chosen, noise))
    fair_q, fair_values = _cross_fit(mdp, counts, sweeps, best)
    settled = _settled(mdp, best, fair_q, lead - rounding(mdp, best.values))
    upper = _optimistic(mdp, counts, best, best.q + margin, scale)
    if not settled.all():
        inflated = noise * (1 + TIED_CORRELATION * (best.chosen & ~settled))
        margin = np.sqrt(propagate(mdp, best.chosen, inflated).q)
    slack = ROUNDING * np.abs(best.q)
    lower = np.minimum(best.q, fair_q) - margin - slack
    value_lower = np.minimum(best.values, fair_values)[mdp.pairs.state] - margin - slack
    return Bands(best.q, lower, upper + slack, best.chosen, value_lower, settled)


def _squared_margins(mdp: SparseMDP, counts: OutcomeCounts, scale: float, values: Floats) -> Floats:
    """Those of each pair's mean target, as if it had z² more samples like its most extreme one.

    A rare outcome that came too seldom makes a pair look steadier too. Agresti and Coull (1998)
    mend the interval for a proportion in the same way. With many samples it adds nothing.
    """
    return scale * noise_variance(mdp, values) + (scale * counts.largest_miss(mdp, values)) ** 2


def _cross_fit(
    mdp: SparseMDP, counts: OutcomeCounts, sweeps: int, best: Optimum
) -> tuple[Floats, Floats]:
    """Q and V of the policy chosen on each half of the sweeps, as the other half values it.

    No policy is better than the optimal one, so this errs low where Q̂ errs high.
    """
    halves = [replace(mdp, outcomes=counts.half(parity, sweeps)) for parity in (0, 1)]
    optima = [optimise(half, best.values) for half in halves]
    if np.array_equal(optima[0].chosen, optima[1].chosen):
        values = [optimum.values for optimum in optima]
        return (optima[0].q + optima[1].q) / 2, (values[0] + values[1]) / 2
    swapped = zip(halves, reversed(optima), strict=True)
    values = [policy_values(half, other.chosen) for half, other in swapped]
    return (backup(halves[0], values[0]) + backup(halves[1], values[1])) / 2, (
        values[0] + values[1]
    ) / 2


def _optimistic(
    mdp: SparseMDP, counts: OutcomeCounts, best: Optimum, upper: Floats, scale: float
) -> Floats:
    """The higher upper end of two policies: the greedy one, and the one greedy in those ends.

    A noisy action that was unlucky may really be best. Its noise is then in all that leads to it.
    """
    bold = mdp.pairs.best(upper + best.chosen * rounding(mdp, best.values))
    if np.array_equal(bold, best.chosen):
        return upper
    try:
        values = policy_values(mdp, bold)
    except EndlessError:
        return upper
    margin = np.sqrt(propagate(mdp, bold, _squared_margins(mdp, counts, scale, values)).q)
    return np.maximum(upper, backup(mdp, values) + margin)


def _settled(mdp: SparseMDP, best: Optimum, fair_q: Floats, margin: Floats) -> Mask:
    """Whether each of a state's other actions trails by its margin, on both estimates."""
    pairs = mdp.pairs
    leads = [pairs.total(q * best.chosen)[pairs.state] - q for q in (best.q, fair_q)]
    rivals = (np.minimum(*leads) < margin) & ~best.chosen
    settled: Mask = (pairs.total(rivals) == 0)[pairs.state]
    return settled
