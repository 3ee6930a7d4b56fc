"""What `read_log` is told beyond the columns of a plain log."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import qbound
from qbound import InputError
from qbound.cli.reading import ReadFlags
from qbound.core.roles import Roles
from tests.io.samples import log_of, rows_of, saved


def carried(source, role, **options):
    """A role's values, in the order of the rewards."""
    rows = rows_of(source, **options)
    (chunk,), (column,) = rows.chunks(), [each for each in rows.columns if each.role == role]
    return chunk.columns[column.name][np.argsort(chunk.reward)].tolist()


def test_the_roles_are_handed_on_and_kept():
    said = {"randomized": True, "minimize": True, "follow_up": 1.0, "event": "died", "duration": ""}
    log = qbound.read_log(log_of(action=[0.0, 1.0], died=[1, 0])[[0, 1, 1]], costs={1: 2}, **said)
    assert log.source.roles == Roles(True, True, {"1.0": 2}, 1, even_steps=True, one_step=True)
    assert log.source.settings == {**said, "costs": {"1": 2}}
    assert log.table()["reward"].to_list() == [0, 1, 1]


@pytest.mark.parametrize("role", ["episode", "time", "next_state", "done", "truncated"])
def test_gamma_is_needed_where_a_row_may_have_a_future(role):
    assert not qbound.read_log(log_of(**{role: [1]})).source.roles.one_step


@pytest.mark.parametrize("said", [{"randomized": True}, {"propensity": "p"}, {"adjust": "p"}])
def test_a_trial_needs_no_state(said):
    frame = log_of(p=[0.5, 0.5], next_state=[1, 2]).drop("state")
    assert rows_of(frame, **said).labels is None
    with pytest.raises(InputError, match="--randomized"):
        qbound.read_log(frame)


@pytest.mark.parametrize("form", ["frame", "float32", "csv"])
def test_listed_values_are_empty_in_any_spelling(tmp_path, form):
    source = log_of(episode=[99, 2, 3], x=[99.0, 5, -9.9], reward=[-9.9, 1, 2])
    if form == "float32":
        source = source.cast({pl.Float64: pl.Float32})
    if form == "csv":
        text = "episode;x;action;reward\n99;99,0;a;?\n2;5;a;1\n3;-9,90;a;2\n"
        source = saved(tmp_path, text)
    log = qbound.read_log(source, features="x", missing=["99", -9.9, "?"])
    assert log.table().select("x", "reward").rows() == [(None, None), (5, 1), (None, 2)]
    assert log.source.rows().reward_range == (1, 2)


def test_an_empty_reward_must_be_listed():
    frame = log_of(reward=[None, 1.0])
    assert rows_of(frame, missing="").reward_range == rows_of(frame, missing=[None]).reward_range
    with pytest.raises(InputError, match=r'row 0 .*--missing ""'):
        qbound.read_log(frame, missing=[-999])


DAYS = [dt.date(2024, 2, 28), dt.date(2024, 3, 1), dt.date(2024, 2, 1), dt.date(2024, 3, 11)]


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%Y%m%d", "%d %b %Y"])
def test_a_step_lasts_until_the_next_row_or_the_latest_time(spelling):
    days = [format(day, spelling) for day in DAYS] if spelling else DAYS
    frame = log_of(episode=[1, 1, 2, 2], time=days, done=[0, 0, 0, 1])
    assert carried(frame, "duration", duration="time") == [2, 10, 39, 0]
    assert carried(frame, "time") == [(day - dt.date(1970, 1, 1)).days for day in DAYS]
    assert not rows_of(frame, duration="time").warnings


def test_weights_events_and_durations_are_carried():
    frame = log_of(w=[2.0, 0.5], died=["yes", "no"], d=[dt.timedelta(hours=12), dt.timedelta(2)])
    assert carried(frame, "weight", weight="w") == [2, 0.5]
    assert carried(frame, "event", event="died") == [1, 0]
    assert carried(frame, "duration", duration="d") == [0.5, 2]


@pytest.mark.parametrize(("cut", "edges"), [([2, 10], [2, 10]), (2, [10])])
def test_an_amount_is_cut_into_ranges_that_keep_their_order(cut, edges):
    frame = log_of(dose=[10.5, 0, 5.5, 12]).drop("action")
    log = qbound.read_log(frame, action="dose", bins={"dose": cut}, costs={">=10": 1})
    labels = ["< 2", "2 to < 10", ">= 10"] if len(edges) == 2 else ["< 10", ">= 10"]
    assert log.source.rows().actions.text.to_list() == labels
    assert log.source.settings["bins"] == {"dose": edges}
    assert log.source.roles.costs == {">= 10": 1}
    advised = rows_of(log_of(action=labels), bins={"action": edges})
    assert advised.actions.text.to_list() == labels


