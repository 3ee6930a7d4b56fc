"""`fit` and `evaluate` on raw columns: their flags, their policies, and the flags that are lent."""

import shlex
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.cli.reading import ReadFlags
from qbound.io.policies import described
from qbound.report.settings import command_of
from tests.results.samples import sample

ROLES = {"action": "offer", "reward": "spend"}
COLUMNS = "--features age,region --action offer --reward spend"
FIT = f"fit mail.csv {COLUMNS} --gamma 0"
OWN = """
import polars as pl

def by_age(cases):
    return ["coupon" if age < 40 else None for age in cases["age"]]

def learn(log, gamma):
    return by_age

LIMIT = 40
"""


def mailing(rows, seed):
    """A coupon adds 2 under 40, and takes 1 off otherwise."""
    rng = np.random.default_rng(seed)
    age, coupon = rng.integers(20, 60, rows), rng.random(rows) < 0.5
    return pl.DataFrame(
        {
            "age": age,
            "region": rng.choice(["north", "south"], rows),
            "branch": rng.integers(3, size=rows),
            "sent": np.datetime64("2024-01-01") + rng.integers(200, size=rows),
            "offer": np.where(coupon, "coupon", "none"),
            "chance": 0.5,
            "spend": coupon * np.where(age < 40, 2, -1) + rng.normal(size=rows),
            "cost": coupon * 1.0,
            "Model": pl.Series(["coupon" if x < 40 else None for x in age]),
        }
    )


@pytest.fixture(autouse=True)
def files(run, monkeypatch):
    mailing(800, 0).write_csv("mail.csv")
    mailing(600, 1).write_csv("new.csv")
    Path("own.py").write_text(OWN)
    monkeypatch.delitem(sys.modules, "own", raising=False)


def repeated(run, printed):
    words = shlex.split(" ".join(command_of(printed["settings"])))
    return run(f"{shlex.join(words[1:])} --json").json


def test_every_flag_of_fit_is_its_keyword_and_the_reports_command_repeats_it(run, monkeypatch):
    calls = []

    def fit(log, **keywords):
        calls.append({"log": log.source.settings, **keywords})
        calls[-1]["baseline"] = described(keywords["baseline"])
        return sample()

    monkeypatch.setattr(qbound, "fit", fit)
    run(
        f"{FIT} --adjust branch --categories branch --date sent --time-format %Y-%m-%d "
        "--outcomes cost --max-rules 4 --holdout-after 2024-04-01 --confounding 1.1 --horizon 3 "
        "--at-most cost=practice --at-least cost=0.1 --max-share coupon=60% --baseline always:none"
    )
    columns = {"features": ["age", "region"], "adjust": ["branch"], "categories": ["branch"]}
    columns |= {"date": "sent", "time_format": "%Y-%m-%d", "outcomes": ["cost"]}
    expected = {
        "log": {"source": ["mail.csv"], **ROLES, **columns},
        **{"gamma": 0, "horizon": 3, "confounding": 1.1, "baseline": "always:none"},
        **{"max_rules": 4, "holdout_after": "2024-04-01", "max_share": {"coupon": 0.6}},
        **{"at_most": {"cost": "practice"}, "at_least": {"cost": 0.1}},
    }
    defaults = {"level": 0.95, "method": "auto", "seed": 0, "executor": None}
    repeated(run, {"settings": {"command": "fit", **expected}})
    assert calls == [expected | defaults] * 2


def test_a_comma_parts_columns_unless_one_has_that_name():
    mailing(5, 0).rename({"age": "age, years"}).write_csv("mail.csv")
    log = ReadFlags(features=["age, years", "region, branch"], **ROLES).read(["mail.csv"])
    assert [c.name for c in log.source.rows().columns] == ["age, years", "region", "branch"]


def test_a_function_and_a_column_are_policies(run):
    flags = f"mail.csv {COLUMNS} --propensity chance --gamma 0 --json"
    function, column = (run(f"evaluate {p} {flags}").json for p in ("own:by_age", "column:model"))
    for printed in (function, column):
        gain = printed["improvement"]
        assert (printed["verdict"], gain["lower"] < 0.5 < gain["upper"]) == ("improves", True)
        assert repeated(run, printed) == printed


def test_a_functions_result_is_saved_without_it(run):
    tested = run(f"evaluate own:by_age mail.csv {COLUMNS} --gamma 0 --out run")
    assert "The policy is the function by_age" in tested.out
    assert run("report run").out == tested.out
    assert "cannot see inside a function" in Path("run/report.html").read_text("utf-8")


def test_a_method_may_be_the_users_own(run):
    printed = run(f"{FIT} --method own:learn --json").json
    assert (printed["verdict"], printed["settings"]["method"]) == (
        "improves",
        {"name": "own:learn"},
    )


def test_a_file_comes_before_a_form_of_its_name(run):
    Path("always:keep").write_text("state,action\n0,replace\n")
    run("evaluate always:keep log.csv --gamma 0.9 --out run")
    assert qbound.load("run").policy.table().rows() == [("0", "replace", 1.0)]


