from pathlib import Path

import polars as pl
import pytest

import qbound


@pytest.fixture
def fitted(run):
    assert run("fit log.csv --gamma 0.9 --out run").status == 0
    Path("today.csv").write_text("state\n" + "4\n" * 40)


@pytest.mark.usefixtures("fitted")
def test_advice_that_explores_has_propensities_and_may_be_written_again(run):
    for _ in range(2):
        ran = run("recommend run today.csv --explore 0.5 --seed 3 --out advice.csv")
        assert (ran.status, "with an action drawn at random" in ran.err) == (0, True)
    expected = qbound.recommend("run", "today.csv", explore=0.5, seed=3)
    assert pl.read_csv("advice.csv")[:, 1:].equals(expected[:, 1:])
    assert set(expected["propensity"]) == {0.25, 0.75}
    refused = run("recommend run today.csv --explore 2")
    assert (refused.status, "explore is 2.0" in refused.err) == (2, True)


@pytest.mark.usefixtures("fitted")
def test_sql_prints_the_expression_alone(run):
    assert run("sql run").out == qbound.load("run").policy.sql() + "\n"
    Path("mine.csv").write_text("rule,action\nage < 40,call\nage >= 40,\n")
    expected = """CASE\n  WHEN ("age" < 40 OR "age" IS NULL) THEN 'call'\nEND\n"""
    assert run("sql mine.csv").out == expected
    Path("mixed.csv").write_text("state,action,probability\n1,a,0.5\n1,b,0.5\n")
    refused = run("sql mixed.csv")
    assert (refused.status, refused.out, "mixes actions" in refused.err) == (2, "", True)
