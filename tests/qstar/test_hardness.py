"""Hardness, against the papers' definitions computed densely."""

import math

import numpy as np
import pytest

import qbound
from qbound import MDP, problems
from qbound.planning.bellman import noise_variance
from qbound.planning.optimal import optimise
from qbound.qstar import propagation
from tests.qstar.samples import ragged, random_arrays


def test_equation_9():
    transitions, rewards = random_arrays(8, 3)
    mdp = MDP.from_arrays(transitions, rewards, gamma=0.9)
    q = qbound.solve(mdp).q.reshape(8, 3)
    targets = rewards + 0.9 * q.max(1)
    noise = ((transitions * targets**2).sum(2) - q**2).ravel()
    greedy = np.eye(24)[np.arange(8) * 3 + q.argmax(1)]
    spread = np.linalg.inv(np.eye(24) - 0.9 * transitions.reshape(24, 8) @ greedy)
    hardness = qbound.hardness(mdp)
    np.testing.assert_allclose(hardness.table()["noise_variance"], noise)
    np.testing.assert_allclose(hardness.table()["q_variance"], spread**2 @ noise)
    assert hardness.gap == pytest.approx(np.diff(np.sort(q))[:, -1].min())
    assert hardness.steps(0.1) == math.ceil(1.959964**2 * (spread**2 @ noise).max() / 0.01)

    best = optimise(mdp)
    lead = spread - np.repeat(greedy, 3, axis=0) @ spread
    advantage = propagation.propagate(mdp, best.chosen, noise).advantage
    np.testing.assert_allclose(advantage, lead**2 @ noise, atol=1e-12)


def test_the_counter_example_to_theorem_3_4():
    transitions = [[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]]
    mdp = MDP.from_arrays(transitions, [[0], [0], [1]], gamma=0.9)
    variance = qbound.hardness(mdp).table()["noise_variance"][0]
    assert variance == pytest.approx(0.9**2 / (4 * 0.1**2))
    assert variance > 15 * 1 / (4 * (1 - 0.9**2))  # the bound of Corollary 3.2


def test_random_probes_come_near_the_exact_variances(monkeypatch):
    mdp = problems.random_mdp(300, 3, successors=4)
    best = optimise(mdp)
    arguments = mdp, best.chosen, noise_variance(mdp, best.values)
    exact = propagation.propagate(*arguments).q
    monkeypatch.setattr(propagation, "DENSE_STATES_FOR_MANY", 0)
    error = np.sqrt(propagation.propagate(*arguments).q / exact) - 1
    assert 0 < error.std() < 0.045
    assert abs(error.mean()) < 0.02


@pytest.mark.parametrize("mdp", [problems.hard_instance(7), problems.river_swim()])
def test_concentrability_and_mixing_time_by_their_definitions(mdp):
    size = len(mdp.start)
    behaviour = np.tile([0.4, 0.6], (size, 1))
    chain = (mdp.transitions.toarray()[:, :, None] * behaviour).reshape(2 * size, 2 * size)
    logged = np.linalg.matrix_power(chain, 10_000)[0]
    distances = (abs(np.linalg.matrix_power(chain, t) - logged).sum(1).max() for t in range(999))
    greedy = (qbound.solve(mdp).q.reshape(size, 2) + np.array([0, 1e-9])).argmax(1)
    taken = np.arange(size) * 2 + greedy
    step = mdp.transitions.toarray()[taken]
    occupancy = (1 - mdp.gamma) * mdp.start @ np.linalg.inv(np.eye(size) - mdp.gamma * step)
    hardness = qbound.hardness(mdp, policy=behaviour)
    assert hardness.mixing_time == next(t for t, d in enumerate(distances) if d / 2 <= 0.25)
    assert hardness.concentrability == pytest.approx((occupancy / logged[taken]).max())


def test_the_hard_instance_has_its_stated_properties():
    hardness = qbound.hardness(problems.hard_instance(t_mix=50), policy=np.full((17, 2), 0.5))
    assert 25 < hardness.mixing_time <= 100
    assert 3 < hardness.concentrability < 4


def test_behaviour_that_misses_or_cycles():
    river = qbound.hardness(problems.river_swim(), policy={0: "left"})
    assert river.concentrability == math.inf
    cycle = MDP.from_arrays([[[0, 1]], [[1, 0]]], [[0], [1]], gamma=0.9)
    hardness = qbound.hardness(cycle, policy=np.ones((2, 1)))
    assert (hardness.mixing_time, hardness.concentrability) == (math.inf, pytest.approx(1))


def test_the_optimal_policy_covers_itself_over_episodes():
    grid = problems.gridworld(3, gamma=1)
    hardness = qbound.hardness(grid, policy=qbound.solve(grid).policy)
    assert hardness.concentrability == pytest.approx(1)
    assert "mixing time" in str(hardness)


@pytest.mark.parametrize("make", [ragged, lambda: problems.gridworld(3, gamma=1)])
def test_the_covariance_is_the_dense_formula(make):
    mdp = make()
    hard, chosen = qbound.hardness(mdp), optimise(mdp).chosen
    onto_pairs = (mdp.pairs.state == np.arange(len(mdp.start))[:, None]) & chosen
    inverse = np.linalg.inv(np.eye(len(chosen)) - mdp.gamma * mdp.transitions @ onto_pairs)
    expected = inverse @ np.diag(hard.table()["noise_variance"]) @ inverse.T
    np.testing.assert_allclose(hard.covariance(), expected, atol=1e-10)
    np.testing.assert_allclose(np.diag(hard.covariance()), hard.table()["q_variance"])


def test_a_covariance_without_noise_is_zero_and_one_too_large_is_refused():
    assert not qbound.hardness(problems.gridworld(3, slip=0)).covariance().any()
    with pytest.raises(qbound.InputError, match="limit is 10,000 pairs"):
        qbound.hardness(problems.random_mdp(10, 1_001)).covariance()
