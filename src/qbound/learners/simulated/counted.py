"""The model that the steps make when they are counted, in which a policy costs no step to try.

Where the same states come again and again, each is a state of the model. Otherwise a tree cuts them
into regions with about as many steps each. Within a region the policy that was played took each
action in other places, so a step is then weighted by the inverse of its propensity.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, offsets_of, ratio, sum_by
from qbound.core.column import Column
from qbound.core.labels import Labels
from qbound.core.mdp import Outcomes, SparseMDP
from qbound.core.pairs import END, Pairs
from qbound.learners.rules.tree import Cells, Growth, Node, grow
from qbound.learners.simulated.candidates import RuleSet
from qbound.learners.simulated.experience import Experience, Steps
from qbound.planning.bellman import backup, resolvent_of
from qbound.planning.optimal import optimise

MOST_CASES = 20_000  # on which a tree of rules is grown
LEAST_VISITS = 10  # to a state on average, for states to be counted one by one
STEPS_A_PAIR = 50  # of a region and an action
MOST_REGIONS = 2_000
REGION_SAMPLE = 60_000  # the states from which the regions are cut
ROUGH = 1e-8  # the residual of a linear solve


class ModelValues(NamedTuple):
    """Those of a policy in the model."""

    start: float
    q: Floats  # states × actions
    occupancy: Floats  # the discounted visits to each state, as shares


@dataclass(frozen=True, eq=False)
class CountedModel:
    """Every state of the model has every action. Each has some `cases`, which stand for it."""

    mdp: SparseMDP
    exact: bool  # a case is a state
    visits: Floats  # of each state of the model
    columns: list[Column]
    cases: Floats
    state: Ints  # of each case
    offered: Mask  # cases × actions

    @classmethod
    def of(cls, experience: Experience, gamma: float, keep: Ints) -> "CountedModel":
        """`keep` are places among the states that are to be cases whatever else is."""
        states, steps, rng = experience.states(), experience.steps(), experience.rng
        columns, offers = experience.columns(states.x), experience.offered()
        if exact := (distinct := _distinct(states.x)) is not None:
            cases, state = distinct
            weight = np.ones(len(steps.state))
        else:
            weight = ratio(np.ones(len(steps.state)), steps.propensity)
            state = _regions(columns, states.x, steps.state[weight > 0], offers.shape[1], rng)
            cases = np.union1d(_stratified(state, rng), keep)
        size, offered = int(state.max()) + 1, offers[states.offer[cases]]
        available = np.zeros((size, offers.shape[1]), np.bool_)
        np.logical_or.at(available, state[cases], offered)
        start = np.bincount(state[experience.firsts], minlength=size) / len(experience.firsts)
        outcomes = _outcomes(steps, weight, state, available, gamma, rng)
        labels = Labels.numbered("state", size), Labels.numbered("action", offers.shape[1])
        mdp = SparseMDP(Pairs(*labels, *np.nonzero(available)[:2]), outcomes, start, gamma)
        visits = np.bincount(state[steps.state], minlength=size).astype(np.float64)
        return cls(mdp, exact, visits, columns, states.x[cases], state[cases], offered)

    def best(self) -> Floats:
        """The optimal policy, as the probability of each pair."""
        return optimise(self.mdp).chosen.astype(np.float64)

    def at_random(self) -> Floats:
        """Likewise the uniformly random one."""
        pairs = self.mdp.pairs
        return np.asarray(1 / np.diff(pairs.offsets)[pairs.state])

    def following(self, candidate: RuleSet) -> Floats:
        """Likewise a candidate, which acts at random where its action is not offered."""
        pairs, pair = self.mdp.pairs, self.mdp.pairs.find(self.state, candidate.on(self.cases))
        taken = np.bincount(pair[pair >= 0], minlength=len(pairs)) / self.cases_in[pairs.state]
        return np.asarray(taken + (1 - pairs.total(taken))[pairs.state] * self.at_random())

    def values(self, probability: Floats) -> ModelValues:
        """An action that a state does not have is worth as much as its worst."""
        mdp, pairs = self.mdp, self.mdp.pairs
        resolvent = resolvent_of(mdp, probability, ROUGH)
        values = resolvent.values(pairs.total(probability * mdp.mean_reward))
        own, visits = backup(mdp, values), resolvent.occupancy(mdp.start).clip(0)
        q = np.repeat(-pairs.largest(-own)[:, None], len(pairs.actions), axis=1)
        q[pairs.state, pairs.action] = own
        return ModelValues(float(mdp.start @ values), q, visits / visits.sum())

    @property
    def cases_in(self) -> Ints:
        """How many each state has."""
        return np.bincount(self.state)


def _distinct(x: Floats) -> tuple[Ints, Ints] | None:
    """If the rows repeat enough: the first place of each distinct one, and each row's code."""
    most, code = min(MOST_CASES, len(x) // LEAST_VISITS), np.zeros(len(x), np.int64)
    for column in x.T:
        values, place = np.unique(column, return_inverse=True)
        _, first, code = np.unique(code * len(values) + place, True, True)
        if len(first) > most:
            return None
    return first, code


def _regions(
    columns: list[Column], x: Floats, left: Ints, actions: int, rng: np.random.Generator
) -> Ints:
    """Each row's leaf in a tree that makes the states `left` in a leaf alike in every column."""
    sample = x[rng.permutation(left)[:REGION_SAMPLE]]
    cells = Cells.of(columns, sample, {})
    ranks = cells.codes / np.maximum(cells.codes.std(axis=0), 1e-9)
    leaves = int(np.clip(len(left) / (STEPS_A_PAIR * actions), 2, MOST_REGIONS))
    growth = Growth(leaves, max(1, len(sample) // leaves // 4), 0)
    root = grow(cells, Node(np.arange(len(sample))), ranks, np.ones(len(sample)), growth)
    region = np.empty(len(x), np.int64)
    for code, leaf in enumerate(root.over(cells.of_cases(x).codes, np.arange(len(x))).leaves()):
        region[leaf.rows] = code
    return region


def _stratified(region: Ints, rng: np.random.Generator) -> Ints:
    """As many places from each region, or all that it has."""
    order = np.argsort(region + rng.random(len(region)))
    offsets = offsets_of(region, int(region.max()) + 1)
    rank = np.arange(len(region)) - offsets[region[order]]
    return order[rank < MOST_CASES // (len(offsets) - 1)]


def _outcomes(
    steps: Steps,
    weight: Floats,
    state: Ints,
    available: Mask,
    gamma: float,
    rng: np.random.Generator,
) -> Outcomes:
    """A pair that was never tried pays its state's lowest reward, and goes on as some other did.

    In a state that was never left, the episode ends, at the highest cost that going on can have.
    """
    steps, weight = Steps._make(column[weight > 0] for column in steps), weight[weight > 0]
    size, here = len(available), state[steps.state]
    code = np.where(available, np.cumsum(available).reshape(available.shape) - 1, -1)
    pair, there = (
        code[here, steps.action],
        np.where(steps.successor < 0, END, state[steps.successor]),
    )
    pairs, (owner, _) = int(available.sum()), np.nonzero(available)
    untried = np.flatnonzero(np.bincount(pair[pair >= 0], minlength=pairs) == 0)
    example, lowest = np.full(size, -1), np.full(size, np.inf)
    shuffled = rng.permutation(len(here))
    example[here[shuffled]] = shuffled
    np.minimum.at(lowest, here, steps.reward)
    like, for_ever = example[owner[untried]], steps.reward[there >= 0].min(initial=0) / (1 - gamma)
    known = pair >= 0
    pair, weight = np.r_[pair[known], untried], np.r_[weight[known], np.ones(len(untried))]
    there = np.r_[there[known], np.where(like < 0, END, there[like])]
    reward = np.r_[steps.reward[known], np.where(like < 0, for_ever, lowest[owner[untried]])]
    lasted = np.r_[steps.duration[known], steps.duration[like]]

    keys, outcome = np.unique(pair * (size + 1) + there + 1, return_inverse=True)
    (pair, successor), mass = np.divmod(keys, size + 1), np.bincount(outcome, weight)
    duration = None
    if (lasted != 1).any():
        discount = np.bincount(outcome, weight * gamma**lasted) / mass
        duration = np.log(discount.clip(1e-300, 1 - ROUGH)) / np.log(gamma)
    return Outcomes(
        offsets_of(pair, pairs),
        successor - 1,
        mass / sum_by(pair, mass, pairs)[pair],
        np.bincount(outcome, weight * reward) / mass,
        np.zeros(len(mass)),
        duration,
    )
