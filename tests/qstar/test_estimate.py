"""Averaged Q-learning: the paper's estimator, and results that do not depend on how they ran."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

import qbound
from qbound import MDP, AveragedQ, InputError, estimate, problems
from qbound.core.progress import listening
from qbound.qstar.averaged_q import Run, advance, update
from qbound.qstar.random_scaling import critical_value
from qbound.simulators.tabular import TableSampler
from tests.qstar.samples import codes, queue, queue_mdp, queue_step, ragged

PAPER = AveragedQ(correction=False, burn_in=0)
METHODS = [AveragedQ(), AveragedQ(correction=False), PAPER]


def assert_same(one, other):
    assert one.to_dict() == other.to_dict()
    assert one.iterates().equals(other.iterates())


@pytest.mark.parametrize(
    ("method", "step", "skipped"),
    [
        (PAPER, lambda t: t**-0.51, 0),
        (AveragedQ(correction=False, alpha=0.7), lambda t: t**-0.7, 15),
        (
            AveragedQ(correction=False, burn_in=0.5, alpha=1, rescaled=True),
            lambda t: 1 / (1 + 0.1 * t),
            150,
        ),
    ],
)
def test_matches_plain_python_on_the_same_samples(method, step, skipped):
    mdp = ragged(reward_variance=0.5)
    ((samples, _),) = TableSampler.of(mdp).blocks(3, range(300), map)
    q, iterates = [0.0] * len(mdp.pairs), []
    for t, (successors, rewards) in enumerate(zip(*samples[:2], strict=True), 1):
        v = {
            s: max(x for x, at in zip(q, mdp.pairs.state, strict=True) if at == s) for s in range(5)
        }
        targets = [r + 0.9 * v.get(s, 0) for s, r in zip(successors, rewards, strict=True)]
        q = [(1 - step(t)) * x + step(t) * y for x, y in zip(q, targets, strict=True)]
        iterates.append(q)
    result = estimate(mdp, steps=300, method=method, seed=3)
    np.testing.assert_allclose(result.q, np.mean(iterates[skipped:], axis=0), atol=1e-12)
    np.testing.assert_allclose(result.iterates()["last"], q, atol=1e-12)


@pytest.mark.parametrize(
    "make",
    [
        lambda: problems.gridworld(20),  # it has an end
        lambda: problems.random_mdp(14_000, 10, successors=2),  # its tables are fetched ahead
    ],
)
def test_the_tuned_kernel_is_the_plain_update(make):
    mdp, method = make(), AveragedQ(correction=False, burn_in=0)
    ((samples, _),) = TableSampler.of(mdp).blocks(0, range(23), map)
    q, rewards = (
        [np.zeros(len(mdp.pairs))],
        np.broadcast_to(samples.reward, samples.successor.shape),
    )
    for t, (successor, reward) in enumerate(zip(samples.successor, rewards, strict=True), 1):
        q.append(update(q[-1], reward, successor, t**-0.51, mdp.pairs, mdp.gamma))
    run = advance(Run.fresh(0, mdp, method), samples, mdp.pairs, mdp.gamma, method)
    np.testing.assert_allclose([run.last, run.average()], [q[-1], np.mean(q[1:], 0)], atol=1e-12)


def test_the_correction_solves_the_counted_model():
    seen = []

    def step(state, action, rng):
        after, reward, _ = queue_step(state, action, rng)
        seen.append((state, int(action == "fast"), after, reward + rng.normal()))
        return after, seen[-1][3], False

    result = estimate(queue(step), steps=200)
    transitions, rewards = np.zeros((3, 2, 3)), np.zeros((3, 2))
    for state, action, after, reward in seen:
        transitions[state, action, after] += 1 / 200
        rewards[state, action] += reward / 200
    assert len(seen) == 200 * 6
    counted = MDP.from_arrays(transitions, rewards, gamma=0.8)
    np.testing.assert_allclose(result.q, qbound.solve(counted).q, rtol=1e-10)


@pytest.mark.parametrize(("miss", "published"), [(0.1, 5.323), (0.05, 6.747), (0.01, 10.017)])
def test_random_scaling_has_the_published_critical_values(miss, published):
    places = np.arange(1, 400) / 400
    assert critical_value(places, np.full(399, 1 / 400), miss) == pytest.approx(published, abs=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", [ragged(reward_variance=1), queue()])
def test_continuing_equals_never_having_stopped(model, method, tmp_path):
    estimate(model, steps=37, method=method, seed=5).save(tmp_path / "run")
    middle = estimate(model, steps=431, resume=tmp_path / "run")
    whole = estimate(model, steps=1_234, method=method, seed=5)
    assert_same(estimate(model, steps=1_234, resume=middle), whole)
    whole.save(tmp_path / "run")
    assert_same(qbound.load(tmp_path / "run"), whole)


def test_precision_is_reached_and_continued():
    mdp = queue_mdp()
    fine = estimate(mdp, precision=0.05)
    table = fine.table()
    assert 0.035 < max((table["upper"] - fine.q).max(), (-table["lower"] + fine.q).max()) <= 0.05
    assert_same(estimate(mdp, precision=0.05, resume=estimate(mdp, precision=0.2)), fine)
    capped = estimate(mdp, precision=0.05, max_samples=2_000)
    assert (capped.steps, codes(capped)) == (333, ["precision-not-reached"])
    assert_same(estimate(mdp, precision=0.05, resume=capped), fine)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("mdp", [problems.random_mdp(), problems.random_mdp(9, 5), ragged()])
def test_each_replicate_equals_the_single_run(mdp, method):
    early = estimate(mdp, steps=50, method=method, seed=range(20))
    results = estimate(mdp, steps=333, resume=early)
    for seed in (0, 7, 19):
        assert_same(results[seed], estimate(mdp, steps=333, method=method, seed=seed))
    assert len({result.q[0] for result in results}) == 20


def test_replicates_stop_at_their_own_precision():
    method, mdp = AveragedQ(correction=False), problems.random_mdp(gamma=0.5)
    results = estimate(mdp, precision=0.005, method=method, seed=range(40))
    assert len({result.steps for result in results}) > 1
    assert_same(results[33], estimate(mdp, precision=0.005, method=method, seed=33))


@pytest.mark.parametrize("seed", [4, [4, 5]])
@pytest.mark.parametrize("model", [queue(), queue_mdp()])
def test_an_executor_changes_nothing(model, seed):
    with ThreadPoolExecutor(3) as executor:
        spread = estimate(model, steps=200, seed=seed, executor=executor)
    assert_same(spread if seed == 4 else spread[0], estimate(model, steps=200, seed=4))


def test_dask_workers_change_nothing():
    distributed = pytest.importorskip("dask.distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=False, protocol="tcp", host="127.0.0.1", **options) as client:
        alone = estimate(queue(), steps=100, executor=client)
        several = estimate(queue_mdp(), steps=100, seed=[0, 1], executor=client)
    assert_same(alone, estimate(queue(), steps=100))
    assert_same(several[1], estimate(queue_mdp(), steps=100, seed=1))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_a_failure_hands_back_the_finished_sweeps(failure):
    calls = count()

    def step(*arguments):
        if next(calls) == 6 * 123 + 4:
            raise failure
        return queue_step(*arguments)

    with pytest.raises(failure) as caught:
        estimate(queue(step), steps=1_000)
    partial = caught.value.partial_result
    assert (partial.steps, codes(partial)) == (123, ["interrupted"])
    assert_same(estimate(queue(), steps=1_000, resume=partial), estimate(queue(), steps=1_000))


def test_ctrl_c_between_blocks_loses_nothing():
    def press(*_):
        raise KeyboardInterrupt

    with listening(press), pytest.raises(KeyboardInterrupt) as caught:
        estimate(queue_mdp(), steps=10**9)
    partial = caught.value.partial_result
    np.testing.assert_array_equal(partial.q, estimate(queue_mdp(), steps=partial.steps).q)


@pytest.mark.parametrize("method", METHODS)
def test_one_sweep_bounds_nothing(method):
    result = estimate(queue_mdp(), steps=1, method=method)
    assert (result.value.lower, result.value.upper) == (-np.inf, np.inf)
    assert "few-sweeps" in codes(result)
    assert "unbounded" in str(result)


def test_gamma_one():
    grid = problems.gridworld(3, gamma=1)
    value = estimate(grid, steps=3_000, level=0.999).value
    assert value.lower < qbound.solve(grid).value < value.upper < value.lower + 0.5
    rare_end = MDP.from_arrays([[[1 - 1e-6, 1e-6]], [[0, 1]]], [[1], [0]], gamma=1, terminal=[1])
    assert "endless" in codes(estimate(rare_end, steps=200))


def test_warnings():
    slow, quick = problems.random_mdp(gamma=0.99), problems.random_mdp(gamma=0.5)
    assert "short-run" in codes(estimate(slow, steps=10_000, method=AveragedQ(correction=False)))
    assert codes(estimate(quick, steps=10_000, method=AveragedQ(correction=False))) == []
    assert "linear-step" in codes(
        estimate(quick, steps=200, method=AveragedQ(correction=False, alpha=1))
    )
    transitions = np.tile([0.998, 0.002], (2, 10, 1))
    lottery = MDP.from_arrays(transitions, np.tile([0, 100], (2, 10, 1)), gamma=0.5)
    assert codes(estimate(lottery, steps=1_000)) == ["rare-outcomes"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either steps"),
        ({"steps": 5, "precision": 0.1}, "either steps"),
        ({"steps": 0}, "steps"),
        ({"steps": 2.5}, "whole"),
        ({"precision": 0}, "precision"),
        ({"precision": 1, "max_samples": 3}, "at least 6"),
        ({"steps": 5, "level": 95}, "level"),
        ({"steps": 5, "seed": -1}, "seed"),
        ({"steps": 5, "seed": []}, "empty"),
        ({"steps": 5, "method": "paper"}, "AveragedQ"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        estimate(queue_mdp(), **arguments)


def test_a_run_is_continued_only_as_it_began():
    earlier = estimate(problems.random_mdp(), steps=50)
    for model, arguments, message in [
        (problems.random_mdp(seed=1), {"steps": 99}, "another model"),
        (problems.random_mdp(gamma=0.8), {"steps": 99}, "another model"),
        (problems.random_mdp(), {"steps": 99, "seed": 1}, "own seed"),
        (problems.random_mdp(), {"steps": 99, "method": PAPER}, "own seed and method"),
        (problems.random_mdp(), {"steps": 9}, "50 are done"),
    ]:
        with pytest.raises(InputError, match=message):
            estimate(model, resume=earlier, **arguments)


def test_threads_change_nothing(monkeypatch):
    mdp = problems.random_mdp(500, 4, successors=3)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        replicates = estimate(problems.random_mdp(), steps=99, method=PAPER, seed=range(200))
        results.append([estimate(mdp, steps=5_000), replicates[-1]])
    for one, other in zip(*results, strict=True):
        assert_same(one, other)
