"""Every way to make a model gives the same one, or an error that names the pair."""

import sys

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import qbound
from qbound import MDP, InputError, problems
from qbound.cli.model_names import read_model
from tests.qstar.samples import random_arrays

TABLE = {
    "state": ["ok", "ok", "ok", "worn", "worn"],
    "action": ["run", "run", "sell", "run", "run"],
    "next_state": ["ok", "worn", None, "worn", "worn"],
    "probability": [0.5, 0.5, 1.0, 0.5, 0.5],
    "reward": [2.0, 2.0, 1.0, 0.0, 1.0],
    "terminated": [False, False, True, False, False],
}
TABLE_Q = [3.0, 1.0, 1.0]  # at gamma 1/2


def q_of(mdp):
    return qbound.solve(mdp).q


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, sp.coo_array, lambda a: sp.csr_matrix(a.reshape(-1, 6))]
)
def test_dense_and_sparse_arrays_agree(form):
    transitions, rewards = random_arrays(6, 3)
    expected = q_of(MDP.from_arrays(transitions, (transitions * rewards).sum(2), gamma=0.9))
    mdp = MDP.from_arrays(form(transitions), form(rewards), gamma=0.9)
    np.testing.assert_allclose(q_of(mdp), expected, rtol=1e-10)


def test_a_model_does_not_follow_later_changes_to_its_arrays():
    transitions, rewards = sp.csr_array(np.full((2, 2), 0.5)), np.ones((2, 1))
    mdp = MDP.from_arrays(transitions, rewards, gamma=0.5)
    transitions.data[:], rewards[:] = 0, 0
    np.testing.assert_allclose(q_of(mdp), 2)


def test_labels_action_sets_and_start():
    mdp = MDP.from_arrays(
        [[[0, 1], [1, 0]], [[0, 0], [0, 1]]],
        [[0, 1], [-np.inf, 4]],
        gamma=0.5,
        states=["007", "7"],
        actions=["go", "stay"],
        start={"007": 3, "7": 1},
    )
    solution = qbound.solve(mdp)
    assert solution.table().drop("q").rows() == [("007", "go"), ("007", "stay"), ("7", "stay")]
    np.testing.assert_allclose(solution.q, [4, 3, 8])
    assert solution.value == pytest.approx(5)


@pytest.mark.parametrize("terminal", [[1], 1, [False, True], np.array([1])])
@pytest.mark.parametrize("own_row", [[0, 0], [1, 0]])
def test_a_terminal_state_pays_nothing_whatever_its_rows_say(terminal, own_row):
    mdp = MDP.from_arrays([[[0.5, 0.5]], [own_row]], [[1], [9]], gamma=1, terminal=terminal)
    np.testing.assert_allclose(q_of(mdp), [2, 0])
    assert qbound.solve(mdp).value == pytest.approx(2)


@pytest.mark.parametrize(
    ("row", "reward", "message"),
    [
        ([1.5, -0.5], 0, r"state '1', action '0'.*probability of -0.5"),
        ([np.nan, 1], 0, r"state '1', action '0'.*probability of nan"),
        ([0.5, 0.4], 0, r"state '1', action '0' sum to 0.9"),
        ([0, 0], 0, r"state '1', action '0' sum to 0.*terminal"),
        ([1, 0], np.nan, r"state '1', action '0'.*reward of nan"),
        ([1, 0], np.inf, r"state '1', action '0'.*reward of inf"),
        ([1, 0], -np.inf, r"state '1' has no action, though state '0', action '0' leads"),
    ],
)
def test_faults_name_the_pair(row, reward, message):
    with pytest.raises(InputError, match=message):
        MDP.from_arrays([[[0, 1]], [row]], [[0], [reward]], gamma=0.9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.ones((2, 3, 3)) / 3}, "shape"),
        ({"transitions": "text"}, "numbers"),
        ({"rewards": np.ones((2, 3))}, r"give \[3, 2\]"),
        ({"gamma": 1.1}, "gamma"),
        ({"start": [0.5, 0.5]}, "3 probabilities"),
        ({"start": {9: 1}}, "not a state"),
        ({"start": {0: -1, 1: 2}}, "not negative"),
        ({"terminal": [3]}, "not a state"),
        ({"states": ["a", "b", "a"]}, "twice"),
        ({"actions": ["a"]}, "needs 2"),
        ({"reward_variance": -1}, "variance"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"transitions": np.ones((3, 2, 3)) / 3, "rewards": np.ones((3, 2)), "gamma": 0.9}
    with pytest.raises(InputError, match=message):
        MDP.from_arrays(**arguments | change)


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame, pl.LazyFrame])
def test_table(frame):
    spelled = {name.replace("_", " ").title(): cells[::-1] for name, cells in TABLE.items()}
    mdp = MDP.from_table(frame(spelled), gamma=0.5)
    np.testing.assert_allclose(q_of(mdp), TABLE_Q)
    assert qbound.hardness(mdp).table()["noise_variance"][2] == pytest.approx(0.25)


