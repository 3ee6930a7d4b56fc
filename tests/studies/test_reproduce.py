import numpy as np
import pytest
from scipy import stats

import qbound
from qbound.problems import random_mdp
from studies.reproduce import figure_one, normality, partial_coverage, sample_complexity
from studies.reproduce.findings import Claim, markdown
from studies.reproduce.fitting import Measured, crossing, over_seeds, slope
from studies.reproduce.ladder import Ladder
from studies.reproduce.losses import loss, whole_epochs
from studies.reproduce.rates import Sweep
from studies.reproduce.steps import STEPS

X = np.array([10.0, 100, 1_000, 10_000])


def test_slope_of_a_power_law():
    assert slope(X, 7 * X**-0.5) == pytest.approx(-0.5)
    assert np.isnan(slope(X, [3, 2, 1, 0]))


def test_crossing_of_a_power_law():
    assert crossing(X, X**-0.5, 0.02) == pytest.approx(2_500)
    assert crossing(X, [4, 1, 4, 1], 2) == pytest.approx(10**1.5)
    assert crossing(X, [4, 3, 0, 0], 2) == 1_000


@pytest.mark.parametrize("level", [1e-3, 1])
def test_a_crossing_outside_the_curve_is_not_guessed(level):
    assert np.isnan(crossing(X, X**-0.5, level))


def test_the_jackknife_of_a_mean_is_students_interval():
    samples = np.random.default_rng(0).normal(size=9)
    value, margin = over_seeds(float, samples)
    assert (value - margin, value + margin) == pytest.approx(
        tuple(stats.ttest_1samp(samples, 0).confidence_interval())
    )


def test_a_slopes_interval_covers_when_a_seeds_points_move_together():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        noise = rng.gamma(4, size=(12, 1)) * rng.gamma(4, size=(12, len(X)))
        value, margin = over_seeds(lambda mean: slope(X, mean), noise * X**-0.5)
        covered.append(abs(value + 0.5) <= margin)
    assert 0.91 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(
    ("value", "margin", "exponent", "verdict"),
    [
        (-0.55, 0.1, -0.5, "matches"),
        (-0.9, 0.1, -0.5, "steeper"),
        (-0.2, 0.1, -0.5, "shallower"),
        (1.7, 0.1, 2.5, "shallower"),
        (1.7, np.nan, 2.5, "too few seeds"),
    ],
)
def test_verdict_on_a_slope(value, margin, exponent, verdict):
    assert Measured(value, margin).beside(exponent) == verdict


def test_a_slope_leaves_out_the_points_where_nothing_is_learned():
    curves = [np.minimum(20 * X**-0.75, 1), np.ones(len(X))]
    sweep = Sweep("T", X, np.array([curves] * 3), np.ones(len(X)))
    assert sweep.slope(0).value == pytest.approx(-0.75)
    assert sweep.slope(1) is None


def test_whole_epochs_are_the_fewest_rows():
    for epochs in range(1, 12):
        assert 3 * (whole_epochs(epochs) - 1) < 4 * 4**epochs <= 3 * whole_epochs(epochs)


def test_the_loss_on_a_ladder_is_in_proportion_to_the_largest_unresolved_gap():
    mdp = Ladder(24, 24).mdp(horizon=4)
    first = np.array([2, 4, 6, 8])
    wrong = [loss(mdp, {state: int(state < each) for state in range(24)}) for each in first]
    assert slope(0.5**first, wrong) == pytest.approx(1, abs=0.01)


def test_the_ladders_noise_grows_with_the_horizon():
    horizons = [100, 1_000]
    tables = [qbound.hardness(Ladder(12, 8).mdp(each)).table() for each in horizons]
    variances = [table["noise_variance"].median() for table in tables]
    assert slope(horizons, variances) == pytest.approx(1, abs=0.02)


def test_the_sweeps_needed_give_the_error_that_was_asked():
    mdp, method = random_mdp(gamma=0.6), STEPS["t^−0.51"]
    sweeps, _ = sample_complexity.sweeps_needed(mdp, method, trials=128, epsilon=0.02)
    runs = qbound.estimate(mdp, steps=round(sweeps), method=method, seed=range(128))
    errors = [abs(run.q - qbound.solve(mdp).q).max() for run in runs]
    assert np.mean(errors) == pytest.approx(0.02, rel=0.03)


def test_a_burn_in_is_taken_out_of_the_averages_at_two_checkpoints():
    iterates = np.random.default_rng(0).normal(size=(9, 4, 3))
    sweeps = np.arange(1, 10)
    errors = figure_one.Errors(sweeps, iterates.cumsum(axis=0) / sweeps[:, None, None])
    expected = [abs(iterates[b:t].mean(axis=0)).max(axis=1).mean() for b, t in ((0, 5), (3, 9))]
    assert errors.of_average(np.array([0, 3]), np.array([5, 9])) == pytest.approx(expected)


def test_a_variance_ratio_ignores_bias():
    errors = np.random.default_rng(0).normal([-3, 5], 2, size=(400, 2))
    found = normality.Trials(errors, abs(errors) < 2).variance()
    assert found.value == pytest.approx(errors.var(axis=0, ddof=1).mean())


def textbook_policy(log, states, actions, gamma):
    """One pass from Q = 0, with the step n^−0.8, and the argmax over all actions."""
    q, visits = np.zeros((2, states, actions))
    for s, a, r, after in log.table().select("state", "action", "reward", "next_state").rows():
        visits[s, a] += 1
        q[s, a] += visits[s, a] ** -0.8 * (r + gamma * q[after].max() - q[s, a])
    return dict(enumerate(q.argmax(axis=1)))


def test_no_penalty_is_a_fair_stand_in_for_textbook_q_learning():
    mdp, ours, textbook = partial_coverage.lotteries(), [], []
    plain = partial_coverage.METHODS["Plain Q-learning"]
    for seed in range(6):
        log = qbound.simulate(mdp, partial_coverage.HALVING, rows=20_000, seed=seed)
        ours.append(loss(mdp, qbound.fit(log, gamma=mdp.gamma, method=plain, holdout=0).policy))
        textbook.append(loss(mdp, textbook_policy(log, 10, 16, mdp.gamma)))
    assert np.mean(ours) == pytest.approx(np.mean(textbook), rel=0.2)


def test_the_table():
    lines = markdown([Claim("a", "b", "c", "d")]).splitlines()
    assert lines[1:] == ["| --- | --- | --- | --- |", "| a | b | c | d |"]
