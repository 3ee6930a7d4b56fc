"""Q* from a log, whose rows take the place of sweeps: a pair has a sample each time it was taken.

In a Markov process, what follows the visits to a pair is an independent sample whatever the policy
that led there, so the plug-in intervals carry over.
"""

from dataclasses import replace

import numpy as np

from qbound.core.arrays import Floats, Mask, offsets_of
from qbound.core.counts import Counts
from qbound.core.errors import Caveat
from qbound.core.mdp import Outcomes, SparseMDP
from qbound.core.pairs import CENSORED, END
from qbound.core.text import plural
from qbound.qstar.bands import Bands, Ends
from qbound.qstar.criteria import Criterion, Discounted, FiniteHorizon
from qbound.qstar.evidence import Evidence, RewardRange, squared_quantile
from qbound.qstar.plug_in import Question, plug_in_bands


def logged_bands(
    whole: Counts,
    halves: tuple[Counts, Counts],
    question: Question,
    miss: float,
    reward_range: tuple[float, float],
) -> Bands:
    """The answer from a log's counts, and those of two halves of its rows.

    A thin pair shows little of its noise, so any reward in `reward_range` and any state are taken
    to be possible after it. Where the log does not say what follows, the mean reward goes on.
    """
    mdp, reach = whole.model, question.criterion.reach(whole.gamma)
    mean = float(whole.total(whole.reward).sum() / whole.visits.sum())
    guess = mean * reach if reach < np.inf else 0.0
    one, other = (_filled(_half_model(half, mdp), guess) for half in halves)
    freedom = np.maximum(whole.evidence - 1, 1)
    scale = np.minimum(squared_quantile(freedom, miss) / freedom, 1)  # the whole range at most
    ends = (0.0,) if (whole.successor == END).any() else ()
    unseen, filled = RewardRange(*reward_range, mdp.gamma, ends), _filled(mdp, guess)
    extremes = np.tile(filled.outcomes.reward, (2, 1))
    evidence = Evidence(filled, (one, other), whole.evidence, extremes, scale, unseen)
    bands = plug_in_bands(evidence, question)
    if mdp.gamma == 0 or not _is_dead_end(mdp).any():
        return bands
    low, high = (
        end * reach if end else 0.0 for end in (min(0, reward_range[0]), max(0, reward_range[1]))
    )
    return _widened(bands, mdp, question.criterion, guess - low, high - guess)


def _half_model(half: Counts, whole: SparseMDP) -> SparseMDP:
    """The model of half the rows. A pair of which they say too little is as in the `whole`."""
    own, rest = half.model.outcomes, whole.outcomes
    lacking = (half.visits == 0) | (half.unrecorded > 0)
    kept = np.append(~lacking[own.pair], lacking[rest.pair])
    pair = np.append(own.pair, rest.pair)[kept]
    order = np.flatnonzero(kept)[np.argsort(pair, kind="stable")]
    names = "successor", "probability", "reward", "reward_variance"
    columns = (np.append(getattr(own, name), getattr(rest, name))[order] for name in names)
    return replace(whole, outcomes=Outcomes(offsets_of(pair, len(whole.pairs)), *columns))


def _is_dead_end(mdp: SparseMDP) -> Mask:
    """The outcomes after which the episode went on, but the log has no row to say how."""
    successor, unvisited = mdp.outcomes.successor, np.diff(mdp.pairs.offsets) == 0
    dead: Mask = (successor == CENSORED) | ((successor >= 0) & unvisited[successor.clip(0)])
    return dead


def _filled(mdp: SparseMDP, value: float) -> SparseMDP:
    """The model in which a dead end is worth `value`."""
    reward = mdp.outcomes.reward + mdp.gamma * value * _is_dead_end(mdp)
    return replace(mdp, outcomes=replace(mdp.outcomes, reward=reward))


def _widened(bands: Bands, mdp: SparseMDP, criterion: Criterion, down: float, up: float) -> Bands:
    """By the most that any policy can meet dead ends, each worth that much less or more."""
    exposure = _exposure(mdp, criterion)
    rows, start = criterion.rows(mdp.pairs), _exposure_at_start(mdp, exposure)
    of_state = rows.largest(exposure)[rows.state]
    lower, upper = bands.lower - _times(exposure, down), bands.upper + _times(exposure, up)
    floor = rows.largest(np.where(bands.chosen, lower, -np.inf))[rows.state]
    doubts = rows.total((upper > floor) & ~bands.chosen & (of_state > 0))[rows.state]
    pairs = np.unique(mdp.outcomes.pair[_is_dead_end(mdp)])
    message = (
        f"After {plural(len(pairs), 'pair')}, such as {mdp.pairs.describe(pairs[0])}, the log goes "
        "on to a state of which it has no row. The intervals allow for the worst and the best "
        "there. Log longer episodes, or coarser states."
    )
    return bands._replace(
        lower=lower,
        upper=upper,
        value_lower=bands.value_lower - _times(of_state, down),
        value_upper=None if bands.value_upper is None else bands.value_upper + _times(of_state, up),
        settled=bands.settled & (doubts == 0),
        start=_stretched(bands.start, start, down, up),
        improvement=_stretched(bands.improvement, start, down + up, down + up),
        caveats=(*bands.caveats, Caveat("dead-ends", message)),
    )


def _exposure(mdp: SparseMDP, criterion: Criterion) -> Floats:
    """For each row, the highest discounted chance of a dead end."""
    paid = replace(mdp.outcomes, reward=np.where(_is_dead_end(mdp), mdp.gamma, 0.0))
    if isinstance(criterion, FiniteHorizon):
        criterion = replace(criterion, terminal_reward=np.zeros(len(mdp.start)))
    else:
        criterion = Discounted()
    chance = criterion.best(replace(mdp, outcomes=paid, gamma=min(mdp.gamma, 1 - 1e-9)), None).q
    return np.where(chance > 1e-12, chance, 0)


def _exposure_at_start(mdp: SparseMDP, exposure: Floats) -> float:
    return float(mdp.start @ mdp.pairs.largest(exposure[: len(mdp.pairs)]).clip(0))


def _times(chance: Floats, size: float) -> Floats:
    """A chance of 0 counts for nothing, even of an infinite size."""
    return chance * np.where(chance > 0, size, 0)


def _stretched(ends: Ends | None, chance: float, down: float, up: float) -> Ends | None:
    if ends is None or chance == 0:
        return ends
    return ends[0], ends[1] - chance * down, ends[2] + chance * up
