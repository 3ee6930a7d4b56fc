"""The checks that a state is enough, and that bins are fine enough."""

import polars as pl
import pytest

import qbound
from studies.log_problems import measured, ordinary, subscribers, thin_states, with_memory

ROWS = ordinary(None, 0.9).rows(0, 6_000, 20)


def warnings_of(result):
    return {warning.code: warning.message for warning in result.warnings}


def fit(rows, gamma=0.9, **options):
    return qbound.fit(qbound.read_log(rows, **options), gamma=gamma)


def binned(seed, follows, effect):
    return fit(measured(seed, follows=follows, effect=effect), state="level", bins={"level": 3})


def remembering(bonus):
    return ROWS.with_columns(pl.col("reward") + bonus.over("episode").fill_null(0.0))


@pytest.mark.parametrize(
    ("rows", "culprit"),
    [
        (with_memory(0), "the previous action"),
        (remembering(0.5 * (pl.col("state").shift() % 2)), "the previous state"),
        (remembering(0.04 * pl.col("time")), "the step"),
        (remembering(0.6 * (pl.col("action").shift() == pl.col("action"))), "the previous action"),
    ],
)
def test_a_hidden_memory_is_named_and_blocks_the_verdict(rows, culprit):
    result = fit(rows)
    assert culprit in warnings_of(result)["not-markov"]
    assert result.improvement.lower > 0
    assert result.verdict == "inconclusive"


def test_a_real_but_tiny_memory_is_let_pass():
    rows = ordinary(None, 0.9).rows(0, 200_000, 20)
    previous = pl.col("action").shift(fill_value=0).over("episode")
    assert fit(rows.with_columns(pl.col("reward") + 0.04 * (previous == 1))).verdict == "improves"


def test_a_fixed_horizon_is_named_until_the_step_is_in_the_state():
    rows = ordinary(None, 0.9).rows(0, 6_000, 4).drop("next_state", "terminated", "truncated")
    assert "exactly 4 steps" in warnings_of(fit(rows, 1, ends="terminal"))["not-markov"]
    assert not fit(rows, ends="truncated").warnings
    timed = fit(
        rows.with_columns(left=3 - pl.col("time")), 1, ends="terminal", state=["state", "left"]
    )
    assert timed.verdict == "improves"


@pytest.mark.parametrize("follows", [0.5, 3])
def test_bins_cannot_fake_a_gain(follows):
    results = [binned(seed, follows, 0) for seed in range(10)]
    assert all(result.verdict != "improves" for result in results)
    assert all(result.improvement.lower <= 0 <= result.improvement.upper for result in results)


def test_a_real_gain_is_still_claimed_through_bins():
    assert all(binned(seed, 0, 0.4).verdict == "improves" for seed in range(10))


def test_a_gain_through_bins_is_not_shifted_by_what_is_left_in_them():
    followed, ignored = binned(0, 1, 3), binned(0, 0, 3)
    assert (followed.verdict, followed.warnings) == ("improves", ())
    assert followed.value.estimate == pytest.approx(ignored.value.estimate, abs=0.5)


@pytest.mark.parametrize("states", [50, 200])
def test_pairs_with_few_long_episodes_raise_no_false_alarm(states):
    trial = subscribers(states, 2_000, 200, assigned=True)
    assert not any("not-markov" in warnings_of(trial.result(seed)) for seed in range(5))


def test_many_thin_states_raise_no_false_alarm():
    case = thin_states()
    results = [case.result(seed, method="vi-lcb") for seed in range(6)]
    assert not any("not-markov" in warnings_of(result) for result in results)
