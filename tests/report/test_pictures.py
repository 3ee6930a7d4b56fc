import io
import pickle
import subprocess
import sys
from math import inf

import numpy as np
import polars as pl
import pytest

import qbound
from qbound import report
from qbound.core.interval import Interval
from qbound.report.chart import Scale
from qbound.report.views import view_of
from qbound.results import sections as s
from tests.results.samples import (
    AWKWARD,
    CENSORING,
    sample,
    sample_of_effects,
    sample_of_play,
    sample_of_rules,
    table,
    week,
)


def grid(down, across):
    return pl.DataFrame({"age": range(down)}).join(
        pl.DataFrame({"dose": range(across)}), how="cross"
    )


def symbols(rows):
    return [[cell and (cell.key.symbol if cell.key else "-") for cell in row] for row in rows]


@pytest.fixture(scope="module")
def evaluated():
    """Practice takes x thrice and y once in a, x in b, and y in c."""
    rows = {"state": list("aaaabc"), "action": list("xxxyxy"), "reward": [1, 2, 3, 4, 5, 6]}
    return qbound.evaluate({"a": "x", "b": "y"}, qbound.read_log(pl.DataFrame(rows)), gamma=0)


def test_two_state_columns_make_a_map_with_gaps():
    picture = view_of(sample(grid(2, 3).head(5))).picture
    assert (picture.layout.down.name, picture.layout.across.values) == ("age", ["0", "1", "2"])
    assert symbols(picture.panels["Current practice"]) == [["keep"] * 3, ["keep", "keep", None]]
    assert symbols(picture.panels["Policy"]) == [
        ["-", "keep", "replace"],
        ["replace", "replace", None],
    ]
    assert [cell.caption for cell in picture.cells if cell.marked] == ["0 · 2", "1 · 0", "1 · 1"]


@pytest.mark.parametrize(
    ("actions", "drawn"), [(("keep", "replace"), {"K", "R"}), (("raise", "reduce"), {"1", "2"})]
)
def test_a_crowded_map_tells_actions_apart_without_colour(actions, drawn):
    assert {key.symbol for key in view_of(sample(grid(3, 20), actions)).picture.keys} == drawn


def test_an_unlogged_action_and_a_dropped_exception_are_shown(evaluated):
    view = view_of(evaluated)
    assert [cell.caption for cell in view.picture.cells if cell.marked] == ["b"]
    assert view.summary.decisions.exceptions(5).rows == [["a", "x", "75%", "1"]]
    assert view.summary.decisions.extent() == (
        "In 1 state the policy takes an action that was never logged there. In 1 state it always "
        "takes the usual action, where practice makes exceptions. In 1 state it abstains, so "
        "current practice stays."
    )


def test_coverage_counts_all_pairs_and_the_policys(evaluated):
    counts = {band.name: [count for count, _ in band.bars] for band in view_of(evaluated).coverage}
    assert (counts["none"], counts["1 to 4"], counts["5 to 19"]) == ([2, 1], [4, 1], [0, 0])


@pytest.mark.parametrize(
    ("states", "said"),
    [
        (
            pl.DataFrame({"id": [f"{i:0200}" for i in range(100_000)]}),
            "of 100,000 states are shown",
        ),
        (grid(400, 250), "For age, 1 value in 17 is shown"),
        (pl.DataFrame({"a": range(100_000), "b": range(100_000)}), "of 100,000 states are shown"),
    ],
)
def test_a_hundred_thousand_states_stay_small(states, said):
    page = report.page(sample(states))
    assert len(page.encode()) < 300_000
    assert said in page


@pytest.mark.parametrize(
    "ends", [(0, 0, 0), (5, 5, 5), (1, -inf, inf), (1e-9, 0, 3e-9), (2e12, 1, inf)]
)
def test_any_interval_has_an_axis(ends):
    scale = Scale.around([Interval(*ends)])
    assert 0 < scale.at(ends[0]) < 100
    assert 2 <= len({text for _, text in scale.ticks()}) == len(scale.ticks()) <= 6


@pytest.mark.parametrize(
    ("policy", "drawn"),
    [
        (qbound.always("y"), [["y", "y"], ["y", "y"]]),
        (table("dose action", (1, "y")), [["-", "y"], ["-", "y"]]),
        (lambda cases: ["x" if age else None for age in cases["age"]], [["-", "-"], ["x", "x"]]),
    ],
)
def test_a_policy_in_any_form_is_drawn_on_the_logs_states(policy, drawn, tmp_path):
    rows = grid(2, 2).join(table("action reward", ("x", 0), ("y", 1)), how="cross")
    qbound.evaluate(policy, qbound.read_log(rows, state=["age", "dose"]), gamma=0).save(tmp_path)
    assert symbols(view_of(qbound.load(tmp_path)).picture.panels["Policy"]) == drawn


def test_the_cases_that_meet_none_of_a_users_rules_have_a_row():
    rows = grid(10, 4).join(table("action reward", ("x", 0), ("y", 1)), how="cross")
    result = qbound.evaluate({"age < 3": "y"}, qbound.read_log(rows, features=["age"]), gamma=0)
    rules = view_of(result).summary.decisions.rules
    assert [(rule.text, rule.advice, rule.share) for rule in rules] == [
        ("age < 3", "y", 0.3),
        ("any other case", "as now", 0.7),
    ]


