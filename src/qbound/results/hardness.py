"""What `hardness` returns."""

import math
from dataclasses import dataclass

import polars as pl
from scipy.special import ndtri

from qbound.core.arrays import Floats
from qbound.core.errors import check_number
from qbound.core.pairs import Pairs
from qbound.qstar.bands import miss_rate
from qbound.results.wording import TextTable


@dataclass(frozen=True, eq=False, repr=False)
class Hardness:
    """How many samples a model's Q* costs and, given a behaviour policy, how well it is logged."""

    gap: float  # the least lead of a state's best action over its second; 0 where they tie
    concentrability: float | None  # C*; infinite where the behaviour never takes a needed pair
    mixing_time: float | None  # t_mix(1/4); also None for a model of over 2,000 states
    _pairs: Pairs
    _noise_variance: Floats
    _q_variance: Floats

    def table(self) -> pl.DataFrame:
        """`state`, `action`, and the diagonals of Var(Z) and Var_Q: one row a pair."""
        return self._pairs.table(noise_variance=self._noise_variance, q_variance=self._q_variance)

    def steps(self, precision: float, *, level: float = 0.95, simultaneous: bool = False) -> int:
        """The sweeps after which no half-width is above `precision`: z² max diag(Var_Q) / ε²."""
        precision = check_number("precision", precision, 1e-50, math.inf, "[)")
        miss = miss_rate(check_number("level", level, 0, 1, "()"), len(self._pairs), simultaneous)
        return max(1, math.ceil(self._q_variance.max() * (ndtri(miss / 2) / precision) ** 2))

    def __repr__(self) -> str:
        figures = {
            "largest noise variance": self._noise_variance.max(),
            "largest Q variance": self._q_variance.max(),
            "optimality gap": self.gap,
            "concentrability C*": self.concentrability,
            "mixing time": self.mixing_time,
        }
        rows = [[name, f"{value:,.6g}"] for name, value in figures.items() if value is not None]
        rows.append(["sweeps for ±0.01 at 95%", f"{self.steps(0.01):,}"])
        return str(TextTable(["Hardness", ""], rows, labels=1))
