"""The paper forms against plain versions, and Algorithm 1's floor against the truth."""

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.io.sort import chunks
from studies.log_problems import ordinary
from tests.learners import plain

FORMS = {qbound.LCBQ: plain.algorithm_1, qbound.VRLCBQ: plain.algorithm_2}


def unlabelled(ending, shift):
    rows = ordinary(None, 0.7, ending).rows(1, 3_000)
    columns = "state", "action", pl.col("reward") + shift, "next_state", "terminated"
    return rows.select(columns)


@pytest.mark.parametrize("learner", FORMS)
@pytest.mark.parametrize("c_b", [2**0.5, 1e-4])
@pytest.mark.parametrize(("ending", "shift"), [(0, 3), (0.1, 0), (0.1, -4)])
@pytest.mark.parametrize("chunk_rows", [1 << 20, 97])
def test_matches_the_plain_version(monkeypatch, learner, c_b, ending, shift, chunk_rows):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", chunk_rows)
    rows = unlabelled(ending, shift)
    transitions = [(s, a, r, None if done else t) for s, a, r, t, done in rows.iter_rows()]
    q, policy = FORMS[learner](transitions, 0.7, c_b)
    method = learner(constants="paper", c_b=c_b)
    result = qbound.fit(qbound.read_log(rows), gamma=0.7, method=method, holdout=0)
    ours = {(s, a): value for s, a, _, value in result.table().drop_nulls().iter_rows()}
    assert ours == pytest.approx(dict(q), rel=1e-9, abs=1e-6)
    assert dict(result.policy.table().select("state", "action").iter_rows()) == policy


def coin_flips(seed, rows):
    """One state, whose two actions pay 1 with chance 0.9 and 0.5."""
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=rows)
    reward = rng.random(rows) < np.where(action, 0.5, 0.9)
    columns = {"state": 0, "action": action, "reward": 1.0 * reward, "next_state": 0}
    return qbound.read_log(pl.DataFrame(columns), ends="truncated")


def paper_fit(log, c_b=None, **options):
    method = qbound.LCBQ(constants="paper", c_b=c_b)
    return qbound.fit(log, **{"gamma": 0.3, "method": method, "holdout": 0, **options})


def test_the_floor_holds_and_is_above_zero():
    for seed in range(20):
        result = paper_fit(coin_flips(seed, 60_000), reward_range=(0, 1))
        truth = (0.9, 0.5)[result.policy.table()["action"].item()] / (1 - 0.3)
        assert 0.3 < result.floor <= truth
        assert not result.warnings


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"reward_range": (0, 1), "gamma": 0.9}, "vacuous-floor", "vacuous"),
        ({"reward_range": (0, 1), "c_b": 0.5}, "no-floor", "c_b of at least 1.0"),
        ({}, "no-floor", "give --reward-range (reward_range= in Python)"),
    ],
)
def test_says_when_the_floor_is_vacuous_or_unproven(options, code, words):
    result = paper_fit(coin_flips(0, 2_000), **options)
    assert [warning.code for warning in result.warnings] == [code]
    assert words in result.warnings[0].message
    assert (result.floor is None) == (code == "no-floor")


def test_no_floor_where_rows_without_a_next_state_are_skipped():
    rows = ordinary(None, 0.7, 0.1).rows(0, 500, 5).drop("next_state")
    result = paper_fit(qbound.read_log(rows), reward_range=(-5, 5))
    assert result.floor is None
    assert "log next_state" in result.warnings[0].message


@pytest.mark.parametrize("learner", FORMS)
def test_refusals(learner):
    with pytest.raises(qbound.InputError, match="gamma below 1"):
        qbound.fit(qbound.read_log(unlabelled(0.1, 0)), gamma=1, method=learner(constants="paper"))
    with pytest.raises(qbound.InputError, match="'practical' or 'paper'"):
        learner(constants="exact")
    with pytest.raises(qbound.InputError, match="c_b is -1"):
        learner(c_b=-1)
