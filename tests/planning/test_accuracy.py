"""Each state's value is right whatever the size of another's, and long chains take few solves."""

import numpy as np
import pytest
import scipy.sparse as sp

import qbound
from qbound import MDP, problems
from qbound.planning import optimal
from tests.planning.chains import corridor, random_walk, stopping_chain


def with_a_pit(mdp, penalty):
    """The model with a last state that pays `penalty` for ever, and an action that enters it."""
    size, actions = len(mdp.start), len(mdp.pairs.actions)
    rows = sp.hstack([mdp.transitions, sp.csr_array((len(mdp.pairs), 1))]).tocsr()
    into = sp.csr_array((np.ones(size + 1), ([*range(size + 1)], [size] * (size + 1))))
    matrices = [sp.vstack([rows[a::actions], into[:1]]) for a in range(actions)]
    rewards = np.pad(mdp.mean_reward.reshape(size, actions), (0, 1), constant_values=penalty)
    return MDP.from_arrays([*matrices, into], rewards, gamma=mdp.gamma, layout="ASS")


@pytest.mark.parametrize("penalty", [-1e9, -1e15, -1e90])
@pytest.mark.parametrize(
    "make",
    [
        lambda: problems.random_mdp(8, 3, gamma=0.95),
        lambda: problems.random_mdp(600, 3, successors=6, gamma=0.99),
        lambda: problems.river_swim(500, gamma=0.999),
    ],
)
def test_a_huge_penalty_changes_no_other_state(make, penalty):
    plain, pitted = make(), with_a_pit(make(), penalty)
    expected, found = qbound.solve(plain), qbound.solve(pitted)
    np.testing.assert_allclose(found.values()["value"][:-1], expected.values()["value"], rtol=1e-9)
    assert found.values()["action"][:-1].to_list() == expected.policy.pairs.action.tolist()
    again = qbound.solve(pitted, policy=found.policy)
    np.testing.assert_allclose(again.q, found.q, rtol=1e-9)


def test_a_huge_penalty_hides_no_gap():
    table = [[[1, 0], [1, 0], [0, 1]], [[0, 1]] * 3]
    mdp = MDP.from_arrays(table, [[1, 0.75, 2], [-1e15, -np.inf, -np.inf]], gamma=0.9)
    assert qbound.hardness(mdp).gap == pytest.approx(0.25)


def test_a_huge_cost_at_gamma_one_changes_no_other_choice():
    transitions = np.zeros((4, 2, 4))
    transitions[0, 0, 3] = transitions[0, 1, 1] = transitions[1:, :, 3] = 1
    rewards = [[1, 0], [1.5, 1.5], [-1e15, -1e15], [0, 0]]
    best = qbound.solve(MDP.from_arrays(transitions, rewards, gamma=1, terminal=3, start=0))
    assert best.value == 1.5


def test_values_far_below_the_largest_keep_their_digits():
    states = np.arange(600)
    ways = [np.eye(600)[(states + move).clip(0, 599)] for move in (-1, 1)]
    mdp = MDP.from_arrays(ways, 1.0 * (states == 599), gamma=0.8, layout="ASS")
    values = qbound.solve(mdp).values()
    np.testing.assert_allclose(values["value"], 5 * 0.8 ** (599 - states), rtol=1e-10)
    assert (values["action"] == 1).all()


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda n: stopping_chain(n), lambda n, s: 9 * n + s),
        (lambda n: stopping_chain(n, prize=n / 2), lambda n, s: np.maximum(s - n / 2, 0)),
        (lambda n: corridor(n, slip=0), lambda n, s: 9 * n + s),
        (random_walk, lambda n, s: -(s + 1) * (n - s)),
        (
            lambda n: stopping_chain(n, {-1: 0.5, 1: 0.5}, prize=1_000**2),
            lambda n, s: np.maximum(s - n + 1_000, 0) ** 2,
        ),
    ],
)
def test_long_chains_take_few_improvements(monkeypatch, make, expected):
    monkeypatch.setattr(optimal, "MOST_IMPROVEMENTS", 30)
    values = qbound.solve(make(3_000)).values()["value"]
    np.testing.assert_allclose(values, expected(3_000, np.arange(3_000)), rtol=1e-8, atol=1e-6)


def test_a_chain_in_any_order_of_states(monkeypatch):
    monkeypatch.setattr(optimal, "MOST_IMPROVEMENTS", 10)
    order = np.random.default_rng(0).permutation(3_000)
    rows = [(order[s], "stop", None, 1.0, 0.0, True) for s in range(3_000)]
    for s in range(2_999):
        rows += [(order[s], "go", order[s + move], 0.5, -1.0, False) for move in (0, 1)]
    rows.append((order[-1], "go", None, 1.0, 1e4, True))
    names = "state", "action", "next_state", "probability", "reward", "terminated"
    mdp = MDP.from_table([dict(zip(names, row, strict=True)) for row in rows], gamma=1)
    values = qbound.solve(mdp).values()["value"].to_numpy()[order]
    np.testing.assert_allclose(values, 1e4 - 2 * np.arange(3_000)[::-1])
