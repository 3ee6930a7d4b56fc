"""The doubly robust estimator, against plain versions, closed forms and known truths."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info, threadpool_limits

import qbound
from qbound.evaluation.doubly_robust.estimator import put_to_test, terms_of
from qbound.evaluation.doubly_robust.scoring import Scorer
from qbound.evaluation.doubly_robust.starts import Start
from qbound.evaluation.estimator import Change
from qbound.evaluation.registry import evaluated
from qbound.io.sort import chunks
from qbound.nuisance import counted_dynamics, dynamics, regressions, rows, threads
from qbound.nuisance.bases import Splines
from qbound.nuisance.behaviour import Practice
from qbound.nuisance.folds import Folds
from qbound.nuisance.patterns import Patterns
from qbound.nuisance.rewards import Calibration, Targeting
from qbound.nuisance.value_space import ValueSpace
from qbound.splits.at_random import AtRandom
from qbound.workflows.arguments import Arguments
from studies.log_hazards import table
from studies.log_problems import ordinary
from studies.raw_problems import COLUMNS, confounded, savings, savings_gain

YES, NO, INVEST = map(qbound.always, ("yes", "no", "invest"))


def codes(result):
    return [warning.code for warning in result.warnings]


def holds(interval, truth):
    return interval.lower <= truth <= interval.upper


def trial_of(log, gamma):
    arguments = Arguments(log, gamma)
    return arguments.trial(cases := arguments.rows(), AtRandom(1).split(cases))


def evaluation_of(trial, policy):
    return evaluated(trial, [Change(policy, trial.split.size)])


@pytest.mark.parametrize("logged", [None, "chance"])
def test_one_step_is_the_plain_aipw(logged):
    frame = confounded(0, effect=1, rows=1_500)
    found = evaluation_of(
        trial_of(qbound.read_log(frame, features=COLUMNS, propensity=logged), 0), YES
    )
    view, sample = found.detail.tested.view, found.detail.tested.rows
    frame = frame.sort("reward")[sample.reward.argsort().argsort()]
    treated, reward = (frame["action"] == "yes").to_numpy(), frame["reward"].to_numpy()
    chance = frame["chance"].to_numpy() if logged else view.practice.chance[:, 1].clip(0.02)

    gain = view.reward[:, 1] + treated / chance * (reward - view.reward[:, 1]) - reward
    assert found.gain.estimate == pytest.approx(gain.mean())
    assert np.linalg.norm(found.gain.influence) == pytest.approx(gain.std() / np.sqrt(len(gain)))
    assert found.logged_value.estimate == pytest.approx(reward.mean())


def test_a_gain_by_subgroup_is_arithmetic_on_the_scores():
    log = qbound.read_log(confounded(0, effect=1, rows=3_000), features=COLUMNS)
    tested = put_to_test(trial_of(log, 0), [None, YES, NO])
    terms = {each: terms_of(tested.scorer, tested.rows, tested.terms[each]) for each in (YES, NO)}

    gain = terms[YES] - terms[NO]
    by_sign = {sign: each.mean() for sign, each in gain.by(np.sign(tested.rows.x[:, 7])).items()}
    for sign, scores in by_sign.items():
        assert scores.estimate == pytest.approx(sign, abs=3 * np.linalg.norm(scores.influence))
    assert gain.folded().mean().influence == pytest.approx(gain.mean().influence)


@pytest.mark.parametrize("ending", [0, 0.1])
@pytest.mark.parametrize("counted", [False, True])
def test_with_one_indicator_a_state_the_ongoing_form_is_the_plug_in(monkeypatch, ending, counted):
    frame = ordinary(None, 0.9, ending).rows(0, 8_000, 20).drop("next_state")
    frame = (
        frame.filter(pl.col("terminated").any().over("episode")) if counted and ending else frame
    )
    log, table = qbound.read_log(frame), {state: state % 3 for state in range(8)}
    trial, policy = trial_of(log, 0.9), qbound.evaluate(table, log, gamma=0.9).policy
    counts, sample = trial.counts.held_out, trial.nuisances.rows
    shares, means = (
        each.reshape(12, 3)[sample.x[:, 0].astype(int)]
        for each in (counts.behaviour, counts.model.mean_reward)
    )

    def indicators(x):
        return np.column_stack([np.ones(len(x)), x == np.arange(1, 12)])

    def unpenalised(features, label, _):
        model = regressions.LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
        return model.set_params(fit_intercept=False).fit(features, label).coef_.T * [-0.5, 0.5]

    monkeypatch.setattr(dynamics, "logistic", unpenalised)
    monkeypatch.setattr(counted_dynamics, "PRIOR_ROWS", 1e-9)
    for penalty in ("PENALTY", "ACTION_PENALTY", "VALUE_PENALTY"):
        monkeypatch.setattr(dynamics, penalty, 1e-6)
    space = ValueSpace(indicators, 3, dynamics.Ending(np.arange(12), np.arange(12)))
    if counted:
        patterns = Patterns.of(sample.x, np.array([12]), np.array([0]))
        space = ValueSpace(counted_dynamics.Nodes(patterns, None, 1), 3, None)
    models = replace(trial.nuisances.models, folds=Folds.of(sample, 1))
    rewards, fold = SimpleNamespace(level=lambda *_: 0), models.folds(sample)
    forms = {policy: "occupancy", None: "occupancy"}
    scorer = Scorer(models, rewards, Targeting(), forms, Start(first=True))
    view = scorer.viewed(sample.x, Practice(shares, 0 * shares), means)
    terms = scorer.looking_ahead(space, sample, fold, view).score(sample, fold, view)

    expected = evaluation_of(trial, policy)
    for own, scores in zip(terms.values(), (expected.value, expected.logged_value), strict=True):
        found = terms_of(scorer, sample, own).mean()
        tolerance = 0.05 if counted and not ending else 1e-3  # it weighs for censoring by step
        assert found.estimate == pytest.approx(scores.estimate, rel=1e-5)
        assert found.influence == pytest.approx(
            scores.influence, abs=tolerance * np.ptp(found.influence)
        )


def test_ridge_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, size=(50, 4)), rng.normal(size=50)
    plain = Ridge(10).fit(x, y)
    found = regressions.ridge(np.column_stack([np.ones(50), x]), y, (10,))
    assert found == pytest.approx([plain.intercept_, *plain.coef_])


@pytest.mark.parametrize("shape", ["Boxes", "A wave", "Three of eight readings are abnormal"])
def test_confounding_by_logged_columns_is_taken_out(shape):
    frame = confounded(0, shape)
    result = qbound.evaluate(YES, qbound.read_log(frame, features=COLUMNS), gamma=0)
    assert frame.filter(action="yes")["reward"].mean() - frame["reward"].mean() > 0.3
    assert holds(result.improvement, 0)
    assert result.improvement.upper - result.improvement.lower < 0.2
    assert (result.estimator, result.warnings) == ("doubly-robust", ())


def test_knots_go_to_the_steps_of_a_column_that_has_any():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4_000, 3))
    mean = 2.0 * (np.abs(x[:, 0]) > 1) + np.sin(2 * x[:, 1]) + x[:, 2]
    splines = Splines.predicting(x, np.zeros(3, int), rng.normal(mean)[:, None])
    _, middle, _, spread = splines.linear.summary
    inner = [middle[j] + spread[j] * splines.knots[j][1:-1] for j in range(3)]
    assert inner[0] == pytest.approx([-1, -1, 1, 1], abs=0.02)
    assert min(np.diff(each).min() for each in inner[1:]) > 0.2


def test_readings_that_are_each_faintly_bent_are_kept_together():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 12))
    bent = rng.normal(0.2 * np.abs(x).sum(axis=1))
    kept = [
        len(Splines.predicting(x, np.zeros(12, int), target[:, None]).knots)
        for target in (bent, rng.permutation(bent))
    ]
    assert kept == [12, 0]


@pytest.mark.parametrize("rows", [2, 3, 7])
def test_a_handful_of_rows_prove_nothing(rows):
    action = np.arange(rows) % 2
    frame = pl.DataFrame({"x": np.arange(rows) / 3, "action": action, "reward": 0.3 + action})
    result = qbound.evaluate(qbound.always(1), qbound.read_log(frame, features="x"), gamma=0)
    assert result.verdict == "inconclusive"
    assert result.value.lower <= 0.3


def test_next_to_nothing_is_paid_for_model_choice_where_a_coin_chose():
    def paid(seed):
        rng = np.random.default_rng(seed)
        frame = confounded(seed, rows=150).with_columns(action=rng.choice(["yes", "no"], 150))
        result = qbound.evaluate(YES, qbound.read_log(frame, features=COLUMNS), gamma=0)
        return "model choice" in result.margins()["part"]

    assert sum(map(paid, range(10))) <= 5


def test_calibration_gives_the_mean_reward_at_each_prognosis():
    rng, at = np.random.default_rng(0), np.linspace(-1, 1, 5)
    level = rng.choice([-1, 1], 50_000)
    prognosis, reward = rng.normal(level, 0.8), rng.normal(level)
    calibration = Calibration.fit(prognosis, reward - prognosis)
    assert at + calibration(at) == pytest.approx(np.tanh(at / 0.8**2), abs=0.07)  # by Bayes' rule


@pytest.mark.parametrize(("rows", "spread"), [(5_000, 1), (5_000, 0), (50, 1), (1, 1)])
def test_calibration_is_flat_without_a_pattern_or_the_rows_to_show_one(rows, spread):
    rng = np.random.default_rng(0)
    prognosis, miss = rng.normal(0, spread, rows), rng.normal(3, size=rows)
    assert Calibration.fit(prognosis, miss)(prognosis) == pytest.approx(miss.mean(), abs=0.02)


def test_what_no_regression_fits_is_found_among_a_rows_neighbours():
    log = qbound.read_log(confounded(0, "A ring"), features=COLUMNS)
    result = qbound.evaluate(YES, log, gamma=0)
    assert holds(result.improvement, 0)
    assert result.margins().sort("lower")["part"][-1] == "model choice"


def test_a_column_of_very_many_categories_cannot_fake_a_gain():
    rng = np.random.default_rng(0)
    shop, level = rng.integers(1_000, size=8_000), rng.normal(size=1_000)
    action = rng.logistic(size=8_000) < level[shop]
    columns = {"shop": shop, "action": action, "reward": rng.normal(level[shop])}
    log = qbound.read_log(pl.DataFrame(columns), features=["shop"], categories=["shop"])
    assert holds(qbound.evaluate(qbound.always(True), log, gamma=0).improvement, 0)


@pytest.mark.parametrize("horizon", [None, 3, 10])
def test_an_action_that_pays_later_is_valued_rightly(horizon):
    log = qbound.read_log(savings(0), features=["stock", "mood"])
    result = qbound.evaluate(INVEST, log, gamma=0.8, horizon=horizon)
    assert holds(result.improvement, savings_gain(0.8, horizon or 1_000))
    assert result.improvement.upper - result.improvement.lower < 1.5
    assert result.warnings == ()


def test_episodes_cut_off_before_the_horizon_are_weighted_for():
    frame = savings(0, 3_000, 3)
    whole = frame["reward"].sum() / 3_000
    leaves = (pl.col("stock").first() < 1.5) & (pl.col("episode") % 2 == 0) & (pl.col("step") > 0)
    log = qbound.read_log(
        frame.sort("step").filter(~leaves.over("episode")), features=["stock", "mood"]
    )
    result = qbound.evaluate(INVEST, log, gamma=1, horizon=3)
    assert result.logged_value.estimate == pytest.approx(whole, abs=0.08)
    with pytest.raises(qbound.InputError, match="Give a horizon of at most 3"):
        qbound.evaluate(INVEST, log, gamma=1, horizon=5)


def test_a_hidden_stock_blocks_only_the_form_that_assumes_a_markov_state():
    log = qbound.read_log(savings(0, 1_500), features=["mood"])
    ongoing = qbound.evaluate(INVEST, log, gamma=0.8)
    assert (ongoing.verdict, codes(ongoing)) == ("inconclusive", ["not-markov"])
    paths = qbound.evaluate(INVEST, log, gamma=0.8, horizon=3)
    assert paths.warnings == ()
    assert holds(paths.improvement, savings_gain(0.8, 3))


@pytest.mark.parametrize("logged", [None, "chance"])
def test_an_action_that_practice_never_takes_there_is_bounded(logged):
    old = pl.col("x0") > 0.5
    frame = confounded(0, rows=3_000).with_columns(
        action=pl.when(old).then(pl.lit("no")).otherwise("action"),
        chance=pl.when(old).then(1).otherwise("chance"),
    )
    frame = frame.with_columns(pl.col("reward") + (pl.col("action") == "yes"))
    result = qbound.evaluate(
        YES, qbound.read_log(frame, features=COLUMNS, propensity=logged), gamma=0
    )
    assert result.verdict == "inconclusive"
    assert "poor-overlap" in codes(result)
    assert 0.25 < result.unsupported < 0.33  # 0.31, less an edge that μ̂ blurs
    assert result.improvement.lower < -0.5


def test_a_policy_that_leads_away_from_the_logged_cases_proves_nothing():
    rng, parts, dose = np.random.default_rng(0), [], np.zeros(300)
    for step in range(20):
        more = rng.random(300) < 0.15
        columns = {"episode": np.arange(300), "step": step, "dose": dose, "action": more}
        parts.append(pl.DataFrame({**columns, "reward": rng.normal(dose - 0.2 * dose**2)}))
        dose = 0.9 * dose + more
    log = qbound.read_log(pl.concat(parts), features=["dose"], ends="truncated")
    result = qbound.evaluate(qbound.always(True), log, gamma=0.95)
    assert result.verdict == "inconclusive"
    assert "poor-overlap" in codes(result)


def test_an_action_that_three_clusters_take_proves_nothing():
    rng = np.random.default_rng(0)
    cluster = rng.integers(30, size=3_000)
    action, level = (
        (cluster < 3) & (rng.random(3_000) < 0.9),
        np.where(np.arange(30) < 3, 0.4, rng.normal(0, 0.5, 30)),
    )
    columns = {"cluster": cluster, "action": action, "reward": rng.normal(level[cluster])}
    log = qbound.read_log(pl.DataFrame({**columns, "age": rng.random(3_000)}), features=["age"])
    assert holds(qbound.evaluate(qbound.always(True), log, gamma=0).improvement, 0)


def test_the_bounds_reach_the_worst_that_a_hidden_factor_can_do():
    rng = np.random.default_rng(0)
    action = rng.random(20_000) < 0.5
    frame = pl.DataFrame({"x": rng.random(20_000), "action": action, "reward": rng.random(20_000)})
    log, policy = qbound.read_log(frame, features=["x"]), qbound.always(True)
    result = qbound.evaluate(policy, log, gamma=0, confounding=3)
    lowest_quarter, alpha = 1 / 8, 0.5 + 0.5 / 3
    shift = (1 - alpha) * (0.5 - lowest_quarter)
    parts = result.margins().filter(part="hidden confounding").row(0)[1:]
    assert parts == pytest.approx((shift, shift), rel=0.03)
    assert result.logged_value.upper - result.logged_value.lower < 0.01


def test_the_bound_rests_on_the_spread_of_the_policys_own_action():
    rng = np.random.default_rng(0)
    action = rng.random(900) < 0.5
    columns = {"x": rng.random(900), "action": action, "reward": action * rng.normal(0.3, 1, 900)}
    log = qbound.read_log(pl.DataFrame(columns), features=["x"])
    result = qbound.evaluate(qbound.always(True), log, gamma=0, confounding=3)
    lowest_quarter = 1.271  # standard deviations below a normal mean
    shift = result.margins().filter(part="hidden confounding")["lower"].item()
    assert shift == pytest.approx(lowest_quarter / 3, rel=0.15)


def test_an_action_that_only_training_rows_took_proves_nothing():
    columns = {"episode": np.arange(70), "state": 0, "action": 0, "chance": 0.96}
    frame = pl.DataFrame(columns | {"reward": np.random.default_rng(0).random(70)})
    encoded = trial_of(qbound.read_log(frame, propensity="chance"), 0).log
    (chunk,) = encoded.chunks()
    training = AtRandom(0.5).split(encoded).training(chunk)
    rare = np.isin(frame["reward"], chunk.reward[training][:2])
    frame = frame.with_columns(
        action=1 * rare, reward=pl.col("reward") + 3 * rare, chance=0.96 - 0.92 * rare
    )
    log = qbound.read_log(frame, propensity="chance")
    result = qbound.fit(log, gamma=0, method=lambda *_: qbound.always(1))
    assert (result.verdict, result.unsupported) == ("inconclusive", pytest.approx(1))


def test_a_given_start_allows_for_the_spread_of_its_cases():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=800), rng.integers(2, size=800)
    columns = {"state": np.arange(800) % 2, "x": x, "action": action, "reward": action * x}
    log = qbound.read_log(pl.DataFrame(columns), adjust=["x"])
    known = x.min(), x.max()  # so that no tail is allowed for
    value = qbound.evaluate(qbound.always(1), log, gamma=0, start={0: 1}, reward_range=known).value
    assert value.upper - value.estimate == pytest.approx(1.96 / np.sqrt(400), rel=0.2)


def test_a_feature_may_be_empty_wherever_the_propensity_is():
    old = pl.int_range(pl.len()) < 300
    frame = confounded(0, rows=900).with_columns(pl.when(~old).then(pl.col("x7", "chance")))
    log = qbound.read_log(frame, features=COLUMNS, propensity="chance")
    unadjusted = frame.filter(action="yes")["reward"].mean() - frame["reward"].mean()
    assert abs(qbound.evaluate(YES, log, gamma=0).improvement.estimate) < unadjusted / 3


def test_dropping_out_after_the_policys_action_is_named():
    frame = savings(0, 300).sort("step")
    leaves = (pl.col("action") == "invest") & pl.Series(
        np.random.default_rng(0).random(len(frame)) < 0.2
    )
    frame = frame.with_columns(leaves=leaves)
    stayed = frame.filter(pl.col("leaves").shift(fill_value=False).cum_sum().over("episode") == 0)
    log = qbound.read_log(stayed, features=["stock", "mood"])
    assert "uneven-dropout" in codes(qbound.evaluate(INVEST, log, gamma=0.8))


def test_a_sample_has_first_rows_and_tested_rows_however_few_they_are(monkeypatch):
    monkeypatch.setattr(rows, "SAMPLE_ROWS", 1_000)
    log = qbound.read_log(savings(0, 20, 600), features=["stock", "mood"])
    result = qbound.fit(log, gamma=0.8, method=lambda *_: INVEST, holdout=0.2)
    assert holds(result.improvement, savings_gain(0.8))


def test_the_verdict_is_lost_at_the_tolerated_confounding():
    log = qbound.read_log(savings(0, 600), features=["stock", "mood"])
    plain = qbound.evaluate(INVEST, log, gamma=0.9)
    strengths = 1 + (plain.tolerated_confounding - 1) * np.array([0.9, 1.1])
    below, above = (qbound.evaluate(INVEST, log, gamma=0.9, confounding=each) for each in strengths)
    assert (plain.verdict, below.verdict, above.verdict) == ("improves", "improves", "inconclusive")
    assert plain.improvement.upper < below.improvement.upper < above.improvement.upper


def test_at_one_step_what_two_policies_share_is_not_confounded():
    rng = np.random.default_rng(0)
    state, action = rng.integers(10, size=3_000), rng.integers(2, size=3_000)
    frame = table(state, action, rng.normal(action), noise=rng.random(3_000))
    given = {"gamma": 0, "baseline": {each: int(each > 0) for each in range(10)}, "confounding": 2}
    counted, adjusted = (
        qbound.evaluate(qbound.always(1), qbound.read_log(frame, adjust=adjust), **given)
        for adjust in (None, ["noise"])
    )
    assert adjusted.improvement.lower == pytest.approx(counted.improvement.lower, abs=0.01)


def test_a_hidden_factor_may_show_only_at_the_end_of_an_episode():
    rng = np.random.default_rng(0)
    (episode, step), sign = np.indices((2_000, 2)), rng.random((2_000, 1)) < 0.5
    action = (step == 0) & (rng.random((2_000, 1)) < np.where(sign, 0.6, 0.4))
    frame = table(step, action, step * rng.normal(sign, 0.3), episode=episode, noise=episode % 3)
    log = qbound.read_log(frame, adjust=["noise"], ends="terminal")
    assert qbound.evaluate({0: 1}, log, gamma=1).tolerated_confounding < 1.5


def test_a_few_long_episodes_do_not_carry_the_products_of_ratios():
    rng = np.random.default_rng(0)
    episode = np.repeat(np.arange(700), rng.geometric(0.2, 700))
    state, action = rng.integers(8, size=len(episode)), rng.random(len(episode)) < 0.3
    frame = table(state, action, rng.normal(1 + action), episode=episode, noise=episode % 3)
    log = qbound.read_log(frame, adjust=["noise"], ends="terminal")
    policy = qbound.evaluate({0: 1}, qbound.read_log(frame, ends="terminal"), gamma=0.95).policy
    assert put_to_test(trial_of(log, 0.95), [None, policy]).scorer.forms[policy] == "occupancy"


def test_a_measurement_is_refused_as_the_action():
    roles = {"features": COLUMNS[1:], "action": COLUMNS[0], "accept": "many-amounts"}
    log = qbound.read_log(confounded(0, rows=500), **roles)
    with pytest.raises(qbound.InputError, match="looks like a measurement"):
        qbound.fit(log, gamma=0)


def test_confounding_is_refused_where_every_propensity_is_logged():
    log = qbound.read_log(confounded(0, rows=100), features=COLUMNS, propensity="chance")
    with pytest.raises(qbound.InputError, match="logged propensity"):
        qbound.evaluate(YES, log, gamma=0, confounding=2)


def test_a_streamed_log_does_not_depend_on_chunks_or_workers(monkeypatch):
    monkeypatch.setattr(rows, "SAMPLE_ROWS", 1_500)
    monkeypatch.setattr(rows, "BLOCK_ROWS", 1_000)
    frame, features = savings(0, 300), ["stock", "mood"]
    whole = qbound.evaluate(INVEST, qbound.read_log(frame, features=features), gamma=0.8)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 1_700)
    with ThreadPoolExecutor(3) as executor:
        log = qbound.read_log(frame.reverse(), features=features)
        cut = qbound.evaluate(INVEST, log, gamma=0.8, executor=executor)
    assert cut.improvement.to_dict() == pytest.approx(whole.improvement.to_dict(), rel=1e-9)
    assert holds(whole.improvement, savings_gain(0.8))


@pytest.mark.parametrize(("column", "gives"), [("bill", "reward"), ("dose", "action")])
def test_a_column_from_after_the_decision_is_named(column, gives):
    frame = confounded(0, rows=300).with_columns(
        bill=-3 * pl.col("reward"), dose=pl.col("action") == "yes"
    )
    result = qbound.fit(qbound.read_log(frame, features=["x0", column]), gamma=0)
    (message,) = (each.message for each in result.warnings if each.code == "leaky-feature")
    assert f"'{column}' alone gives away the {gives}" in message


def test_overlapping_tasks_leave_the_users_threads_as_they_were():
    def limits():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2), ExitStack() as second:
        before = limits()
        with threads.single_threaded():
            second.enter_context(threads.single_threaded())
        assert limits() <= {1}
        second.close()
        assert limits() == before


def test_a_log_of_labels_loads_no_scikit_learn():
    script = (
        "import sys, qbound;"
        "log = qbound.simulate(qbound.problems.machine_replacement(), rows=500, horizon=50);"
        "print(qbound.fit(log, gamma=0.9).estimator, 'sklearn' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["plug-in", "False"]


@pytest.mark.parametrize("later", [0, 1])
def test_the_gain_over_one_action_is_withheld_where_a_baseline_would_be_doubted(later):
    rng, shape = np.random.default_rng(1), (1_000, 12)
    action, (episode, step) = rng.random(shape) < 0.5, np.indices(shape)
    reward = rng.normal(later * np.pad(action, [(0, 0), (1, 0)])[:, :-1])  # no column shows why
    frame = table(0, action, reward, episode=episode, step=step, x=rng.normal(size=shape))
    log = qbound.read_log(frame.drop("state"), features=["x"], ends="terminal")
    result = qbound.fit(log, gamma=0.9)
    assert (result.improvement.upper, result.warnings) == (0, ())  # it keeps current practice
    if later:
        assert (result.constant_action, result.over_constant) == (None, None)
    else:
        assert holds(result.over_constant, 0)
