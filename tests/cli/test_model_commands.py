import importlib
import sys
from pathlib import Path

import pytest

import qbound

SIMULATOR = """
import qbound

calls, limit, trouble = 0, float("inf"), None

def step(state, action, rng):
    global calls
    calls += 1
    if calls == 1:
        print("chatter")
    if calls > limit:
        raise trouble
    return int(rng.random() < 0.5), state * action + rng.random(), False

coin = qbound.Simulator(step, states=[0, 1], actions=[0, 1], gamma=0.5)
"""
ESTIMATE = "estimate coins:coin --gamma 0.8 --steps 300 --json"


@pytest.fixture
def coins(run):
    Path("coins.py").write_text(SIMULATOR)
    importlib.invalidate_caches()
    yield importlib.import_module("coins")
    del sys.modules["coins"]


def test_solve_a_table_in_closed_form(run):
    Path("model.csv").write_text("state,action,next_state,probability,reward\na,x,a,1,1\na,y,a,1,2")
    printed = run("solve model.csv --gamma 0.75 --json --out run").json
    assert [row["q"] for row in printed["table"]] == pytest.approx([7, 8])
    assert Path("run/policy.csv").read_text() == "state,action,probability\na,y,1.0\n"


def test_estimate_prints_what_python_returns(run):
    line = "estimate river-swim --gamma 0.9 --steps 500 --alpha 0.6 --burn-in 0.1 --seed 3 --json"
    model, method = qbound.problems.river_swim(gamma=0.9), qbound.AveragedQ(alpha=0.6, burn_in=0.1)
    assert run(line).json == qbound.estimate(model, steps=500, method=method, seed=3).to_dict()


def test_what_a_simulator_prints_stays_out_of_the_json(run, coins):
    ran = run(ESTIMATE)
    assert ran.json["steps"] == 300
    assert "chatter" in ran.err


def test_an_interrupted_run_is_saved_and_goes_on_to_the_same_result(run, coins):
    coins.limit, coins.trouble = 500, KeyboardInterrupt
    stopped = run(f"{ESTIMATE} --out run")
    assert stopped.status == 130
    assert "Add --resume run" in stopped.err
    assert 0 < qbound.load("run").steps <= 125
    coins.limit = float("inf")
    assert "Add --resume run" in run(f"{ESTIMATE} --out run").err
    assert run(f"{ESTIMATE} --resume run --out run").json == run(ESTIMATE).json


def test_a_simulators_own_error_keeps_its_traceback_and_the_sweeps(run, coins):
    coins.limit, coins.trouble = 500, ZeroDivisionError
    with pytest.raises(ZeroDivisionError):
        run(f"{ESTIMATE} --out run")
    assert qbound.load("run").steps > 0


@pytest.mark.parametrize("file", ["new.csv", "new.csv.gz", "new.parquet", "new.jsonl"])
def test_simulate_then_fit_needs_no_column_flags(run, file):
    for rows in (100, 2_000):  # its own output may be replaced
        assert run(f"simulate gridworld --rows {rows} --horizon 50 --out {file}").status == 0
    assert run(f"fit {file} --gamma 0.9 --json").json["rows"] == 2_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve absent.csv --gamma 0.9", "absent.csv"),
        ("solve inventory --gamma 2", "gamma is 2"),
        ("estimate inventory --gamma 0.9", "steps"),
        ("estimate inventory --gamma 0.9 --steps 9 --alpha 0.2", "alpha is 0.2"),
        (
            "estimate gridworld --gamma 1 --steps 9 --no-correction",
            "--no-correction and --rescaled",
        ),
        ("estimate absent:model --gamma 0.9 --steps 9", "Cannot load absent:model"),
        ("estimate shop.py --gamma 0.9 --steps 9", "shop.py:NAME"),
        ("simulate inventory --rows 0 --out new.csv", "rows is 0"),
        ("simulate inventory --rows 9 --out mine.csv", "mine.csv exists"),
        ("report mine.csv", "not a qbound result"),
    ],
)
def test_bad_input_gets_a_message(run, line, message):
    Path("mine.csv").write_text("a,b\n1,2\n")
    ran = run(line)
    assert (ran.status, ran.out, Path("mine.csv").read_text()) == (2, "", "a,b\n1,2\n")
    assert message in ran.err
