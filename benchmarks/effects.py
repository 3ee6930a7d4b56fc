"""An effect with its interval, against DoubleML's interactive model with boosted trees."""

import sys
from collections.abc import Iterator

import polars as pl
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.ensemble import HistGradientBoostingClassifier

import qbound
from benchmarks.timing import Comparison, compare
from studies.scores.problems.public import NoDataError, catheters

Z = 1.96


def ours(frame: pl.DataFrame) -> tuple[float, float]:
    """The effect and its standard error, beside the balance of every column and the guards."""
    log = qbound.read_log(frame, features=frame.drop("action", "reward").columns)
    effect, lower, upper = qbound.effects(log).table()["effect", "lower", "upper"].row(0)
    return effect, (upper - lower) / (2 * Z)


def theirs(frame: pl.DataFrame) -> tuple[float, float]:
    """With its default five folds, and scikit-learn's histogram boosting as it comes."""
    x = frame.drop("action", "reward").to_dummies(pl.selectors.string()).to_numpy()
    treated = (frame["action"] == "Yes").cast(int).to_numpy()
    data = DoubleMLData.from_arrays(x, frame["reward"].to_numpy(), treated)
    trees = HistGradientBoostingClassifier(random_state=0)
    model = DoubleMLIRM(data, trees, trees).fit()
    return model.coef[0], model.se[0]


def comparisons() -> Iterator[Comparison]:
    """Each one's effect on survival goes to standard error."""
    try:
        frame, found = catheters(), {}
    except NoDataError as reason:
        print(f"effects: skipped: {reason}", file=sys.stderr)
        return
    yield compare(
        "The effect of a heart catheter, 5,735 rows of 51 columns, all cores",
        lambda: found.update(qbound=ours(frame)),
        {"DoubleML `DoubleMLIRM`": lambda: found.update(DoubleML=theirs(frame))},
        turns=1,
    )
    for name, (effect, error) in found.items():
        print(f"{name}: {effect:.3f}, with a standard error of {error:.3f}", file=sys.stderr)
