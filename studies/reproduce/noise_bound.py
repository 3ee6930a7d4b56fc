"""A's Corollary 3.2: Var(Z) ≤ 1/(4(1−γ²)) in every MDP. One fork is a counterexample."""

import qbound
from studies.reproduce.findings import Claim, Findings, holds

GAMMA = 0.9


def fork(gamma: float) -> qbound.MDP:
    """A state that leads with equal chance to two absorbing ones, which pay 0 and 1."""
    transitions = [[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]]
    return qbound.MDP.from_arrays(transitions, [[0], [0], [1]], gamma=gamma)


def run(quick: bool) -> Findings:
    """The figure is exact, so both forms are the same."""
    bound = 1 / (4 * (1 - GAMMA**2))
    variance = qbound.hardness(fork(GAMMA)).table()["noise_variance"].max()
    claim = f"A, Corollary 3.2: Var(Z) at γ = {GAMMA}"
    return Findings([Claim(claim, f"≤ {bound:.2f}", f"{variance:.2f}", holds(variance <= bound))])