def test_pandas_integers_with_gaps_stay_the_same_states():
    table = TABLE | {"state": [1, 1, 1, 2, 2], "next_state": [1, 2, None, 2, 2]}
    solution = qbound.solve(MDP.from_table(pd.DataFrame(table), gamma=0.5))
    assert solution.values()["state"].to_list() == [1, 2]


def test_a_table_state_with_no_rows_must_be_terminal():
    table = pl.DataFrame(TABLE).drop("terminated").fill_null("sold")
    with pytest.raises(InputError, match=r"'sold' has no action.*'ok', action 'sell'"):
        MDP.from_table(table, gamma=0.5)
    np.testing.assert_allclose(q_of(MDP.from_table(table, gamma=0.5, terminal="sold")), TABLE_Q)


def test_gymnasium_has_the_known_values():
    lake = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), gamma=1)
    assert qbound.solve(lake).value == pytest.approx(14 / 17)
    assert qbound.solve(read_model("CliffWalking-v1", gamma=1)).value == pytest.approx(-13)
    with pytest.raises(InputError, match="no transition table"):
        read_model("CartPole-v1", gamma=0.9)


@pytest.mark.parametrize("name", problems.__all__)
def test_built_in_problems_by_name(name):
    mdp = read_model(name.replace("_", "-").upper(), gamma=0.7)
    np.testing.assert_array_equal(q_of(mdp), q_of(getattr(problems, name)(gamma=0.7)))


def test_a_table_file_as_a_spreadsheet_saves_it(tmp_path):
    text = pl.DataFrame(TABLE).write_csv(separator=";", decimal_comma=True)
    path = tmp_path / "model.csv"
    path.write_text("My model\n\n" + text.replace("next_state", "Next State"), "utf-8-sig")
    np.testing.assert_allclose(q_of(read_model(str(path), gamma=0.5)), TABLE_Q)
    path.write_text(text.replace("sell;;1", "sell;;x"))
    with pytest.raises(InputError, match=r"model.csv, row 4.*state 'ok', action 'sell'"):
        read_model(str(path), gamma=0.5)


def test_an_object_in_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    (tmp_path / "own_shop.py").write_text(
        "import qbound\n"
        "def step(state, action, rng): return 0, 1.0, False\n"
        "shop = qbound.Simulator(step, states=1, actions=1, gamma=0.9)\n"
        "def make(): return shop\n"
    )
    for name in ("own_shop:shop", "own_shop:make", "own_shop.py:shop"):
        assert qbound.estimate(read_model(name, gamma=0.5), steps=9).q == pytest.approx([2])
    assert read_model("own_shop:shop").gamma == 0.9
    for name, message in [
        ("own_shop:step", "is a function"),
        ("own_shop:absent", "AttributeError"),
        ("absent:shop", "ModuleNotFoundError"),
        ("gridwurld", "built-in problem"),
        ("absent.csv", "no file"),
    ]:
        with pytest.raises(InputError, match=message):
            read_model(name)


@pytest.mark.parametrize("spelling", [("no", "yes"), ("FALSE", "TRUE"), (0, 2), (None, 1.0)])
@pytest.mark.parametrize("in_file", [False, True])
def test_frames_and_files_take_the_same_spellings_of_terminated(tmp_path, spelling, in_file):
    table = pl.DataFrame(TABLE | {"terminated": [spelling[ends] for ends in TABLE["terminated"]]})
    table.write_csv(path := tmp_path / "model.csv")
    mdp = read_model(str(path), gamma=0.5) if in_file else MDP.from_table(table, gamma=0.5)
    np.testing.assert_allclose(q_of(mdp), TABLE_Q)
