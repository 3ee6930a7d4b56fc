"""Problems that people know from textbooks."""

from itertools import product
from math import comb

from qbound.core.errors import check_number, check_whole
from qbound.io.models.mdp import MDP
from qbound.io.models.table import table_of

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def machine_replacement(states: int = 10, *, gamma: float = 0.95) -> MDP:
    """When to replace a machine that wears. The state is its wear, and it starts new, at 0.

    To `keep` it earns from 10 when new down to 0 when worn out, and it wears a step with chance
    0.4. It may also break down, which costs 40 and brings a new one: the chance grows with the
    square of its wear, up to 0.3. To `replace` it costs 15.

    Example:
        >>> qbound.solve(qbound.problems.machine_replacement(5)).values()
    """
    last = check_whole("states", states, 2) - 1
    rows = []
    for wear in range(states):
        income, failure = 10 * (1 - wear / last), 0.3 * (wear / last) ** 2
        rows += [
            (wear, "keep", wear, 0.6 * (1 - failure), income, False),
            (wear, "keep", min(wear + 1, last), 0.4 * (1 - failure), income, False),
            (wear, "keep", 0, failure, -40.0, False),
            (wear, "replace", 0, 1.0, -15.0, False),
        ]
    return MDP.from_table(table_of(rows), gamma=gamma, start={0: 1})


def inventory(capacity: int = 10, *, gamma: float = 0.95) -> MDP:
    """How much to order. The state is the stock, which starts at 0, and an order must fit.

    An order arrives at once, and costs 3 plus 2 an item. The day's demand is binomial, with 6
    customers who each buy with chance 1/2. An item sells for 5, and costs 0.25 to keep overnight.

    Example:
        >>> qbound.solve(qbound.problems.inventory(8), criterion="average").gain
    """
    rows = []
    for stock in range(check_whole("capacity", capacity, 1) + 1):
        for order, demand in product(range(capacity - stock + 1), range(7)):
            sold = min(demand, stock + order)
            left = stock + order - sold
            profit = 5 * sold - 3 * (order > 0) - 2 * order - 0.25 * left
            rows.append((stock, order, left, comb(6, demand) / 64, profit, False))
    return MDP.from_table(table_of(rows), gamma=gamma, start={0: 1})


def gridworld(size: int = 5, *, gamma: float = 0.95, slip: float = 0.2) -> MDP:
    """A walk from the top left of a square to the bottom right. The state is row·size + column.

    Each step costs 1, and with chance `slip` goes in a direction picked at random. A wall stops it.

    Example:
        >>> qbound.solve(qbound.problems.gridworld(4, gamma=1, slip=0.1)).value
    """
    goal = check_whole("size", size, 2) ** 2 - 1
    slip = check_number("slip", slip, 0, 1)
    rows = []
    for state, action, (move, (down, right)) in product(range(goal), MOVES, MOVES.items()):
        row, column = divmod(state, size)
        reached = min(max(row + down, 0), size - 1) * size + min(max(column + right, 0), size - 1)
        chance = slip / 4 + (1 - slip) * (move == action)
        rows.append((state, action, reached, chance, -1.0, reached == goal))
    return MDP.from_table(table_of(rows), gamma=gamma, start={0: 1})


def river_swim(states: int = 6, *, gamma: float = 0.95) -> MDP:
    """RiverSwim: a small sure reward at the near bank, and a large one upstream.

    To swim `left` always works, and pays 0.005 in state 0, where the swimmer starts. To swim
    `right` gains a state with chance 0.3 and loses one with 0.1. In the last state it pays 1 and
    holds with chance 0.3, and otherwise loses a state.

    Example:
        >>> qbound.hardness(qbound.problems.river_swim()).steps(0.1)
    """
    last = check_whole("states", states, 2) - 1
    rows = [(s, "left", max(s - 1, 0), 1.0, 0.005 * (s == 0), False) for s in range(states)]
    for s, (move, chance) in product(range(last), [(-1, 0.1), (0, 0.6), (1, 0.3)]):
        rows.append((s, "right", max(s + move, 0), chance, 0.0, False))
    rows += [(last, "right", last, 0.3, 1.0, False), (last, "right", last - 1, 0.7, 0.0, False)]
    return MDP.from_table(table_of(rows), gamma=gamma, start={0: 1})
