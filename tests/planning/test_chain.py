"""Chains and backups, against dense algebra."""

import numpy as np
import pytest
import scipy.sparse as sp

from qbound import MDP, problems
from qbound.planning.bellman import backup, noise_variance
from qbound.planning.chain import Resolvent, closed_classes, policy_step, trapped
from tests.qstar.samples import random_arrays


def ring(states, gamma):
    """One action goes round, and the other to any of the next five states."""
    shifts = [np.roll(np.eye(states), shift, 1) for shift in range(1, 6)]
    return MDP.from_arrays([shifts[0], sum(shifts) / 5], np.ones(states), gamma=gamma, layout="ASS")


@pytest.mark.parametrize(
    "make",
    [
        lambda: problems.random_mdp(20, 2),  # factorised densely
        lambda: problems.random_mdp(600, 2, successors=5),  # by the Krylov method
        lambda: problems.river_swim(900, gamma=0.99999),  # a narrow band
        lambda: ring(900, gamma=0.99999),  # too slow for it
    ],
)
def test_resolvent(make):
    mdp = make()
    step, size = policy_step(mdp, np.tile([0.2, 0.8], len(mdp.start))), len(mdp.start)
    inverse = np.linalg.inv(np.eye(size) - mdp.gamma * step.toarray())
    right = np.random.default_rng(0).random((size, 2))
    resolvent = Resolvent(step, mdp.gamma)
    np.testing.assert_allclose(resolvent.values(right), inverse @ right, rtol=1e-8)
    np.testing.assert_allclose(resolvent.occupancy(np.eye(size)[0]), inverse[0], 1e-8, 1e-10)
    assert not resolvent.values(np.zeros(size)).any()


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_the_krylov_method_needs_no_factors_for_a_chain_that_mixes_fast(gamma, monkeypatch):
    monkeypatch.setattr("qbound.planning.chain.splu", None)
    rng, size = np.random.default_rng(0), 500
    moves = policy_step(problems.random_mdp(size, 2, successors=5), np.full(2 * size, 0.49))
    stay, (reward, guess) = rng.random(size), rng.normal(size=(2, size))
    step = sp.csr_array(sp.diags_array(stay) + sp.diags_array(1 - stay) @ moves)
    resolvent, inverse = Resolvent(step, gamma), np.linalg.inv(np.eye(size) - gamma * step)
    np.testing.assert_allclose(resolvent.values(reward, guess), inverse @ reward, atol=1e-8)
    np.testing.assert_allclose(resolvent.occupancy(np.eye(size)[0]), inverse[0], atol=1e-10)


def test_trapped_states_are_those_with_no_way_to_an_end():
    step = sp.csr_array([[0, 0.5, 0.5, 0], [0, 0.9, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]])
    assert trapped(step).tolist() == [False, False, True, True]
    assert trapped(sp.csr_array(np.eye(2))).all()


def test_backup_and_its_noise_take_reward_and_successor_together():
    transitions, rewards = random_arrays(5, 2)
    mdp = MDP.from_arrays(transitions, rewards, gamma=0.9, terminal=[4], reward_variance=0.3)
    values = np.array([3.0, 1, 4, 1, 0])
    targets = rewards + 0.9 * values
    mean = (transitions * targets).sum(2)
    variance = (transitions * targets**2).sum(2) - mean**2 + 0.3
    np.testing.assert_allclose(backup(mdp, values)[:8], mean.ravel()[:8])
    np.testing.assert_allclose(noise_variance(mdp, values), [*variance.ravel()[:8], 0, 0])


def test_a_class_is_closed_only_if_nothing_leaves_it_or_ends():
    step = np.zeros((6, 6))
    step[[0, 1, 1, 2, 3, 4, 5], [1, 0, 2, 3, 2, 4, 5]] = [1, 0.5, 0.5, 1, 1, 0.9, 1]
    own, closed = closed_classes(sp.csr_array(step))
    assert closed.tolist() == [False, False, True, True, False, True]
    assert own[0] == own[1] != own[2] == own[3] != own[5]
