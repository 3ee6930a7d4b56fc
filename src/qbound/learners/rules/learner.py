"""Policy iteration over small trees.

Each round takes the advantages under the last round's policy, and smooths them. It marks each case
with its best option, net of the price of its variance, and grows a tree on those marks, which
pessimism then prunes. The options are the actions, and last abstaining.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Mask, ratio, row_dot, taken
from qbound.core.progress import tracked
from qbound.learners.rules.advantages import Advantage, Training
from qbound.learners.rules.pruning import (
    ABSTAIN,
    DRAFT_SELECTION,
    PESSIMISM,
    SELECTION,
    Pruning,
    Tree,
)
from qbound.learners.rules.smoothing import smoothed
from qbound.learners.rules.space import RuleSpace
from qbound.learners.rules.streaming import from_every_row
from qbound.learners.rules.tree import Cells, Growth, Node, grow
from qbound.nuisance.threads import single_threaded
from qbound.scores.allowances import RARITIES
from qbound.states.rules import Rules

ROUNDS = 3  # of policy iteration
CAUTION = 0.6  # standard errors of the whole gain, which the policy gives up gain to shrink
RULE_COST = 0.01  # of the gain; a rule that adds less is not worth reading
WIDELY = 0.95  # of the cases, in which a constant action must have support
LEAD_WEIGHT = 2  # beside the value, in the states for a tabular learner
FEWEST_ROWS = 20  # in a leaf


class Outstanding(NamedTuple):
    """What a test has still to do: a policy's difference from `tested`, on so many rows."""

    tested: Floats  # cases × actions: the policy to beat, and what earlier rows tested beyond it
    rows: float  # for each of these cases
    variance: float = 0.0  # that which the earlier rows have added to the gain


