"""A table is learned from fair evidence, where practice went by more than the state."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import qbound
from qbound.learners.deconfounding import Deconfounded
from qbound.splits.at_random import AtRandom
from qbound.workflows.arguments import Arguments

ROWS = 3_000
ROLES = {
    "adjust": {"adjust": "need"},
    "cluster": {"cluster": "group"},
    "episode": {"episode": "group"},
    "propensity": {"propensity": "chance"},
}


def swayed(effect, sway=1.2):
    """Action 1 goes to the groups that would do better anyway."""
    rng, group = np.random.default_rng(0), np.arange(ROWS) // 20
    need, state = rng.normal(size=ROWS)[group], rng.integers(2, size=ROWS)
    action = 1 * (rng.random(ROWS) < (chance := expit(sway * need)))
    reward = need + action * effect(state, need) + rng.normal(size=ROWS)
    columns = {"state": state, "action": action, "reward": reward, "need": need, "group": group}
    return pl.DataFrame(columns | {"chance": np.where(action, chance, 1 - chance)})


def by_state(state, _):
    return state - 0.5


@pytest.mark.parametrize(
    ("role", "method"), [*((role, "auto") for role in ROLES), ("adjust", "lcb-q")]
)
def test_an_action_that_only_looks_good_is_not_taken(role, method):
    rows = swayed(by_state).select("state", "action", "reward", *ROLES[role].values())
    result = qbound.fit(qbound.read_log(rows, **ROLES[role]), gamma=0, method=method)
    assert (result.policy(0), result.policy(1), result.verdict) == (0, 1, "improves")


def test_practice_that_knows_more_than_the_state_is_kept():
    log = qbound.read_log(swayed(lambda _, need: 2 * need + 0.3), adjust="need")
    policy = qbound.fit(log).policy
    assert (policy(0), policy(1)) == (None, None)


def test_confounded_moves_are_corrected_too():
    rng, steps, state = np.random.default_rng(0), [], np.zeros(300, int)
    for time in range(15):
        need = rng.normal(size=300)
        action = 1 * (rng.random(300) < expit(1.5 * need))
        step = {"episode": range(300), "time": time, "state": state, "need": need, "action": action}
        steps.append(pl.DataFrame(step | {"reward": rng.normal(state, 0.3)}))
        state = 1 * (rng.random(300) < expit(2.5 * need - 1.2 * action))
    log = qbound.read_log(pl.concat(steps), adjust="need", ends="truncated")
    policy = qbound.fit(log, gamma=0.8).policy
    assert (policy(0), policy(1)) == (0, 0)


@pytest.mark.parametrize("sway", [0, 1.2])
def test_the_counts_have_the_true_effects_and_the_logged_mean(sway):
    asked = Arguments.checked(qbound.read_log(swayed(by_state, sway), adjust="need"), 0)
    trial = asked.trial(cases := asked.rows(), AtRandom(holdout=0).split(cases))
    fair, logged = Deconfounded.of(trial), trial.counts.training
    mean = fair.counts.model.mean_reward
    assert mean[1::2] - mean[::2] == pytest.approx([-0.5, 0.5], abs=0.15)
    assert logged.visits @ mean == pytest.approx(logged.visits @ logged.model.mean_reward)
    assert fair.misleading == bool(sway)