def test_a_saved_result_lends_its_flags(run):
    columns = "--state region --state branch --action offer --reward spend --outcomes cost"
    run(f"fit mail.csv {columns} --gamma 0 --out run")
    typed = run(f"evaluate run new.csv {columns} --gamma 0 --json")
    lent = run("evaluate run new.csv --json")
    assert lent.json == typed.json
    assert f"Taken from the saved result: {columns} --gamma 0\n" in lent.err
    assert "Taken" not in typed.err
    assert run("evaluate run/policy.csv new.csv --outcomes '' --json").json["outcomes"] == []
    pl.read_csv("new.csv").drop("cost").write_csv("free.csv")
    assert run("evaluate run free.csv --json").json["outcomes"] == []


def test_what_is_typed_comes_before_what_is_lent(run, plant):
    named = plant.rename({"state": "wear", "reward": "profit"}).drop("next_state")
    named.with_columns(double=2 * pl.col("profit")).write_csv("named.csv")
    columns = "--state wear --bins wear=2, --reward profit"
    run(f"fit named.csv {columns} --gamma 0.9 --horizon 5 --out run")
    settings = run("evaluate run named.csv --reward double --json").json["settings"]
    assert (settings["gamma"], settings["horizon"]) == (0.9, 5)
    assert (settings["log"]["reward"], settings["log"]["bins"]) == ("double", {"wear": [2]})


def test_a_command_that_would_run_as_typed_still_takes_the_saved_roles(run, plant):
    plant.with_columns(site=pl.col("episode") % 50, profit=-pl.col("reward")).write_csv("log.csv")
    run("fit log.csv --reward profit --cluster site --gamma 0.9 --out run")
    settings = run("evaluate run log.csv --gamma 0.8 --json").json["settings"]
    assert settings["log"] == {"source": ["log.csv"], "reward": "profit", "cluster": "site"}
    assert settings["gamma"] == 0.8
    assert run("evaluate run log.csv --cluster '' --json").json["unit"] == "episode"


def test_what_the_reward_means_is_lent_and_what_was_judged_is_not(run):
    flags = "--minimize --costs coupon=0.5 --randomized --accept drift"
    run(f"evaluate always:none mail.csv {COLUMNS} {flags} --gamma 0 --out run")
    saved = qbound.load("run").settings["log"]
    lent = run("evaluate run new.csv --json").json["settings"]["log"]
    assert (lent["minimize"], lent["costs"], lent["randomized"]) == (True, {"coupon": 0.5}, True)
    assert saved.keys() - lent.keys() == {"accept"}
    logged = run("evaluate run new.csv --propensity chance --json").json["settings"]["log"]
    assert "randomized" not in logged
    undone = run("evaluate run new.csv --no-minimize --no-randomized --costs '' --json").json
    assert undone["settings"]["log"].keys().isdisjoint(["minimize", "randomized", "costs"])


def test_effects_are_saved_and_the_reports_command_repeats_them(run):
    printed = run(f"effects mail.csv {COLUMNS} --reference none --by region,age --out run --json")
    assert repeated(run, printed.json) == printed.json == qbound.load("run").to_dict()
    assert pl.read_csv("run/effects.csv")["by"].unique().to_list().count("age") == 1
    assert "The effect of 'coupon' differs by age" in " ".join(run("report run").out.split())


def test_a_log_with_the_flags_own_names_borrows_only_gamma(run, plant):
    plant.rename({"reward": "profit"}).write_csv("named.csv")
    run("fit named.csv --reward profit --gamma 0.9 --out run")
    assert "Taken from the saved result: --gamma 0.9\n" in run("evaluate run log.csv").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --adjust brunch,sent", "no column 'brunch' (did you mean 'branch'?)"),
        (f"effects mail.csv {COLUMNS} --reference voucher", "'offer' has no such action"),
        (f"{FIT} --at-most cost", "as in cost=40 or cost=practice"),
        (f"{FIT} --at-least cost=some", "'some' where a number belongs"),
        (f"{FIT} --max-share coupon=half", "as in visit=0.3"),
        (f"{FIT} --method own:absent", "Cannot load own:absent (AttributeError"),
        (f"{FIT} --method own:LIMIT", "Name a function"),
        (f"{FIT} --baseline always:", "give it one action"),
        (f"evaluate column:absent mail.csv {COLUMNS} --gamma 0", "no column 'absent'"),
    ],
)
def test_bad_flags_get_a_message(run, line, message):
    ran = run(line)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


def test_the_whole_loop(run):
    """Fit under a limit, export, advise while exploring, and watch what comes of it."""
    fitted = run(f"{FIT} --date sent --max-share coupon=0.7 --out run")
    assert "Verdict: improves" in fitted.out
    assert "'coupon' in at most 70% of decisions" in fitted.out
    assert qbound.load("run").policy.sql() in run("sql run").out

    today = mailing(3_000, 2).select("age", "region", "sent")
    today.write_csv("today.csv")
    run("recommend run today.csv --explore 0.3 --seed 1 --out advice.csv")
    done = pl.read_csv("advice.csv").drop_nulls("recommended")
    effect = (pl.col("recommended") == "coupon") * pl.when(pl.col("age") < 40).then(2).otherwise(-1)
    noise = np.random.default_rng(3).normal(size=done.height)
    done.with_columns(offer="recommended", spend=effect + pl.Series(noise)).write_csv("done.csv")

    ran = run(
        "evaluate run done.csv --propensity propensity --baseline always:none --anytime --out watch"
    )
    assert "Verdict: improves" in ran.out
    assert "as the log grew" in Path("watch/report.html").read_text("utf-8")
