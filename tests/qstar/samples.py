"""Small models, and dense versions of what the package computes sparsely."""

import numpy as np

import qbound


def random_arrays(states, actions, seed=0):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, 0.3), (states, actions))
    return transitions, rng.normal(size=(states, actions, states))


def ragged(gamma=0.9, **options):
    """Five states with different actions, rewards by successor, and an end."""
    transitions, rewards = random_arrays(5, 4)
    rewards[0, 1:] = rewards[2, 0] = -np.inf
    return qbound.MDP.from_arrays(transitions, rewards, gamma=gamma, terminal=[4], **options)


def queue_step(length, action, rng):
    served = rng.random() < (0.8 if action == "fast" else 0.4)
    after = min(max(length - served, 0) + (rng.random() < 0.5), 2)
    return after, -length - 0.6 * (action == "fast"), False


def queue(step=queue_step):
    return qbound.Simulator(step, states=3, actions=["slow", "fast"], gamma=0.8)


def queue_mdp():
    transitions = np.zeros((3, 2, 3))
    for length in range(3):
        for action, chance in enumerate([0.4, 0.8]):
            for left, share in ((max(length - 1, 0), chance), (length, 1 - chance)):
                transitions[length, action, left] += share / 2
                transitions[length, action, min(left + 1, 2)] += share / 2
    rewards = -np.add.outer(np.arange(3), [0, 0.6])
    return qbound.MDP.from_arrays(transitions, rewards, gamma=0.8, actions=["slow", "fast"])


def queue_steps(lengths, actions, rng):
    served = rng.random(len(lengths)) < np.where(actions == "fast", 0.8, 0.4)
    after = np.minimum(np.maximum(lengths - served, 0) + (rng.random(len(lengths)) < 0.5), 2)
    return after, -lengths - 0.6 * (actions == "fast"), False


def late_step(state, action, rng):
    """States 1 to 3 are each reached once in 200 sweeps, so they turn up in the middle of a run."""
    leaves = state == 0 and rng.random() < 0.005 * (1 + action)
    return rng.integers(1, 4) if leaves else 0, state + rng.normal(), False


def assert_same(one, other):
    assert one.to_dict() == other.to_dict()


def codes(result):
    return [warning.code for warning in result.warnings]
