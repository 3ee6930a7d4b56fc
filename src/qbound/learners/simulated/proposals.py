"""Where candidates come from: every rule of one cut, and policy iteration in the counted model."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from qbound.core.arrays import Floats
from qbound.learners.rules.tree import BINS, Cells, Node
from qbound.learners.simulated.candidates import Lists, PolicyTree, RuleSet, cut_after
from qbound.learners.simulated.counted import CountedModel, ModelValues
from qbound.learners.simulated.policy_tree import policy_tree

IMPROVEMENTS = 4  # of each tree
ELSEWHERE = 0.02  # of the weight, spread as the steps were, so that every state gets a fair action
MOST_STUMPS = 2_000


def stumps(counted: CountedModel, max_rules: int, rng: np.random.Generator) -> list[RuleSet]:
    """Each single action, and then each two on the sides of one cut, the plainest cuts first.

    They hold a course for many steps, and so get to where random actions never do.
    """
    x, actions = counted.cases, counted.offered.shape[1]
    cells, nowhere = (
        _cells(counted, counted.visits[counted.state] / counted.cases_in[counted.state]),
        np.empty(0, np.int64),
    )
    found: list[RuleSet] = [
        PolicyTree.of(cells, Node(nowhere), [action]) for action in range(actions)
    ]
    numbers = [
        j for j, c in enumerate(counted.columns) if c.kind == "number" and len(cells.cuts[j])
    ]
    places = [np.zeros(x.shape[1]), *np.quantile(np.nan_to_num(x), [0.5, 0.25, 0.75], axis=0)]
    cuts = dict.fromkeys(
        (j, int(np.abs(cells.cuts[j] - place[j]).argmin()))
        for place in places
        for j in numbers
        if np.nanmin(x[:, j]) < place[j] <= np.nanmax(x[:, j]) and max_rules > 1
    )
    sides = rng.permutation(list(permutations(range(actions), 2)))[
        : MOST_STUMPS // max(len(cuts), 1)
    ]
    for column, last in cuts:
        root = Node(nowhere, cut_after(cells, column, last), (Node(nowhere), Node(nowhere)))
        found += [PolicyTree.of(cells, root, pair) for pair in sides]
    return found


def improved(counted: CountedModel, max_rules: int) -> list[RuleSet]:
    """A tree of `max_rules` leaves, one of half as many, and so on."""
    best = counted.values(counted.best())
    cells = _cells(counted, _weight(counted, best))
    sizes = {-(-max_rules // 2**halvings) for halvings in range(4)}
    return [
        max(_iterated(counted, cells, best, leaves), key=lambda found: found[0])[1]
        for leaves in sorted(sizes)
    ]


def listed(counted: CountedModel, max_rules: int) -> list[RuleSet]:
    """For states that are one label each: the optimal policy, if it takes few enough actions."""
    pairs = counted.mdp.pairs
    action = pairs.action[counted.best() > 0][counted.state]
    if len(np.unique(action)) > max_rules:
        return []
    return [
        Lists(dict(zip(counted.cases[:, 0].tolist(), action.tolist(), strict=True)), 2 * max_rules)
    ]


def _iterated(
    counted: CountedModel, cells: Cells, values: ModelValues, leaves: int
) -> Iterator[tuple[float, PolicyTree]]:
    """Trees, each with its value. The first imitates the policy that has those `values`.

    A policy's gain over another is the sum of that one's advantages over its own occupancy. So each
    later tree maximises the occupancy times the Q of those before it, summed as in DAgger.
    """
    scores, weights = np.zeros(counted.offered.shape), np.zeros(len(counted.state))
    for _ in range(IMPROVEMENTS):
        weight = _weight(counted, values)
        scores, weights = scores + weight[:, None] * values.q[counted.state], weights + weight
        tree = policy_tree(cells, scores, weights, counted.offered, leaves)
        values = counted.values(counted.following(tree))
        yield values.start, tree


def _weight(counted: CountedModel, values: ModelValues) -> Floats:
    """Each case's share of a policy's occupancy."""
    seen = counted.visits + 1
    share = (1 - ELSEWHERE) * values.occupancy + ELSEWHERE * seen / seen.sum()
    return np.asarray((share / counted.cases_in)[counted.state])


def _cells(counted: CountedModel, weight: Floats) -> Cells:
    """Cut finely where the weight is: at each of the commonest whole numbers, and at zero."""
    x, edges = counted.cases, {}
    for column, values in zip(counted.columns, x.T, strict=True):
        distinct, place = np.unique(values, return_inverse=True)
        common = distinct[np.argsort(-np.bincount(place, weight))[: (BINS - 2) * column.whole]]
        edges[column.name] = tuple(e for e in (0.0, *common) if distinct[0] < e <= distinct[-1])
    repeats = np.ceil(weight / weight.sum() * 2 * len(x)).astype(np.int64).clip(1)
    return Cells.of(counted.columns, np.repeat(x, repeats, axis=0), edges).of_cases(x)