def test_ordered_categories_have_all_their_levels():
    levels, cells = ["low", "mid", "high"], ["high", "low"]
    ordered = pd.Categorical(cells, levels, ordered=True)
    frames = log_of(x=pl.Series(cells, dtype=pl.Enum(levels))), log_of(x=cells).to_pandas()
    for frame in (frames[0], frames[0].lazy(), frames[1].assign(x=ordered)):
        (column,) = rows_of(frame, features="x").columns
        assert (column.ordered, column.categories) == (True, tuple(levels))
        assert carried(frame, "feature", features="x") == [2, 0]
    assert not rows_of(frames[1].astype({"x": "category"}), features="x").columns[0].ordered


@pytest.mark.parametrize("kind", ["float32", "Float32", "float32[pyarrow]"])
def test_a_float32_is_its_shortest_decimal(kind):
    frame = log_of(x=[0.7, 1e-9]).to_pandas().astype({"x": kind})
    assert carried(frame, "feature", features="x") == [0.7, 1e-9]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": [1]}, {"randomized": "no"}, "give True or False"),
        ({"x": [1]}, {"costs": 3}, "give a dict of actions"),
        ({"x": [1]}, {"costs": {"a": "much"}}, "The cost of 'a'"),
        ({"x": [1]}, {"costs": {"b": 1}}, "cost for 'b', but 'action' has no such action.*'a'"),
        ({"x": [1, 0]}, {"weight": "x"}, "row 1 .*'x' is 0, which is not positive"),
        ({"x": [1, 2], "episode": [1, 1]}, {"weight": "x"}, "different weights in 'x'"),
        ({"x": [1]}, {"weight": "reward"}, "both weight and reward"),
        ({"x": [1]}, {"missing": {"x": 1}}, "give a list of the cell values"),
        ({"action": [1, -9]}, {"missing": [-9]}, "row 1 .*'action' is '-9', which is listed"),
        ({"reward": [-9]}, {"missing": [-9]}, "Every reward in 'reward' is listed"),
        ({"x": [1, 2]}, {"event": "x"}, "'x' is '2', which is neither true nor false"),
        ({"x": [1, None]}, {"event": "x"}, "'x' is missing"),
        ({"x": [1], "reward": [-1]}, {"event": "x"}, "'reward' is -1, which is negative"),
        ({"x": [0, 1], "episode": [1, 1]}, {"event": "x"}, "for logs of one step"),
        ({"x": [1]}, {"event": "x", "features": "x"}, "both features and event"),
        ({"x": [1]}, {"follow_up": 5}, "--event"),
        ({"x": [1]}, {"event": "x", "follow_up": 0}, "follow_up is 0"),
        ({"x": [1, 1]}, {"event": "x", "follow_up": 2}, "follow_up of at most 1"),
        ({"x": [0, 0], "action": ["b", "a"]}, {"event": "x", "follow_up": 1}, "with 'b'"),
        ({"x": [-1]}, {"duration": "x"}, "'x' is -1, which is negative"),
        ({"x": DAYS}, {"duration": "x"}, "as both time and duration"),
        ({"time": ["01/02/2024", "01/03/2024"]}, {"duration": "time"}, "how long the steps last"),
        ({"x": [1]}, {"bins": {"action": 2}}, "'action' is 'a', which is not a finite number"),
    ],
)
def test_faulty_roles(columns, options, message):
    with pytest.raises(InputError, match=message):
        qbound.read_log(log_of(**columns), **options)


def test_the_flags_give_the_keywords_and_come_back_from_the_settings(tmp_path):
    files = [str(saved(tmp_path, "dose,reward,w,died\n0.5,,1,0\n3,7,2,1\n0.5,9,2,1\n"))]
    flags = {"randomized": True, "minimize": True, "costs": [">= 1=2"], "missing": ["", "-9"]}
    columns = {"action": "dose", "weight": "w", "event": "died", "duration": ""}
    typed = ReadFlags(bins=["dose=1,"], follow_up=5, accept=["drift"], **columns, **flags)
    source = typed.read(files).source
    assert source.roles == Roles(True, True, {">= 1": 2}, 5, ("drift",), True, True, missing=True)
    lent = ReadFlags().filled(ReadFlags().lacking(source.settings, files))
    assert lent.read(files).source.settings == source.settings
