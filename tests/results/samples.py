"""Results made by hand, so that what is shown and saved can be tested apart from any learner."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl

from qbound.core.interval import Interval
from qbound.core.labels import Labels
from qbound.core.pairs import Pairs
from qbound.policies.policy import Policy
from qbound.results.practice import changes
from qbound.results.result import Facts, Result
from qbound.states.rules import Rules

AWKWARD = ["<script>alert(1)</script>", "=1+1", "$x^{$", "[/bold]", "\x1b[31mred", "007", "7"]


def sample(states=None, actions=("keep", "replace"), **fields):
    """Practice mostly takes the first action.

    The policy abstains in the first state, agrees in the first half, and differs in the rest.
    """
    states = pl.DataFrame({"wear": range(6)}) if states is None else states
    size = states.height
    labels = Labels(states), Labels(pl.DataFrame({"action": actions}))
    pairs = Pairs(*labels, np.repeat(np.arange(size), 2), np.tile([0, 1], size))
    taken = (pairs.state > 0) & (pairs.action == (pairs.state >= size // 2))
    changed = pairs.subset(taken & (pairs.action == 1))
    ones = np.ones(len(changed), np.int64)
    result = Result(
        policy=Policy.over(pairs, taken.astype(float)),
        verdict="improves",
        value=Interval(12.0, 11.0, 13.0),
        logged_value=Interval(10.5, 9.75, 11.25),
        improvement=Interval(1.5, 0.75, 2.25),
        floor=None,
        unsupported=0.0,
        episodes_needed=None,
        warnings=(),
        settings={
            "command": "fit",
            "log": {"source": ["log.csv"], "state": states.columns},
            "gamma": 0.9,
            "level": 0.95,
            "method": {"name": "auto"},
            "reward_range": None,
            "return_range": None,
        },
        _facts=Facts(600, 550, 50, size, 2, 300, 25, "episode", "first", (-1, 2), (-10, 20)),
        _pairs=pairs.table(visits=np.tile([75, 25], size), q=np.tile([1.0, np.nan], size)),
        _changes=changed.table(
            probability=1.0 * ones,
            usual_action=[actions[0]] * len(changed),
            usual_share=0.75 * ones,
            gain=1.5 * ones / len(changed),
            visits=25 * ones,
            usual_visits=75 * ones,
        ),
        _evidence=changed.table(visits=12 * ones, uncertainty=ones / len(changed)),
    )
    return replace(result, **fields)


RULES = ("age < 40 and region in (east, north)", "age < 40 and region = south", "age >= 40")


def sample_of_rules(texts=RULES, actions=("call", "coupon", "none"), exhibits=(), **fields):
    """Three rules, of which the second abstains, with every exhibit."""
    labels = Labels(pl.DataFrame({"action": actions}))
    policy = Policy.of(Rules.parse(texts), labels, np.array([[0, 1.0, 0], [0, 0, 0], [1, 0, 0]]))
    pairs = Pairs(policy.pairs.states, labels, np.repeat([0, 1, 2], 3), np.tile([0, 1, 2], 3))
    visits, gains = np.array([20, 60, 120, 5, 5, 90, 210, 30, 60]), np.array([0.4, 0, 1.1])
    asked = {"log": {"source": ["log.csv"], "features": ["age", "region"]}, "max_rules": 16}
    return replace(
        sample(
            policy=policy,
            settings=sample().settings | asked,
            estimator="doubly-robust",
            constant_action=actions[0],
            over_constant=Interval(0.6, 0.2, 1.0),
            tolerated_confounding=1.4,
            detectable_gain=1.07,
            _pairs=pairs.table(visits=visits, q=np.ones(9)),
            _changes=changes(pairs, visits, policy.on(pairs), gains),
            _evidence=pairs.subset([1, 6]).table(visits=[30, 105], uncertainty=[0.7, 0.3]),
            _margins=table("part lower upper", ("chance", 0.55, 0.55), ("long tail", 0.2, 0.2)),
            _outcomes=table(
                "outcome logged_value value change lower upper",
                ("cost", 120.0, 152.0, 32.0, 21.0, 43.0),
                ("complaint", 0.031, 0.028, -0.003, -0.007, 0.001),
            ),
            _exhibits=EXHIBITS | {"state_gains": pl.DataFrame({"gain": gains})} | dict(exhibits),
        ),
        **fields,
    )


def table(header, *rows):
    return pl.DataFrame(rows, header.split(), orient="row")


def week(number):
    return date(2024, 1, 1) + timedelta(weeks=number)


EXHIBITS = {
    "columns": table(
        "name role kind categories",
        ("age", "feature", "number", None),
        ("region", "feature", "category", 3),
        ("branch", "adjust", "category", 12),
        ("sent", "date", "date", None),
    ),
    "overlap": table(
        "low high share", (0, 0.05, 0.0), (0.05, 0.1, 0.04), (0.1, 0.5, 0.36), (0.5, 1, 0.6)
    ),
    "confounding": table("strength lower", (1, 0.75), (1.2, 0.34), (1.4, 0.0), (2, -0.8)),
    "odds": table("column factor", ("age", 2.46), ("branch", 1.3)),
    "periods": table(
        "start end rows gain lower upper",
        (week(0), week(12), 150, 1.9, 0.8, 3.0),
        (week(13), week(25), 150, 1.1, -0.1, 2.3),
    ),
    "watch": table(
        "date rows gain lower upper",
        *[(week(n), 12 * n, 1.5, 1.5 - 3.75 / n**0.5, 1.5 + 3.75 / n**0.5) for n in range(1, 26)],
    ),
    "limits": table(
        "kind name limit estimate lower upper holds",
        ("at_most", "cost", 170.0, 152.0, 140.0, 164.0, True),
        ("max_share", "call", 0.55, 0.5, 0.46, 0.54, True),
    ),
    "budget": table(
        "name size gain chosen",
        *[("call", size, 2.1 * size**0.5, size == 0.55) for size in (0.0, 0.25, 0.55, 0.8, 1.0)],
    ),
}
