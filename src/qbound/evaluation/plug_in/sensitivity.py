"""Bounds on a plug-in value where an unlogged factor sways the actions.

At each step a fresh factor may multiply or divide the odds of an action by up to Λ (the marginal
sensitivity model). With e the action's logged chance, α = e + (1 − e) / Λ, and
Y = r + γV_low(s′),

    Q_low(s, a) = α · mean(Y) + (1 − α) · mean of the lowest 1 / (1 + Λ) of Y,

and likewise above (Bruns-Smith and Zhou, 2023). That is Q in a model whose outcomes are tilted
toward the worst, so policy iteration over the tilt solves it. Where a policy keeps current
practice, the factor acts as it did in the log, and nothing is tilted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from qbound.core.arrays import Floats, Ints, centred, offsets_of, ratio, sum_by
from qbound.core.counts import Counts
from qbound.core.pairs import CENSORED, END
from qbound.evaluation.plug_in.comparison import Comparison, Contrast
from qbound.evaluation.plug_in.noise import Noise
from qbound.evaluation.trial import Trial
from qbound.nuisance.counted_values import PlugInValue
from qbound.nuisance.counting import count_in_bands
from qbound.planning.chain import Resolvent
from qbound.scores.interval import CONFOUNDING, SIDES, End, ModelVariance, Scores

MOST_ROUNDS = 30
MOST_ATOMS, FEWEST_STRATA = 20_000, 256  # beyond these, a pair's like outcomes are merged
SETTLED = 1e-3  # the share of the bound's distance that one more round may still add
ROUGH = 1e-7  # a solve's residual that is negligible beside that


@dataclass(frozen=True, eq=False)
class Atoms:
    """Each pair's outcomes as single points, sorted by pair."""

    counts: Counts
    pair: Ints
    successor: Ints
    reward: Floats
    discount: Floats
    chance: Floats

    @classmethod
    def of(cls, counts: Counts, entries: Counts, values: Floats) -> "Atoms":
        """Two points for each of the `entries`, with its mean and variance and within its range.

        That is exact for an entry whose rewards have one or two values. The entries are those of
        `counts`, or finer ones. Unequal durations within one add to its spread, at those values.
        """
        entries = entries.evened(entries.at_successor(values))
        pair, successor = entries.pair, entries.successor
        lost = (successor == CENSORED) & (counts.recorded[pair] > 0)
        weight = np.where(successor >= 0, counts.censoring_weight[pair], ~lost)
        room = np.abs(entries.reward_ends - entries.reward)
        reach = np.sqrt(ratio(entries.reward_variance, room.prod(axis=0)))
        low = ratio(room[1], room.sum(axis=0), 1.0)
        chance = (np.array([low, 1 - low]) * entries.mass * weight / counts.weighed()[pair]).T
        reward = (entries.reward + reach * room * [[-1], [1]]).T
        entry, point = np.nonzero(chance)
        outcome = successor[entry], reward[entry, point], entries.discount[entry]
        return cls(counts, pair[entry], *outcome, chance[entry, point])

    def merged(self, values: Floats, unknown: float) -> "Atoms":
        """Fewer atoms: one for each equal share of a pair's targets under those values.

        It has their mean target, and the successor of the one in their middle.
        """
        if len(self.pair) <= MOST_ATOMS:
            return self
        strata = max(MOST_ATOMS // len(self.counts.pairs), FEWEST_STRATA)
        targets = self.targets(values, unknown)
        order = self._ranked(targets)
        chance, reached = self.chance[order], np.cumsum(self.chance[order])
        stratum = np.floor(strata * (reached - chance / 2 - self._earlier))
        first = np.flatnonzero(np.diff(self.pair * strata + stratum, prepend=-1))
        mass, total = (np.add.reduceat(each, first) for each in (chance, chance * targets[order]))
        middle = order[reached.searchsorted(reached[first] - chance[first] + mass / 2)]
        reward = self.reward[middle] + total / mass - targets[middle]
        outcome = self.successor[middle], reward, self.discount[middle]
        return Atoms(self.counts, self.pair[first], *outcome, mass)

    def some(self, kept: Ints) -> "Atoms":
        """Those atoms, which are all of some pairs."""
        outcome = self.successor[kept], self.reward[kept], self.discount[kept]
        return Atoms(self.counts, self.pair[kept], *outcome, self.chance[kept])

    def total(self, values: Floats) -> Floats:
        """For each pair, the sum over its atoms."""
        return sum_by(self.pair, values, len(self.counts.pairs))

    def targets(self, values: Floats, unknown: float) -> Floats:
        """Y = r + γV(s′)."""
        futures = np.append(values, np.zeros(2))
        futures[CENSORED], futures[END] = unknown, 0
        return self.reward + self.discount * futures[self.successor]

    def tail(self, targets: Floats, share: float) -> tuple[Floats, Floats]:
        """Each atom's chance among the lowest `share` of its pair's targets, and that quantile."""
        order = self._ranked(targets)
        chance, tail = self.chance[order], np.empty(len(order))
        tail[order] = (share + self._earlier + chance - np.cumsum(chance)).clip(0, chance) / share
        last = self._first + np.bincount(self.pair, tail > 1e-9)[self.pair].astype(np.int64) - 1
        return tail, targets[order][last]

    def _ranked(self, targets: Floats) -> Ints:
        rank = (targets - targets.min()) / (2 * np.ptp(targets) or 1)
        return np.argsort(self.pair + rank, kind="stable")

    @cached_property
    def rows(self) -> Floats:
        """How many each atom stands for."""
        return self.chance * self.counts.visits[self.pair]

    @cached_property
    def _first(self) -> Ints:
        return offsets_of(self.pair, len(self.counts.pairs))[self.pair]

    @cached_property
    def _earlier(self) -> Floats:
        return (np.cumsum(self.chance) - self.chance)[self._first]


def tail_share(strength: float) -> float:
    """1 / (1 + Λ), but no less than a sum of chances can resolve."""
    return max(1 / (1 + strength), 1e-7)


def hidden_share(counts: Counts, strength: float) -> Floats:
    """1 − α = (1 − e)(1 − 1/Λ): the weight of each pair's worst outcomes."""
    return (1 - counts.behaviour) * (1 - 1 / strength)


def thin_shortfall(noise: Noise, strength: float) -> Floats:
    """How far the lowest share of n rows lies above the true one: about 1/n of its way to the mean.

    That way is taken from a normal distribution with the pair's pooled variance.
    """
    share = tail_share(strength)
    depth = math.exp(-(ndtri(share) ** 2) / 2) / math.sqrt(2 * math.pi) / share
    shortfall: Floats = depth * np.sqrt(noise.pooled) / noise.counts.evidence
    return shortfall


def confounding_cost(noise: Noise, unknown: float, strength: float) -> Floats:
    """Q − Q_low for one step, at the noise's values. It is for learners, and needs only counts."""
    atoms = Atoms.of(noise.counts, noise.counts, noise.values)
    targets = atoms.targets(noise.values, unknown)
    way = atoms.total((atoms.chance - atoms.tail(targets, tail_share(strength))[0]) * targets)
    return hidden_share(noise.counts, strength) * (way + thin_shortfall(noise, strength))


class _Bound(NamedTuple):
    """One value at its worst or best."""

    values: Floats
    influence: Floats  # of a row at each atom
    tilt: float  # the most that a row's weight is multiplied by


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Widens a comparison's scores for any Λ. It passes over the rows at most once."""

    trial: Trial
    comparison: Comparison
    _extremes: dict[tuple[Contrast, int], Contrast] = field(default_factory=dict)
    _plain: dict[PlugInValue, _Bound] = field(default_factory=dict)

    def widened(
        self, scores: Scores, contrast: Contrast, strength: float, sides: Sequence[int] = SIDES
    ) -> Scores:
        """The contrast's scores, with the ends on those `sides` moved out to its bounds."""
        if strength == 1 or contrast.plus is contrast.minus:
            return scores
        lower, upper = (
            self._end(end, contrast, side, strength) if side in sides else end
            for side, end in zip(SIDES, scores.ends, strict=True)
        )
        return replace(scores, ends=(lower, upper))

    def _end(self, end: End, contrast: Contrast, side: int, strength: float) -> End:
        """The plain end's allowances grow as the bound's own noise does, and never shrink."""
        extreme = self._extreme(contrast, side)
        bounds, plain = [], []
        for (sign, value), (_, own) in zip(extreme.terms, contrast.terms, strict=True):
            exposed = _exposed(contrast, own)
            thin = side * sign * thin_shortfall(self.comparison.noise(own), strength)
            plain.append(self._untilted(value))
            tilted = exposed.any() and self._bound(value, exposed, thin, side * sign, strength)
            bounds.append(tilted or plain[-1])
        (bound, variance), (_, before) = (self._difference(each) for each in (bounds, plain))
        growth, tilt = max(variance / before, 1) if before else 1, max(each.tilt for each in bounds)
        assert end.influence is not None
        return End(
            influence=end.influence * math.sqrt(growth),
            model=ModelVariance(*(part * growth for part in end.model)),
            shifts={**end.shifts, CONFOUNDING: max(side * (bound - extreme.estimate), 0)},
            unseen_rows={name: move * tilt for name, move in end.unseen_rows.items()},
        )

    def _bound(
        self, value: PlugInValue, exposed: Floats, thin: Floats, side: int, strength: float
    ) -> _Bound:
        """The value in the tilted model, and how each row moves it."""
        atoms, chain, pairs = self._atoms, value.chain, self.comparison.counts.pairs
        hidden, share = exposed * hidden_share(atoms.counts, strength), tail_share(strength)
        places = np.flatnonzero(exposed[atoms.pair])
        own = atoms.some(places)
        values, quantile, resolvent = _tilted(value, own, hidden, thin, side, share)
        targets = atoms.targets(values, value.unknown)
        # The tail's mean is that of q + min(Y − q, 0) / share, and no error in q moves it.
        worst = -side * (quantile + np.minimum(-side * targets[places] - quantile, 0) / share)
        way = targets[places] - worst
        targets[places] -= hidden[own.pair] * way
        occupancy = resolvent.occupancy(value.start)
        influence = self._influence(value, occupancy, targets)
        # One more row of an action raises its e, which draws the bound in.
        drawn_in = (1 - 1 / strength) * exposed * chain.taken * own.total(own.chance * way)
        of_state = ratio(occupancy, atoms.counts.state_visits)[pairs.state]
        influence += (of_state * centred(pairs.state, drawn_in, atoms.counts.visits))[atoms.pair]
        return _Bound(
            values, influence, 1 + strength * hidden[occupancy[pairs.state] > 0].max(initial=0)
        )

    def _extreme(self, contrast: Contrast, side: int) -> Contrast:
        if (contrast, side) not in self._extremes:
            self._extremes[contrast, side] = contrast.extreme(side, self.trial.estimand)
        return self._extremes[contrast, side]

    def _untilted(self, value: PlugInValue) -> _Bound:
        if value not in self._plain:
            targets = self._atoms.targets(value.values, value.unknown)
            influence = self._influence(value, value.occupancy, targets)
            self._plain[value] = _Bound(value.values, influence, 1.0)
        return self._plain[value]

    def _influence(self, value: PlugInValue, occupancy: Floats, targets: Floats) -> Floats:
        """As `PlugInValue` defines it, for other targets and another occupancy."""
        atoms, counts, state = self._atoms, self._atoms.counts, self._atoms.counts.pairs.state
        q = atoms.total(atoms.chance * targets)
        logged = counts.pairs.total(counts.behaviour * q)[state]
        weight = ratio(occupancy[state] * value.chain.taken, counts.visits)
        centre = np.where(value.choice.decided[state], q, logged)
        return weight[atoms.pair] * (targets - centre[atoms.pair])

    def _difference(self, bounds: Sequence[_Bound]) -> tuple[float, float]:
        """The first less any second: its estimate, and its variance over independent rows."""
        atoms, start, signs = self._atoms, self.comparison.policy.start, [1, -1][: len(bounds)]
        values = np.dot(signs, [each.values for each in bounds])
        influence = np.dot(signs, [each.influence for each in bounds])
        variance = atoms.rows @ influence**2
        if (rows := self._start_rows) is not None:
            variance += start @ (values - start @ values) ** 2 / rows.sum()
        return float(start @ values), float(variance)

    @cached_property
    def _start_rows(self) -> Floats | None:
        return self.trial.estimand.start_rows(self.comparison.counts)

    @cached_property
    def _atoms(self) -> Atoms:
        """The rewards are counted again, in bands, where a chosen pair's have over two values."""
        trial, comparison, counts = self.trial, self.comparison, self.comparison.counts
        valued = [*comparison.valuations, comparison.constant or comparison.policy]
        chosen = np.any([each.choice.probability > 0 for each in valued], axis=0)
        two_valued = np.abs(counts.reward_ends - counts.reward).prod(axis=0)
        entries, values = counts, comparison.policy.values
        coarse = chosen[counts.pair] & (counts.reward_variance < 0.999 * two_valued)
        if counts.timing is not None or coarse.any():
            given = trial.log, trial.table, trial.split, trial.asked.gamma
            entries = count_in_bands(*given, counts, values, chosen, trial.executor)
        return Atoms.of(counts, entries, values).merged(values, comparison.policy.unknown)


def _tilted(
    value: PlugInValue, atoms: Atoms, hidden: Floats, thin: Floats, side: int, share: float
) -> tuple[Floats, Floats, Resolvent]:
    """Rank the outcomes by the values so far, tilt the model and solve it, until it settles.

    Returns the values, the quantile at each of these atoms, and the tilted model's resolvent.
    """
    chain, counts, size = value.chain, atoms.counts, len(value.values)
    weight, state = (chain.taken * hidden)[atoms.pair], counts.pairs.state[atoms.pair]
    moving = np.flatnonzero((weight > 0) & (atoms.successor >= 0))
    layout = atoms.successor[moving], offsets_of(state[moving], size)
    lasting = ratio(atoms.discount, np.array(counts.gamma), 1.0)
    allowance = counts.pairs.total(chain.taken * hidden * thin)
    plain = targets = atoms.targets(value.values, value.unknown)
    shift, resolvent, tilt = None, chain.resolvent, np.zeros(len(plain))
    for done in range(MOST_ROUNDS):
        tail, quantile = atoms.tail(-side * targets, share)
        last, tilt = tilt, weight * (tail - atoms.chance)
        if done and abs((tilt - last) @ targets) <= SETTLED * abs(tilt @ targets):
            break
        change = sp.csr_array(((tilt * lasting)[moving], *layout), chain.step.shape)
        resolvent = Resolvent(chain.step + change, counts.gamma, ROUGH)
        shift = resolvent.values(sum_by(state, tilt * plain, size) + allowance, shift)
        targets = atoms.targets(value.values + shift, value.unknown)
    assert shift is not None
    return value.values + shift, quantile, resolvent


def _exposed(contrast: Contrast, value: PlugInValue) -> Floats:
    """The share of each pair's chance under that value that confounding can reach.

    At γ = 0, what both policies do alike cancels.
    """
    own = value.choice.probability * (value.chain.taken > 0)
    if contrast.minus is None or contrast.counts.gamma > 0:
        return ratio(own, own)
    alike = np.minimum(contrast.plus.choice.probability, contrast.minus.choice.probability)
    return ratio(own - alike, own)
