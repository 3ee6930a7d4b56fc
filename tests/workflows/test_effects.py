"""What each action does, against closed forms and plain versions of the same sums."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit

import qbound
from qbound.evaluation.effects.differences import p_differs
from qbound.nuisance import rows as sampling
from qbound.scores.terms import Terms


def clinic(rows=1_500, seed=0):
    """The sicker get the drug more often. It adds 1 in the north, and nothing in the south."""
    rng = np.random.default_rng(seed)
    sick, north = rng.normal(size=rows), rng.random(rows) < 0.5
    drug = rng.random(rows) < expit(0.8 * sick - 0.5)
    columns = {"sick": sick, "region": np.where(north, "north", "south")}
    reward = drug * north - 2 * sick + rng.normal(size=rows)
    return pl.DataFrame(columns | {"action": np.where(drug, "drug", "none"), "reward": reward})


def read(frame, **roles):
    return qbound.read_log(frame, **{"features": ["sick", "region"]} | roles)


def holds(table, truths):
    return bool(
        ((table["lower"] <= pl.Series(truths)) & (table["upper"] >= pl.Series(truths))).all()
    )


@pytest.fixture(scope="module")
def found():
    return qbound.effects(read(clinic()), by=["region", "sick"])


def test_it_sees_through_confounding_overall_and_in_groups(found):
    table = found.table()
    assert found.reference == "none"
    assert table["by"].to_list() == [None, "region", "region", *["sick"] * 4]
    assert holds(table, [0.5, 1.0, 0.0, 0.5, 0.5, 0.5, 0.5])
    assert table["upper"][0] - table["lower"][0] < 0.3
    assert table["p_differs"][0] is None
    assert table["p_differs"][1] < 1e-6 < 0.01 < table["p_differs"][3]
    assert table.group_by("by").agg(pl.sum("rows"))["rows"].to_list() == [1_500] * 3


def test_it_is_the_verdicts_own_estimate(found):
    drug, none = qbound.always("drug"), qbound.always("none")
    result = qbound.evaluate(drug, read(clinic()), baseline=none)
    assert found.table()["effect"][0] == pytest.approx(result.improvement.estimate)
    values = [result.value.estimate, result.baseline_value.estimate]
    assert found.values()["value"].to_list() == pytest.approx(values)


def test_the_scores_are_those_of_the_users_own_rows(found):
    frame, scores = clinic(), found.scores()
    wide = scores.pivot("action", index="row", values="score").sort("row")
    gain = wide["drug"] - wide["none"]
    assert gain.filter(frame["region"] == "north").mean() == pytest.approx(
        found.table()["effect"][1]
    )
    chance = scores.filter(action="drug")["propensity"].to_numpy()
    assert np.corrcoef(chance, expit(0.8 * frame["sick"].to_numpy()))[0, 1] > 0.95


def test_the_balance_is_the_standardised_difference(found):
    frame, balance = clinic(), found.balance()
    drug, none = (frame.filter(action=each)["sick"].to_numpy() for each in ("drug", "none"))
    plain = (drug.mean() - none.mean()) / np.sqrt((drug.var() + none.var()) / 2)
    assert balance["column"].to_list() == ["sick", "region = north", "region = south"]
    assert balance["before"][0] == pytest.approx(plain)
    assert balance["after"].abs().max() < 0.1


def test_a_plain_trial_is_a_difference_of_means():
    frame = clinic(400).drop("sick", "region")
    found = qbound.effects(qbound.read_log(frame, randomized=True))
    drug, none = (frame.filter(action=each)["reward"] for each in ("drug", "none"))
    welch = stats.ttest_ind(drug, none, equal_var=False).confidence_interval()
    assert found.table()["lower", "upper"].row(0) == pytest.approx(tuple(welch), abs=0.03)
    assert found.balance().is_empty()


def test_an_effect_keeps_to_the_cases_that_have_both_actions():
    """No southerner gets the drug."""
    frame = clinic().filter((pl.col("region") == "north") | (pl.col("action") == "none"))
    found = qbound.effects(read(frame), by="region")
    table, north = found.table(), (frame["region"] == "north").mean()
    assert table["covered"].to_list() == pytest.approx([north, 1, 0])
    assert holds(table[:2], [1.0, 1.0])
    assert table["effect", "lower", "p_differs"].row(2) == (None, None, None)
    assert found.values()["covered"].to_list() == pytest.approx([north, 1])
    assert found.scores()["score"].null_count() == (frame["region"] == "south").sum()
    assert [each.code for each in found.warnings] == ["unsupported"]


def test_small_groups_are_open_and_empty_cells_are_a_group():
    row = pl.int_range(pl.len())
    region = pl.when(row < 6).then(pl.lit("=east")).when(row >= 100).then("region")
    frame = clinic(600).with_columns(region=region, day=date(2024, 1, 1) + pl.duration(days=row))
    found = qbound.effects(read(frame, features=["sick", "region", "day"]), by="Region,day")
    groups = {row["group"]: row for row in found.table().iter_rows(named=True)}
    assert (groups["=east"]["lower"], groups["=east"]["upper"]) == (-np.inf, np.inf)
    assert groups["(empty)"]["rows"] == 94
    first = min(label for label in groups if label and label.startswith("< "))
    assert groups[first]["rows"] == (frame["day"] < date.fromisoformat(first[2:])).sum()


def test_a_state_of_many_numbers_is_cut_into_quarters_from_a_file_as_from_a_frame(tmp_path):
    frame = clinic(400).select("action", "reward", state=pl.int_range(400) % 20)
    frame.write_csv(file := tmp_path / "log.csv")
    for source in (frame, file):
        groups = qbound.effects(qbound.read_log(source), by="state").table()["group"].to_list()
        assert groups == [None, "< 5", "5 to < 10", "10 to < 15", ">= 15"]


def test_quarters_are_found_from_a_bounded_histogram(monkeypatch):
    monkeypatch.setattr("qbound.evaluation.effects.groups.MOST_VALUES", 200)
    monkeypatch.setattr("qbound.io.sort.chunks.CHUNK_ROWS", 500)
    table = qbound.effects(read(clinic(), randomized=True), by="sick").table()
    assert table["rows"].to_list() == pytest.approx([1_500, 375, 375, 375, 375], abs=45)


def test_an_action_that_is_only_a_number_is_spoken_of_with_its_column():
    frame = clinic(400).select("reward", treat=1 * (pl.col("action") == "drug"))
    found = qbound.effects(qbound.read_log(frame, action="treat", randomized=True))
    assert str(found).startswith(
        "What does 'treat = 1' do to the reward, compared with 'treat = 0'"
    )


def test_clusters_widen_the_interval():
    rng, site = np.random.default_rng(0), np.arange(1_200) % 30
    columns = {"site": site, "action": site % 2, "reward": rng.normal(rng.normal(size=30)[site])}
    frame = pl.DataFrame(columns)
    ends = qbound.effects(qbound.read_log(frame, cluster="site", randomized=True)).table()
    means = frame.group_by("site", "action").mean()
    plain = stats.ttest_ind(*(means.filter(action=a)["reward"] for a in (1, 0)))
    width = np.ptp(plain.confidence_interval())
    assert width * 0.95 < ends["upper"][0] - ends["lower"][0] < width * 1.3


@pytest.mark.parametrize("shape", ["ongoing", "loose", "horizon"])
def test_in_many_steps_an_effect_is_that_of_one_action_and_then_practice(shape):
    """Pushing costs 0.2 now, and raises the chance of a good next state, worth 1, by 0.5."""
    rng, (episodes, steps) = np.random.default_rng(1), (400, 10)
    good, parts = rng.random(episodes) < 0.5, []
    for step in range(steps):
        push = rng.random(episodes) < 0.5
        after = rng.random(episodes) < 0.25 + 0.5 * push
        columns = {"episode": np.arange(episodes), "time": step, "state": good, "action": push}
        parts.append(pl.DataFrame(columns | {"reward": good - 0.2 * push, "next_state": after}))
        good = after
    frame, horizon = pl.concat(parts), 2 if shape == "horizon" else None
    if shape == "loose":
        frame = frame.with_columns(episode=pl.int_range(pl.len()))
    log = qbound.read_log(frame, ends="truncated")
    found = qbound.effects(log, gamma=0.8, horizon=horizon, reference=False, by="state")
    table = found.table()
    assert holds(table[:3], [0.8 * 0.5 / (horizon or 1) - 0.2] * 3)
    assert table["upper"][0] - table["lower"][0] < 0.15
    assert not found.warnings
    scored = frame[found.scores()["row"].unique()]
    assert scored["time"].unique().to_list() == list(range(horizon or steps))


def test_a_log_beyond_the_sample_is_streamed_alike_with_any_executor(monkeypatch, found):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(sampling, "BLOCK_ROWS", 400)
    with ThreadPoolExecutor(2) as pool:
        one, other = (qbound.effects(read(clinic()), by="region", executor=e) for e in (None, pool))
    assert_frame_equal(one.table(), other.table())
    assert_frame_equal(one.table(), found.table()[:3], abs_tol=0.08)


def test_a_column_from_after_the_decision_is_named():
    frame = clinic(300).with_columns(bill=pl.col("reward") * 2)
    warnings = qbound.effects(read(frame, features=["sick", "bill"])).warnings
    assert "leaky-feature" in [each.code for each in warnings]


def test_it_is_refused_where_a_verdict_would_be():
    """Each school has one action and its own level, and nothing names the schools."""
    rng, school = np.random.default_rng(0), np.arange(1_200) % 40
    columns = {"school": school, "state": rng.integers(2, size=1_200), "action": school % 2}
    frame = pl.DataFrame(columns | {"reward": rng.normal(rng.normal(size=40)[school])})
    with pytest.raises(qbound.InputError, match="same 'school'"):
        qbound.effects(qbound.read_log(frame))
    found = qbound.effects(qbound.read_log(frame, accept="unnamed-id"))
    assert [(each.code, each.accepted) for each in found.warnings] == [("unnamed-id", True)]


def test_whole_episodes_count_their_logged_returns():
    """A lesson costs 0.3 now and pays 1 two steps later, which no logged state shows."""
    rng = np.random.default_rng(0)
    lesson = rng.random((600, 3)) < 0.5
    reward = rng.normal(-0.3 * lesson + np.outer(lesson[:, 0], [0, 0, 1]), 0.3)
    episode, step = np.divmod(np.arange(1_800), 3)
    columns = {"episode": episode, "time": step, "state": step, "action": lesson.ravel()}
    log = qbound.read_log(pl.DataFrame(columns | {"reward": reward.ravel()}), ends="terminal")
    found = qbound.effects(log, gamma=1, reference=False, by="state")
    returns = reward[:, ::-1].cumsum(axis=1)[:, ::-1]
    plain = returns.mean(axis=0, where=lesson) - returns.mean(axis=0, where=~lesson)
    assert found.table()["effect"][1:].to_numpy() == pytest.approx(plain, abs=0.02)
    assert not found.warnings


def test_equal_groups_differ_as_often_as_the_level_says():
    rng, unit, key = np.random.default_rng(0), np.arange(240) % 24, np.arange(240) // 60
    p = []
    for _ in range(1_000):
        score = rng.normal(size=240) + rng.normal(size=(24, 4))[unit, key]
        groups = Terms(score, np.ones(240), unit, 24).by(key).values()
        p.append(p_differs([each.mean() for each in groups]))
    assert 0.03 < np.mean(np.less(p, 0.05)) < 0.07


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reference": "pill"}, r"reference is 'pill', but 'action' has no such.*'drug', 'none'"),
        ({"reference": ["drug"]}, "no such action"),
        ({"by": "age"}, r"by names 'age', which is not .* \('sick', 'id'\).*--features"),
        ({"by": "id"}, "by names 'id', which has 100 labels; the most is 60"),
        ({"by": 3}, "give a column's name"),
        ({"level": 95}, "95% is 0.95"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    frame = clinic(1_000).with_columns(id=pl.format("k{}", pl.int_range(pl.len()) % 100))
    with pytest.raises(qbound.InputError, match=message):
        qbound.effects(read(frame, features=["sick", "id"]), **keywords)


def test_one_action_has_no_effect():
    with pytest.raises(qbound.InputError, match="'action' is 'none' in every row"):
        qbound.effects(read(clinic(100).filter(action="none")))
