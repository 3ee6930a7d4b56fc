"""`python -m studies.exploration [LOGS]`: do intervals hold on a log of advice that explored?

A policy advises those under 60, and explores a fifth of the time. For the others staff choose, and
favour calls for the old, who spend more anyway: those rows have no propensity. Other policies are
then evaluated on the log, and their intervals are set against the true values.
"""

import sys

import numpy as np
import polars as pl

import qbound

ROWS, EXPLORE = 4_000, 0.2
ACTIONS = np.array(["none", "letter", "call"])
IN_USE = {"age < 40": "letter", "40 <= age < 60": "call", "age >= 60": None}
OTHERS = {
    "Call everyone": qbound.always("call"),
    "Call the north, and leave the south alone": {
        "region = north": "call",
        "region = south": "none",
    },
}


def customers(rng: np.random.Generator, count: int) -> pl.DataFrame:
    """Today's cases."""
    regions = rng.choice(["north", "south"], count)
    return pl.DataFrame({"age": rng.uniform(20, 80, count), "region": regions})


def mean_spend(cases: pl.DataFrame, action: np.ndarray) -> np.ndarray:
    """A call pays in the north, and a letter for the young."""
    age, north = cases["age"].to_numpy(), (cases["region"] == "north").to_numpy()
    effect = (action == "call") * np.where(north, 1, -0.5) + (action == "letter") * (50 - age) / 40
    return (age / 40) ** 2 + effect


def acted_on(rng: np.random.Generator, advice: pl.DataFrame) -> np.ndarray:
    """The advice where there is some, and otherwise the staff's choice."""
    calls = rng.random(len(advice)) < advice["age"].to_numpy() / 120
    staff = np.where(calls, "call", rng.choice(ACTIONS[:2], len(advice)))
    return advice["recommended"].fill_null(pl.Series(staff)).to_numpy()


def log_of(rng: np.random.Generator, advice: pl.DataFrame) -> qbound.Log:
    """The advice, read back with what came of it."""
    action = acted_on(rng, advice)
    reward = mean_spend(advice, action) + rng.normal(size=len(advice))
    rows = advice.with_columns(action=pl.Series(action, dtype=pl.String), reward=reward)
    return qbound.read_log(rows, features=["age", "region"], propensity="propensity")


def true_value(policy: object, explore: float | None = None) -> float:
    """From 400,000 cases, without the noise of their rewards."""
    rng = np.random.default_rng(1)
    advice = qbound.recommend(policy, customers(rng, 400_000), explore=explore, seed=2)
    return float(mean_spend(advice, acted_on(rng, advice)).mean())


def main(logs: int) -> None:
    """Print a Markdown table of how often each 95% interval held."""
    rng = np.random.default_rng(0)
    unadvised = customers(rng, ROWS).with_columns(
        recommended=pl.lit(None, pl.String), propensity=pl.lit(None, pl.Float64)
    )
    in_use = qbound.evaluate(IN_USE, log_of(rng, unadvised), gamma=0)
    practice = true_value(in_use, EXPLORE)
    values = {name: true_value(policy) for name, policy in OTHERS.items()}

    held: dict[str, list[list[bool]]] = {name: [] for name in OTHERS}
    for seed in range(logs):
        advice = qbound.recommend(in_use, customers(rng, ROWS), explore=EXPLORE, seed=seed)
        log = log_of(rng, advice)
        for name, policy in OTHERS.items():
            result = qbound.evaluate(policy, log, gamma=0)
            intervals = result.value, result.logged_value, result.improvement
            truths = values[name], practice, values[name] - practice
            held[name].append(
                [i.lower <= x <= i.upper for i, x in zip(intervals, truths, strict=True)]
            )

    print("| Policy | `value` | `logged_value` | `improvement` |\n" + "| --- " * 4 + "|")
    for name, rows in held.items():
        print(f"| {' | '.join([name, *(f'{rate:.1%}' for rate in np.mean(rows, axis=0))])} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
