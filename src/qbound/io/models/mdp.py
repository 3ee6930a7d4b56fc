"""`MDP`: a known model, from any of the forms in which users hold one."""

from collections.abc import Iterable
from typing import Any

from qbound.core.errors import check_number
from qbound.core.mdp import SparseMDP
from qbound.io.models.arrays import parts_of_arrays
from qbound.io.models.gymnasium import parts_of_environment
from qbound.io.models.table import parts_of_table


class MDP(SparseMDP):
    """A decision problem whose transition probabilities and rewards are known."""

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        gamma: float,
        start: Any = None,
        terminal: Any = None,
        reward_variance: Any = 0.0,
        states: Iterable[Any] | None = None,
        actions: Iterable[Any] | None = None,
    ) -> "MDP":
        """A model from P(s′ | s, a) and mean rewards.

        `transitions` is [S, A, S], or a SciPy sparse matrix [S·A, S] whose row s·A + a is that
        pair's. `rewards` is [S, A], or has the shape of `transitions`; -inf marks an action that
        its state does not offer. `reward_variance`, a number or [S, A], adds normal noise.
        Arriving in a `terminal` state ends the episode. `start` is a distribution, or a dict of
        states and weights; by default it is uniform over the states that are not terminal.
        `states` and `actions` are labels, by default 0, 1, 2, ...
        """
        gamma = check_number("gamma", gamma, 0, 1)
        labels = states, actions
        parts = parts_of_arrays(transitions, rewards, reward_variance, labels, start, terminal)
        return cls(*parts, gamma)

    @classmethod
    def from_table(
        cls, table: Any, *, gamma: float, start: Any = None, terminal: Any = None
    ) -> "MDP":
        """A model from a Polars or pandas frame with one row for each thing that can happen.

        The columns are `state`, `action`, `next_state`, `probability` and `reward`, and optionally
        `terminated` and `reward_variance`. Rows that differ only in reward make it random.
        `start` and `terminal` are as in `from_arrays`.
        """
        gamma = check_number("gamma", gamma, 0, 1)
        return cls(*parts_of_table(table, start, terminal), gamma)

    @classmethod
    def from_gymnasium(cls, env: Any, *, gamma: float) -> "MDP":
        """The model in an environment's transition table `P`. A time limit is no part of it."""
        gamma = check_number("gamma", gamma, 0, 1)
        return cls(*parts_of_environment(env), gamma)
