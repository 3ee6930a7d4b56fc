"""P's Theorems 1 and 2: the policy's loss against T, C* and 1/(1−γ), on a ladder of gaps.

The better action is the rarer one, which is the hard case for a pessimist. The paper form needs
many rows a pair, so it gets few states and a short horizon. The practical form needs few, and more
states make its losses steadier.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

import qbound
from qbound import LCBQ, VRLCBQ
from studies.reproduce import drawing
from studies.reproduce.findings import Claim, Findings
from studies.reproduce.fitting import Measured, over_seeds, slope
from studies.reproduce.ladder import Ladder
from studies.reproduce.losses import PAPER, PRACTICAL, SMALL_PENALTY, loss, losses, whole_epochs

SATURATED = 0.5  # of the worst policy's loss; points above it are left out of a slope
EXPONENTS = {1: (-0.5, 0.5, 2.5), 2: (-0.5, 0.5, 1.5)}  # in each theorem's leading term
STYLES = [*SMALL_PENALTY, *PAPER, *PRACTICAL]


class Sweep(NamedTuple):
    """One quantity varies, and the other two are held."""

    name: str
    values: np.ndarray
    losses: np.ndarray  # seeds × methods × values
    worst: np.ndarray  # the loss of always taking the worse action

    def slope(self, method: int) -> Measured | None:
        """None where the method learns at fewer than two points."""
        samples = self.losses[:, method]
        learns = samples.mean(axis=0) < SATURATED * self.worst
        if learns.sum() < 2:
            return None
        return over_seeds(lambda mean: slope(self.values[learns], mean), samples[:, learns])


@dataclass(frozen=True)
class Design:
    """Three sweeps that share a point: the last T but one, the first rarity, the first horizon."""

    ladder: Ladder
    methods: Mapping[str, LCBQ | VRLCBQ]
    lengths: Sequence[int]
    rarities: Sequence[int]
    horizons: Sequence[float]
    seeds: int

    def sweeps(self) -> Iterator[Sweep]:
        """Over T, C* and 1/(1−γ)."""
        rows, rarity, horizon = self.lengths[-2], self.rarities[0], self.horizons[0]
        covered = [self.ladder.concentrability(horizon, each) for each in self.rarities]
        losses_at = cache(self._losses)
        for name, values, points in [
            ("T", self.lengths, [(each, rarity, horizon) for each in self.lengths]),
            ("C*", covered, [(rows, each, horizon) for each in self.rarities]),
            ("1/(1−γ)", self.horizons, [(rows, rarity, each) for each in self.horizons]),
        ]:
            found = np.stack([losses_at(*point) for point in points], axis=-1)
            worst = [self._worst_loss(point[-1]) for point in points]
            yield Sweep(name, np.array(values), found, np.array(worst))

    def _losses(self, rows: int, rarity: int, horizon: float) -> np.ndarray:
        """Seeds × methods. Each seed shifts the ladder, so that together they leave no gap out."""
        found, behaviour = [], self.ladder.behaviour(rarity)
        for seed in range(self.seeds):
            mdp = self.ladder.mdp(horizon, (seed + 0.5) / self.seeds)
            log = qbound.simulate(mdp, behaviour, rows=rows, seed=seed)
            found.append(losses(mdp, behaviour, log, self.methods.values()))
        return np.array(found)

    def _worst_loss(self, horizon: float) -> float:
        return loss(self.ladder.mdp(horizon), dict.fromkeys(range(self.ladder.states), 0))


def run(quick: bool) -> Findings:
    """The paper form above, and the practical one below."""
    figure, grid = drawing.panels(3, rows=2)
    claims = []
    for design, row in zip(_designs(quick), grid, strict=True):
        sweeps = list(design.sweeps())
        claims += _claims(design, sweeps)
        for sweep, axes in zip(sweeps, row, strict=True):
            _draw(axes, design, sweep)
    drawing.legend(figure, 3)
    return Findings(claims, figure)


def _designs(quick: bool) -> list[Design]:
    lengths = [whole_epochs(epochs) for epochs in range(7, 11 if quick else 12)]
    paper = Ladder(12, 8), SMALL_PENALTY | PAPER, lengths, (4, 6, 10, 16), (2, 2.5, 3, 4)
    practical = Ladder(96, 12), PRACTICAL, lengths[:-1], (4, 8, 16, 32, 64), (4, 8, 16, 32, 64)
    return [Design(*paper, seeds=4 if quick else 10), Design(*practical, seeds=4 if quick else 16)]


def _claims(design: Design, sweeps: list[Sweep]) -> Iterator[Claim]:
    for index, (name, method) in enumerate(design.methods.items()):
        theorem = 2 if isinstance(method, VRLCBQ) else 1
        slopes = list(
            zip((sweep.slope(index) for sweep in sweeps), EXPONENTS[theorem], strict=True)
        )
        yield Claim(
            f"P, Theorem {theorem}: slopes of the loss on T; C*; 1/(1−γ). {name}",
            "; ".join(f"{exponent:g}" for exponent in EXPONENTS[theorem]).replace("-", "−"),
            "; ".join(str(ours or "none") for ours, _ in slopes),
            "; ".join(ours.beside(paper) if ours else "too few rows" for ours, paper in slopes),
        )


def _draw(axes: Axes, design: Design, sweep: Sweep) -> None:
    for name, mean in zip(design.methods, sweep.losses.mean(axis=0), strict=True):
        drawing.series(axes, STYLES.index(name), sweep.values, mean, name)
    drawing.guide(axes, sweep.values, sweep.worst, "The worst policy")
    drawing.log_log(
        axes, sweep.name, "Mean loss", () if sweep.name == "T" else sweep.values.round(1)
    )
