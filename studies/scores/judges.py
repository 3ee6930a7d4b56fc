"""How one log of each kind of problem is scored. Each judge takes the log's seed last."""

import itertools
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import qbound
from studies import limits
from studies.limit_problems import Problem
from studies.log_hazards import Hazard
from studies.log_problems import Case
from studies.raw_problems import savings, savings_gain
from studies.scores import allowances
from studies.scores.baselines import baseline_policies
from studies.scores.problems import public, sizes
from studies.scores.problems.states import World
from studies.scores.problems.world import RawWorld, Rule
from studies.scores.study import INTERVALS, Record

ROUNDING = 1e-9


def fit(rows: pl.DataFrame, roles: dict, **options) -> tuple[qbound.Result, Record]:
    """The result, and the CPU time of reading and fitting."""
    started = time.process_time()
    result = qbound.fit(qbound.read_log(rows, **roles), **options)
    return result, {"seconds": time.process_time() - started}


def holds(interval: qbound.Interval, truth: float) -> bool:
    return bool(interval.lower - ROUNDING <= truth <= interval.upper + ROUNDING)


def score_gain(result: qbound.Result, gain: float, room: float | None) -> Record:
    """`room` is the best policy's gain, or None where no action matters."""
    claimed = result.verdict == "improves"
    held = {"held gain": holds(result.improvement, gain)} | allowances.judged(result, gain)
    if room is None:
        return {"false improves": claimed} | held
    proven = result.improvement.lower if claimed else 0.0
    return {"share": gain / room, "proven": proven / room, "improves": claimed} | held


def score_values(result: qbound.Result, value: float, usual: float, room: float | None) -> Record:
    """The same, where the policy's value and practice's are both known."""
    return score_gain(result, value - usual, room) | {
        "held value": holds(result.value, value),
        "held logged": holds(result.logged_value, usual),
    }


def count_rules(result: qbound.Result) -> Record:
    return {"rules": result.policy.rules()["rule"].n_unique()}


def fit_raw(world: RawWorld, seed: int, scale: float = 1) -> tuple[qbound.Result, Record]:
    return fit(world.log(seed, scale), world.roles, gamma=world.gamma, seed=seed)


def rule_of(world: RawWorld, result: qbound.Result) -> Rule:
    seeds = itertools.count()

    def rule(cases: pl.DataFrame) -> np.ndarray:
        advice = qbound.recommend(result, cases, seed=next(seeds))["recommended"]
        return advice.cast(pl.Enum(world.actions)).to_physical().cast(int).fill_null(-1).to_numpy()

    return rule


def raw(world: RawWorld, seed: int, scale: float = 1) -> Record:
    """The truth comes from simulating `recommend`. A log of a larger `scale` knows the values
    better than that does, so only its gain is judged, in which the simulation's errors cancel."""
    result, timing = fit_raw(world, seed, scale)
    usual = world.practice_value
    if not world.matters:
        return score_values(result, usual, usual, None) | timing
    value = world.value(rule_of(world, result))
    if scale > 1:
        return score_gain(result, value - usual, world.best - usual) | count_rules(result) | timing
    return score_values(result, value, usual, world.best - usual) | count_rules(result) | timing


def investing(horizon: int | None, seed: int) -> Record:
    """A given policy, whose gain has a closed form."""
    log = qbound.read_log(savings(seed), features=["stock", "mood"])
    result = qbound.evaluate(qbound.always("invest"), log, gamma=0.8, horizon=horizon)
    gain = savings_gain(0.8, horizon or 1_000)
    return {"held gain": holds(result.improvement, gain)} | allowances.judged(result, gain)


def fit_states(
    world: World, rows: pl.DataFrame, seed: int, **options
) -> tuple[qbound.Result, Record]:
    options |= {"gamma": world.gamma, "reward_range": world.reward_range, "seed": seed}
    return fit(rows.drop(world.unlogged), {}, **options)


def chances_of(world: World, result: qbound.Result) -> np.ndarray:
    """The policy as states × actions, with current practice where it has no row."""
    table = result.policy.table()
    state, action = (table[name].cast(int).to_numpy() for name in ("state", "action"))
    policy = world.practice.copy()
    policy[state] = 0
    policy[state, action] = table["probability"].to_numpy()
    if not np.allclose(policy.sum(1), 1):
        raise ValueError(f"{world.name}: a state's probabilities do not sum to 1")
    return policy


def states(make: Callable[[], World], rows: int, seed: int) -> Record:
    """The truth is solved exactly."""
    world = make()
    result, timing = fit_states(world, world.log(rows, seed), seed)
    value = world.value(chances_of(world, result))
    return score_values(result, value, world.practice_value, world.room) | timing


def case(make: Callable[[], Case], seed: int) -> Record:
    """Coverage alone, against values that are solved exactly."""
    result = make().result(seed)
    constant = {"held constant": make().constant_covered(result)} if result.over_constant else {}
    return dict(zip(INTERVALS, make().covered(result), strict=True)) | constant


def budget(problem: Problem, kind: str, limit: float, form: str, seed: int) -> Record:
    """The share is of the gain that the limit allows. "Improves" is false if that is broken."""
    found = limits.fitted(problem, kind, limit, seed, form)
    return {"share": found.share, "improves": found.improves, "false improves": found.falsely}


