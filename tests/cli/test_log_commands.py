import io
import sys
from pathlib import Path

import polars as pl
import pytest

import qbound
from qbound.report.settings import command_of
from tests.results.samples import sample

FIT = "fit log.csv --gamma 0.9"


def files():
    return sorted(str(path) for path in Path().rglob("*"))


def test_fit_prints_what_python_returns_and_writes_nothing(run):
    result = qbound.fit(qbound.read_log("log.csv"), gamma=0.9)
    assert run(FIT).out == f"{result}\n"
    assert run(f"{FIT} --json").json == result.to_dict()
    assert files() == ["log.csv"]


def test_out_saves_a_result_that_report_shows_again(run):
    fitted = run(f"{FIT} --out run")
    page = Path("run/report.html").read_text(encoding="utf-8")
    Path("run/report.html").unlink()
    assert run("report run").out == fitted.out
    assert Path("run/report.html").read_text(encoding="utf-8") == page
    assert files() == ["log.csv", "run", "run/policy.csv", "run/report.html", "run/result.qbound"]


def test_flags_become_keywords(run):
    Path("allowed.csv").write_text("state,action\n0,keep\n")
    settings = run(
        f"{FIT} --json --method lcb-q --constants paper --c-b 0.01 --holdout 0.3 --level 0.9 "
        "--reward-range -50 20 --return-range -400 200 --start 0=3 --start 1=1 --seed 4 "
        "--allowed allowed.csv"
    ).json["settings"]
    assert settings == {
        "command": "fit",
        "log": {"source": ["log.csv"]},
        "gamma": 0.9,
        "level": 0.9,
        "reward_range": [-50, 20],
        "return_range": [-400, 200],
        "start": [["0", 3], ["1", 1]],
        "method": {"name": "lcb-q", "constants": "paper", "c_b": 0.01},
        "holdout": 0.3,
        "seed": 4,
        "allowed": "allowed.csv",
    }


@pytest.mark.parametrize(
    "line",
    [
        f"{FIT} --method vr-lcb-q --c-b 1.5 --reward-range -50 20 --start 0=3 --start 1=1",
        f"{FIT} --bins state=2.0 --start all --truncated '' --holdout 0",
        f"{FIT} --state state --state time --next-state '' --bins time=2 --bins state=1,3",
        "evaluate 'my rule.csv' log.csv --gamma 0.9 --baseline 'my rule.csv'",
        "estimate river-swim --gamma 0.8 --steps 200 --no-correction --rescaled --simultaneous",
        "solve machine-replacement --gamma 0.9 --policy 'my rule.csv'",
    ],
)
def test_the_reports_command_repeats_the_run(run, line):
    Path("my rule.csv").write_text("state,action\n0,keep\n1,replace\n")
    first = run(f"{line} --json --out run").json
    command = " ".join(command_of(qbound.load("run").settings))
    assert run(f"{command.removeprefix('qbound')} --json").json == first


@pytest.mark.parametrize("policy", ["run", "run/policy.csv"])
def test_evaluate_knows_the_rows_that_a_saved_policy_learned_from(run, policy):
    run(f"{FIT} --out run")
    ran = run(f"evaluate {policy} log.csv --gamma 0.9 --json")
    assert ran.json["verdict"] == "inconclusive"
    assert "in-sample" in [warning["code"] for warning in ran.json["warnings"]]
    assert "Warning (in-sample)" in ran.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --gamma 0.9", "There is no file absent.csv"),
        ("fit empty.csv --gamma 0.9", "empty.csv is empty"),
        ("fit words.csv --gamma 0", "words.csv, row 3"),
        ("fit stops.csv --gamma 0.9", "Give --ends terminal if"),
        ("fit log.csv --gamma 1.5", "gamma is 1.5"),
        ("fit log.csv --gamma nan", "gamma is nan"),
        ("fit log.csv", "gamma"),
        (f"{FIT} --reward profit", "no column 'profit'"),
        (f"{FIT} --reward-range 0 1", "outside --reward-range"),
        (f"{FIT} --method best", "method is 'best'"),
        (f"{FIT} --constants paper", "need --method lcb-q"),
        (f"{FIT} --bins state", "as in age=5"),
        (f"{FIT} --bins state=few", "'few' where a number belongs"),
        (f"{FIT} --bins state=2 --bins state=3", "twice"),
        (f"{FIT} --start new", "give first, all, or"),
        ("evaluate absent log.csv --gamma 0.9", "absent"),
        ("evaluate . log.csv --gamma 0.9", "no saved result"),
    ],
)
def test_bad_input_gets_a_message_and_nothing_is_written(run, line, message):
    Path("empty.csv").write_text("")
    Path("words.csv").write_text("state,action,reward\na,x,1\nb,x,lots\n")
    Path("stops.csv").write_text("episode,state,action,reward\n1,a,x,1\n2,b,x,2\n")
    before = files()
    ran = run(f"{line} --json --out run")
    assert (ran.status, ran.out, files()) == (2, "", before)
    assert message in ran.err
    assert "in Python" not in ran.err


