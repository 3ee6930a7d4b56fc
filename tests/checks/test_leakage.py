"""Columns that were recorded after the action, and honest ones that look like them."""

import re

import numpy as np
import polars as pl
import pytest

import qbound
from tests.checks.logs import codes, contrast, mailed

ACTION, AMOUNT, X = pl.col("action"), pl.col("amount"), pl.col("x")


def objection(result):
    assert result.verdict == "inconclusive"
    return " ".join(each.message for each in result.warnings if each.code == "leaky-feature")


@pytest.mark.parametrize(
    ("moves", "actions", "column", "roles"),
    [
        (0.2, 2, "visited", {"features": "visited", "propensity": "p"}),
        (-0.3, 4, "amount", {"adjust": "amount", "randomized": True}),
        (0.2, 2, "visited", {"state": "visited", "propensity": "p"}),
        (0.2, 2, "visited", {"state": "visited", "randomized": True}),
    ],
)
def test_a_column_that_predicts_a_drawn_action_withholds_the_verdict(moves, actions, column, roles):
    result = contrast(mailed(0, moves, actions), **roles)
    assert f"'{column}' predicts the action" in objection(result)


def test_one_that_the_action_does_not_move_passes():
    result = contrast(mailed(0, 0), features=["visited", "amount", "x"], propensity="p")
    assert (result.verdict, result.warnings) == ("worse", ())


def test_a_slight_imbalance_that_explains_nothing_is_only_named():
    rows = mailed(0, 0.03, n=30_000).with_columns(reward=ACTION + X)
    result = contrast(rows, features="visited", randomized=True)
    assert (result.verdict, codes(result)) == ("improves", {"telling-feature"})


@pytest.mark.parametrize(
    "reward",
    [
        pl.col("visited") - 0.03 * ACTION,
        (-0.3 * AMOUNT - ACTION).round(2),
        AMOUNT * (1 + X) - ACTION,
        AMOUNT - 60 * X,
    ],
    ids=["whether any", "a share of it", "nothing or something", "a sum"],
)
def test_a_column_that_fixes_the_reward_withholds_the_verdict(reward):
    rows = mailed(0, 0.2, n=400).with_columns(reward=reward)
    result = contrast(rows, features=["x", "amount"], randomized=True)
    assert re.search("'amount' alone gives away the reward|a sum of .*'amount'", objection(result))


def test_a_strong_predictor_passes():
    rows = mailed(0, 0, n=800).with_columns(pl.col("reward") + 100 * X)
    result = contrast(rows, features=["x", "visited"])
    assert (result.verdict, result.warnings) == ("worse", ())


def test_once_accepted_it_no_longer_withholds():
    log = qbound.read_log(
        mailed(0, 0.3), features="visited", randomized=True, accept="leaky-feature"
    )
    assert qbound.fit(log).verdict == "improves"


def test_a_sum_is_found_where_some_rewards_are_missing():
    rng = np.random.default_rng(0)
    before, change, action = rng.normal(70, 9, 600), rng.normal(size=600), rng.integers(2, size=600)
    after = np.where(rng.random(600) < 0.1, np.nan, before + change + 0.3 * action)
    columns = {"before": before, "after": after, "action": action, "reward": after - before}
    log = qbound.read_log(pl.DataFrame(columns), features="before,after", missing=[""])
    assert "leaky-feature" in [each.code for each in qbound.effects(log).warnings]


def test_a_sum_is_found_where_the_action_moves_it_far():
    rng = np.random.default_rng(0)
    action, cost = rng.integers(2, size=600), rng.normal(size=600)
    revenue = rng.normal(3.0 * action)
    columns = {"revenue": revenue, "cost": cost, "action": action, "reward": revenue - cost}
    log = qbound.read_log(pl.DataFrame(columns), features="revenue,cost")
    assert any("is a sum of" in each.message for each in qbound.effects(log).warnings)


def sold():
    """Action 1 sells more, at a cost."""
    return mailed(0, 0.15).with_columns(reward=pl.col("visited") - 0.03 * ACTION)


@pytest.mark.parametrize(
    "roles", [{"state": "visited"}, {"state": "amount", "bins": {"amount": [0.001, 30]}}]
)
def test_a_state_that_is_the_sale_withholds_the_verdict(roles):
    assert "gives away the reward" in objection(contrast(sold(), **roles))


def test_a_state_that_says_which_action_pays_passes():
    rows = sold().with_columns(reward=1.0 * (pl.col("visited") == (ACTION == 1)))
    assert not contrast(rows, state="visited").warnings


def test_a_rounded_copy_of_the_amount_withholds_the_verdict():
    rows = mailed(0, 0.15).with_columns(reward=AMOUNT - ACTION / 2, x=(AMOUNT / 10).round())
    assert "'x' alone gives away the reward" in objection(contrast(rows, features="x"))