def test_a_long_watch_is_thinned_and_keeps_its_last_look():
    looks = [(week(n), n, 1.0, -inf if n < 9 else 0.5, None) for n in range(5_000)]
    result = sample_of_rules(over_time=s.OverTime(looks=tuple(s.Look(*look) for look in looks)))
    curve = view_of(result).watch
    assert len(curve.points) <= 120
    assert curve.ticks[-1].text == str(week(4_999))
    assert not {"nan", "inf"} & set(curve.band.replace(",", " ").split())
    assert len(report.page(result).encode()) < 60_000


def test_a_calendar_may_be_plain_numbers():
    watch = s.Look(1.0, 9, 1, 0, 2), s.Look(52.0, 99, 1, 0, 2)
    periods = (s.Period(1.0, 26.0, 9, 1, 0, 2),)
    view = view_of(sample_of_rules(over_time=s.OverTime(periods, watch)))
    assert [tick.text for tick in view.watch.ticks] == ["1", "52"]
    assert view.periods.intervals[0][0] == "1 to 26"


@pytest.mark.parametrize("lower", [[], [0.5], [-inf, -inf], [0.5, None]])
def test_a_curve_needs_two_points(lower):
    bounds = tuple(s.Bound(*bound) for bound in enumerate(lower, 1))
    assert view_of(sample_of_rules(sensitivity=s.Sensitivity(bounds))).confounding is None


def test_a_budget_for_an_action_is_drawn_in_percent():
    (curve,) = view_of(sample_of_rules()).budgets
    assert (curve.ticks[-1].text, curve.x.at(curve.marks[0].x)) == ("100%", 55)


def test_a_policy_that_mixes_says_why_it_has_no_sql():
    log = qbound.read_log(table("state action reward", ("a", "x", 1), ("a", "y", 2)))
    page = report.page(qbound.evaluate({"a": {"x": 0.5, "y": 0.5}}, log, gamma=0))
    assert "mixes actions" in page


def shown_objects():
    awkward = pl.DataFrame({"$x^{$": AWKWARD}).join(pl.DataFrame({"$y^{$": AWKWARD}), how="cross")
    chain = np.full((7, 2, 7), 1 / 7), np.arange(14.0).reshape(7, 2)
    model = qbound.MDP.from_arrays(*chain, gamma=0.5, states=AWKWARD, actions=AWKWARD[1:3])
    untested = {"verdict": "untested", "value": None, "logged_value": None, "improvement": None}
    return {
        "map": lambda: sample(awkward, AWKWARD[1:3], improvement=Interval(1, -inf, inf)),
        "untested": lambda: sample(pl.DataFrame({"name": AWKWARD}), **untested),
        "policy": lambda: sample(awkward).policy,
        "rules": lambda: sample_of_rules(actions=(AWKWARD[2], AWKWARD[0], "x")),
        "policy of rules": lambda: sample_of_rules(actions=(AWKWARD[0], AWKWARD[2], "x")).policy,
        "played": lambda: sample_of_play(
            policy=sample_of_rules(actions=(AWKWARD[0], AWKWARD[2], "x")).policy
        ),
        "effects": lambda: sample_of_effects((AWKWARD[0], AWKWARD[2]), censoring=CENSORING),
        "estimate": lambda: qbound.estimate(model, steps=50),
        "solution": lambda: qbound.solve(model),
    }


@pytest.mark.parametrize("make", shown_objects().values(), ids=shown_objects())
def test_everything_displays_and_plots_with_labels_as_text(make):
    shown = make()
    for html in (shown._repr_html_(), report.page(shown)):
        assert "<script" not in html
        assert "\x1b" not in html
    assert "&lt;script&gt;" in report.page(shown)
    figure = shown.plot()
    figure.savefig(io.BytesIO(), format="png", dpi=30)  # mathematics would fail to parse here
    texts = [text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text"))]
    assert any("$x^{$" in text for text in texts)


def test_a_survival_curve_joins_its_points_up_to_the_span():
    points = s.Survival("a", 25.0, 0.8), s.Survival("a", 50.0, 0.5), s.Survival("a", 120.0, 0.1)
    censoring = s.Censoring((), "died", 100.0, curves=points)
    curves = view_of(sample_of_rules(censoring=censoring)).survival
    corners = [tuple(map(float, each.split(","))) for each in curves.path(curves.lines[0]).split()]
    assert list(dict.fromkeys(corners)) == [(0, 0), (25, 20), (50, 50), (100, 50)]


def test_a_result_that_was_pickled_shows_itself_in_a_new_process():
    program = "import pickle, sys; r = pickle.load(sys.stdin.buffer); print(r, r._repr_html_())"
    ran = subprocess.run(
        [sys.executable, "-Xutf8", "-c", program], input=pickle.dumps(sample()), capture_output=True
    )
    assert ran.stdout.decode().split() == f"{sample()} {sample()._repr_html_()}".split()