def test_out_is_checked_before_the_log_is_read(run):
    Path("policy.csv").write_text("mine")
    ran = run("fit absent.csv --gamma 0.9 --out .")
    assert (ran.status, Path("policy.csv").read_text()) == (2, "mine")
    assert "policy.csv is not part of a saved result" in ran.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("line", ["report run", "report run --json", "sql run"])
def test_output_to_a_full_disk_gets_a_message(run, monkeypatch, line):
    sample().save("run")
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patched:
        patched.setattr(sys, "stdout", full)
        ran = run(line)
    assert ran.status == 2
    assert ran.err.startswith("Error: Cannot write")
    assert "No space left on device" in ran.err


def test_labels_reach_the_terminal_as_text(run, plant):
    names = {"keep": "[/bold]", "replace": "\x1b[31mred"}
    plant.with_columns(pl.col("action").replace(names)).write_csv("log.csv")
    fitted, refused = run(FIT), run(f"{FIT} --reward action")
    assert "[/bold]" in fitted.out
    assert "\x1b" not in fitted.out + refused.err


def test_recommend_prints_or_writes_the_cases_with_their_action(run):
    run(f"{FIT} --out run")
    Path("today.csv").write_text("Machine;State\n007;0\n=A1;4\nnew;99\n")
    printed = run("recommend run today.csv")
    assert pl.read_csv(io.StringIO(printed.out), infer_schema=False).rows() == [
        ("007", "0", "keep", "decided"),
        ("'=A1", "4", "replace", "decided"),
        ("new", "99", None, "unseen"),
    ]
    assert printed.err == "3 rows: 2 with an action, 1 in a state that it never saw.\n"
    for _ in range(2):  # its own output may be replaced
        assert run("recommend run today.csv --out advice.csv").status == 0
    assert Path("advice.csv").read_text() == printed.out


@pytest.mark.parametrize("out", ["log.csv", "run/policy.csv", "run", "advice.doc"])
def test_recommend_never_replaces_another_file(run, out):
    run(f"{FIT} --out run")
    before = {name: Path(name).read_bytes() for name in files() if name != "run"}
    assert run(f"recommend run log.csv --out {out}").status == 2
    assert {name: Path(name).read_bytes() for name in files() if name != "run"} == before


def test_recommend_says_when_it_passes_over_an_edited_policy(run):
    run(f"{FIT} --out run")
    Path("run/policy.csv").write_text("state,action\n0,replace\n")
    assert "has been edited" in run("recommend run log.csv").err
    assert ",replace,decided" in run("recommend run/policy.csv log.csv").out


def test_the_demo_ends_on_a_verdict_and_covers_the_truth(run, monkeypatch):
    told = run("demo --out shown").out
    monkeypatch.setattr(qbound, "fit", lambda *_, **__: qbound.load("shown"))  # to fit just once
    printed = run("demo --json").json
    assert told.endswith("Verdict: improves\n")
    assert f"the true gain is known: {printed['true_improvement']:+.1f}, inside" in " ".join(
        told.split()
    )
    assert "age >= 60" in told
    assert printed["improvement"]["lower"] < printed["true_improvement"]
    assert printed["true_improvement"] < printed["improvement"]["upper"]
