"""Gymnasium environments, through reset and step alone."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from qbound import InputError, estimate, fit, simulate

gymnasium = pytest.importorskip("gymnasium")


class Corridor:
    """No table and no observation space. Its actions are -1 and 0, and it reuses its array."""

    action_space = SimpleNamespace(n=2, start=-1)

    def __init__(self, kind=int):
        self.place = np.zeros(2, kind)

    def reset(self, seed=None):
        self.place[:] = 0
        return self.place, {}

    def step(self, action):
        self.place[action] += 1
        return self.place, float(action), self.place.sum() == 2, False, {}


def test_a_discrete_observation_is_one_label():
    env = gymnasium.make("Blackjack-v1")
    log = simulate(env, rows=20_000, seed=1)
    assert simulate(env, rows=500, seed=1).table().equals(simulate(env, rows=500, seed=1).table())
    assert log.table()["propensity"].unique().to_list() == [0.5]
    result = estimate(log, gamma=1)
    assert (result.policy((20, 10, 0)), result.policy((11, 10, 0))) == (0, 1)
    assert result.value.lower < -0.043 < result.value.upper
    played = simulate(env, result, fallback=lambda hand: int(hand[0] < 17), rows=2_000).table()
    assert played.filter(state="(20, 10, 0)")["action"].unique().to_list() == [0]


def test_a_continuous_observation_becomes_features():
    def leaning(observation):
        return {int(observation[3] > 0): 0.8, int(observation[3] <= 0): 0.2}

    log = simulate(gymnasium.make("CartPole-v1"), leaning, rows=1_000, horizon=30)
    rows = log.table()
    assert log.source.settings["features"] == ["x0", "x1", "x2", "x3"]
    followed = (pl.col("x3") > 0) == (pl.col("action") == 1)
    expected = rows.select(pl.when(followed).then(0.8).otherwise(0.2)).to_series()
    np.testing.assert_allclose(rows["propensity"], expected)
    assert rows["time"].max() == 29
    with pytest.raises(InputError, match="has features"):
        estimate(log, gamma=0.9)


def test_an_array_that_the_environment_reuses():
    labels = simulate(Corridor(), lambda _: -1, rows=4).table().sort("episode", "time")
    assert labels["state"].to_list() == ["(0, 0)", "(0, 1)"] * 2
    assert labels["next_state"].to_list() == ["(0, 1)", None] * 2
    features = simulate(Corridor(float), lambda _: 0, rows=4).table().sort("episode", "time")
    assert features["x0"].to_list() == [0, 1] * 2


class Parts(Corridor):
    """Its observation is a dict, whose keys change their order. The action 0 is good at goal 1."""

    def reset(self, seed=None):
        self.rng = np.random.default_rng(seed) if seed else self.rng
        self.goal = self.place.dtype.type(self.rng.integers(2))
        parts = [("goal", self.goal), ("agent", self.place)]
        return dict(parts if self.rng.random() < 0.5 else parts[::-1]), {}

    def step(self, action):
        return {}, float(action + 1 == self.goal), True, False, {}


@pytest.mark.parametrize(("kind", "learn"), [(int, estimate), (float, fit)])
def test_a_policy_takes_a_dict_as_the_environment_gives_it(kind, learn):
    policy = learn(simulate(Parts(kind), rows=400), gamma=0).policy
    here = np.zeros(2, kind)
    assert [policy({"goal": kind(goal), "agent": here}) for goal in (0, 1)] == [-1, 0]
    assert [policy((here, kind(goal))) for goal in (0, 1)] == [-1, 0]


def test_a_time_limit_truncates_and_an_array_is_a_policy():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=5)
    rows = simulate(env, np.tile([1, 0, 0, 0], (16, 1)), rows=20).table()
    assert (rows["truncated"].sum(), rows["terminated"].sum(), rows["action"].max()) == (4, 0, 0)


@pytest.mark.parametrize(
    ("env", "policy", "message"),
    [
        (gymnasium.make("Pendulum-v1"), None, "Discrete actions"),
        (Corridor(), lambda _: 5, "not offered"),
        (Corridor(), {(0, 0): 0}, r"no action: '\(1, 0\)'"),
        (
            type("Old", (Corridor,), {"step": lambda *_: (0, 0, False, {})})(),
            None,
            "truncated, info",
        ),
        (type("Nan", (Corridor,), {"step": lambda *_: (0, np.nan, 0, 0, {})})(), None, "finite"),
    ],
)
def test_refusals(env, policy, message):
    with pytest.raises(InputError, match=message):
        simulate(env, policy, rows=10)
