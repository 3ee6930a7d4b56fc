"""What the default learner learns about its own caution."""

import numpy as np
import polars as pl
import pytest

import qbound


def one_step(means, practice, rows, seed=0):
    rng = np.random.default_rng(seed)
    state = rng.integers(len(means), size=rows)
    action = (rng.random((rows, 1)) > practice.cumsum(axis=1)[state]).sum(axis=1)
    reward = rng.normal(means[state, action])
    return qbound.read_log(pl.DataFrame({"state": state, "action": action, "reward": reward}))


def chosen(log, method="auto", holdout=0):
    table = qbound.fit(log, gamma=0, method=method, holdout=holdout).policy.table()
    return table["state"].to_numpy(), table["action"].to_numpy()


def test_an_expert_is_followed_past_lucky_rare_actions():
    means = np.random.default_rng(0).random((60, 10))
    practice = 0.9 * np.eye(10)[means.argmax(axis=1)] + 0.01
    state, action = chosen(one_step(means, practice, 8_000))
    assert np.mean(action == means.argmax(axis=1)[state]) >= 0.98


def test_states_teach_each_other_which_action_is_good():
    means = np.tile([0, 0, 0, 0.4], (200, 1))
    log = one_step(means, np.full((200, 4), 0.25), 4_000)
    assert np.mean(chosen(log)[1] == 3) > 0.9
    assert np.mean(chosen(log, "vi-lcb")[1] == 3) < 0.6


def kept_by_shrinkage(means):
    log = one_step(means, np.full((300, 4), 0.25), 300 * 4 * 16)
    raw = log.table().group_by("state", "action").agg(pl.mean("reward")).sort("state", "action")
    q = qbound.fit(log, gamma=0, holdout=0).table()["q"]
    spread = [np.std(np.diff(each.to_numpy().reshape(300, 4))) for each in (q, raw["reward"])]
    return spread[0] / spread[1]


def test_shrinks_by_the_true_signal_to_noise_ratio():
    means = np.random.default_rng(1).normal(0, 0.25, (300, 4))
    assert kept_by_shrinkage(means) == pytest.approx(0.25**2 / (0.25**2 + 1 / 16), abs=0.08)


def test_a_pairs_own_rows_keep_a_say_where_no_signal_shows():
    assert 0.08 < kept_by_shrinkage(np.zeros((300, 4))) < 0.15


def test_does_not_stake_the_proof_on_a_pair_with_few_rows():
    means = np.array([[0, 0.5, 0.5], [0, 0, 0.9]])
    log = one_step(means, np.array([[0.4, 0.3, 0.3], [0.499, 0.499, 0.002]]), 8_000, seed=3)
    assert (1, 2) not in zip(*chosen(log, holdout=0.5), strict=True)
    assert qbound.fit(log, gamma=0).verdict == "improves"


def test_a_trend_over_states_does_not_overrule_a_state_that_differs():
    means = np.tile([0.0, 1.5], (8, 1))
    means[0] = 1.5, 0
    logs = [one_step(means, np.full((8, 2), 0.5), 100, seed) for seed in range(10)]
    assert np.mean([chosen(log)[1][0] == 0 for log in logs]) >= 0.8


def test_the_best_constant_action_is_one_that_is_logged_widely():
    means, practice = np.tile([0, 0.5, 0], (4, 1)), np.tile([0.5, 0.5, 0], (4, 1))
    means[0, 0], practice[3] = 1, [0.4, 0.4, 0.2]
    result = qbound.fit(one_step(means, practice, 8_000), gamma=0)
    assert result.constant_action == 1
    assert result.over_constant.lower < 0.5 / 4 < result.over_constant.upper
    assert result.over_constant.lower > 0
