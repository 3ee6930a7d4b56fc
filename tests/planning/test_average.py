"""The average reward, against a linear programme and dense limits."""

import numpy as np
import pytest
from scipy.optimize import linprog

from qbound import MDP, InputError, problems
from qbound.planning.average import optimise_average, policy_average


def sparse_arrays(states, actions, successors, seed):
    """Few successors make chains that are periodic, or fall into several classes."""
    rng = np.random.default_rng(seed)
    transitions = np.zeros((states, actions, states))
    for s, a in np.ndindex(states, actions):
        reached = rng.choice(np.arange(s - s % 4, states)[: rng.choice([4, 4, 6])], successors)
        np.add.at(transitions[s, a], reached, rng.dirichlet(np.ones(successors)))
    return transitions, rng.integers(-3, 4, (states, actions)).astype(float)


def programmed_gain(transitions, rewards):
    """The least g with g ≥ P g and g + h ≥ r + P h (Puterman, section 9.3)."""
    states, actions = rewards.shape
    own = np.repeat(np.eye(states), actions, axis=0)
    drift = transitions.reshape(-1, states) - own
    left = np.block([[drift, 0 * own], [-own, drift]])
    right = np.append(np.zeros(rewards.size), -rewards)
    return linprog(np.repeat([1, 0], states), left, right, bounds=(None, None)).x[:states]


@pytest.mark.parametrize("successors", [1, 2, 5])
@pytest.mark.parametrize("from_first_actions", [False, True])
def test_the_gain_of_every_state_is_the_linear_programmes(successors, from_first_actions):
    for seed in range(8):
        transitions, rewards = sparse_arrays(12, 3, successors, seed)
        mdp = MDP.from_arrays(transitions, rewards, gamma=0.5)
        best = optimise_average(mdp, mdp.pairs.action == 0 if from_first_actions else None)
        np.testing.assert_allclose(best.gain, programmed_gain(transitions, rewards), atol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_the_bias_is_the_deviation_matrix_times_the_reward(seed):
    transitions, rewards = sparse_arrays(12, 1, 1 + seed % 2, seed)
    step, reward = transitions[:, 0], rewards[:, 0]
    limit = np.linalg.matrix_power((np.eye(12) + step) / 2, 2**16)
    average = policy_average(MDP.from_arrays(transitions, rewards, gamma=1), np.ones(12))
    bias = np.linalg.solve(np.eye(12) - step + limit, reward - limit @ reward)
    np.testing.assert_allclose(average.bias, bias, atol=1e-6)
    np.testing.assert_allclose(average.q, bias, atol=1e-6)
    np.testing.assert_allclose(average.chain.gain(np.eye(12)), limit, atol=1e-8)
    np.testing.assert_allclose(average.chain.shares(np.eye(12)[1]), limit[1], atol=1e-8)


@pytest.mark.parametrize(
    "make",
    [lambda: problems.river_swim(1_000), lambda: problems.random_mdp(3_000, 3, successors=4)],
)
def test_a_large_model_meets_the_optimality_equation(make):
    mdp = make()
    best = optimise_average(mdp)
    np.testing.assert_allclose(mdp.pairs.largest(best.q), best.bias, atol=1e-7)
    assert np.ptp(best.gain) == 0 < best.gain[0]


@pytest.mark.parametrize("states", [40, 600])
def test_a_long_run_that_never_comes_is_refused(states):
    river = problems.river_swim(states)
    against_the_only_way_out = (river.pairs.action == 1) == (river.pairs.state > 0)
    with pytest.raises(InputError, match="depends on the start"):
        policy_average(river, against_the_only_way_out)
