"""Plans for rules: a tree over the features, with one option in each leaf.

Near a reference policy, every figure is a sum over the training cases: each case's occupancy times
the smoothed advantage of its option. With one step that is exact. The linear programme may give
every case its own option, which sets the prices. A tree is grown at those prices, and then moved
into its room by changing the option of a leaf, or of the part of a leaf on one side of a cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from qbound.core.arrays import Floats, Ints, Mask, ratio, taken
from qbound.evaluation.limits import Limit
from qbound.learners.constrained.programme import Moves, Plan, Programme
from qbound.learners.constrained.slack import Search, stated_room
from qbound.learners.rules.advantages import Advantage, Training
from qbound.learners.rules.learner import CAUTION, FEWEST_ROWS, ROUNDS, RULE_COST, RuleLearner
from qbound.learners.rules.pruning import ABSTAIN, FEWEST_TAKEN, Tree
from qbound.learners.rules.smoothing import smoothed
from qbound.learners.rules.tree import EMPTY, Cells, Cut, Node, is_nominal
from qbound.nuisance.threads import single_threaded
from qbound.splits.schedule import Stage

MOST_COLUMNS = 10  # along which a leaf may be cut
MOST_PARTS = 64  # of the commonest categories, which may be cut off


class Drawn(NamedTuple):
    """A plan's choice: the weights at which it was best and, once it is a tree, that tree."""

    weights: Floats
    tree: Tree | None = None


class Part(NamedTuple):
    """One side of a split: 0 for the left and 1 for the right."""

    split: Cut
    side: int

    @property
    def cells(self) -> Mask:
        """Those on that side."""
        return ~self.split.left if self.side else self.split.left


