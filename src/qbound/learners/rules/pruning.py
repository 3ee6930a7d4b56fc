"""Pessimism prunes a tree. A leaf takes the option with the highest

    Σ Γ − 0.4 · √(Σ Γ²),

where Γ is its advantage over the policy to beat, and a split stays only if its leaves score more
than luck would.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask
from qbound.learners.rules.bans import Bans
from qbound.learners.rules.tree import Node

ABSTAIN = -1  # the last option, after the actions
PESSIMISM = 0.4  # standard errors of a leaf's sum
SELECTION = 0.4  # likewise of a split's smaller side, for having been picked among many
DRAFT_SELECTION = 0.8  # the same at an early stage, whose mistakes are costly to test away
FEWEST_TAKEN = 5  # rows of a leaf that took its action


class Tree(NamedTuple):
    """A pruned tree, and the action of each leaf or ABSTAIN."""

    root: Node
    actions: list[int]

    def options(self) -> Ints:
        """That of each case that it was grown on."""
        options = np.zeros(len(self.root.rows), np.int64)
        for leaf, action in zip(self.root.leaves(), self.actions, strict=True):
            options[leaf.rows] = action
        return options

    def chances(self, actions: int) -> Floats:
        """Cases × actions."""
        return np.eye(actions + 1)[self.options(), :ABSTAIN]

    def over(self, codes: Ints) -> "Tree":
        """The same decisions, for the cases in these cells."""
        return Tree(self.root.over(codes, np.arange(len(codes))), self.actions)


class Candidate(NamedTuple):
    """One way to prune a node."""

    tree: Tree
    score: float
    squares: float  # Σ Γ² of its options
    changed: int  # the rows in which those differ from the policy to beat


@dataclass(frozen=True, eq=False)
class Pruning:
    """The first three are cases × options."""

    gain: Floats
    squares: Floats
    taken: Mask
    may_abstain: Mask  # for each case
    bans: Bans
    selection: float
    rule_cost: float

    def pruned(self, root: Node, most: int) -> Tree:
        """The best tree of up to `most` leaves."""
        return max(self._best(root, self.bans.every_kind, most), key=lambda each: each.score).tree

    def _best(self, node: Node, kinds: Ints, most: int) -> list[Candidate]:
        """For each number of leaves up to `most`, the best pruning of the node."""
        found = {1: self._as_leaf(node, kinds)}
        if node.split and most > 1:
            sides = zip(node.children, self.bans.sides(node.split, kinds), strict=True)
            lefts, rights = (self._best(child, own, most - 1) for child, own in sides)
            smaller = min(len(child.rows) for child in node.children)
            for left, right in product(lefts, rights):
                squares, changed = left.squares + right.squares, left.changed + right.changed
                optimism = self.selection * math.sqrt(smaller * squares / max(changed, 1))
                actions, score = (
                    left.tree.actions + right.tree.actions,
                    left.score + right.score - optimism,
                )
                if len(actions) <= most and score > found.get(len(actions), found[1]).score:
                    root = Node(node.rows, node.split, (left.tree.root, right.tree.root))
                    found[len(actions)] = Candidate(Tree(root, actions), score, squares, changed)
        return list(found.values())

    def _as_leaf(self, node: Node, kinds: Ints) -> Candidate:
        """An option that is just what the policy to beat does needs no rows."""
        rows, fewest = node.rows, min(FEWEST_TAKEN, len(self.gain) // 4)
        error = np.sqrt(self.squares[rows].sum(axis=0))
        scores = self.gain[rows].sum(axis=0) - PESSIMISM * error
        allowed = np.append(self.bans.allowed[kinds].all(axis=0), self.may_abstain[rows].all())
        offered = allowed & ((self.taken[rows].sum(axis=0) >= fewest) | (error == 0))
        offered[ABSTAIN] = allowed[ABSTAIN]
        ranked = np.roll(np.where(offered if offered.any() else allowed, scores, -np.inf), 1)
        option = int(ranked.argmax()) - 1  # a tie abstains, and so does a leaf with no option
        score, squares = float(scores[option]) - self.rule_cost, float(error[option]) ** 2
        return Candidate(Tree(Node(rows), [option]), score, squares, len(rows) * (squares > 0))
