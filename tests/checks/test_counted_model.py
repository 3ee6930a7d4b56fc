"""`estimate` gives no interval that the log itself contradicts."""

import math

import polars as pl
import pytest

import qbound
from tests.checks.logs import assigned, codes, grouped, mailed, repairs, seasons, with_chances

SHOWN = ("kind", "action", "reward")
ONGOING = {"ends": "truncated"}


def estimated(rows, gamma=0, **roles):
    return qbound.estimate(qbound.read_log(rows, **{"state": "kind"} | roles), gamma=gamma)


def trend():
    return seasons(0, lambda month: (month - 5.5) / 5)


def lots():
    return with_chances(0, 0.1, 0.7).with_columns(kind=0)


@pytest.mark.parametrize(
    ("rows", "options", "code"),
    [
        (trend, {}, "confounded-counts"),
        (lambda: grouped(0, 1), {"episode": "group"}, "confounded-counts"),
        (lots, {"propensity": "own"}, "confounded-counts"),
        (lots, {"propensity": "first"}, "false-propensity"),
        (trend, {"gamma": 0.5, **ONGOING}, "time-confounds"),
        (lambda: assigned(0), {}, "unnamed-id"),
        (lambda: repairs(0, [10, 100]), {"gamma": 0.9, **ONGOING}, "uneven-steps"),
    ],
)
def test_what_counting_would_misread_is_refused(rows, options, code):
    with pytest.raises(qbound.InputError, match=f"--accept {code} "):
        estimated(rows(), **options)


@pytest.mark.parametrize("gamma", [0, 0.8])
def test_episodes_that_differ_open_the_intervals_unless_that_is_accepted(gamma, tmp_path):
    rows, roles = grouped(0, 0).select(*SHOWN, "group"), {"episode": "group", **ONGOING}
    found, judged = (estimated(rows, gamma, accept=each, **roles) for each in ([], ["not-markov"]))
    assert codes(found) == codes(judged) == {"not-markov"}
    assert found.q.tolist() == judged.q.tolist()
    assert math.isfinite(judged.value.lower)
    found.save(tmp_path / "found")
    assert qbound.load(tmp_path / "found").value.lower == -math.inf
    assert not found.values()["settled"].any()
    assert "not enough" in str(found)


def test_a_later_state_opens_them():
    found = estimated(mailed(0, 0.3), state="visited", randomized=True)
    assert codes(found) == {"leaky-feature"}
    assert found.value.upper == math.inf


@pytest.mark.parametrize("gamma", [0, 0.8])
def test_a_sound_log_is_left_alone(gamma):
    rows = grouped(0, 1, level=0).with_columns(pl.col("x").round(1))
    found = estimated(rows, gamma, episode="group", time="turn", **ONGOING)
    assert not found.warnings
    assert found.value.lower < 0 < found.value.upper < 1


@pytest.mark.parametrize("roles", [{}, {"propensity": "p"}])
def test_rewards_without_noise_are_left_alone(roles):
    rows = grouped(0, 0).with_columns(reward=0.1 * pl.col("kind") + 0.7 * pl.col("action"), p=0.5)
    assert not estimated(rows.select(*SHOWN, "group", "p"), episode="group", **roles).warnings