@dataclass(frozen=True, eq=False)
class RulePlanner:
    """The options are the actions and then abstaining. The figures are (worth, *loads)."""

    learner: RuleLearner
    measures: Sequence[Training]  # of the reward, and of each load
    of_practice: Sequence[Advantage]  # for each measure
    reference: Floats  # chances
    advantages: Sequence[Advantage]  # under the reference policy
    occupancy: Floats

    @classmethod
    def of(cls, learner: RuleLearner, loads: Sequence[Training]) -> "RulePlanner":
        """Near current practice."""
        measures, none = [learner.training, *loads], np.zeros(learner.to_beat.shape)
        advantages = [each.advantage(none) for each in measures]
        return cls(learner, measures, advantages, none, advantages, advantages[0].occupancy)

    def near(self, tree: Tree) -> "RulePlanner":
        """Near that policy. Some of the earlier occupancy stays, since a plan may yet return."""
        chances = tree.chances(self.learner.to_beat.shape[1])
        advantages = [each.advantage(chances) for each in self.measures]
        occupancy = (3 * advantages[0].occupancy + self.occupancy) / 4
        return replace(self, reference=chances, advantages=advantages, occupancy=occupancy)

    @property
    def practice(self) -> Floats:
        """The loads of current practice."""
        return np.array([each.value for each in self.of_practice[1:]])

    def best(self, weights: Floats) -> Plan[Drawn]:
        """Each case takes its own best option."""
        net = np.where(self._allowed, np.tensordot(weights, self._figures, 1), -np.inf)
        return self._plan(Drawn(weights), net.argmax(axis=1))

    def abstaining(self) -> Plan[Drawn]:
        """The policy to beat."""
        return self.planned(self.learner.space.rival.over(self._cells.codes))

    def simplified(self, plan: Plan[Drawn]) -> Plan[Drawn]:
        """The learner's tree for the same weights, with a rule to spare."""
        weights, advantages = plan.choice.weights, self.advantages
        combined = advantages[0]._replace(
            scores=np.tensordot(weights, [each.scores for each in advantages], 1),
            modelled=np.tensordot(weights, [each.modelled for each in advantages], 1),
            noise=float(weights**2 @ [each.noise for each in advantages]),
            loss=np.tensordot(np.abs(weights), [each.loss for each in advantages], 1),
        )
        return self.planned(self.learner.improved(combined, self.occupancy, 1, self._dates))

    def planned(self, tree: Tree) -> Plan[Drawn]:
        """The plan that a tree is. Rules cost. One too many, or a banned action, ruins it."""
        option = tree.options()
        plan, rules = self._plan(Drawn(np.ones(0), tree), option), len(tree.actions)
        bans = self.learner.space.bans
        leaves = zip(bans.by_leaf(tree.root, bans.every_kind), tree.actions, strict=True)
        allowed = all(action == ABSTAIN or mask[action] for mask, action in leaves)
        allowed &= bool(taken(self._allowed, option).all())
        cost = (
            rules * self._rule_cost if allowed and rules <= self.learner.space.max_rules else np.inf
        )
        return replace(plan, worth=plan.worth - cost)

    def moves(self, plan: Plan[Drawn]) -> Moves:
        """A move's state is a leaf. Its option codes a part of the leaf, and that part's option."""
        tree = tree_of(plan)
        parts = self._parts_matrix[
            : None if len(tree.actions) < self.learner.space.max_rules else 1
        ]
        found = [
            self._moves_in(leaf.rows, action, parts)
            for leaf, action in zip(tree.root.leaves(), tree.actions, strict=True)
        ]
        codes, added = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
        leaf = np.repeat(np.arange(len(found)), [len(each) for each, _ in found])
        return Moves(leaf, codes, added, np.zeros_like(added))

    def moved(self, plan: Plan[Drawn], states: Ints, options: Ints) -> Plan[Drawn]:
        """Neighbouring leaves that come to agree are joined."""
        tree, width = tree_of(plan), self._allowed.shape[1]
        pairs = zip(tree.root.leaves(), tree.actions, strict=True)
        grafts = [Tree(leaf, [action]) for leaf, action in pairs]
        for leaf, part, option in zip(states, *np.divmod(options, width), strict=True):
            action = ABSTAIN if option == width - 1 else int(option)
            grafts[leaf] = self._changed(grafts[leaf], self._parts[part], action)
        return self.planned(_grafted(tree.root, grafts))

    def _plan(self, choice: Drawn, option: Ints) -> Plan[Drawn]:
        cases = np.arange(len(option))
        figures = self._figures[:, cases, option].sum(axis=1) + self._origin
        gain = self._smooth[0, cases, option].sum() + self._origin[0]
        return Plan(choice, float(gain), float(figures[0]), figures[1:])

    def _moves_in(self, rows: Ints, action: int, parts: sp.csr_array) -> tuple[Ints, Floats]:
        """The codes of the moves that a leaf allows, and what each adds."""
        figures, width = self._figures[:, rows], self._allowed.shape[1]
        acted = self.learner.training.rows.action[rows, None] == np.arange(width)
        terms = np.concatenate([[acted, ~self._allowed[rows]], figures - figures[..., [action]]])
        sums = parts @ (self._cell_matrix[rows].T @ np.hstack(list(terms)))
        tried, barred, *added = np.moveaxis(sums.reshape(len(sums), -1, width), 1, 0)
        size = tried.sum(axis=1)
        cut = np.arange(len(size)) > 0
        large = ~cut | (np.minimum(size, len(rows) - size) >= FEWEST_ROWS)
        tried[:, ABSTAIN], barred[:, action] = FEWEST_TAKEN, 1
        added[0] = added[0] - self._rule_cost * cut[:, None]
        offered = large[:, None] & (tried >= FEWEST_TAKEN) & (barred == 0)
        return np.flatnonzero(offered), np.array(added)[:, offered]

    def _changed(self, leaf: Tree, part: Part | None, action: int) -> Tree:
        if part is None:
            return Tree(leaf.root, [action])
        rows, split = leaf.root.rows, part.split
        left = split.left[self._cells.codes[rows, split.column]]
        actions = [leaf.actions[0], action] if part.side else [action, leaf.actions[0]]
        return Tree(Node(rows, split, (Node(rows[left]), Node(rows[~left]))), actions)

    @property
    def _cells(self) -> Cells:
        return self.learner.cells

    @cached_property
    def _allowed(self) -> Mask:
        return self.learner.allowed

    @cached_property
    def _smooth(self) -> Floats:
        """Measures × cases × options, each times its case's occupancy."""
        pairs = zip(self.measures, self.advantages, strict=True)
        smooth = [smoothed(training, self._cells, advantage) for training, advantage in pairs]
        supported = smooth * (1 - self.learner.training.practice.unsupported)
        return np.pad(supported, [(0, 0), (0, 0), (0, 1)]) * self.occupancy[:, None]

    @cached_property
    def _origin(self) -> Floats:
        """What makes each figure right for the reference policy itself."""
        pairs = zip(self.advantages, self.of_practice, strict=True)
        exact = np.array([own.value - usual.value for own, usual in pairs])
        origin: Floats = exact - (self._smooth[..., :-1] * self.reference).sum(axis=(1, 2))
        return origin

    @cached_property
    def _figures(self) -> Floats:
        """The worth pays for an option's variance, and for the worst where it is unsupported."""
        figures, learner, advantage = self._smooth.copy(), self.learner, self.advantages[0]
        variance, worth = learner.variances(advantage, self.occupancy), figures[0]
        scale, chosen = (
            np.abs(worth).mean(),
            taken(variance, worth.argmax(axis=1)).sum(keepdims=True),
        )
        worth[:, :-1] = np.where(learner.training.thin, worth[:, :-1].clip(max=0), worth[:, :-1])
        worth -= np.minimum(CAUTION * ratio(variance, 2 * np.sqrt(chosen)), 4 * scale)
        worth += self.occupancy[:, None] * learner.gains(0 * advantage.loss, advantage)
        return figures

    @cached_property
    def _rule_cost(self) -> float:
        worth = self._figures[0]
        at_stake = worth.max(axis=1) - (worth[:, :-1] * self.learner.to_beat).sum(axis=1)
        return RULE_COST / 2 * float(at_stake.sum())

    @cached_property
    def _dates(self) -> list[int]:
        """The columns that are cut only as a last resort, since a budget that is spent on one side
        of a date is not spent alike on the cases to come."""
        dates = [j for j, column in enumerate(self._cells.columns) if column.kind == "date"]
        return dates if len(dates) < len(self._cells.columns) else []

    @cached_property
    def _columns(self) -> Ints:
        """Those along which the advantages differ most."""
        flat = np.hstack(list(self._smooth - self._smooth.mean(axis=1, keepdims=True)))
        flat, every = (
            ratio(flat, flat.std(axis=0)),
            _indicators(self._cells.codes, self._cells.width),
        )
        explained = ratio(((every.T @ flat) ** 2).sum(axis=1), every.sum(axis=0))
        ranked = np.argsort(-explained.reshape(-1, self._cells.width).sum(axis=1), kind="stable")
        return ranked[~np.isin(ranked, self._dates)][:MOST_COLUMNS]

    @cached_property
    def _cell_matrix(self) -> sp.csr_array:
        """Cases × the cells of a column that is the same for all, and then those of `_columns`."""
        return _indicators(
            np.pad(self._cells.codes[:, self._columns], [(0, 0), (1, 0)]), self._cells.width
        )

    @cached_property
    def _parts(self) -> list[Part | None]:
        """None is the whole leaf."""
        splits = (split for j in self._columns for split in _splits(self._cells, int(j)))
        return [None, *(Part(split, side) for split in splits for side in (0, 1))]

    @cached_property
    def _parts_matrix(self) -> sp.csr_array:
        """Parts × the columns of `_cell_matrix`."""
        matrix = np.zeros((len(self._parts), 1 + len(self._columns), self._cells.width))
        matrix[0, 0] = 1
        for row, part in zip(matrix, self._parts, strict=True):
            if part is not None:
                row[1:][self._columns == part.split.column] = part.cells
        return sp.csr_array(matrix.reshape(len(matrix), -1))


