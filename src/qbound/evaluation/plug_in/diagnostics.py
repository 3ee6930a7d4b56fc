"""What a policy changes, and what more data would settle."""

import math

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, ratio
from qbound.core.interval import Interval
from qbound.core.labels import UNKNOWN, Labels
from qbound.core.pairs import PairPolicy, Pairs
from qbound.evaluation.plug_in.comparison import Comparison
from qbound.evaluation.plug_in.margins import model_margin
from qbound.policies.policy import Policy

HEADROOM = 1.43  # (1.96 + 0.84) / 1.96: the gain is then proven four times in five


def changes(pairs: Pairs, visits: Floats, choice: PairPolicy, gain: Floats | None) -> pl.DataFrame:
    """The states where the policy's likeliest action is not the usual one. `gain` is by state."""
    usual = np.zeros(len(pairs.states), np.int64)
    favourite = pairs.best(visits + np.minimum(choice.probability, 0.5))  # a tie is no change
    usual[pairs.state[favourite]] = np.flatnonzero(favourite)
    likeliest = pairs.best(choice.probability + 1e-12 * favourite)
    logged = choice.probability >= choice.elsewhere[pairs.state]
    changed = np.flatnonzero(likeliest & logged & choice.decided[pairs.state] & ~favourite)
    state, state_visits = pairs.state[changed], pairs.total(visits)
    order = np.argsort(-(state_visits if gain is None else gain)[state], kind="stable")
    changed, state = changed[order], state[order]
    return pairs.subset(changed).table(
        probability=choice.probability[changed],
        usual_action=pairs.actions.frame.to_series().gather(pairs.action[usual[state]]),
        usual_share=visits[usual[state]] / state_visits[state],
        gain=np.full(len(state), np.nan) if gain is None else gain[state],
        visits=visits[changed].astype(np.int64),
        usual_visits=visits[usual[state]].astype(np.int64),
    )


def gain_by_state(comparison: Comparison) -> Floats:
    """The policy's occupancy times its advantage over the baseline. They sum to the gain."""
    policy, baseline = comparison.policy, comparison.baseline
    chain = policy.chain
    ahead = (
        comparison.counts.pairs.total(chain.taken * baseline.q) + chain.unlogged * policy.unknown
    )
    return policy.occupancy * (ahead - baseline.values)


def lacking_evidence(comparison: Comparison, policy: Policy) -> pl.DataFrame:
    """Each pair's share of the gain's margin: its noise, or the worst case where it has no rows."""
    counts, gain, estimand = comparison.counts, comparison.gain, comparison.estimand
    variance = np.maximum(gain.seen_variance + gain.unseen_variance(comparison.noise), 0)
    total = variance.sum() + gain.start_variance(estimand)
    margin = variance * (model_margin(total, estimand.level) / total if total else 0)
    pairs, silent = _silent_pairs(comparison, policy)
    extra = np.zeros(len(pairs) - len(counts.pairs))
    margin = np.append(margin, extra) + silent * np.ptp(estimand.return_range) / 2
    order = np.argsort(-margin, kind="stable")[: np.count_nonzero(margin > 1e-6 * margin.sum())]
    return pairs.subset(order).table(
        visits=np.append(counts.visits, extra)[order].astype(np.int64),
        uncertainty=ratio(margin[order], margin.sum(keepdims=True)),
    )


def _silent_pairs(comparison: Comparison, policy: Policy) -> tuple[Pairs, Floats]:
    """The log's pairs and then the policy's others, with the chance of leaving the rows at each."""
    counts, valuation, logged = comparison.counts, comparison.policy, comparison.counts.pairs
    chance = valuation.choice.probability * (counts.visits == 0)
    chance += counts.gamma * valuation.chain.taken * counts.unrecorded
    state, action = policy.pairs.codes_in(logged)
    other, actions = (logged.find(state, action) == UNKNOWN) & (state >= 0), logged.actions
    if (action[other] == UNKNOWN).any():
        action = np.where(action == UNKNOWN, len(actions) + policy.pairs.action, action)
        actions = Labels(pl.concat([actions.text, policy.pairs.actions.text]).to_frame())
    state, action = np.append(logged.state, state[other]), np.append(logged.action, action[other])
    silent = valuation.occupancy[state] * np.append(chance, policy.probability[other])
    return Pairs(logged.states, actions, state, action), silent


def growth_needed(comparison: Comparison, gain: Interval) -> float | None:
    """By what factor the log must grow for the gain's sign to show, if the gain stays as estimated.

    None where the worst case of what has no rows would hide it at any size.
    """
    side = -1 if gain.estimate > 0 else 1
    nearest = comparison.gain.extreme(side, comparison.estimand).estimate
    margin = abs(nearest - (gain.lower if side < 0 else gain.upper))
    if -side * nearest <= 1e-6 * margin or not 0 < margin < math.inf:
        return None
    return (HEADROOM * margin / nearest) ** 2
