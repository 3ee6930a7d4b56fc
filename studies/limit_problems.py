"""Problems whose best policy under a budget is known, for the studies and tests of limits."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.optimize import linprog


@dataclass(frozen=True, eq=False)
class Problem:
    """Action 1 helps, and has a cost. The tables are states × actions."""

    reward: np.ndarray
    cost: np.ndarray
    practice: np.ndarray
    transitions: np.ndarray  # states × actions × states
    gamma: float
    steps: int  # in an episode
    steadiness: float = 10  # the shape of a cost's distribution; at 1 it is exponential

    @cached_property
    def start(self) -> np.ndarray:
        return np.full(len(self.reward), 1 / len(self.reward))

    @cached_property
    def share(self) -> np.ndarray:
        """The table whose value is action 1's share of the decisions."""
        return np.tile([0, 1 - self.gamma], (len(self.reward), 1))

    def log(self, seed: int, rows: int = 20_000) -> pl.DataFrame:
        """Rewards have standard normal noise, and costs have a gamma distribution."""
        rng, size, parts = np.random.default_rng(seed), rows // self.steps, []
        state = rng.integers(len(self.reward), size=size)
        for step in range(self.steps):
            action = (rng.random(size) < self.practice[state, 1]).astype(int)
            reward = self.reward[state, action] + rng.normal(size=size)
            cost = self.cost[state, action] * rng.gamma(self.steadiness, 1 / self.steadiness, size)
            columns = {"state": state, "action": action, "reward": reward, "cost": cost}
            parts.append(pl.DataFrame({"episode": np.arange(size), "step": step, **columns}))
            chances = self.transitions[state, action].cumsum(axis=1)[:, :-1]
            state = (rng.random((size, 1)) > chances).sum(axis=1)
        return pl.concat(parts)

    def chances(self, advice: list) -> np.ndarray:
        """The policy that takes each state's advised action, or else follows practice."""
        rows = zip(advice, self.practice, strict=True)
        return np.array([usual if a is None else np.eye(2)[int(a)] for a, usual in rows])

    def value(self, policy: np.ndarray, table: np.ndarray) -> float:
        """The exact discounted sum of `table`."""
        step = np.einsum("sa,sat->st", policy, self.transitions)
        values = np.linalg.solve(np.eye(len(step)) - self.gamma * step, (policy * table).sum(1))
        return float(self.start @ values)

    def gain(self, policy: np.ndarray) -> float:
        """Over practice."""
        return self.value(policy, self.reward) - self.value(self.practice, self.reward)

    def best_gain(self, table: np.ndarray, budget: float) -> float:
        """Of any policy, mixed ones too, by the linear programme over occupancies."""
        states = len(self.reward)
        flow = np.repeat(np.eye(states), 2, 0) - self.gamma * self.transitions.reshape(-1, states)
        found = linprog(-self.reward.ravel(), [table.ravel()], [budget], flow.T, self.start)
        return -found.fun - self.value(self.practice, self.reward)

    def plans(self) -> list[np.ndarray]:
        """Every policy that takes one action or abstains in each state."""
        choices = itertools.product((None, 0, 1), repeat=len(self.reward))
        return [self.chances(list(choice)) for choice in choices]


def visits(states: int = 12) -> Problem:
    """One step. A visit helps everyone, but some much more than others, and its cost varies."""
    need = np.linspace(0, 1, states)
    reward = np.column_stack([-need, -need + 0.1 + 1.2 * need**2])
    cost = np.column_stack([np.full(states, 0.1), 1.5 + 0.5 * np.cos(2 * np.arange(states))])
    practice = np.tile([0.75, 0.25], (states, 1))
    return Problem(reward, cost, practice, np.full((states, 2, states), 1 / states), 0.0, 1)


def machines(states: int = 10) -> Problem:
    """Ongoing. Wear grows and lowers the yield. A service undoes it, and is always worth it."""
    wear, transitions = np.arange(states), np.zeros((states, 2, states))
    for growth, chance in enumerate((0.3, 0.4, 0.3)):
        np.add.at(transitions, (wear, 0, np.minimum(wear + growth, states - 1)), chance)
    transitions[:, 1, :2] = 0.5
    reward = np.tile(-4 * (wear[:, None] / states) ** 2, 2)
    cost = np.column_stack([np.full(states, 0.1), 1 + wear / states])
    return Problem(reward, cost, np.tile([0.85, 0.15], (states, 1)), transitions, 0.9, 40)
