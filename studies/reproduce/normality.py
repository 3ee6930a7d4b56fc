"""A's Theorem 3.1: √T (Q̄_T − Q*) tends to N(0, Var_Q).

Errors are divided by the exact √(diag(Var_Q)/T), so the theorem says that they become standard
normal. The paper's interval here uses that exact variance too, which no user has: what it fails to
cover is the estimator's fault alone. The default has to estimate its own.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import qbound
from qbound import MDP, AveragedQ
from qbound.problems import random_mdp
from studies.reproduce import drawing
from studies.reproduce.findings import Claim, Findings, holds
from studies.reproduce.fitting import Measured, over_seeds
from studies.reproduce.steps import LINEAR, STEPS

LEVEL = 0.95
USUAL_SWEEPS = 10_000
MOST_CORRECTED_SWEEPS = 100_000  # counting transitions is slower, and has long since settled
DEFAULT = "qbound's default"

# No T reaches a limit. A claim about one holds if the longest run comes this near.
VARIANCE_WITHIN, COVERAGE_WITHIN, SHAPE_WITHIN = 0.15, 0.02, 0.05


class Trials(NamedTuple):
    """Seeds × pairs, after some number of sweeps."""

    errors: np.ndarray  # in units of √(diag(Var_Q)/T)
    covered: np.ndarray

    def variance(self) -> Measured:
        """The variance over seeds as a multiple of Var_Q/T, averaged over the pairs."""
        squares = (self.errors - self.errors.mean(axis=0)) ** 2
        return over_seeds(float, squares.mean(axis=1) * len(squares) / (len(squares) - 1))

    def shape(self) -> np.ndarray:
        """All the errors, with each pair's own mean and spread taken out."""
        return stats.zscore(self.errors).ravel()


Paths = dict[str, dict[int, Trials]]  # by method, and then by sweeps


def run(quick: bool) -> Findings:
    """Every step size and the default, on the paper's kind of MDP."""
    mdp, seeds = random_mdp(4, 3, gamma=0.9), 256 if quick else 1_000
    sweeps = [10**power for power in range(2, 7)] + ([] if quick else [4_000_000])
    paths = {name: dict(trials(mdp, method, sweeps, seeds)) for name, method in STEPS.items()}
    shorter = [count for count in sweeps if count <= MOST_CORRECTED_SWEEPS]
    paths[DEFAULT] = dict(trials(mdp, AveragedQ(), shorter, seeds))
    claims = list(_limit_claims({name: paths[name][sweeps[-1]] for name in STEPS}, sweeps[-1]))
    claims += [_coverage_claim(name, path) for name, path in paths.items()]
    return Findings(claims, _figure(paths))


def trials(
    mdp: MDP, method: AveragedQ, sweeps: Sequence[int], seeds: int
) -> Iterator[tuple[int, Trials]]:
    """The same runs, at each number of sweeps."""
    truth = qbound.solve(mdp).q
    variance = qbound.hardness(mdp).table()["q_variance"].to_numpy()
    runs = None
    for steps in sweeps:
        runs = qbound.estimate(mdp, steps=steps, method=method, seed=range(seeds), resume=runs)
        errors = (np.array([result.q for result in runs]) - truth) / np.sqrt(variance / steps)
        if method.correction:
            ends = np.array([result.table().select("lower", "upper") for result in runs])
            covered = (ends[..., 0] <= truth) & (truth <= ends[..., 1])
        else:
            covered = abs(errors) <= stats.norm.ppf((1 + LEVEL) / 2)
        yield steps, Trials(errors, covered)


def _limit_claims(last: dict[str, Trials], sweeps: int) -> Iterator[Claim]:
    for name, found in last.items():
        ratio = found.variance()
        yield Claim(
            f"A: variance over Var_Q/T at T = {sweeps:,}, step {name}",
            "O(1), Theorem 3.5" if name == LINEAR else "1, Theorem 3.1",
            str(ratio),
            "efficient" if abs(ratio.value - 1) <= VARIANCE_WITHIN else "**not efficient**",
        )
    distance = max(stats.kstest(found.shape(), "norm").statistic for found in last.values())
    claim = "A, Theorem 3.1: Kolmogorov distance from a normal shape, for the worst step"
    yield Claim(claim, "0", f"{distance:.3f}", holds(distance <= SHAPE_WITHIN))


def _coverage_claim(name: str, path: dict[int, Trials]) -> Claim:
    shares = {sweeps: path[sweeps].covered.mean() for sweeps in (USUAL_SWEEPS, max(path))}
    return Claim(
        f"A: coverage at T = {USUAL_SWEEPS:,}; {max(path):,}, {name}",
        f"{LEVEL:.0%} in the limit" if name in STEPS.keys() - {LINEAR} else "",
        "; ".join(f"{share:.1%}" for share in shares.values()),
        "; ".join(
            "reached" if share >= LEVEL - COVERAGE_WITHIN else "**not reached**"
            for share in shares.values()
        ),
    )


def _figure(paths: Paths) -> Figure:
    figure, (shape, variance, coverage) = drawing.panels(3)
    normal = np.linspace(-2.5, 2.5, 7)
    for index, (name, path) in enumerate(paths.items()):
        sweeps, found = list(path), path.values()
        quantiles = np.quantile(path[max(path)].errors, stats.norm.cdf(normal))
        drawing.series(shape, index, normal, quantiles, name)
        drawing.series(variance, index, sweeps, [each.variance().value for each in found], name)
        drawing.series(coverage, index, sweeps, [each.covered.mean() for each in found], name)
    span = min(paths[LINEAR]), max(paths[LINEAR])
    drawing.guide(shape, normal, normal, "Theorem 3.1")
    drawing.guide(variance, span, (1, 1), "Theorem 3.1")
    drawing.guide(coverage, span, (LEVEL, LEVEL), "Theorem 3.1")
    shape.set(xlabel="Normal quantile", ylabel="Standardised error at the last T")
    variance.set(xscale="log", xlabel="T", ylabel="Variance over Var_Q/T")
    coverage.set(xscale="log", xlabel="T", ylabel="Coverage of 95% intervals")
    drawing.legend(figure, 3)
    return figure
