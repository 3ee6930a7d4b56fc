"""A step in Python, vectorised or compiled; with its states listed or found."""

from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum

import numba
import numpy as np
import polars as pl
import pytest

from qbound import AveragedQ, InputError, Simulator, estimate, load, simulate, solve
from qbound.simulators.samplers import sampler_of
from qbound.simulators.streams import restart, restartable
from tests.qstar.samples import assert_same, codes, late_step, queue_mdp, queue_step, queue_steps

SPEEDS = {"actions": ["slow", "fast"], "gamma": 0.8}
STEPS = {
    "python": {"step": queue_step},
    "vectorized": {"step": queue_steps, "vectorized": True},
    "compiled": {"step": numba.njit(queue_step)},
}


def late_steps(states, actions, rng):
    leaves = (states == 0) & (rng.random(len(states)) < 0.005 * (1 + actions))
    after = np.where(leaves, rng.integers(1, 4, len(states)), 0)
    return after, states + rng.normal(size=len(states)), np.zeros(len(states), bool)


@numba.njit
def walk(place, action, rng):
    x, y = place
    if rng.random() < 0.7:
        x, y = (min(x + 1, 2), y) if action == 0 else (x, min(y + 1, 2))
    return (x, y), -1.0 - x * (action == 1), x == y == 2


@pytest.mark.parametrize("common", [False, True])
@pytest.mark.parametrize("states", [{"states": 3}, {"start": 0}])
@pytest.mark.parametrize("kind", STEPS)
def test_every_kind_is_right_and_resumes_and_ignores_workers(kind, states, common, tmp_path):
    shop = Simulator(**STEPS[kind], **states, **SPEEDS)
    options = {"common_random_numbers": common, "level": 0.9999}
    whole = estimate(shop, steps=700, **options)
    table, truth = whole.table(), solve(queue_mdp()).q
    assert pl.Series(truth).is_between(table["lower"], table["upper"]).all()
    assert (table["upper"] - table["lower"]).max() < 2
    estimate(shop, steps=137, **options).save(tmp_path)
    with ThreadPoolExecutor(2) as executor:
        resumed = estimate(shop, steps=700, level=0.9999, resume=tmp_path, executor=executor)
    assert_same(resumed, whole)


@pytest.mark.parametrize("kind", STEPS)
def test_common_random_numbers_are_common_within_a_sweep_only(kind):
    def noise(state, action, rng):
        return state, rng.normal(), False

    def noises(states, actions, rng):
        return states, rng.normal(size=len(states)), False

    step = {"python": noise, "vectorized": noises, "compiled": numba.njit(noise)}[kind]
    model = Simulator(step, states=3, actions=2, gamma=0.5, vectorized=kind == "vectorized")
    for common, distinct in ((True, 200), (False, 1_200)):
        blocks = sampler_of(model, common).blocks(0, range(200), map)
        rewards = np.vstack([block.samples.reward.copy() for block in blocks])
        assert len(np.unique(rewards)) == distinct
        assert len(np.unique(rewards[:, 0])) == 200


def test_a_restart_sets_the_generators_own_state():
    rng, state = restartable(0)
    rng.integers(10, dtype=np.uint32)  # leaves half a word unused
    restart(state, np.uint64(5), 7)
    seen = rng.bit_generator.state
    assert (seen["state"]["state"].tolist(), seen["has_uint32"]) == (state[:4].tolist(), 0)


@pytest.mark.parametrize("method", [AveragedQ(), AveragedQ(correction=False)])
@pytest.mark.parametrize("step", [{"step": late_step}, {"step": late_steps, "vectorized": True}])
def test_a_late_state_joins_and_catches_up(step, method, tmp_path):
    ladder = Simulator(**step, start=0, actions=2, gamma=0.5)
    options = {"method": method, "checkpoints": [5, 1_200]}
    early = next(r for r in estimate(ladder, steps=5, seed=range(20), **options) if len(r.q) < 8)
    whole = estimate(ladder, steps=1_200, seed=early.settings["seed"], **options)
    assert whole.values()["state"].to_list() == [0, 1, 2, 3]
    assert whole.samples == 8 * 1_200
    assert whole.history().filter(steps=1_200).drop("steps").equals(whole.table())
    estimate(ladder, steps=77, resume=early).save(tmp_path)
    assert_same(estimate(ladder, steps=1_200, resume=tmp_path), whole)


def test_a_run_may_be_interrupted_while_a_state_catches_up():
    def run(limit, **options):
        calls = iter(range(limit))

        def step(*arguments):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return late_step(*arguments)

        return estimate(Simulator(step, start=0, actions=2, gamma=0.5), steps=600, **options)

    whole, behind = run(10**9, seed=1), 0
    for limit in range(300, 9_000, 450):
        try:
            run(limit, seed=1)
        except KeyboardInterrupt as error:
            if partial := error.partial_result:
                behind += partial.samples < partial.steps * len(partial.q)
                assert_same(run(10**9, resume=partial), whole)
    assert behind


def test_tuples_are_compiled_or_come_as_rows():
    def walks(places, actions, rng):
        moves = (rng.random(len(places)) < 0.7)[:, None] * np.eye(2, dtype=int)[actions]
        after = np.minimum(places + moves, 2)
        return after, -1.0 - after[:, 0] * (actions == 1), (after == 2).all(axis=1)

    options = {"start": (0, 0), "actions": 2, "gamma": 1}
    assert sampler_of(Simulator(walk, **options))._types is not None
    for model in (Simulator(walk, **options), Simulator(walks, vectorized=True, **options)):
        result = estimate(model, steps=2_000)
        assert result.values().height == 8
        assert result.policy((0, 0)) == 1
        assert result.value.estimate == pytest.approx(-4 / 0.7, abs=0.2)


