"""The demo's insurer, whose customers are few enough in kind to value a policy exactly.

A call keeps older customers, and a discount keeps new ones. Staff call those who have claimed, who
are likely to leave anyway, so a plain comparison makes calls look worse than they are.
"""

import itertools

import numpy as np
import polars as pl
from scipy.special import softmax

from qbound.core.arrays import Floats

COLUMNS = {
    "age": range(20, 80),
    "years": range(10),
    "claims": range(4),
    "plan": ("basic", "family", "plus"),
}
COSTS = {"nothing": 0, "call": 12, "discount": 20}
MARGIN = 200  # the profit on a renewal


def customers() -> pl.DataFrame:
    """Every kind of customer. All are equally common."""
    return pl.DataFrame(list(itertools.product(*COLUMNS.values())), list(COLUMNS), orient="row")


def logged(rows: int, seed: int) -> pl.DataFrame:
    """Customers, with the `offer` that staff chose and the `profit` that followed."""
    rng, kinds = np.random.default_rng(seed), customers()
    cases = kinds[rng.integers(kinds.height, size=rows)]
    offer = (_practice(cases).cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
    renewed = rng.random(rows) < _renewal(cases)[np.arange(rows), offer]
    return cases.with_columns(
        offer=pl.Series(list(COSTS)).gather(offer),
        profit=MARGIN * renewed - np.array(list(COSTS.values()))[offer],
    )


def true_gain(offers: pl.Series) -> float:
    """The expected gain over practice of an offer for each of `customers`. Null keeps practice."""
    cases = customers()
    profit, practice = MARGIN * _renewal(cases) - list(COSTS.values()), _practice(cases)
    chosen = np.column_stack([offers.eq_missing(offer) for offer in COSTS])
    policy = np.where(chosen.any(axis=1, keepdims=True), chosen, practice)
    return float(((policy - practice) * profit).sum(axis=1).mean())


def _practice(cases: pl.DataFrame) -> Floats:
    """The chance of each offer."""
    claims, plus = cases["claims"].to_numpy(), (cases["plan"] == "plus").to_numpy()
    leaning = [np.zeros(cases.height), 0.35 * claims - 1.1, 0.5 * plus - 0.9]
    chances: Floats = softmax(np.column_stack(leaning), axis=1)
    return chances


def _renewal(cases: pl.DataFrame) -> Floats:
    """The chance of a renewal after each offer."""
    age, years, claims = (cases[name].to_numpy() for name in ("age", "years", "claims"))
    untouched = 0.62 + 0.01 * years - 0.09 * claims
    called, discounted = 0.28 * (age >= 60), 0.3 * ((years < 3) & (age < 60))
    return np.column_stack([untouched, untouched + called, untouched + discounted])