@dataclass(frozen=True, eq=False)
class RuleLearner:
    """Learns from the training rows of one stage."""

    space: RuleSpace
    training: Training
    outstanding: Outstanding
    streams: bool  # the stage has training rows that the sample lacks, and scores those too
    draft: bool  # a later stage can still add what this one is unsure of

    @cached_property
    def cells(self) -> Cells:
        """Those of the training rows."""
        return self.space.cells.some(self.training.learns)

    @cached_property
    def to_beat(self) -> Floats:
        """Cases × actions: the baseline's chances, and zeros for current practice."""
        return self.space.to_beat[self.training.learns]

    @cached_property
    def allowed(self) -> Mask:
        """Cases × options."""
        return self.space.allowed[self.training.learns]

    @cached_property
    def of_rival(self) -> Advantage:
        """Under the policy to beat."""
        return self.training.advantage(self.to_beat)

    @single_threaded()
    def learn(self, last: Tree | None = None) -> tuple[Tree, Advantage]:
        """The next tree, from the policy to beat or the `last`. A sample only leads the way."""
        training, actions, advantage = self.training, self.to_beat.shape[1], self.of_rival
        if training.trial.estimand.gamma:
            tree, advantage = self._iterated(last)
            if not self.streams:
                return tree, advantage
        tree = self.improved(self.of_every_row(advantage), advantage.occupancy)
        return tree, training.advantage(tree.chances(actions))

    def of_every_row(self, advantage: Advantage) -> Advantage:
        """With the scores of any training rows that the sample lacks."""
        if not self.streams:
            return advantage
        return from_every_row(self.training, self.cells, self.space.features, advantage)

    def _iterated(self, last: Tree | None) -> tuple[Tree, Advantage]:
        """The tree with the highest floor on its value: that of a round, or one that shuns every
        rare action. A single row with such an action can outweigh all that the rest have shown.
        Its advantage keeps their loss, so that a further improvement shuns them too."""
        usual, actions = self.of_rival, self.to_beat.shape[1]
        found, advantage, occupancy = [], usual, usual.occupancy
        for _ in tracked("Looking ahead", range(ROUNDS), ROUNDS):
            tree, last = last or self.improved(advantage, occupancy), None
            advantage = self.training.advantage(tree.chances(actions), CAUTION)
            occupancy = (2 * advantage.occupancy + occupancy) / 3  # a policy may yet return
            found.append((tree, advantage))
        rare = self.training.practice.chance < RARITIES[0]
        if any((rare * tree.chances(actions)).any() for tree, _ in found):
            loss = np.maximum(usual.loss, rare * usual.at_stake[:, None])
            tree = self.improved(usual._replace(loss=loss), usual.occupancy)
            shunning = self.training.advantage(tree.chances(actions), CAUTION)
            found.append((tree, shunning._replace(loss=loss)))
        return max(found, key=lambda each: each[1].floor)

    def optimism(self, tree: Tree, advantage: Advantage, other: Advantage) -> float:
        """By how much a tree that was chosen on these rows may seem to beat another policy."""
        errors = PESSIMISM + SELECTION * math.sqrt(len(tree.actions))
        return errors * float(np.linalg.norm(advantage.influence - other.influence))

    def variances(self, advantage: Advantage, occupancy: Floats) -> Floats:
        """Cases × options: what each would add to the variance of the tested gain."""
        spread = self._spreads(self.outstanding.tested)
        return occupancy[:, None] ** 2 * advantage.noise * spread / self.outstanding.rows

    def gains(self, table: Floats, advantage: Advantage) -> Floats:
        """Cases × options: from advantages over practice to those over the policy to beat.

        Where an action is thin it gets no credit, and where it is unsupported it gets its loss.
        Leaving what the baseline does in a gap is as unknown as entering one.
        """
        training, loss = self.training, advantage.loss
        credit = np.where(training.thin, table.clip(max=0), table) * (
            1 - training.practice.unsupported
        )
        relative = np.pad(credit, [(0, 0), (0, 1)]) - row_dot(self.to_beat, credit)[:, None]
        unknown = np.pad(loss * (1 - 2 * self.to_beat), [(0, 0), (0, 1)])
        return relative - unknown - row_dot(self.to_beat, loss)[:, None]

    def improved(
        self, advantage: Advantage, occupancy: Floats, spare: int = 0, barred: Sequence[int] = ()
    ) -> Tree:
        """The best tree for cases that are met with that `occupancy`, with some rules to `spare`
        and no cut in the `barred` columns."""
        smooth, weight = smoothed(self.training, self.cells, advantage), occupancy[:, None]
        variance, own = (
            self.variances(advantage, occupancy),
            advantage.noise / advantage.pooled * self._spreads(self.to_beat),
        )
        scale = float(np.abs(smooth).mean() + np.sqrt(np.median(own[:, :ABSTAIN])) / 10) or 1.0
        net = np.where(self.allowed, self.gains(smooth, advantage), -np.inf)
        error = math.sqrt(self.outstanding.variance + taken(variance, net.argmax(axis=1)).sum())
        price = CAUTION * (variance - variance.min(axis=1, keepdims=True)) / (2 * error or 1)
        price = np.minimum(price, scale * weight)
        net = weight * net.clip(-1e3 * scale) - price
        scores = self.gains(advantage.scores, advantage._replace(loss=0 * advantage.loss))
        pruning = Pruning(
            gain=weight * self.gains((smooth + advantage.scores) / 2, advantage) - price,
            squares=weight**2 * (scores**2 + own) / 2,
            taken=np.equal.outer(self.training.rows.action, np.arange(net.shape[1])),
            may_abstain=self.allowed[:, ABSTAIN],
            bans=self.space.bans,
            selection=DRAFT_SELECTION if self.draft else SELECTION,
            rule_cost=RULE_COST * net.max(axis=1).clip(0).sum(),
        )
        root = self._grown(net, weight * advantage.loss, barred)
        return pruning.pruned(root, max(self.space.max_rules - spare, 1))

    @single_threaded()
    def best_constant(self) -> int | None:
        """The best single action, of those that are allowed and logged nearly everywhere."""
        training, actions = self.training, self.to_beat.shape[1]
        supported = 1 - np.maximum(training.practice.unsupported, training.thin)
        wide = self.allowed[:, :ABSTAIN].all(axis=0) & (supported.mean(axis=0) >= WIDELY)
        rows = np.bincount(training.trial.nuisances.rows.action, minlength=actions)
        if not len(candidates := np.flatnonzero(wide & (rows >= FEWEST_ROWS))):
            return None
        leads = self.of_rival.occupancy @ self.of_rival.scores
        candidates = candidates[np.argsort(-leads[candidates], kind="stable")]
        if not training.trial.estimand.gamma:
            return int(candidates[0])

        def floor(action: int) -> float:
            return training.advantage(np.tile(np.eye(actions)[action], (len(supported), 1))).floor

        return int(max(candidates[:ROUNDS], key=floor))

    @single_threaded()
    def states(self, advantage: Advantage) -> Rules:
        """States for a tabular learner: cases alike in their value, and in each action's lead and
        support."""
        smooth = smoothed(self.training, self.cells, advantage)
        lead = smooth - smooth.mean(axis=1, keepdims=True) - advantage.loss
        target = np.column_stack([LEAD_WEIGHT * lead, advantage.q.max(axis=1)])
        least_gain = target.var(axis=0).sum() * len(target) / 1_000
        growth = Growth(self.space.max_rules, max(FEWEST_ROWS, len(target) // 100), least_gain)
        root = grow(self.cells, self.space.trunk(self.cells), target, np.ones(len(target)), growth)
        return Rules.of(self.cells.paths(root))

    def _spreads(self, other: Floats) -> Floats:
        """Cases × options: Var(ρ) for each option's difference from a policy, Σ d²/μ − (Σ d)²."""
        inverse, acting = self.training.inverse_chance, other.sum(axis=1, keepdims=True)
        shared = row_dot(other**2, inverse)[:, None]
        spreads = [shared + (1 - 2 * other) * inverse - (1 - acting) ** 2, shared - acting**2]
        return np.hstack(spreads).round(12).clip(0)

    def _grown(self, net: Floats, loss: Floats, barred: Sequence[int]) -> Node:
        """A tree on each case's best option, weighted by what another would cost it.

        That is its lead over the runner-up, and the loss of any action that other cases want.
        Growing on value would find nothing where one action leads on both sides of the first cut.
        """
        ranked, best = np.sort(net, axis=1), np.roll(net, 1, axis=1).argmax(axis=1) - 1
        lead = np.minimum(
            ranked[:, -1] - ranked[:, -2], np.abs(net).max(axis=1, where=self.allowed, initial=0)
        )
        wanted = np.bincount(best % net.shape[1], lead, net.shape[1])[:ABSTAIN]
        stakes = lead + loss @ ratio(wanted, lead.sum(keepdims=True))
        marks = np.equal.outer(best, np.unique(best)).astype(np.float64)
        growth = Growth(3 * self.space.max_rules, FEWEST_ROWS, 1e-3 * lead.sum(), barred=barred)
        weight = stakes + (lead.mean() / 10 or 1.0)
        return grow(self.cells, self.space.trunk(self.cells), marks, weight, growth)
