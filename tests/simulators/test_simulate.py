"""Logs from models and from users' functions."""

import enum

import numpy as np
import polars as pl
import pytest

import qbound
from qbound import InputError, Simulator, problems
from tests.qstar.samples import queue, queue_mdp


@pytest.mark.parametrize("model", [queue_mdp(), queue()])
def test_one_trajectory_follows_the_policy_and_the_model(model):
    policy = np.tile([0.25, 0.75], (3, 1))
    table = qbound.simulate(model, policy, rows=20_000).table()
    assert table["episode"].n_unique() == 1
    assert table["next_state"][:-1].to_list() == table["state"][1:].to_list()
    assert (table["action"] == "fast").mean() == pytest.approx(0.75, abs=0.01)
    after = table.filter(state=1, action="fast")["next_state"]
    np.testing.assert_allclose(np.bincount(after) / len(after), [0.4, 0.5, 0.1], atol=0.02)


def test_episodes_end_or_are_cut():
    grid = problems.gridworld(3, gamma=1)
    table = qbound.simulate(grid, qbound.solve(grid).policy, rows=20_000).table()
    returns = table.group_by("episode").agg(pl.sum("reward"))["reward"]
    assert returns.mean() == pytest.approx(qbound.solve(grid).value, abs=0.08)
    cut = qbound.simulate(grid, rows=1_001, horizon=3).table()
    assert cut["truncated"].sum() == cut["episode"].n_unique() == 334
    assert (cut.filter(time=0)["state"] == 0).all()


def test_reward_noise_and_seeds():
    mdp = qbound.MDP.from_arrays([[[1]]], [[2]], gamma=0.5, reward_variance=9)
    first, again, other = (qbound.simulate(mdp, rows=9_000, seed=s).table() for s in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert (first["reward"].mean(), first["reward"].std()) == pytest.approx((2, 3), abs=0.1)


def test_a_simulated_log_is_fitted_with_no_flags(tmp_path):
    machine = problems.machine_replacement()
    qbound.simulate(machine, rows=40_000, horizon=40).table().write_csv(tmp_path / "log.csv")
    result = qbound.fit(qbound.read_log(tmp_path / "log.csv"), gamma=0.95)
    assert result.verdict == "improves"


def test_abstention_is_not_guessed():
    with pytest.raises(InputError, match="fallback"):
        qbound.simulate(queue(), {0: "slow"}, rows=100)


class Move(enum.Enum):
    STAY = 0
    QUIT = 1


def test_tuples_enums_and_action_sets_reach_the_function_as_they_were_given():
    def step(state, action, rng):
        assert action is Move.STAY or state == (0, 1)
        return ("off the map", 5, True) if action is Move.QUIT else ((0, 1), 1, False)

    actions = {(0, 0): [Move.STAY], (0, 1): Move}
    simulator = Simulator(step, states=[(0, 0), (0, 1)], actions=actions, gamma=0.5)
    table = qbound.estimate(simulator, steps=5).table()
    assert table["state"].to_list() == ["(0, 0)", "(0, 1)", "(0, 1)"]
    np.testing.assert_allclose(table["q"], [3.5, 3.5, 5])
    log = qbound.simulate(simulator, {(0, 1): Move.QUIT}, rows=50).table()
    assert set(log.filter(state="(0, 1)")["action"]) == {"QUIT"}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((7, 0.0, False), "next state is unknown"),
        ((0, np.nan, False), "finite"),
        ((0, "much", False), "a number"),
        ((0, 1.0), r"Return \(next_state, reward, terminated\)"),
        ((0, False, 1.5), "True or False last"),
        ((0, False, 1.0), "True or False last"),
        ((0, 1.0, "no"), "True or False last"),
        (None, "Return"),
    ],
)
def test_a_bad_answer_names_the_pair(answer, message):
    with pytest.raises(InputError, match=f"state '0', action 'slow'.*{message}"):
        qbound.estimate(queue(lambda *_: answer), steps=3)


def test_a_state_needs_an_action():
    with pytest.raises(InputError, match="'1' has no action"):
        Simulator(print, states=2, actions=lambda state: range(1 - state), gamma=0.9)
