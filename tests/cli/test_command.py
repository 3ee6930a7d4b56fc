import inspect
import pickle
import subprocess
import sys

import pytest
import typer.main

import qbound
from qbound.cli import terminal
from qbound.cli.main import app
from qbound.cli.values import bins_of, bins_texts, limits_of, shares_of, start_of
from qbound.core.progress import announce

COMMANDS = typer.main.get_command(app).commands
HEAVY = {"numpy", "polars", "numba", "scipy", "matplotlib", "jinja2", "distributed"}


def test_help_loads_nothing_heavy():
    script = "from qbound.cli.main import main; main(['--help'])"
    ran = subprocess.run([sys.executable, "-Ximporttime", "-c", script], capture_output=True)
    loaded = {line.split("|")[-1].strip() for line in ran.stderr.decode().splitlines()}
    assert b"recommend" in ran.stdout
    assert loaded & (HEAVY | {"typer"}) == {"typer"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(run, name):
    assert f"For example: qbound {name}" in " ".join(run(f"{name} --help").out.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_a_value_for_every_flag_but_a_switch(name):
    for flag in COMMANDS[name].params:
        assert bool(flag.metavar) != getattr(flag, "is_flag", False), flag.name


@pytest.mark.parametrize("command", ["fit", "evaluate always:keep"])
@pytest.mark.parametrize("columns", ["age, order", "age order", "age,last order"])
def test_a_space_in_a_list_of_columns_is_named_as_the_cause(run, command, columns):
    ran = run(f"{command} log.csv --features {columns} --gamma 0")
    assert ran.status == 2
    assert "no file order. If that is part of a flag's value, write a list with no" in ran.err


def test_cases_before_the_policy_are_named_as_the_cause(run):
    run("solve river-swim --gamma 0.9 --out run")
    assert "Give the policy first" in run("recommend log.csv run").err


@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("fit", ["read_log", "fit", "LCBQ", "VRLCBQ"]),
        ("evaluate", ["read_log", "evaluate"]),
        ("recommend", ["recommend"]),
        ("solve", ["solve"]),
        ("estimate", ["estimate", "AveragedQ"]),
        ("simulate", ["simulate"]),
    ],
)
def test_each_keyword_is_a_flag_with_the_same_default(name, functions):
    flags = {flag.opts[0]: flag for flag in COMMANDS[name].params}
    for function in functions:
        for keyword in inspect.signature(getattr(qbound, function)).parameters.values():
            if keyword.kind is keyword.KEYWORD_ONLY and (name, keyword.name) != (
                "estimate",
                "method",
            ):
                flag = flags["--" + keyword.name.replace("_", "-").replace("executor", "scheduler")]
                assert flag.required or flag.default in (None, keyword.default)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("fit log.csv --gamma 0.9 --confounding 0.5", "Error: --confounding is 0.5; give"),
        ("fit log.csv --gamma 0.9 --max-rules 0", "Error: --max-rules is 0; give"),
        ("fit log.csv --gamma 0.9 --max-share a=2", "Error: --max-share for 'a' is 2"),
        ("fit log.csv --gamma 0.9 --action gamma=1", "no column 'gamma=1'"),
        ("fit log.csv --gamma 0.9 --action gamma=1", "the action with --action.\n"),
        ("estimate inventory --gamma 0.9 --until value", "--until value stops at a precision"),
        ("estimate gridworld --steps 9 --gamma 1 --rescaled", "--no-correction and --rescaled"),
    ],
)
def test_an_errors_keywords_become_flags_and_labels_do_not(run, line, said):
    assert said in run(line).err


def test_an_error_keeps_its_keywords_on_the_way_from_a_worker(run, monkeypatch):
    def refuse(*_, **__):
        raise pickle.loads(pickle.dumps(qbound.InputError("Give seed=1 or size=2.", *keywords)))

    keywords = "seed=1", "size=2"  # the second is no flag
    monkeypatch.setattr(sys.modules["qbound.cli.main"], "terminable", refuse)
    assert run("demo").err == "Error: Give --seed 1 or size=2.\n"


def test_bins_are_a_count_or_edges():
    texts = ["a=5", "b=40,60", "c=40.0", "d=40,", "e=f=-1"]
    assert bins_of(texts) == {"a": 5, "b": [40, 60], "c": [40], "d": [40], "e=f": [-1]}


def test_bins_can_be_spelled_again():
    bins = {"a": 5, "b=c": [40.0], "d": [-1e-07, 0.1 + 0.2]}
    assert bins_of(bins_texts(bins)) == bins


def test_a_limit_is_a_number_or_practice_and_a_share_may_be_in_percent():
    assert limits_of("--at-most", ["a=-2", "b = Practice"]) == {"a": -2, "b": "practice"}
    assert shares_of(["dose=2=0.3", "visit=25%"]) == {"dose=2": 0.3, "visit": 0.25}


def test_a_start_state_has_a_value_for_each_column():
    assert start_of(["a,b=1"], columns=1) == {"a,b": 1}
    assert start_of(["a,b=1"], columns=2) == {("a", "b"): 1}


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_goes_to_standard_error(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.working():
        announce("Counting", 1, 4)
    out, err = capsys.readouterr()
    assert (out, "Counting" in err) == ("", True)