def quality(make: Callable[[], World], rows: int, seed: int) -> Record:
    """The share of a policy that is learned from every row, and those of the baselines."""
    world = make()
    log = world.log(rows, seed)
    result, timing = fit_states(world, log, seed, holdout=0)
    policies = {"share": chances_of(world, result), **baseline_policies(world, log)}
    gains = {name: world.value(each) - world.practice_value for name, each in policies.items()}
    return {name: gain / world.room for name, gain in gains.items()} | timing


def acic(number: int, seed: int) -> Record:
    """The share is of an oracle that also treats the kinds of case that are never treated."""
    x, action, reward, effect = public.births(number)
    rows = x.with_columns(action=action, reward=reward)
    result, timing = fit(rows, {"features": x.columns}, gamma=0, seed=seed)
    advice = qbound.recommend(result, x)["recommended"].cast(int).fill_null(pl.Series(action))
    gain, room = (np.mean((a - action) * effect) for a in (advice.to_numpy(), effect > 0))
    return score_gain(result, gain, room) | count_rules(result) | timing


_sepsis = cache(public.Sepsis)


def sepsis(slips: float, episodes: int, role: str, seed: int) -> Record:
    """The eight columns are given as `role`. Returns lie between −1 and 1."""
    world = _sepsis(slips)
    names, steps = list(world.names), world.steps
    result, timing = fit(
        world.log(episodes, seed), {role: names}, gamma=1, horizon=steps, seed=seed
    )
    cases = pl.DataFrame(np.tile(world.x, (steps, 1)), names, orient="row")
    cases = cases.with_columns(step=pl.int_range(pl.len()) // len(world.x))
    advice = qbound.recommend(result, cases)["recommended"].cast(int).fill_null(-1)
    advice = advice.to_numpy().reshape(steps, -1)
    value = world.value(np.where(advice[..., None] < 0, world.practice, np.eye(8)[advice]))
    width = {"width": result.improvement.upper - result.improvement.lower}
    return score_gain(result, value - world.practice_value, world.room) | width | timing


def fit_trial(rows: int, effect: float, seed: int) -> tuple[qbound.Result, Record]:
    return fit(
        sizes.trial(rows, effect, seed), {"features": sizes.TRIAL_COLUMNS}, gamma=0, seed=seed
    )


def trial(rows: int, effect: float, seed: int) -> Record:
    """Beside qbound's verdict, whether a linear regression's t-test finds the effect."""
    result, timing = fit_trial(rows, effect, seed)
    cases = np.random.default_rng(0).normal(size=(5_000, 5))
    advice = qbound.recommend(result, pl.DataFrame(cases, sizes.TRIAL_COLUMNS, orient="row"))
    gain = effect * (advice["recommended"].cast(float).fill_null(0.5).mean() - 0.5)

    log = sizes.trial(rows, effect, seed)
    x = log.select("action", *sizes.TRIAL_COLUMNS, one=1.0).to_numpy()
    slopes, squares = np.linalg.lstsq(x, log["reward"].to_numpy())[:2]
    t = slopes[0] / np.sqrt(squares[0] / (rows - 7) * np.linalg.inv(x.T @ x)[0, 0])
    return score_gain(result, gain, effect / 2 or None) | {"regression": t > 1.98} | timing


def real(table: Callable[[], pl.DataFrame], seed: int) -> Record:
    """Nobody knows the truth, but an ordinary analysis finds a gain."""
    rows = table()
    features = rows.drop("action", "reward").columns
    result, timing = fit(rows, {"features": features}, gamma=0, seed=seed)
    gain = {"improves": result.verdict == "improves", "gain": result.improvement.estimate}
    return gain | {"lower end": result.improvement.lower} | count_rules(result) | timing


def hazard(run: Callable[[np.random.Generator, bool], qbound.Result], seed: int) -> Record:
    false, twin = (run(np.random.default_rng(seed), twin) for twin in (False, True))
    claims = {
        "false improves": false.verdict == "improves",
        "twin found": twin.verdict == "improves",
    }
    return claims | allowances.judged(false, None)


def estimator_hazard(make: Hazard, estimator: str, seed: int) -> Record:
    """The same for one estimator. Every fifth log has its twin."""

    def result(twin: bool) -> qbound.Result:
        return make(np.random.default_rng(seed), twin).result(estimator)

    false = result(False)
    record = {"false improves": false.verdict == "improves"} | allowances.judged(false, None)
    return record | ({} if seed % 5 else {"twin found": result(True).verdict == "improves"})


def guard(run: Callable[[int], qbound.Result], seed: int) -> Record:
    """Whether a sound log is refused, or is "inconclusive" beside an interval that excludes 0."""
    try:
        result = run(seed)
    except qbound.InputError as error:
        return {
            "stopped": True,
            "refused": True,
            "withheld": False,
            "improves": False,
            "note": str(error),
        }
    gain = result.improvement
    withheld = result.verdict == "inconclusive" and (gain.lower > 0 or gain.upper < 0)
    record = {"stopped": withheld, "refused": False, "withheld": withheld}
    record["improves"] = result.verdict == "improves"
    if withheld:
        record["note"] = "withheld: " + ", ".join(each.code for each in result.warnings)
    return record


def fit_sound(read: Callable, seed: int) -> qbound.Result:
    with tempfile.TemporaryDirectory() as folder:
        found = read(np.random.default_rng(seed), Path(folder))
        log, options = found if isinstance(found, tuple) else (found, {"gamma": 0})
        return qbound.fit(log, seed=seed, **options)
