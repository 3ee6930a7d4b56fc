"""What `hardness` returns."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl
from scipy.special import ndtri

from qbound.core.arrays import Floats, Mask
from qbound.core.errors import check_number
from qbound.core.mdp import SparseMDP
from qbound.qstar.bands import miss_rate
from qbound.qstar.hardness import q_covariance
from qbound.results.base import as_json
from qbound.results.wording import TextTable, paragraph


@dataclass(frozen=True, eq=False, repr=False)
class Hardness:
    """How many samples a model's Q* costs and, given a behaviour policy, how well it is logged.

    Example:
        >>> hard = qbound.hardness(qbound.problems.river_swim())
        >>> hard.gap, hard.steps(0.1)
    """

    gap: float  # the least lead of a state's best action over its second; 0 where they tie
    concentrability: float | None  # C*; infinite where the behaviour never takes a needed pair
    mixing_time: float | None  # t_mix(1/4); also None for a model of over 2,000 states
    _model: SparseMDP
    _chosen: Mask  # the pairs of the optimal policy
    _noise_variance: Floats
    _q_variance: Floats

    def table(self) -> pl.DataFrame:
        """`state`, `action`, and the diagonals of Var(Z) and Var_Q: one row a pair."""
        return self._model.pairs.table(
            noise_variance=self._noise_variance, q_variance=self._q_variance
        )

    def covariance(self) -> Floats:
        """The whole of Var_Q, pairs × pairs, in the order of `table()`; for up to 10,000 pairs."""
        return q_covariance(self._model, self._chosen, self._noise_variance)

    def steps(self, precision: float, *, level: float = 0.95, simultaneous: bool = False) -> int:
        """The sweeps after which no half-width is above `precision`: z² max diag(Var_Q) / ε²."""
        precision = check_number("precision", precision, 1e-50, math.inf, "[)")
        miss = miss_rate(
            check_number("level", level, 0, 1, "()"), len(self._model.pairs), simultaneous
        )
        return max(1, math.ceil(self._q_variance.max() * (ndtri(miss / 2) / precision) ** 2))

    def __repr__(self) -> str:
        return summary_of(self, 0.01, 0.95, simultaneous=False)


def summary_of(hard: Hardness, precision: float, level: float, simultaneous: bool) -> str:
    """The figures as text, with the sweeps that `precision` takes."""
    figures = {
        "largest noise variance": hard._noise_variance.max(),
        "largest Q variance": hard._q_variance.max(),
        "optimality gap": hard.gap,
        "concentrability C*": hard.concentrability,
        "mixing time": hard.mixing_time,
    }
    rows = [[name, f"{value:,.6g}"] for name, value in figures.items() if value is not None]
    goal = f"sweeps for ±{precision:g} at {100 * level:g}%" + ", all at once" * simultaneous
    rows.append([goal, f"{hard.steps(precision, level=level, simultaneous=simultaneous):,}"])
    warnings = [paragraph(f"Warning ({w.code}): {w.message}") for w in hard._model.caveats]
    return "\n\n".join([str(TextTable(["Hardness", ""], rows, labels=1)), *warnings])


def json_of(hard: Hardness, precision: float, level: float, simultaneous: bool) -> dict[str, Any]:
    """What `qbound hardness --json` prints."""
    model = hard._model
    return as_json(
        {
            "gamma": model.gamma,
            "states": len(model.pairs.states),
            "actions": len(model.pairs.actions),
            "pairs": len(model.pairs),
            "gap": hard.gap,
            "concentrability": hard.concentrability,
            "mixing_time": hard.mixing_time,
            "precision": precision,
            "level": level,
            "simultaneous": simultaneous,
            "steps": hard.steps(precision, level=level, simultaneous=simultaneous),
            "table": hard.table().to_dicts(),
            "warnings": [asdict(warning) for warning in model.caveats],
        }
    )
