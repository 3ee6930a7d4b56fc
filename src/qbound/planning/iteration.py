"""Modified policy iteration, compiled, with bounds that prove when it is done."""

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.compiled import kernel
from qbound.core.mdp import SparseMDP

ACCURACY = 1e-12  # as a share of the largest value
MOST_SWEEPS = 40  # under one policy
PAD = 2  # values are stored after this many zeros, which the negative successors index

Rows = tuple[Ints, Ints, Floats, Floats]  # offsets, successor, probability; the reward of a row


def iterate(mdp: SparseMDP, guess: Floats, passes: int) -> tuple[Floats, Floats, Mask, bool]:
    """Q, V and the greedy pairs after at most `passes` backups, and whether they are optimal.

    Where they are not, only the pairs are of use.
    """
    outcomes = mdp.outcomes
    offsets = outcomes.offsets.astype(np.int64, copy=False)
    successor = outcomes.successor.astype(np.int32, copy=False)
    rows = offsets, successor, outcomes.probability, mdp.mean_reward
    values, q = np.concatenate([np.zeros(PAD), guess]), np.zeros(len(mdp.pairs))
    best = np.empty(len(guess), np.int64)
    leaks = bool(successor.min(initial=0) < 0)
    proven = _iterate(rows, mdp.pairs.offsets, mdp.gamma, leaks, passes, values, q, best)
    chosen = np.zeros(len(q), np.bool_)
    chosen[best[best >= 0]] = True
    return q, np.append(q, 0)[best], chosen, proven


@kernel
def _iterate(
    rows: Rows,
    offsets: Ints,
    gamma: float,
    leaks: bool,
    passes: int,
    values: Floats,
    q: Floats,
    best: Ints,
) -> bool:
    leaks = leaks or (offsets[1:] == offsets[:-1]).any() or (rows[0][1:] == rows[0][:-1]).any()
    backed, before, lag = np.empty(len(best)), np.zeros(len(values)), np.zeros(len(q))
    room = np.empty(len(q), np.int64)
    q += rows[3]  # the backup of `before`
    _choose(offsets, q, best, backed, lag)
    for done in range(passes):
        low, high = _range(values[PAD:], before[PAD:], leaks)
        before, earlier = values.copy(), best.copy()
        _back_up(rows, _contenders(lag, gamma * (high - low), q, room), gamma, values, q)
        _choose(offsets, q, best, backed, lag)
        residual, scale = _advance(values, backed, gamma, leaks)
        if residual * gamma <= ACCURACY * (1 - gamma) * scale:
            _back_up(rows, _contenders(lag, np.inf, q, room), gamma, values, q)
            _choose(offsets, q, best, backed, lag)
            return True
        if done < passes - 1:  # a policy that is still changing deserves only a rough value
            enough = 0.0 if done > 0 and (best == earlier).all() else residual / 10
            _follow(_rows_of(rows, best), gamma, leaks, values, enough)
    return False


@kernel
def _follow(rows: Rows, gamma: float, leaks: bool, values: Floats, enough: float) -> None:
    """Sweep under one policy until the residual is small `enough`, or as small as it gets."""
    backed, states = np.empty(len(values) - PAD), np.arange(len(values) - PAD)
    for _ in range(MOST_SWEEPS):
        _back_up(rows, states, gamma, values, backed)
        residual, scale = _advance(values, backed, gamma, leaks)
        if residual <= max(enough, scale * max(ACCURACY * (1 - gamma), 1e-15)):
            return


@kernel
def _advance(values: Floats, backed: Floats, gamma: float, leaks: bool) -> tuple[float, float]:
    """Move V to its backup TV. Returns the span of TV − V and the largest value.

    By MacQueen's bounds the fixed point lies between TV + γ/(1−γ)·min(TV − V) and the same with the
    max. V moves on to the nearer bound. Where episodes can end, their change of 0 takes part.
    """
    low, high = _range(backed, values[PAD:], leaks)
    shift, scale = min(max(0.0, low), high) * gamma / (1 - gamma), 0.0
    for s in range(len(backed)):
        values[PAD + s] = backed[s] + shift
        scale = max(scale, abs(backed[s] + shift))
    return high - low, scale


@kernel
def _range(new: Floats, old: Floats, leaks: bool) -> tuple[float, float]:
    low, high = (0.0, 0.0) if leaks else (np.inf, -np.inf)
    for s in range(len(new)):
        low, high = min(low, new[s] - old[s]), max(high, new[s] - old[s])
    return low, high


@kernel
def _back_up(rows: Rows, which: Ints, gamma: float, values: Floats, out: Floats) -> None:
    offsets, successor, probability, reward = rows
    for index in which:
        row, future = np.uint64(index), 0.0
        for o in range(np.uint64(offsets[row]), np.uint64(offsets[row + np.uint64(1)])):
            future += probability[o] * values[np.uint64(successor[o] + PAD)]
        out[row] = reward[row] + gamma * future


@kernel
def _contenders(lag: Floats, drift: float, q: Floats, room: Ints) -> Ints:
    """The pairs that may be best, by Hastings' elimination. `q` is cleared for their backups.

    A pair that trailed by `lag` has since gained at most `drift`: γ times the span of V's change.
    """
    lag -= drift
    q[:] = -np.inf
    count = np.uint64(0)
    for pair in range(len(q)):
        room[count] = pair
        count += np.uint64(lag[pair] <= 0)
    return room[:count]


@kernel
def _choose(offsets: Ints, q: Floats, best: Ints, top: Floats, lag: Floats) -> None:
    """Each state's best pair and its value, and by how much each pair that has a q trails."""
    for s in range(len(best)):
        own = range(np.uint64(offsets[s]), np.uint64(offsets[s + 1]))
        choice, value = np.int64(-1), -np.inf
        for p in own:
            choice, value = (np.int64(p), q[p]) if q[p] > value else (choice, value)
        for p in own:
            lag[p] = value - q[p] if q[p] > -np.inf else lag[p]
        best[s], top[s] = choice, value if choice >= 0 else 0.0


@kernel
def _rows_of(rows: Rows, best: Ints) -> Rows:
    """The chosen rows side by side, so that sweeps over them stay in the cache."""
    offsets, successor, probability, reward = rows
    bounds, paid = np.zeros(len(best) + 1, np.int64), np.zeros(len(best))
    for s, p in enumerate(best):
        bounds[s + 1] = bounds[s] + (offsets[p + 1] - offsets[p] if p >= 0 else 0)
        paid[s] = reward[p] if p >= 0 else 0.0
    there, chance = np.empty(bounds[-1], np.int32), np.empty(bounds[-1])
    for s, p in enumerate(best):
        for k in range(bounds[s + 1] - bounds[s]):
            to, of = np.uint64(bounds[s] + k), np.uint64(offsets[p] + k)
            there[to], chance[to] = successor[of], probability[of]
    return bounds, there, chance, paid
