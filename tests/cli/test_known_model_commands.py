import sys
from pathlib import Path

import pytest

import qbound

MACHINE = qbound.problems.machine_replacement(gamma=0.9)


def test_a_horizon_prints_what_python_returns(run):
    line = "solve machine-replacement --gamma 0.9 --horizon 4 --terminal-reward 1=-5 --json --out a"
    assert run(line).json == qbound.solve(MACHINE, horizon=4, terminal_reward={1: -5}).to_dict()
    assert "--terminal-reward 1=-5.0" in Path("a/report.html").read_text()


@pytest.mark.parametrize("gamma", ["", "--gamma 0.5"])
def test_the_average_needs_no_gamma(run, gamma):
    printed = run(f"solve machine-replacement {gamma} --criterion average --json").json
    assert printed == qbound.solve(MACHINE, criterion="average").to_dict()
    assert run("solve machine-replacement").status == 2


def test_policies_by_name(run):
    Path("own_rule.py").write_text("def act(wear): return 'keep' if wear < 3 else None\n")
    line = "solve machine-replacement --gamma 0.9 --policy own_rule:act --fallback always:replace"
    expected = qbound.solve(MACHINE, policy=lambda wear: "keep" if wear < 3 else "replace")
    assert run(f"{line} --json").json["value"] == expected.value
    del sys.modules["own_rule"]


def test_hardness(run):
    hard = qbound.hardness(MACHINE, policy=lambda _: "keep")
    line = "hardness machine-replacement --gamma 0.9 --policy always:keep"
    printed = run(f"{line} --precision 0.5 --json").json
    assert (printed["gap"], printed["mixing_time"]) == (hard.gap, hard.mixing_time)
    assert (printed["steps"], printed["table"]) == (hard.steps(0.5), hard.table().to_dicts())
    assert run(line).out == f"{hard}\n"
