"""The policies among which the search chooses: trees, and lists of states for each action."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any, Protocol

import numpy as np

from qbound.core.arrays import Floats, Ints
from qbound.core.column import Column
from qbound.learners.rules.tree import EMPTY, Cells, Cut, Node
from qbound.states.conditions import Rule
from qbound.states.rules import Condition, Rules


class RuleSet(Protocol):
    """Rules that give every state an action. Called with one state's row, it gives that code."""

    def __call__(self, row: Sequence[float]) -> int: ...

    @property
    def length(self) -> float:
        """How much there is to read, in rules."""

    def on(self, x: Floats) -> Ints:
        """The action for each row."""

    def rules(self, columns: Sequence[Column]) -> tuple[Rules, Ints]:
        """Over the columns as they are known by now, with the action of each rule."""


@dataclass(frozen=True, eq=False)
class PolicyTree:
    """See `RuleSet`. A category that it does not know goes as an empty cell would."""

    cells: Cells
    root: Node
    actions: Ints  # of its leaves

    @classmethod
    def of(cls, cells: Cells, root: Node, actions: Any) -> "PolicyTree":
        """Without the cases that it was grown on."""
        bare = cells.of_cases(np.empty((0, len(cells.columns))))
        return cls(bare, root.over(bare.codes, np.empty(0, np.int64)), np.asarray(actions))

    def __call__(self, row: Sequence[float]) -> int:
        node = self._nested
        while type(node) is tuple:
            column, edges, sides = node
            value = row[column]
            node = sides[bisect_right(edges, value) if value == value else -1]
        action: int = node
        return action

    @property
    def length(self) -> float:
        """See `RuleSet`."""
        return len(self.actions)

    def on(self, x: Floats) -> Ints:
        """See `RuleSet`."""
        known = [len(c.categories) if c.kind == "category" else np.inf for c in self.cells.columns]
        codes = self.cells.of_cases(np.where(x < known, x, np.nan)).codes
        chosen = np.empty(len(x), np.int64)
        leaves = self.root.over(codes, np.arange(len(x))).leaves()
        for leaf, action in zip(leaves, self.actions, strict=True):
            chosen[leaf.rows] = action
        return chosen

    def rules(self, columns: Sequence[Column]) -> tuple[Rules, Ints]:
        """See `RuleSet`."""
        cuts = [
            np.append(cells, np.full(len(column.categories) - len(cells), EMPTY))
            if column.kind == "category"
            else cells
            for column, cells in zip(columns, self.cells.cuts, strict=True)
        ]
        leaves = Rules.of(Cells(columns, cuts, self.cells.codes).paths(self.root)).rules
        rules = _joined(dict(zip(leaves, self.actions.tolist(), strict=True)))
        return Rules.of(rules), np.array(list(rules.values()))

    @cached_property
    def _nested(self) -> Any:
        """A leaf's action; or a column, its edges, and what follows between each two of those."""
        actions = iter(self.actions.tolist())

        def nested(node: Node) -> Any:
            if node.split is None:
                return next(actions)
            (column, left), (low, high) = node.split, map(nested, node.children)
            cuts = self.cells.cuts[column]
            if self.cells.columns[column].kind == "category":
                edges, cells = np.arange(len(cuts)) + 0.5, cuts.astype(np.int64)
            else:
                edges, cells = cuts, np.arange(len(cuts) + 1)
            return column, edges.tolist(), [low if left[c] else high for c in (*cells, EMPTY)]

        return nested(self.root)


@dataclass(frozen=True, eq=False)
class Lists:
    """See `RuleSet`. For a state that is one label: a rule for each action, with its states."""

    actions: dict[float, int]
    length: float

    def __call__(self, row: Sequence[float]) -> int:
        return self.actions.get(row[0], -1)

    def on(self, x: Floats) -> Ints:
        """See `RuleSet`."""
        values, place = np.unique(x[:, 0], return_inverse=True)
        return np.array([self([value]) for value in values.tolist()])[place]

    def rules(self, columns: Sequence[Column]) -> tuple[Rules, Ints]:
        """See `RuleSet`."""
        names = columns[0].categories
        labels = {names[int(x)] if names else str(int(x)): a for x, a in self.actions.items()}
        column = Column(columns[0].name, "feature", "category", tuple(labels))
        actions = np.unique(list(labels.values()))
        among = (frozenset(x for x, own in labels.items() if own == a) for a in actions)
        return Rules.of([Condition(column, among=states)] for states in among), actions


def cut_after(cells: Cells, column: int, last: int) -> Cut:
    """Of a number: its cells up to `last` go left, and so does an empty value."""
    return Cut(column, np.append(np.arange(cells.width - 1) <= last, True))


def _joined(rules: dict[Rule, int]) -> dict[Rule, int]:
    """With one rule for any two that take the same action, and differ only in ranges that meet."""
    for one, other in permutations(rules, 2):
        own, others = set(one) - set(other), set(other) - set(one)
        if rules[one] == rules[other] and len(own) == len(others) == 1:
            (low,), (high,) = own, others
            if low.column == high.column and low.among is None and low.high == high.low:
                both = replace(low, high=high.high, empty=low.empty or high.empty)
                whole = both.edges or not both.empty
                rule = tuple(both if c == low else c for c in one if c != low or whole)
                kept = {rule if r == one else r: a for r, a in rules.items() if r != other}
                return _joined(kept)
    return rules
