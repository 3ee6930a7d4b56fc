"""Held-out intervals against closed forms, a numerical derivative, and the truth."""

import math
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats

import qbound
from qbound.evaluation.estimator import Change
from qbound.evaluation.plug_in.comparison import Comparison, Contrast
from qbound.evaluation.plug_in.influence import Influence, group_sums
from qbound.evaluation.registry import evaluated
from qbound.scores.interval import with_one_more_row
from qbound.splits.at_random import AtRandom
from qbound.workflows.arguments import Arguments
from studies.log_problems import CASES, ordinary


def plain_value(frame, weight, policy, gamma):
    """The dense plug-in value, with each episode's rows weighted. Lost rows follow their pair's."""
    rows, rewards, going = np.zeros((3, 12, 3))
    moves, start = np.zeros((12, 3, 12)), np.zeros(12)
    for (episode,), steps in frame.group_by("episode"):
        steps = steps.sort("time").select("state", "action", "reward", "terminated").rows()
        start[steps[0][0]] += weight[episode]
        for (s, a, r, ended), after in zip(steps, [*steps[1:], None], strict=True):
            rows[s, a] += weight[episode]
            rewards[s, a] += weight[episode] * r
            going[s, a] += weight[episode] * (not ended)
            if after:
                moves[s, a, after[0]] += weight[episode]
    chance = rows / rows.sum(axis=1, keepdims=True)
    for state, action in policy.items():
        chance[state] = np.eye(3)[action]
    step = np.einsum("sa,sat->st", chance * going / rows / moves.sum(axis=2), moves)
    values = np.linalg.solve(np.eye(12) - gamma * step, (chance * rewards / rows).sum(axis=1))
    return start @ values / start.sum()


def test_each_episodes_influence_is_the_derivative_in_its_weight():
    frame = ordinary(None, 0.95, 0.1).rows(0, 1_500, 20).drop("next_state")
    policy, episodes = {state: state % 3 for state in range(8)}, frame["episode"].n_unique()
    log = qbound.read_log(frame)
    rows, result = log.source.rows(), qbound.evaluate(policy, log, gamma=0.95)
    split = AtRandom(1, 0).split(rows)
    trial = Arguments(log, 0.95).trial(rows, split, None)
    valuation = Comparison.of(trial, result.policy, None).policy
    influence = Influence.on(valuation, trial.estimand)
    (sums,) = group_sums(rows, trial.table, split, 0.95, [influence], None)

    value = plain_value(frame, np.ones(episodes), policy, 0.95)
    nudged = [plain_value(frame, 1 + 1e-6 * one, policy, 0.95) for one in np.eye(episodes)[:15]]
    assert result.value.estimate == pytest.approx(value)
    for derivative in (np.array(nudged) - value) / 1e-6:
        assert np.abs(sums - derivative).min() < 1e-6


def test_one_step_with_many_rows_gives_the_textbook_interval(monkeypatch):
    monkeypatch.setattr("qbound.splits.at_random.GROUPS", 1 << 15)  # each row is then its own
    rng = np.random.default_rng(0)
    action, reward = rng.integers(2, size=20_000), rng.random(20_000)
    log = qbound.read_log(pl.DataFrame({"state": 0, "action": action, "reward": reward}))
    result = qbound.evaluate({0: 1}, log, gamma=0, baseline={0: 0}, level=0.9)
    textbook = stats.ttest_ind(reward[action == 1], reward[action == 0]).confidence_interval(0.9)
    gain = result.improvement
    assert (gain.lower, gain.upper) == pytest.approx(tuple(textbook), abs=1e-4)
    assert result.logged_value.estimate == pytest.approx(reward.mean())
    assert (gain.level, gain.claim, gain.simultaneous) == (0.9, "asymptotic", False)


def test_an_outcome_that_never_came_gets_the_rule_of_three():
    assert with_one_more_row(0, 1, 0.95) == pytest.approx(-math.log(0.05))
    log = qbound.read_log(pl.DataFrame({"state": 0, "action": 0, "reward": np.zeros(1_000)}))
    value = qbound.evaluate({0: 0}, log, gamma=0, reward_range=(0, 1)).value
    assert value.lower == 0
    assert value.upper == pytest.approx(3 / 1_000, rel=0.1)


