"""A's Figure 1: the sweeps T(ε, γ) after which E‖Q̄_T − Q*‖∞ ≤ ε, against 1/(1−γ).

The text has ε = 10⁻⁴, but appendix G has e⁻⁴, and only that is reached within its 10⁵ sweeps. Each
pair's reward is drawn once: fresh draws would tie every action. The slopes depend on the MDP,
so they are measured on several; `figure_one` has the authors' own.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import qbound
from qbound import MDP, AveragedQ
from qbound.problems import random_mdp
from studies.reproduce import drawing
from studies.reproduce.findings import Claim, Findings, holds
from studies.reproduce.fitting import Measured, crossing, slope
from studies.reproduce.steps import STEPS

EPSILON = math.exp(-4)
FINER = math.exp(-6)  # leaves less of the error to the start from zero
PUBLISHED = 2.31, 2.43, 2.54, 2.76  # the legend of the 2023 version, in the order of STEPS


class Curves(NamedTuple):
    """One MDP's results, with γ along the last axis."""

    horizon: np.ndarray
    variance: np.ndarray  # ‖diag(Var_Q)‖∞
    sweeps: np.ndarray  # for each step size
    bias: np.ndarray  # for each step size: ‖E Q̄_T − Q*‖∞ / ε at T(ε, γ)

    def slopes(self, x: np.ndarray) -> list[float]:
        """Of the sweeps on `x`, for each step size."""
        return [slope(x, sweeps) for sweeps in self.sweeps]


def run(quick: bool) -> Findings:
    """One MDP at the paper's size, and others with fewer discounts and trials."""
    shown = curves(0, discounts=6 if quick else 30, trials=128 if quick else 1_000)
    others = [curves(seed, discounts=5, trials=128) for seed in range(1, 4 if quick else 20)]
    finer = curves(0, discounts=5, trials=128 if quick else 1_000, epsilon=FINER)
    claims = [*_slope_claims([shown, *others]), *_limit_claims(shown), *_causes(shown, finer)]
    return Findings(claims, _figure(shown))


def curves(seed: int, discounts: int, trials: int, epsilon: float = EPSILON) -> Curves:
    """The experiment on the 4 × 3 MDP with this seed."""
    gammas = np.linspace(0.6, 0.9, discounts)
    mdps = [random_mdp(4, 3, gamma=gamma, seed=seed) for gamma in gammas]
    variance = np.array([qbound.hardness(mdp).table()["q_variance"].max() for mdp in mdps])
    found = [[sweeps_needed(mdp, step, trials, epsilon) for mdp in mdps] for step in STEPS.values()]
    return Curves(1 / (1 - gammas), variance, *np.moveaxis(found, 2, 0))


def sweeps_needed(mdp: MDP, method: AveragedQ, trials: int, epsilon: float) -> tuple[float, float]:
    """T(ε, γ), interpolated between doublings, and the share of the error there that is bias."""
    truth, sweeps, errors, shares = qbound.solve(mdp).q, [], [], []
    runs = qbound.estimate(mdp, steps=32, method=method, seed=range(trials))
    while True:
        misses = np.array([result.q for result in runs]) - truth
        sweeps.append(runs[0].steps)
        errors.append(abs(misses).max(axis=1).mean())
        shares.append(abs(misses.mean(axis=0)).max() / errors[-1])
        if errors[-1] <= epsilon:
            needed = crossing(sweeps, errors, epsilon)
            return needed, float(np.interp(needed, sweeps, shares))
        runs = qbound.estimate(mdp, steps=2 * sweeps[-1], method=method, resume=runs)


def _slope_claims(mdps: list[Curves]) -> Iterator[Claim]:
    slopes = np.array([each.slopes(each.horizon) for each in mdps]).T
    for name, published, ours in zip(STEPS, PUBLISHED, slopes, strict=True):
        low, high = ours.min(), ours.max()
        yield Claim(
            f"A, Figure 1: slope of T on 1/(1−γ), step {name}",
            f"{published}",
            f"{ours[0]:.2f} ({low:.2f} to {high:.2f} over {len(mdps)} MDPs)",
            Measured((low + high) / 2, (high - low) / 2).beside(published),
        )


def _limit_claims(shown: Curves) -> Iterator[Claim]:
    for name, x, limit in (("1/(1−γ)", shown.horizon, 3), ("Var_Q", shown.variance, 1)):
        slopes = shown.slopes(x)
        claim = f"A, Figure 1: each step's slope on {name} is within the limit"
        yield Claim(claim, f"≤ {limit}", _listed(slopes), holds(max(slopes) <= limit))


def _causes(shown: Curves, finer: Curves) -> Iterator[Claim]:
    for claim, ours in {
        "share of the error that is bias, γ = 0.9": shown.bias[:, -1],
        "slopes of T on 1/(1−γ) at ε = e⁻⁶": finer.slopes(finer.horizon),
        "slopes of T on Var_Q at ε = e⁻⁶": finer.slopes(finer.variance),
    }.items():
        yield Claim(f"A, Figure 1: {claim}", "", _listed(ours), "control")


def _listed(figures: Iterable[float]) -> str:
    return "; ".join(f"{figure:.2f}" for figure in figures)


def _figure(shown: Curves) -> Figure:
    figure, (left, right) = drawing.panels(2)
    for axes, x, limit in ((left, shown.variance, 1), (right, shown.horizon, 3)):
        for index, (name, fitted) in enumerate(zip(STEPS, shown.slopes(x), strict=True)):
            drawing.series(axes, index, x, shown.sweeps[index], f"{name}, slope {fitted:.2f}")
        drawing.guide(axes, x, shown.sweeps[:, 0].min() / 2 * (x / x[0]) ** limit, f"slope {limit}")
        axes.legend(frameon=False, handlelength=4)
    drawing.log_log(left, "‖diag(Var_Q)‖∞", "Sweeps to an error of e⁻⁴", (0.03, 0.1, 0.3))
    drawing.log_log(right, "1/(1−γ)", "Sweeps to an error of e⁻⁴", (2.5, 4, 6, 10))
    return figure
