"""Policy iteration over small trees.

Each round takes the advantages under the last round's policy, and smooths them. It marks each case
with its best choice, net of the price of its variance, and grows a tree on those marks. Pessimism
then prunes it: a leaf takes the action with the highest

    Σ Γ − 0.4 · √(Σ Γ²),

or abstains where none is above 0, and a split stays only if its leaves score more than luck would.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, ratio
from qbound.core.progress import tracked
from qbound.evaluation.doubly_robust.regressions import fitting
from qbound.evaluation.estimator import Trial
from qbound.learners.rules.advantages import Advantages, Outlook
from qbound.learners.rules.bans import Bans
from qbound.learners.rules.smoothing import smoothed
from qbound.learners.rules.tree import Cells, Growth, Node, grow
from qbound.policies.allowed import Allowed
from qbound.policies.policy import Policy
from qbound.states.rules import Rules

ABSTAIN = -1
ROUNDS = 3
PESSIMISM = 0.4  # standard errors of a leaf's sum
SELECTION = 0.4  # likewise of a split's smaller side, for having been picked among many
CAUTION = 0.6  # standard errors of the whole gain, which the policy gives up gain to shrink
RULE_COST = 0.01  # of the gain; a rule that adds less is not worth reading
UNSUPPORTED_LOSS = 4  # typical advantages; the test takes the worst case for such a decision
LEAST_OVERLAP = 0.015  # an action is not taken where practice's chance of it is below this
WIDELY = 0.95  # a constant action must have that overlap in this share of the cases
LEAD_WEIGHT = 2  # beside the value, in the states for a tabular learner
FEWEST_ROWS = 20
FEWEST_TAKEN = 5  # rows of a leaf that took its action


class Tree(NamedTuple):
    """A pruned tree, and the action of each leaf or ABSTAIN."""

    root: Node
    actions: list[int]

    def chances(self, actions: int) -> Floats:
        """Cases × actions, for the cases that it was grown on."""
        chances = np.zeros((len(self.root.rows), actions + 1))
        for leaf, action in zip(self.root.leaves(), self.actions, strict=True):
            chances[leaf.rows, action] = 1
        return chances[:, :ABSTAIN]


@dataclass(frozen=True, eq=False)
class RuleLearner:
    """Learns from the training rows of a log with features."""

    advantages: Advantages
    cells: Cells  # the features, which are all that a rule may name
    bans: Bans
    max_rules: int

    @classmethod
    @fitting()
    def of(cls, trial: Trial, allowed: Allowed | None, max_rules: int) -> "RuleLearner":
        """Fit the regressions that every round shares."""
        advantages = Advantages.of(trial)
        columns = advantages.covariates.columns
        features = [j for j, column in enumerate(columns) if column.role == "feature"]
        edges = allowed.encoder.edges if allowed else {}
        cells = Cells.of([columns[j] for j in features], advantages.rows.x[:, features], edges)
        return cls(advantages, cells, Bans.of(allowed, trial.log, cells), max_rules)

    def policy(self, tree: Tree) -> Policy:
        """A rule for each leaf."""
        actions = self.advantages.covariates.actions
        chances = np.eye(len(actions) + 1)[tree.actions, :ABSTAIN]
        return Policy.of(Rules.of(self.cells.paths(tree.root)), actions, chances)

    @cached_property
    def allowed(self) -> Mask:
        """Cases × actions."""
        allowed, trunk = np.zeros(self.advantages.reward.shape, np.bool_), self._trunk()
        masks = self.bans.by_leaf(trunk, self.bans.every_kind)
        for leaf, mask in zip(trunk.leaves(), masks, strict=True):
            allowed[leaf.rows] = mask
        return allowed

    def _trunk(self) -> Node:
        return self.bans.trunk(self.cells, self.max_rules)

    @fitting()
    def learn(self) -> tuple[Tree, Outlook]:
        """The round with the highest floor on its value, if it gains more than luck would."""
        advantages, actions = self.advantages, self.allowed.shape[1]
        first = outlook = advantages.outlook(np.zeros(self.allowed.shape))
        if not advantages.estimand.gamma:
            return self.improved(first, first.occupancy), first
        found, occupancy = [], first.occupancy
        for _ in tracked("Looking ahead", range(ROUNDS), ROUNDS):
            tree = self.improved(outlook, occupancy)
            outlook = advantages.outlook(tree.chances(actions), CAUTION)
            occupancy = (2 * outlook.occupancy + occupancy) / 3  # a policy may yet return
            found.append((tree, outlook))
        tree, outlook = max(found, key=lambda each: each[1].floor)
        luck = (PESSIMISM + SELECTION * math.sqrt(len(tree.actions))) * np.linalg.norm(
            outlook.influence - first.influence
        )
        if outlook.value - first.value < luck and self.allowed.all():
            return Tree(Node(tree.root.rows), [ABSTAIN]), first
        return tree, outlook

    def improved(self, outlook: Outlook, occupancy: Floats) -> Tree:
        """The best tree for cases that are met with that `occupancy`."""
        smooth = smoothed(self.advantages, self.cells, outlook)
        scale = float(np.abs(smooth).mean() + np.sqrt(np.median(outlook.variance)) / 10) or 1.0
        net = np.where(self.supported & self.allowed, smooth, -UNSUPPORTED_LOSS * scale)
        variance = occupancy[:, None] ** 2 * outlook.variance / self.advantages.scale
        chosen = np.where(net.max(axis=1) > 0, variance[np.arange(len(net)), net.argmax(axis=1)], 0)
        price = CAUTION * ratio(variance, 2 * np.sqrt(chosen.sum(keepdims=True)))
        net = occupancy[:, None] * net - np.minimum(price, scale * occupancy[:, None])
        capped = np.minimum(outlook.variance, np.median(outlook.variance) / LEAST_OVERLAP)
        blend = np.where(self.supported, (smooth + outlook.scores) / 2, -UNSUPPORTED_LOSS * scale)
        pruning = _Pruning(
            gain=occupancy[:, None] * blend,
            squares=occupancy[:, None] ** 2 * (outlook.scores**2 + capped) / 2,
            taken=self.advantages.rows.action,
            bans=self.bans,
            rule_cost=RULE_COST * net.max(axis=1).clip(0).sum(),
        )
        prunings = pruning.best(self._grown(net), self.bans.every_kind, self.max_rules)
        return max(prunings, key=lambda each: each[0])[1]

    @property
    def supported(self) -> Mask:
        """Cases × actions: where practice takes the action often enough to learn from."""
        behaviour = self.advantages.behaviour
        supported: Mask = behaviour >= np.minimum(LEAST_OVERLAP, behaviour.mean(axis=0) / 4)
        return supported

    @fitting()
    def best_constant(self) -> int | None:
        """The best single action, of those that are allowed and logged nearly everywhere."""
        advantages, actions = self.advantages, self.allowed.shape[1]
        rows = np.bincount(advantages.rows.action, minlength=actions)
        wide = self.allowed.all(axis=0) & (self.supported.mean(axis=0) >= WIDELY)
        if not len(candidates := np.flatnonzero(wide & (rows >= FEWEST_ROWS))):
            return None
        leads = advantages.outlook(np.zeros(self.allowed.shape)).scores.mean(axis=0)
        candidates = candidates[np.argsort(-leads[candidates], kind="stable")]
        if not advantages.estimand.gamma:
            return int(candidates[0])

        def value(action: int) -> float:
            return advantages.outlook(
                np.tile(np.eye(actions)[action], (len(self.allowed), 1))
            ).floor

        return int(max(candidates[:ROUNDS], key=value))

    @fitting()
    def states(self, outlook: Outlook) -> Rules:
        """States for a tabular learner: cases alike in their value and in each action's lead."""
        smooth, value = (
            smoothed(self.advantages, self.cells, outlook),
            outlook.q.max(axis=1, keepdims=True),
        )
        lead = smooth - smooth.mean(axis=1, keepdims=True)
        target, cells = np.hstack([LEAD_WEIGHT * lead, value]), self.cells
        growth = Growth(
            self.max_rules,
            max(FEWEST_ROWS, len(target) // 100),
            target.var(axis=0).sum() * len(target) / 1_000,
        )
        root = grow(cells, self._trunk(), target, np.ones(len(target)), growth)
        return Rules.of(cells.paths(root))

    def _grown(self, net: Floats) -> Node:
        """A tree on each case's best choice, weighted by its lead over the runner-up.

        Growing on value would find nothing where one action leads on both sides of the first cut.
        """
        ranked = np.sort(np.column_stack([net, net.min(axis=1)]), axis=1)
        best = np.where(ranked[:, -1] > 0, net.argmax(axis=1), net.shape[1])
        lead = ranked[:, -1].clip(0) - ranked[:, -2]
        marks = best[:, None] == np.unique(best)
        growth = Growth(3 * self.max_rules, FEWEST_ROWS, 1e-3 * lead.sum())
        return grow(self.cells, self._trunk(), 1.0 * marks, lead + lead.mean() / 10, growth)


@dataclass(frozen=True, eq=False)
class _Pruning:
    gain: Floats  # cases × actions
    squares: Floats
    taken: Ints
    bans: Bans
    rule_cost: float

    def best(self, node: Node, kinds: Ints, most: int) -> list[tuple[float, Tree]]:
        """For each number of leaves up to `most`, the best pruning of the node and its score."""
        found = {1: self._as_leaf(node, kinds)}
        if node.split and most > 1:
            sides = zip(node.children, self.bans.sides(node.split, kinds), strict=True)
            lefts, rights = (self.best(child, own, most - 1) for child, own in sides)
            smaller = min((child.rows for child in node.children), key=len)
            luck = SELECTION * np.sqrt(np.median(self.squares[smaller].sum(axis=0)))
            for left_score, left in lefts:
                for right_score, right in rights:
                    actions, score = left.actions + right.actions, left_score + right_score - luck
                    if len(actions) <= most and score > found.get(len(actions), found[1])[0]:
                        root = Node(node.rows, node.split, (left.root, right.root))
                        found[len(actions)] = score, Tree(root, actions)
        return list(found.values())

    def _as_leaf(self, node: Node, kinds: Ints) -> tuple[float, Tree]:
        rows = node.rows
        scores = self.gain[rows].sum(axis=0) - PESSIMISM * np.sqrt(self.squares[rows].sum(axis=0))
        tried = np.bincount(self.taken[rows], minlength=len(scores)) >= FEWEST_TAKEN
        scores = np.where(tried & self.bans.allowed[kinds].all(axis=0), scores, -np.inf)
        action = int(scores.argmax()) if scores.max() > 0 else ABSTAIN
        return max(float(scores.max()), 0.0) - self.rule_cost, Tree(Node(rows), [action])
