"""`solve` at γ = 1 on long chains: its time on ten times the states, against its own on fewer."""

from collections.abc import Iterator
from functools import partial

import qbound
from benchmarks.timing import Comparison, compare
from tests.planning.chains import random_walk, stopping_chain


def comparisons() -> Iterator[Comparison]:
    """The peer is ten solves of the shorter chain, so 1 × is linear growth."""
    for name, make in (("stopping chain", stopping_chain), ("walk with two ends", random_walk)):
        for states in (2_000, 20_000):
            short, long = make(states), make(10 * states)
            peer = {f"ten solves of {states:,} states": partial(_solve, short, 10)}
            yield compare(
                f"`solve`, {name}, {10 * states:,} states", partial(_solve, long, 1), peer
            )


def _solve(mdp: qbound.MDP, times: int) -> None:
    for _ in range(times):
        qbound.solve(qbound.MDP(mdp.pairs, mdp.outcomes, mdp.start, mdp.gamma))