def tree_of(plan: Plan[Drawn]) -> Tree:
    """That of a plan which has been simplified."""
    assert plan.choice.tree is not None
    return plan.choice.tree


@single_threaded()
def constrained_rules(
    learner: RuleLearner, stage: Stage, limits: Sequence[Limit]
) -> tuple[Tree, Advantage, pl.DataFrame | None]:
    """A tree that keeps to the limits; and the gain by budget."""
    space, trial = learner.space, learner.space.trial
    planner = RulePlanner.of(learner, [_load(each, learner.training, stage) for each in limits])
    room = stated_room(limits, planner.practice)
    for _ in range((ROUNDS - 1) * (trial.estimand.gamma > 0)):
        programme = Programme(planner, len(limits))
        planner = planner.near(tree_of(programme.rounded(programme.relaxed(room), room)))
    of_reward, *of_loads = planner.advantages
    planner = replace(planner, advantages=[learner.of_every_row(of_reward), *of_loads])
    decisions = float(planner.of_practice[0].occupancy.sum())
    search = Search(
        Programme(planner, len(limits)), limits, trial, lambda plan: space.policy(tree_of(plan))
    )
    found = search.safest()
    return tree_of(found.plan), planner.advantages[0], search.budgets(found, decisions)


def _load(limit: Limit, training: Training, stage: Stage) -> Training:
    """The same cases, with the limit's load as their reward. A share's needs no regression."""
    trial = training.trial
    if limit.kind == "max_share":
        excess = (trial.log.actions.text == limit.name).to_numpy() - (limit.size or 0.0)
        logged, expected = excess[training.rows.action], np.tile(excess, (len(training.rows), 1))
    else:
        training = Training.of(trial.measuring(limit.measure(trial)), stage)
        logged, expected = limit.sign * training.rows.reward, limit.sign * training.reward
    rows = replace(training.rows, reward=logged)
    return replace(training, rows=rows, reward=expected, confounding=1.0)  # the trial run has it


