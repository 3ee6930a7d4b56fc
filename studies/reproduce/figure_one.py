"""Why A's Figure 1 has other slopes than ours: each reading of its experiment, on its own MDP.

The authors' scripts (github.com/lx10077/AveQLearning) fix the MDP by a seed, leave the first 500 of
10,000 iterates out of the average, and count T from there. One run a step size, with checkpoints,
serves every reading, since the mean of the iterates from b to t is (t Q̄_t − b Q̄_b) / (t − b).
"""

from typing import NamedTuple

import numpy as np

import qbound
from qbound import MDP, AveragedQ
from qbound.problems import random_mdp
from studies.reproduce.findings import Claim, Findings
from studies.reproduce.fitting import Measured, crossing, slope
from studies.reproduce.sample_complexity import EPSILON, PUBLISHED, sweeps_needed
from studies.reproduce.steps import LINEAR, STEPS

TRIALS = 128
BURN_INS = 0, 100, 500
LENGTHS = 2 ** np.arange(17)  # of an average


class Errors(NamedTuple):
    """Q̄_t − Q* of every trial and pair, at some sweeps t."""

    sweeps: np.ndarray
    errors: np.ndarray  # [sweeps, trials, pairs]

    def of_average(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """E‖·‖∞ of the mean of the iterates after each of `first`, up to each of `last`."""
        sums = np.insert(self.sweeps[:, None, None] * self.errors, 0, 0, axis=0)
        begin, end = (sums[np.searchsorted([0, *self.sweeps], t)] for t in (first, last))
        return abs(end - begin).max(axis=2).mean(axis=1) / (last - first)

    def sweeps_needed(self, first: np.ndarray, counted: bool) -> float:
        """T(ε) when `first` sweeps are left out before each length, and are `counted` or not."""
        error = self.of_average(first, first + LENGTHS)
        return crossing(LENGTHS + counted * first, error, EPSILON)


FIXED = {burn_in: np.full(len(LENGTHS), burn_in) for burn_in in BURN_INS}
SHARE = LENGTHS // 19  # 5% of the whole
READINGS = {
    "as the paper states": (FIXED[0], True),
    "without the first 5% of T": (SHARE, True),
    "without the first 100 sweeps, which T counts": (FIXED[100], True),
    "without the first 100 sweeps, and T counted from there": (FIXED[100], False),
    "without the first 500 sweeps, which T counts": (FIXED[500], True),
    "without the first 500 sweeps, and T counted from there": (FIXED[500], False),
}


def run(quick: bool) -> Findings:
    """The four slopes under each reading, and two more for the linear step."""
    gammas = np.linspace(0.6, 0.9, 3 if quick else 5)
    mdps, horizon = [authors_mdp(gamma) for gamma in gammas], 1 / (1 - gammas)
    runs = [[errors_of(mdp, method) for mdp in mdps] for method in STEPS.values()]
    published, claims = _listed(PUBLISHED), []
    for name, reading in READINGS.items():
        slopes = [slope(horizon, [each.sweeps_needed(*reading) for each in row]) for row in runs]
        claims.append(Claim(f"A, Figure 1, its MDP: {name}", published, _listed(slopes), "control"))
    noiseless = slope(horizon, [noiseless_sweeps(mdp) for mdp in mdps])
    name = f"A, Figure 1, its MDP: {LINEAR} with exact backups"
    claims.append(Claim(name, f"{PUBLISHED[0]}", _listed([noiseless]), "control"))
    seeds = range(3 if quick else 20)
    others = [[random_mdp(4, 3, gamma=gamma, seed=seed) for gamma in gammas] for seed in seeds]
    return Findings([*claims, _counting_from_zero([mdps, *others])])


def authors_mdp(gamma: float) -> MDP:
    """Appendix G's model from the seed of the authors' scripts, which first spend 48 draws."""
    draws = np.random.RandomState(3154).random_sample(48 + 48 + 12)
    weights = draws[48:96].reshape(4, 3, 4)
    transitions = weights / weights.sum(axis=2, keepdims=True)
    return MDP.from_arrays(transitions, draws[96:].reshape(4, 3), gamma=gamma)


def errors_of(mdp: MDP, method: AveragedQ) -> Errors:
    """The errors at every sweep where some reading begins or ends an average."""
    firsts = [first for first, _ in READINGS.values()]
    sweeps = np.unique([firsts, [first + LENGTHS for first in firsts]])[1:]
    marks = {"steps": int(sweeps[-1]), "checkpoints": sweeps.tolist()}
    runs = qbound.estimate(mdp, method=method, seed=range(TRIALS), **marks)
    q = np.array([run.history()["q"].to_numpy().reshape(len(sweeps), -1) for run in runs])
    return Errors(sweeps, q.swapaxes(0, 1) - qbound.solve(mdp).q)


def noiseless_sweeps(mdp: MDP) -> float:
    """T(ε) of the linear step when every backup is exact, so that only the start is forgotten."""
    truth, sweeps = qbound.solve(mdp).q, 0
    step, q, mean = mdp.transitions.toarray(), np.zeros(len(truth)), np.zeros(len(truth))
    while abs(mean - truth).max() > EPSILON:
        sweeps += 1
        target = mdp.mean_reward + mdp.gamma * step @ q.reshape(len(mdp.start), -1).max(axis=1)
        q += (target - q) / (1 + (1 - mdp.gamma) * sweeps)
        mean += (q - mean) / sweeps
    return sweeps


def _counting_from_zero(mdps: list[list[MDP]]) -> Claim:
    """The linear step as a loop over range(T) would take it, on the authors' MDP and on others."""
    own, *others = (
        slope([1 / (1 - mdp.gamma) for mdp in row], [_sweeps_from_zero(mdp) for mdp in row])
        for row in mdps
    )
    low, high = min(others), max(others)
    ours = f"{own:.2f}; ours {others[0]:.2f} ({low:.2f} to {high:.2f} over {len(others)} MDPs)"
    verdict = Measured((low + high) / 2, (high - low) / 2).beside(PUBLISHED[0])
    return Claim(f"A, Figure 1, its MDP: {LINEAR} with t from 0", f"{PUBLISHED[0]}", ours, verdict)


def _sweeps_from_zero(mdp: MDP) -> float:
    def step(t: int) -> float:
        return 1 / (1 + (1 - mdp.gamma) * (t - 1))

    method = AveragedQ(step=step, correction=False, burn_in=0)
    return sweeps_needed(mdp, method, TRIALS, EPSILON)[0]


def _listed(slopes: list[float]) -> str:
    return "; ".join(f"{each:.2f}" if np.isfinite(each) else "none" for each in slopes)
