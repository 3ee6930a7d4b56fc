"""`solve` against each of QuantEcon's methods, on one core, with both models already built."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
from quantecon.markov import DiscreteDP

import qbound
from benchmarks.timing import Comparison, compare
from qbound.problems import random_mdp

EPSILON = 1e-6  # all that the peer is asked for; qbound proves about twelve digits


def comparisons() -> Iterator[Comparison]:
    """10,000 × 10 with ten successors a pair.

    QuantEcon's policy iteration is left out: its sparse factorisations of such a model fill in.
    """
    for gamma in (0.9, 0.99):
        mdp = random_mdp(10_000, 10, successors=10, gamma=gamma)
        matrix, pairs = sp.csr_matrix(mdp.transitions), mdp.pairs
        solve = DiscreteDP(mdp.mean_reward, matrix, gamma, pairs.state, pairs.action).solve
        peers = {
            f"QuantEcon, modified policy iteration, k={k}": partial(
                solve, "mpi", None, EPSILON, k=k
            )
            for k in (3, 5, 10, 20)
        }
        peers["QuantEcon, value iteration"] = partial(solve, "vi", None, EPSILON)
        values = qbound.solve(mdp).values()["value"]
        np.testing.assert_allclose(values, solve("mpi", None, EPSILON).v, atol=EPSILON)
        work = f"`solve`, 10,000 × 10, γ = {gamma}"
        yield compare(work, partial(_solve_afresh, mdp), peers, turns=9)


def _solve_afresh(mdp: qbound.MDP) -> object:
    """As a first call would: with nothing cached on the model."""
    return qbound.solve(qbound.MDP(mdp.pairs, mdp.outcomes, mdp.start, mdp.gamma))
