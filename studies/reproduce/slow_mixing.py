"""P's Theorem 3: on its hard instance, any learner needs rows in proportion to the mixing time.

The control is a log of independent rows from the same model. Its start distribution is the
stationary one, so episodes of one step cover the pairs as the trajectory does, with no mixing.
"""

import numpy as np
from matplotlib.figure import Figure

import qbound
from qbound import MDP
from qbound.problems import hard_instance
from studies.reproduce import drawing
from studies.reproduce.findings import Claim, Findings, holds
from studies.reproduce.fitting import crossing, over_seeds, slope
from studies.reproduce.losses import PRACTICAL, loss, losses

STATES = 33
T_MIX = 100, 200, 400, 800  # the theorem asks for at least 10/(1−γ)
LENGTHS = [20 * 3**power for power in range(8)]
RANDOM = np.full((STATES, 2), 0.5)
TARGET = 0.5  # ε, as a share of the loss of acting at random
NAMES = [*PRACTICAL, "Algorithm 1, practical, independent rows"]


def run(quick: bool) -> Findings:
    """The rows after which the mean loss is ε, at each t_mix."""
    seeds = 6 if quick else 16
    mdps = [hard_instance(STATES, t_mix=t_mix) for t_mix in T_MIX]
    samples = np.array([[_curves(mdp, seed) for mdp in mdps] for seed in range(seeds)])
    samples = samples.transpose(3, 0, 1, 2)  # learner, seed, t_mix, T
    covered = qbound.hardness(mdps[0], policy=RANDOM).concentrability
    claims = [_claim(name, each) for name, each in zip(NAMES, samples, strict=True)]
    claims.append(
        Claim("P, Theorem 3: C* of the hard instance", "≤ 3", f"{covered:.2f}", holds(covered <= 3))
    )
    return Findings(claims, _figure(samples.mean(axis=1)))


def _curves(mdp: MDP, seed: int) -> np.ndarray:
    """T × learners: the loss as a share of that of acting at random."""
    found, methods = [], list(PRACTICAL.values())
    for rows in LENGTHS:
        trajectory = qbound.simulate(mdp, rows=rows, seed=seed)
        independent = qbound.simulate(mdp, rows=rows, horizon=1, seed=seed)
        found.append(
            losses(mdp, RANDOM, trajectory, methods) + losses(mdp, RANDOM, independent, methods[:1])
        )
    return np.array(found) / loss(mdp, RANDOM)


def _rows_needed(curves: np.ndarray) -> list[float]:
    return [crossing(LENGTHS, curve, TARGET) for curve in curves]


def _claim(name: str, samples: np.ndarray) -> Claim:
    fitted = over_seeds(lambda curves: slope(T_MIX, _rows_needed(curves)), samples)
    claim = f"P, Theorem 3: slope of the rows needed on t_mix, {name}"
    if name not in PRACTICAL:
        return Claim(claim, "", str(fitted), "control")
    return Claim(claim, "≥ 1", str(fitted), holds(fitted.value + fitted.margin >= 1))


def _figure(means: np.ndarray) -> Figure:
    figure, (left, right) = drawing.panels(2)
    for index, (t_mix, curve) in enumerate(zip(T_MIX, means[0], strict=True)):
        drawing.series(left, index, LENGTHS, curve, f"t_mix = {t_mix}")
    left.set(title=NAMES[0], xscale="log", xlabel="T", ylabel="Loss, as a share of random's")
    for index, (name, curves) in enumerate(zip(NAMES, means, strict=True)):
        drawing.series(right, index, T_MIX, _rows_needed(curves), name)
    drawing.log_log(right, "t_mix", "Rows that halve the loss", T_MIX)
    for axes in (left, right):
        axes.legend(frameon=False, handlelength=4)
    return figure
