"""A gain that has faded or turned, and the gain by period."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.checks.drift import faded
from qbound.core.column import Column
from qbound.evaluation.over_time import SLICES, Timeline
from qbound.scores.interval import Scores
from studies.watching import EFFECTS, dated, dated_rows

YEAR = (np.arange(SLICES) + 0.5) / SLICES


def timeline(scores):
    """From the mean score of each group in each slice."""
    influence = (scores - scores.mean()) / scores.size
    gain = Scores(scores.mean(), influence.sum(axis=1))
    return Timeline(
        gain, Column("week", "date", "number"), YEAR, YEAR, *[1 + 0 * scores] * 2, influence
    )


def alarms(draw, side=1, runs=200):
    rng = np.random.default_rng(0)
    return np.mean([bool(faded(timeline(draw(rng)), side, 0.95)) for _ in range(runs)])


STEADY = {
    "normal": lambda rng: rng.normal(0.05, 1, (60, SLICES)),
    "rare rewards": lambda rng: 1.0 * (rng.random((60, SLICES)) < 0.01),
    "few clusters that span the year": lambda rng: rng.normal(
        rng.normal(0.1, 1, (8, 1)), 1, (8, SLICES)
    ),
    "clusters with trends": lambda rng: rng.normal(rng.normal(0, 3, (30, 1)) * (YEAR - 0.5), 1),
}


@pytest.mark.parametrize("shape", STEADY)
def test_a_steady_gain_seldom_raises_an_alarm(shape):
    assert alarms(STEADY[shape], runs=500) <= 0.05


@pytest.mark.parametrize("name", ["Turns for the last month", "Fades evenly to nothing"])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_gain_or_loss_that_is_gone_is_found(name, side):
    assert alarms(lambda rng: side * rng.normal(EFFECTS[name](YEAR), 1, (60, SLICES)), side) >= 0.95


def test_a_fall_does_not_count_if_the_latest_rows_still_show_a_gain():
    assert alarms(lambda rng: rng.normal(2 - YEAR, 1, (60, SLICES))) == 0


def test_a_stretch_has_the_mean_and_the_cluster_robust_variance_of_its_own_rows():
    scores = np.random.default_rng(0).normal(YEAR, 1, (30, SLICES))
    late, by_group = timeline(scores).during(YEAR > 0.75), scores[:, YEAR > 0.75].mean(axis=1)
    assert late.estimate == pytest.approx(by_group.mean())
    assert late.influence == pytest.approx((by_group - by_group.mean()) / 30)


@pytest.mark.parametrize("panel", [False, True])
def test_a_reversal_blocks_the_verdict_and_shows_by_period(panel):
    result = dated(0, EFFECTS["Turns for the last quarter"], panel)
    assert result.improvement.lower > 0
    assert result.verdict == "inconclusive"
    assert "drift" in [warning.code for warning in result.warnings]
    periods = pl.DataFrame(result.over_time.periods)
    assert periods["gain"][-1] < 0 < periods["gain"][0]
    assert (periods["start"][1:] > periods["end"][:-1]).all()
    weighted = np.average(periods["gain"], weights=periods["rows"])
    assert weighted == pytest.approx(result.improvement.estimate)


@pytest.mark.parametrize("day", [pl.col("day"), pl.date(2025, 1, 1), pl.col("day").dt.quarter()])
def test_a_steady_gain_stands_however_few_the_dates(day):
    rows = dated_rows(0, EFFECTS["Steady"], 3_000).with_columns(day=day)
    log = qbound.read_log(rows, date="day", randomized=True)
    result = qbound.evaluate(qbound.always(1), log, gamma=0)
    assert result.verdict == "improves"
    assert pl.DataFrame(result.over_time.periods)["rows"].sum() == result.to_dict()["tested_rows"]


def test_a_gain_stands_while_practice_takes_up_the_action():
    scores = np.random.default_rng(0).normal(0, 2, (100, SLICES))
    fallen = timeline(scores - scores.mean(axis=0) + 0.6 * (1.1 - YEAR))
    assert faded(fallen, 1, 0.95)[0] == "At the end of its trend"
    assert not faded(replace(fallen, departures=fallen.rows * (1.1 - YEAR) / 2), 1, 0.95)


@pytest.mark.parametrize(("before", "after"), [(1, 0), (-1, 0), (0.5, 0.5)])
def test_an_effect_that_has_faded_is_doubted(before, after):
    rng = np.random.default_rng(0)
    day, action = rng.integers(365, size=2_000), rng.integers(2, size=2_000)
    reward = rng.normal(action * np.where(day < 250, before, after))
    rows = pl.DataFrame({"day": np.datetime64("2024-01-01") + day, "action": action})
    log = qbound.read_log(rows.with_columns(reward=reward), date="day", randomized=True)
    assert [each.code for each in qbound.effects(log).warnings] == ["drift"] * (after == 0)
