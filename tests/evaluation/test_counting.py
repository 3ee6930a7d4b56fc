"""Splitting and counting, against Polars and against their stated rules."""

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.evaluation.estimand import observed_range
from qbound.io.sort import chunks
from qbound.learners.forecast import expected_test_counts
from qbound.nuisance.counting import count
from qbound.splits import at_random
from qbound.splits.at_random import AtRandom
from qbound.states.tabular import Tabular
from studies.log_problems import ordinary

ROWS = ordinary(None, 0.9, 0.1).rows(0, 2_000, 8)


def coded(frame, **options):
    return qbound.read_log(frame, **options).source.rows()


def held_out(frame, seed=0, holdout=0.5):
    """The held-out episodes, where each row's reward is its episode's number."""
    rows = coded(frame)
    split = AtRandom(holdout, seed).split(rows)
    return {int(r) for c in rows.chunks() for r in c.reward[~split.training(c)]}


@pytest.mark.parametrize("kernel_rows", [1 << 20, 1])
@pytest.mark.parametrize("chunk_rows", [1 << 20, 37])
def test_counts_match_a_group_by(monkeypatch, chunk_rows, kernel_rows):
    monkeypatch.setattr("qbound.nuisance.counting.KERNEL_ROWS", kernel_rows)
    monkeypatch.setattr("qbound.nuisance.counting.FIRST_BITS", 2)  # so that the table must grow
    monkeypatch.setattr(chunks, "CHUNK_ROWS", chunk_rows)
    frame = ROWS.with_columns(pl.col("reward") + 1e6)
    rows = coded(frame)
    counts, nothing, _ = count(rows, Tabular.of(rows), AtRandom(0, 0).split(rows), 0.9)
    after = pl.when("terminated").then(-1).otherwise("next_state").alias("after")
    reward = pl.col("reward")
    figures = pl.len(), reward.mean(), reward.var(0).alias("v"), reward.min().alias("lowest")
    expected = (
        frame.group_by("state", "action", after).agg(figures).sort("state", "action", "after")
    )
    found = [counts.successor, counts.rows, counts.reward, counts.reward_variance]
    assert pytest.approx(expected[:, 2:].to_numpy()) == np.array([*found, counts.reward_ends[0]]).T
    assert counts.firsts.tolist() == np.bincount(frame.filter(time=0)["state"]).tolist()
    assert not len(nothing.rows)


def test_the_folds_add_up_to_the_held_out_rows():
    rows = coded(ROWS)
    _, held, folds = count(rows, Tabular.of(rows), AtRandom(0.5, 0).split(rows), 0.9)
    assert np.ptp([fold.firsts.sum() for fold in folds]) <= 1
    for total in (lambda c: c.firsts, lambda c: c.visits, lambda c: c.total(c.reward)):
        assert sum(map(total, folds)) == pytest.approx(total(held))


def test_how_long_held_out_episodes_last_is_kept_from_the_learner():
    def known_of_the_test(lengths):
        episode = np.repeat(np.arange(12), lengths)
        rows = coded(
            pl.DataFrame({"episode": episode, "state": 0, "action": episode % 2, "reward": 0})
        )
        training, _, folds = count(rows, Tabular.of(rows), AtRandom(0.5, 0).split(rows), 0.9)
        return expected_test_counts(training, folds)

    lengths = np.full(12, 5)
    swapped = lengths + 4 * (np.arange(12) == 6) - 4 * (np.arange(12) == 7)  # both are held out
    assert known_of_the_test(swapped) == pytest.approx(known_of_the_test(lengths))


def test_a_lost_row_keeps_its_reward_and_goes_where_the_others_went():
    steps = [(1, "a", 1, False), (1, "b", 0, True), (2, "a", 3, True), (3, "a", 8, False)]
    frame = pl.DataFrame(steps, ["episode", "state", "reward", "terminated"], orient="row")
    rows = coded(frame.with_columns(action=0))
    model = count(rows, Tabular.of(rows), AtRandom(0, 0).split(rows), 1)[0].model
    assert model.mean_reward[0] == pytest.approx(4)
    assert model.transitions.toarray()[0] == pytest.approx([0, 2 / 3])


def test_the_split_depends_only_on_the_seed_and_the_labels_text():
    frame = ROWS.filter(pl.col("episode") < 12).with_columns(reward="episode")
    as_text = frame.with_columns(pl.col("episode").cast(pl.String)).reverse()
    assert held_out(frame) == held_out(as_text) == {0, 6, 7, 8, 10, 11}  # for good
    assert held_out(frame, seed=1) != held_out(frame)
    assert len(held_out(frame, holdout=0.25)) == 3


def test_a_cluster_stays_on_one_side():
    frame = ROWS.with_columns(reward="episode", cluster=pl.col("episode") % 10)
    held = held_out(frame)
    clusters = {episode % 10 for episode in held}
    assert len(clusters) == 5
    assert held == {episode for episode in frame["episode"] if episode % 10 in clusters}


def test_many_episodes_share_groups_and_give_the_same_width(monkeypatch):
    logs = [qbound.read_log(ordinary(None, 0.9, 0.1).rows(seed, 2_000, 8)) for seed in range(6)]
    apart = [qbound.evaluate({0: 0}, log, gamma=0.9).value for log in logs]
    monkeypatch.setattr(at_random, "GROUPS", 128)
    shared = [qbound.evaluate({0: 0}, log, gamma=0.9).value for log in logs]
    assert [each.estimate for each in shared] == pytest.approx([each.estimate for each in apart])
    widths = [sum(each.upper - each.lower for each in found) for found in (shared, apart)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)
    assert qbound.fit(logs[0], gamma=0.9).to_dict()["tested_rows"] == pytest.approx(1_000, rel=0.2)


@pytest.mark.parametrize("chunk_rows", [1 << 20, 2])
def test_returns_run_from_any_row_to_a_termination(monkeypatch, chunk_rows):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", chunk_rows)
    columns = {"episode": [1] * 5 + [2], "reward": [-4, 1, 2, 3, -1, 90], "state": 0, "action": 0}
    rows = coded(pl.DataFrame(columns).with_columns(terminated=pl.col("reward") == -1))
    assert observed_range(rows) == (-1, 5)
