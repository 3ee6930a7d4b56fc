"""What a newcomer reads first: flags, shares, the span of follow-up and a budget's gain."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.core.interval import Interval
from qbound.report.views import view_of
from qbound.results import sections
from tests.results.samples import sample_of_rules

ROWS = 400


def words(result):
    return " ".join(str(result).split())


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    flag, arm, won = rng.integers(2, size=(3, ROWS))
    return pl.DataFrame({"flag": flag, "count": rng.integers(3, size=ROWS), "arm": arm, "won": won})


def read(table, **keywords):
    return qbound.read_log(table, action="arm", reward="won", randomized=True, **keywords)


def test_a_flag_is_shown_as_its_value_and_a_count_as_its_cut(trial, tmp_path):
    rules = {"flag < 1": 0, "flag >= 1 and count < 1": 1, "flag >= 1 and count >= 1": 0}
    result = qbound.evaluate(rules, read(trial, features="flag,count"))
    result.save(tmp_path)
    for said in (words(result), words(qbound.load(tmp_path))):
        assert all(rule in said for rule in ("flag = 0", "flag = 1 and count < 1", "'arm = 0' to"))
    assert set(result.policy.rules()["rule"]) == set(rules)


def test_a_gap_in_a_flag_is_shown_as_its_value(trial):
    table = trial.with_columns(arm=pl.col("arm") * (1 - pl.col("flag")))
    log = qbound.read_log(table, action="arm", reward="won", features="flag")
    assert "arm = 1 is never used where flag = 1," in words(qbound.effects(log))


@pytest.mark.parametrize("minimize", [False, True])
def test_a_rate_stays_one_where_some_rewards_are_missing(trial, minimize):
    table = trial.with_columns(won=trial["won"].scatter(range(0, ROWS, 9), None))
    assert qbound.effects(read(table, missing=[""], minimize=minimize)).reading.is_share


def test_the_headline_has_the_span_and_no_censoring_is_spoken_of_where_there_is_none(trial):
    table = trial.with_columns(
        won=pl.when(pl.col("flag") == 1).then(1 + pl.col("count")).otherwise(52)
    )
    said = words(qbound.effects(read(table, event="flag")))
    assert "won before 'flag' (counted up to 52)" in said.split("?")[0]
    assert "No case left before then." in said


@pytest.mark.parametrize(("minimize", "gains"), [(False, [1, 5]), (True, [-5, -1])])
def test_a_budgets_gain_is_over_the_baseline_as_the_verdicts_is(minimize, gains):
    result = sample_of_rules()
    budgets = sections.Budget("cost", 1, -2, True), sections.Budget("cost", 2, 2, False)
    result = replace(
        result,
        question=replace(result.question, baseline="always 'none'"),
        reading=replace(result.reading, minimize=minimize),
        logged_value=Interval(10, 9, 11),
        baseline_value=Interval(7, 6, 8),
        trade_offs=sections.TradeOffs(budgets=budgets),
    )
    (curve,) = view_of(result).budgets
    assert curve.title.endswith("over always 'none'")
    assert [gain.estimate for _, gain in curve.points] == gains