def test_the_bias_is_that_of_the_textbook_jackknife(monkeypatch):
    monkeypatch.setattr("qbound.evaluation.plug_in.comparison.FADE", 1 - 1e-9)
    frame = ordinary(None, 0.95).rows(0, 1_600, 200).drop("next_state")
    log, policy = qbound.read_log(frame), {state: state % 3 for state in range(8)}
    rows, result = log.source.rows(), qbound.evaluate(policy, log, gamma=0.95)
    arguments = Arguments(log, 0.95)
    trial = arguments.trial(rows, AtRandom(1, 0).split(rows), None)
    comparison = Comparison.of(trial, result.policy, None)

    without = [plain_value(frame, 1 - one, policy, 0.95) for one in np.eye(8)]
    expected = 7 * (np.mean(without) - result.value.estimate)
    assert comparison.bias(Contrast(comparison.policy)) == pytest.approx(expected, rel=1e-4)


def test_rows_that_never_leave_vouch_only_for_their_own_number_of_steps():
    state = np.repeat([0, 1], [50, 5_000])  # the second state shows that an episode can end
    columns = {"episode": np.arange(len(state)), "state": state, "next_state": state}
    frame = pl.DataFrame(columns).with_columns(action=0, reward=1, terminated=state == 1)
    result = qbound.evaluate({0: 0}, qbound.read_log(frame), gamma=0.99, start={0: 1})
    vouched = sum(0.99**step for step in range(51)) + 0.99**51  # and then one last reward
    assert result.value.estimate == pytest.approx(100)
    assert vouched - 2 < result.value.lower <= vouched
    assert "endless-loop" in [warning.code for warning in result.warnings]


def test_auto_proves_nothing_where_held_out_counts_would_give_outcomes_away():
    case = CASES["One action an episode"]()
    gains = [case.result(seed).improvement for seed in range(8)]
    assert np.mean([gain.estimate for gain in gains]) < 0.1
    assert sum(gain.lower > 0 for gain in gains) <= 1


def test_intervals_hold_and_say_something():
    """Over all the kinds of log together. The study `more-states` measures each."""
    held, widths = {}, []
    for name, make in CASES.items():
        case = make()
        options = {"method": "vi-lcb"} if case.policy is None else {}
        results = [case.result(seed, **options) for seed in range(3)]
        held[name] = np.mean([case.covered(result) for result in results])
        values = [result.logged_value for result in results]
        spread = np.std([each.estimate for each in values], ddof=1)
        widths.append(np.mean([each.upper - each.lower for each in values]) / spread)
    assert np.mean(list(held.values())) >= 0.9
    assert min(held.values()) > 0.5, held
    assert np.median(widths) < 10


def test_ignoring_the_clusters_would_be_far_too_sure():
    case = CASES["Twenty clusters"]()
    frame = case.draw(case, 0)
    clustered, ignored = (
        qbound.evaluate({0: 0}, qbound.read_log(each), gamma=0.9).logged_value
        for each in (frame, frame.drop("cluster"))
    )
    assert clustered.upper - clustered.lower > 2 * (ignored.upper - ignored.lower)


def test_an_action_that_one_cluster_alone_takes_proves_nothing():
    rng = np.random.default_rng(0)
    cluster = np.arange(3_000) % 30
    columns = {"state": 0, "action": cluster == 0, "cluster": cluster, "episode": np.arange(3_000)}
    frame = pl.DataFrame({**columns, "reward": rng.normal(cluster == 0)})
    assert qbound.evaluate({0: True}, qbound.read_log(frame), gamma=0).verdict == "inconclusive"


def test_the_rows_influences_add_up_to_their_groups():
    frame = ordinary(None, 0.95, 0.1).rows(0, 1_500, 20).drop("next_state")
    log = qbound.read_log(frame)
    rows, policy = log.source.rows(), qbound.evaluate({0: 1, 3: 2}, log, gamma=0.95).policy
    split = AtRandom(1, 0).split(rows)
    trial = Arguments(log, 0.95).trial(rows, split, None)
    found, (chunk,) = evaluated(trial, [Change(policy, split.size)]), rows.chunks()
    bounds, group = split.runs(chunk)
    each = pickle.loads(pickle.dumps(found.detail.row_influence))(chunk)
    assert np.add.reduceat(each, bounds[:-1]) == pytest.approx(found.gain.influence[group])