def _indicators(codes: Ints, width: int) -> sp.csr_array:
    """Cases × (columns · cells)."""
    cases, columns = codes.shape
    cell = (codes + width * np.arange(columns)).ravel()
    entries = np.ones(len(cell)), cell, columns * np.arange(cases + 1)
    return sp.csr_array(entries, (cases, columns * width))


def _splits(cells: Cells, column: int) -> list[Cut]:
    """A number at each of its cuts, with empty cells low; a category alone, or the commonest."""
    cell, cuts = np.arange(cells.width), cells.cuts[column]
    if not is_nominal(cells.columns[column]):
        return [Cut(column, (cell <= last) | (cell == cell[EMPTY])) for last in range(len(cuts))]
    held = np.unique(cells.codes[:, column])[:MOST_PARTS]
    alone = [Cut(column, cell == each) for each in held]
    return alone + [Cut(column, cell <= last) for last in held[1:-2]]


def _grafted(node: Node, grafts: list[Tree]) -> Tree:
    """The tree with each leaf replaced by the next of `grafts`, which are used up."""
    if node.split is None:
        return grafts.pop(0)
    return _joined(node.rows, node.split, [_grafted(child, grafts) for child in node.children])


def _joined(rows: Ints, split: Cut, sides: list[Tree]) -> Tree:
    """Two trees under a split. A leaf takes in its neighbour along that column, if they agree."""
    left, right = sides
    if len(left.actions) == 1 and left.actions == right.actions:
        return Tree(Node(rows), left.actions)
    for side, edge in (0, 0), (1, -1):
        leaf, other = sides[side], sides[1 - side]
        inner = other.root.split
        if len(leaf.actions) > 1 or inner is None or inner.column != split.column:
            continue
        near, far = other.root.children[side], other.root.children[1 - side]
        if not near.children and other.actions[edge] == leaf.actions[0]:
            wider = Node(np.union1d(leaf.root.rows, near.rows))
            cells = split.left & inner.left if side else split.left | inner.left
            children = (far, wider) if side else (wider, far)
            return Tree(Node(rows, Cut(split.column, cells), children), other.actions)
    return Tree(Node(rows, split, (left.root, right.root)), left.actions + right.actions)
