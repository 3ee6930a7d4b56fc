"""Today's cases are read as the log was, whether they come as a file, a frame or one dict."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import qbound
from qbound.io.keyed import Naming
from qbound.io.policies import read_policy
from qbound.workflows.recommend import standalone_policy
from tests.policies.samples import cut_at, evaluated

BERLIN = ZoneInfo("Europe/Berlin")


def advised(policy, cases, **keywords):
    return qbound.recommend(policy, cases, **keywords)["recommended"].to_list()


def in_every_form(policy, cells):
    """The advice, once it is the same for a frame, for dicts and for bare values."""
    expected = advised(policy, pl.DataFrame({"x": cells}))
    assert [policy({"x": cell}) for cell in cells] == expected == [policy(x) for x in cells]
    return expected


@pytest.fixture
def file(tmp_path):
    def written(text, name="today.csv"):
        (path := tmp_path / name).write_bytes(text.encode())
        return path

    return written


@pytest.fixture
def logged(file):
    def policy_after(rules, *cells, **keywords):
        rows = "".join(f"{cell}\tlow\t1\n" for cell in cells)
        return evaluated(rules, file(f"x\taction\treward\n{rows}", "log.tsv"), **keywords)

    return policy_after


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(("1.200,50", "4.000,50"), ["high", "low"]), (("1,200.50", "4,000.50"), ["low", "high"])],
)
def test_the_decimal_mark_is_the_logs(logged, file, cells, expected):
    ranges = {"< 2000": "low", ">= 2000": "high"}
    binned = logged(ranges, *cells, features=None, state="x", bins={"x": [2000]})
    for policy in (logged(cut_at(2000), *cells), binned):
        for cell, action in zip(["3.200", "3,200"], expected, strict=True):
            assert in_every_form(policy, [cell, "800"]) == [action, "low"]
            assert advised(policy, file(f"id\tx\n1\t{cell}\n")) == [action]
        assert (
            in_every_form(policy, [3.125]) == in_every_form(policy, [Decimal("3.200")]) == ["low"]
        )
        assert advised(policy, file("id,x\n1,3.200\n2,0.5\n")) == ["low", "low"]


def test_a_saved_result_remembers_the_mark(file, tmp_path):
    rows = "".join(f"{k}.000,5\t{('low', 'high')[k % 2]}\t{k}\n" for k in range(1, 200))
    log = qbound.read_log(file(f"x\taction\treward\n{rows}"), features=["x"])
    qbound.evaluate(cut_at(2000), log, gamma=0).save(tmp_path / "run")
    assert qbound.load(tmp_path / "run").policy({"x": "3.200"}) == "high"


@pytest.mark.parametrize(
    ("cell", "text", "name"),
    [
        ("1,5", "id,x\n1,3.125\n", "today.csv"),
        ("1,5", '{"x": 3.125}\n', "today.jsonl"),
        ("1.5", "id;x\n1;3,125\n", "today.csv"),
    ],
)
def test_a_file_that_suggests_another_mark_than_the_logs_is_refused(logged, file, cell, text, name):
    with pytest.raises(qbound.InputError, match=r"'x' is '3.125', where the mark could be"):
        advised(logged(cut_at(2000), cell), file(text, name))


def test_the_logs_missing_values_are_empty_in_a_file_and_after_saving(file, tmp_path):
    rows = "".join(f"{k % 10},{('low', 'high')[k % 2]},{k % 7}\n" for k in range(200))
    log = qbound.read_log(file(f"x,action,reward\n{rows}"), features=["x"], missing=[99, "?"])
    qbound.evaluate(cut_at(5), log, gamma=0).save(tmp_path / "run")
    assert advised(tmp_path / "run", file("x\n99\n?\n99.0\n98\n")) == ["low"] * 3 + ["high"]


def test_dates_have_the_logs_order(logged):
    rules = cut_at("2024-03-15")
    assert in_every_form(logged(rules, "31/01/2024"), ["03/04/2024", None]) == ["high", "low"]
    assert in_every_form(logged(rules, "01/31/2024"), ["03/04/2024", "NA"]) == ["low", "low"]
    with pytest.raises(qbound.InputError, match="'03/04/2024', which could have the day or"):
        logged(rules, "2024-01-31")({"x": "03/04/2024"})


@pytest.mark.parametrize(
    "moment",
    [
        lambda hour: dt.datetime(2024, 1, 1, hour),
        lambda hour: dt.datetime(2024, 1, 1, hour, tzinfo=dt.UTC),
        lambda hour: dt.datetime(2024, 1, 1, hour + 1, tzinfo=BERLIN),
        lambda hour: dt.datetime(2024, 1, 1, hour - 5, tzinfo=dt.timezone(-dt.timedelta(hours=5))),
        lambda hour: pd.Timestamp(2024, 1, 1, hour + 1, tz="Europe/Berlin"),
        lambda hour: np.datetime64(f"2024-01-01T0{hour}", "ns"),
        lambda hour: f"2024-01-01T0{hour + 1}:00:00+01:00",
        lambda hour: f"2024-01-01T0{hour}:00:00Z",
    ],
)
def test_a_moment_counts_in_utc(logged, moment):
    policy = logged(cut_at("2024-01-01 07:00:00"), "2024-01-01 05:00:00Z")
    assert [policy({"x": moment(6)}), policy(moment(7))] == ["low", "high"]
    assert advised(policy, pd.DataFrame({"x": [moment(6), moment(7)]})) == ["low", "high"]


def test_another_currency_than_the_logs_is_refused(logged, file):
    policy = logged(cut_at(2000), "$1,200.50", "USD 4,000.00")
    assert in_every_form(policy, ["$900", "2500 USD", "2500"]) == ["low", "high", "high"]
    with pytest.raises(qbound.InputError, match=r"row 3: 'x' is '¥2500'. .* in \$\. Convert"):
        advised(policy, file("id,x\n1,\n2,¥2500\n"))


def test_times_with_a_zone_and_without_do_not_stand_for_each_other(logged):
    rules = cut_at("2024-01-01 07:00:00")
    zoned, bare = (logged(rules, f"2024-01-01 05:00:00{zone}") for zone in ("+09:00", ""))
    assert in_every_form(zoned, ["2024-01-01 15:00 JST", "2024-01-01 08:00Z"]) == ["low", "high"]
    assert in_every_form(bare, ["2024-01-01 06:00Z", "2024-01-01 08:00"]) == ["low", "high"]
    with pytest.raises(qbound.InputError, match="without a time zone"):
        zoned("2024-01-01 15:00")
    for cell in ("2024-01-01 07:30+01:00", dt.datetime(2024, 1, 1, 7, 30, tzinfo=BERLIN)):
        with pytest.raises(qbound.InputError, match="with a time zone"):
            bare(cell)


def test_a_zones_name_counts_under_a_time_format(logged):
    keywords = {"time_format": "%d|%m|%Y %H:%M %Z"}
    policy = logged(cut_at("2024-01-01 07:00:00"), "01|01|2024 05:00 UTC", **keywords)
    assert in_every_form(policy, ["01|01|2024 07:30 CET", "01|01|2024 07:30 GMT"]) == [
        "low",
        "high",
    ]
    with pytest.raises(qbound.InputError, match="Asia/Tokyo"):
        policy("01|01|2024 07:30 Asia/Tokyo")


def test_a_row_of_totals_gets_no_advice(logged, file):
    policy, many = logged(cut_at(5), "1", "9"), "".join(f"{k},{k}\n" for k in range(1, 31))
    for rows in ("Ada,4\nBo,7\nTotal,11\n", "Ada,4\nBo,7\nGrand total,\n", f"{many},465\n"):
        with pytest.raises(qbound.InputError, match="looks like a total"):
            advised(policy, file(f"name,x\n{rows}"))
    for rows in ("Ada,4\nBo,7\nTotal,8\n", "Ada,4\nBo,7\nCy,11\n"):
        assert advised(policy, file(f"name,x\n{rows}")) == ["low", "high", "high"]


def test_times_of_day_and_durations_are_hours(logged):
    policy = logged(cut_at(15), "08:30", "17:30")
    for cells in (
        [dt.time(9), dt.time(15)],
        ["9:00", "3 PM"],
        [dt.timedelta(hours=9), dt.timedelta(hours=30)],
    ):
        assert in_every_form(policy, cells) == ["low", "high"]


def test_a_date_and_a_time_of_day_do_not_stand_for_each_other(logged):
    with pytest.raises(qbound.InputError, match="'2024-01-31 09:00', which is not a finite"):
        logged(cut_at(15), "08:30")("2024-01-31 09:00")
    with pytest.raises(qbound.InputError, match="'09:00', which has no date"):
        logged(cut_at("2024-01-01"), "31/01/2024")("09:00")


def test_a_label_that_is_a_moment_is_matched_as_a_frames_is():
    policy = read_policy(pl.DataFrame({"x": [dt.datetime(2024, 1, 1)], "action": 1}), Naming(["x"]))
    assert in_every_form(policy, [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)]) == [1, None]


@pytest.mark.parametrize("empty", [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT"), " "])
@pytest.mark.parametrize("rule", ["x >= 1", "x >= 2024-01-01", "x = a"])
def test_every_kind_of_empty_cell(rule, empty):
    policy = standalone_policy({rule: "filled", "x is empty": "gap"})
    assert policy({"x": empty}) == "gap"


FLAGS = [(True, False), (1, 0), (1.0, 0.0), ("TRUE", "FALSE"), ("1.0", "0.0")]


@pytest.mark.parametrize("today", FLAGS)
@pytest.mark.parametrize("then", FLAGS)
def test_a_flag_in_any_spelling(then, today):
    table = read_policy(dict(zip(then, ("yes", "no"), strict=True)), Naming(["x"]))
    assert in_every_form(table, [*today, None]) == ["yes", "no", None]


@pytest.mark.parametrize("today", FLAGS)
def test_rules_and_functions_take_a_flag_in_any_spelling(today):
    def members(cases):
        return ["yes" if flag is True else "no" for flag in cases["x"]]

    frame = pl.DataFrame({"x": [True, False], "action": ["yes", "no"], "reward": 1.0})
    log = qbound.read_log(frame, features=["x"]).source.rows()
    for source in (
        {"x = true": "yes", "x = false": "no"},
        {"x >= 1": "yes", "x < 1": "no"},
        members,
    ):
        policy = read_policy(source, Naming.of(log)).covering(log)
        assert in_every_form(policy, list(today)) == ["yes", "no"]


def test_true_is_not_the_first_of_several_codes():
    table = read_policy({0: "a", 1: "b", 2: "c"}, Naming(["x"]))
    assert in_every_form(table, [True]) == [None]


@pytest.mark.parametrize("short", [np.float32, np.float16])
def test_a_short_float_is_the_decimal_that_it_shows(logged, tmp_path, short):
    cells, expected = short([0.8, 0.9, 1.0]), ["low", "high", "high"]
    pl.DataFrame({"x": cells}).write_parquet(tmp_path / "today.parquet")
    ranges = read_policy({"< 0.9": "low", ">= 0.9": "high"}, Naming(["x"]))
    for policy in (logged(cut_at(0.9), "0.5"), ranges):
        assert [policy({"x": x}) for x in cells] == [policy(x) for x in cells] == expected
        assert advised(policy, pd.DataFrame({"x": cells})) == expected
        assert advised(policy, tmp_path / "today.parquet") == expected
        assert policy(float(cells[1])) == "low"  # a long float is what it is
    above = lambda cases: (cases["x"].cast(pl.Float64) >= 0.9).to_list()  # noqa: E731
    assert advised(above, pl.DataFrame({"x": cells})) == [False, True, True]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
@pytest.mark.parametrize("names", ["x", "xy"])
def test_an_empty_case_keeps_its_row(tmp_path, suffix, names):
    cases = pl.DataFrame(dict.fromkeys(names, pl.Series([None, 1, None, 9, None])))
    getattr(cases, f"write_{suffix}")(path := tmp_path / f"today.{suffix}")
    rules = cut_at(5) | {"x is empty": "gap"}
    assert advised(rules, path) == ["gap", "low", "gap", "high", "gap"]


def test_a_blank_line_among_several_columns_is_no_case(file):
    assert advised(cut_at(5), file("id,x\r\r\n1,3\r\r\n\n2,9\r\r\n\n")) == ["low", "high"]


@pytest.mark.parametrize("seed", [0, 1])
def test_who_is_explored_does_not_follow_a_users_draws_with_the_same_seed(logged, seed):
    policy = logged(cut_at(0.5), "0.1", "0.9")
    for rng in (np.random.default_rng(seed), *np.random.default_rng(seed).spawn(2)):
        cases = pl.DataFrame({"x": rng.random(4_000)})
        advice = qbound.recommend(policy, cases, explore=0.2, seed=seed)
        assert advice.filter(recommended_status="drawn")["x"].mean() == pytest.approx(0.5, abs=0.04)