class Mood(Enum):
    CALM, CROSS = "calm", "cross"


Seat = namedtuple("Seat", "row mood")


@dataclass(frozen=True)
class Cabin:
    seat: Seat
    taken: frozenset


def test_found_states_of_a_users_classes_are_saved_without_pickle(tmp_path):
    def step(cabin, action, rng):
        row, mood = int(rng.integers(2)), list(Mood)[action]
        return Cabin(Seat(row, mood), cabin.taken | {row}), cabin.seat.row + action, False

    model = Simulator(step, start=Cabin(Seat(0, Mood.CALM), frozenset()), actions=2, gamma=0.5)
    estimate(model, steps=20).save(tmp_path / "first")
    load(tmp_path / "first").save(tmp_path / "again")
    assert_same(estimate(model, steps=50, resume=tmp_path / "again"), estimate(model, steps=50))


def test_start_may_be_weights_and_numbers_may_change_type():
    def step(state, action, rng):
        return np.floor(rng.random() * 3), state, False

    result = estimate(Simulator(step, start={0: 3, 2: 1}, actions=1, gamma=0), steps=20)
    assert result.values()["state"].to_list() == [0, 1, 2]
    assert result.value.estimate == 0.5


@pytest.mark.parametrize(
    "step",
    [
        lambda state, action, rng: (state + 1, 0, False),
        lambda state, action, rng: (state + (rng.random() < 0.05), 0, False),
        lambda state, action, rng: (rng.random(), 0, False),
    ],
)
def test_states_without_end_are_refused(step):
    with pytest.raises(InputError, match="more than max_states=500 states"):
        estimate(Simulator(step, start=0, actions=2, gamma=0.9, max_states=500), steps=10)


@pytest.mark.parametrize("states", [{"states": 3}, {"start": 0}])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((1, 0.0), "Return .next_state, reward, terminated."),
        (None, "Return .next_state"),
        ((1, np.nan, False), "finite"),
        ((1, None, False), "a number"),
        (([1], 0.0, False), "cannot be hashed"),
        ((1, True, 0.0), "True or False last"),
        ((None, 0.0, False), "unknown|missing"),
    ],
)
def test_a_bad_answer_is_named_with_its_pair(states, answer, message):
    def step(state, action, rng):
        return answer if (state, action) == (2, "fast") else queue_step(state, action, rng)

    with pytest.raises(InputError, match=f"state '2', action 'fast'.*({message})"):
        estimate(Simulator(step, **states, **SPEEDS), steps=50)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s, r: (s, r[:-1], False), "state '0', action '0'.*three arrays"),
        (lambda s, r: (s, r[:, None], False), "three arrays"),
        (lambda s, r: (s, r), "three arrays"),
        (lambda s, r: (s, np.where(s == 1, np.inf, r), False), "state '1', action '0'.*finite"),
        (lambda s, r: (s + 1, r, False), "state '2', action '0'.*unknown"),
        (lambda s, r: (s + 0.5, r, False), "state '0', action '0'.*unknown"),
        (lambda s, r: (s, r, s), "state '2', action '0'.*True or False"),
    ],
)
def test_bad_arrays_are_named_with_a_pair(spoil, message):
    def step(states, actions, rng):
        return spoil(states, rng.random(len(states)))

    with pytest.raises(InputError, match=message):
        estimate(Simulator(step, states=3, actions=2, gamma=0.9, vectorized=True), steps=5)


def test_a_compiled_step_that_fails_hands_back_its_sweeps():
    @numba.njit
    def step(state, action, rng):
        if state == 1 and rng.random() < 0.002:
            raise ValueError("broken")
        return state, rng.normal(), False

    with pytest.raises(ValueError, match="broken") as caught:
        estimate(Simulator(step, states=2, actions=1, gamma=0.9), steps=100_000)
    assert "state '1', action '0'" in caught.value.__notes__[0]
    assert "interrupted" in codes(caught.value.partial_result)


@pytest.mark.parametrize("method", [AveragedQ(), AveragedQ(correction=False)])
def test_a_step_that_seeds_itself_is_noticed(method):
    def step(state, action, rng):
        return state, np.random.default_rng(42).random(), False

    seeded, sound = (Simulator(f, states=3, **SPEEDS) for f in (step, queue_step))
    assert "no-noise" in codes(estimate(seeded, steps=40, method=method))
    assert "no-noise" not in codes(estimate(sound, steps=40, method=method))


@pytest.mark.parametrize("states", [{"states": 3, "start": 0}, {"start": 0}])
@pytest.mark.parametrize("kind", STEPS)
def test_every_kind_makes_a_log(kind, states):
    shop = Simulator(**STEPS[kind], **states, **SPEEDS)
    rule = {0: "slow", 1: {"slow": 0.5, "fast": 0.5}}
    rows = simulate(shop, rule, fallback=lambda _: "fast", rows=600, horizon=20).table()
    assert "propensity" not in rows.columns
    taken = set(rows.select("state", "action").iter_rows())
    assert taken == {(0, "slow"), (1, "slow"), (1, "fast"), (2, "fast")}
    assert rows.filter(time=0)["state"].to_list() == [0] * 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give start"),
        ({"start": [0, 1]}, "one state"),
        ({"start": 0, "max_states": 0}, "max_states"),
        ({"start": 0, "vectorized": "yes"}, "True or False"),
    ],
)
def test_bad_simulators(options, message):
    with pytest.raises(InputError, match=message):
        Simulator(queue_step, **options, **SPEEDS)
