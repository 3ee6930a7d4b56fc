"""A time, a cluster, an episode or an unnamed id that bears on both actions and outcomes."""

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.io.guards import excerpt
from qbound.io.sort import chunks
from qbound.nuisance.sharing import Groups, mean_before
from tests.checks.logs import assigned, codes, contrast, grouped, holds, reacting, repairs, seasons

STATE, FEATURES = {"state": "kind"}, {"features": "x"}
GROUP, REWARD = pl.col("group"), pl.col("reward")


def rising(month):
    return (month - 5.5) / 5


def test_products_are_those_of_every_two_cells_of_a_group():
    groups = Groups.of(np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, 2, 2, 3]))
    values = np.array([1.0, 2, 4, -1, 5, 6])
    assert groups.products(values).tolist() == [2 * (3 * 4 - 3 - 4), 2 * 5 * 6]
    assert groups.of_others(values) == pytest.approx([1.5, 1.5, 2 / 3, 7 / 3, 6, 5])
    assert mean_before(values, np.array([7, 7, 7, 3, 3, 4])).tolist() == [0, 1, 1.5, 0, -1, 0]


@pytest.mark.parametrize("count", [3, 200])
def test_independent_rows_seldom_seem_to_share_anything(count):
    rng = np.random.default_rng(0)
    groups = Groups.of(rng.integers(count, size=600), np.arange(600))
    chances = np.array([groups.p_value(rng.exponential(size=600) - 1) for _ in range(400)])
    assert 0.01 < np.mean(chances < 0.05) < 0.07


def test_an_excerpt_spans_the_log_whatever_its_chunks(monkeypatch):
    monkeypatch.setattr(excerpt, "STRETCHES", 4)
    monkeypatch.setattr(excerpt, "STRETCH_ROWS", 50)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 70)
    log = qbound.read_log(grouped(0, 0, groups=4, size=200), episode="group", time="turn", **STATE)
    rows = excerpt.Excerpt.of(log.source.rows())
    assert (len(rows), rows.place[0], rows.place[-1]) == (200, 0, 799)
    assert np.array_equal(rows.step, rows.cases.columns["turn"])


@pytest.mark.parametrize(
    ("shape", "effect", "known"), [(rising, 0, FEATURES), (lambda m: 0.5 - m % 2, 0.5, STATE)]
)
def test_a_time_that_confounds_is_adjusted_for(shape, effect, known):
    result = contrast(seasons(0, shape, effect), **known)
    assert holds(result, effect)
    assert result.verdict == ("improves" if effect else "inconclusive")


def test_so_is_its_weekday():
    rows = seasons(0, lambda day: 1.5 * (day % 7 < 2) - 0.5, people=10, months=140)
    rows = rows.with_columns(time=pl.date(2025, 1, 1) + pl.duration(days="time"))
    assert qbound.fit(qbound.read_log(rows, **STATE), gamma=0).verdict == "inconclusive"


@pytest.mark.parametrize("known", [STATE, FEATURES])
def test_over_many_steps_it_is_refused(known):
    with pytest.raises(qbound.InputError, match=r"change with 'time'.*--accept time-confounds"):
        contrast(seasons(0, rising), 0.8, ends="truncated", **known)


@pytest.mark.parametrize(
    ("role", "known", "shape"),
    [
        ("cluster", STATE, {"sway": -1, "actions": 3}),
        ("episode", STATE, {"sway": 1, "groups": 600, "size": 2}),
        ("episode", FEATURES, {"sway": 6, "groups": 100}),
    ],
)
def test_units_that_confound_are_compared_within(role, known, shape):
    result = contrast(grouped(1, effect=0.6, **shape), **known, **{role: "group"})
    assert holds(result, 0.6)
    assert result.verdict == "improves"


def test_so_are_episodes_inside_clusters():
    rows = grouped(0, 1, groups=120, size=10).with_columns(site=GROUP // 4)
    result = contrast(rows, episode="group", cluster="site", **STATE)
    assert holds(result, 0)
    assert not result.warnings


@pytest.mark.parametrize("rows", [assigned(0), grouped(0, 0), grouped(0, 1, level=0)])
def test_units_that_do_not_are_left_as_they_are(rows):
    result = contrast(rows, cluster="group", **STATE)
    assert (result.estimator, result.warnings) == ("plug-in", ())


@pytest.mark.parametrize("turns", [2, 6])
def test_episodes_whose_outcomes_sway_their_actions_withhold_the_verdict(turns):
    result = contrast(reacting(0, 1, turns=turns), **STATE)
    assert result.improvement.upper < 0
    assert (result.verdict, codes(result)) == ("inconclusive", {"episode-confounds"})
    unrelated = contrast(reacting(0, 0, turns=turns), **STATE)
    assert holds(unrelated, 0)
    assert not unrelated.warnings


def test_so_does_a_lasting_trait_over_many_steps():
    result = contrast(grouped(0, 1), 0.8, episode="group", ends="truncated", **STATE)
    assert "episode-confounds" in dict(result.doubts.objections)


@pytest.mark.parametrize(
    "rows",
    [
        assigned(0, groups=15, size=80),
        assigned(0, groups=600, size=2).with_columns(pl.format("c{}", GROUP).alias("group")),
        assigned(0, actions=3).with_columns(GROUP + 10**17, -REWARD),
        grouped(0, -1).with_columns(pl.when(GROUP % 4 > 0).then(GROUP.cast(float))),
    ],
)
def test_an_id_that_was_not_named_is_refused(rows):
    with pytest.raises(qbound.InputError, match=r"same 'group'.*--cluster.*--accept unnamed-id"):
        contrast(rows, **STATE)


def test_it_is_refused_by_fit_too_and_passes_once_named_or_accepted():
    rows = grouped(0, 2)
    with pytest.raises(qbound.InputError, match="unnamed-id"):
        qbound.fit(qbound.read_log(rows, **FEATURES))
    assert holds(contrast(assigned(0), cluster="group", **STATE), 0)
    assert [each.accepted for each in contrast(rows, accept="unnamed-id", **STATE).warnings] == [1]


def test_unused_outcomes_and_ids_that_share_just_one_thing_pass():
    rows = grouped(0, 0, effect=2, level=0.3).with_columns(
        finer=(10 * REWARD).round(),
        bill=(5 * REWARD + 8 * pl.col("x")).round().clip(0).cast(int).cast(str),
        left=(pl.date(2025, 6, 1) + pl.duration(days=(9 * REWARD).cast(int))).cast(str),
        dose=pl.col("action") * (40 * pl.col("x")).round(),
    )
    assert not contrast(rows, **STATE).warnings


@pytest.mark.parametrize(("lasts", "known"), [((100, 10), STATE), ((10, 10, 20), FEATURES)])
def test_steps_whose_length_depends_on_the_action_are_refused(lasts, known):
    log = qbound.read_log(repairs(0, lasts), ends="truncated", **known)
    with pytest.raises(qbound.InputError, match=r"'time' moves on by.*--duration"):
        qbound.fit(log, gamma=0.9, holdout=0)


@pytest.mark.parametrize(
    ("lasts", "gamma", "roles"),
    [((10, 10), 0.9, {}), ((100, 10), 0, {}), ((100, 10), 0.9, {"duration": ""})],
)
def test_other_uneven_steps_pass(lasts, gamma, roles):
    assert contrast(repairs(0, lasts), gamma, ends="truncated", **STATE, **roles).verdict == "worse"


@pytest.mark.parametrize("roles", [{"state": "wear"}, {"features": "wear"}])
def test_histories_laid_end_to_end_are_told_from_the_days_of_one(roles):
    def fit(wear):
        rows = grouped(0, 0, groups=20, size=30, level=0)
        rows = rows.with_columns(move=moves).with_columns(wear=wear % 24)
        return qbound.fit(qbound.read_log(rows, ends="truncated", **roles), gamma=0.5, holdout=0)

    moves = pl.Series(np.random.default_rng(0).integers(2, size=600))
    with pytest.raises(qbound.InputError, match=r"wherever 'group' changes.*--episode"):
        fit(pl.col("move").cum_sum().over("group"))
    assert "one-trajectory" in codes(fit(pl.col("move").cum_sum()))


def test_effects_are_guarded_too():
    with pytest.raises(qbound.InputError, match="unnamed-id"):
        qbound.effects(qbound.read_log(assigned(0, groups=30), **STATE))


def test_a_trial_whose_chances_moved_with_time_is_refused():
    with pytest.raises(qbound.InputError, match=r"leave out randomized.*time-confounds"):
        contrast(seasons(0, rising), randomized=True, **FEATURES)


def test_codes_that_are_adjusted_for_as_amounts_are_refused_with_a_remedy_that_works():
    rows = grouped(0, 1, effect=0.6, groups=400, size=4).drop("turn")
    with pytest.raises(qbound.InputError, match=r"'group'.*--categories.*unnamed-id"):
        contrast(rows, adjust="group")
    assert holds(contrast(rows, adjust="group", categories="group"), 0.6)


def test_the_steps_of_a_long_horizon_are_no_memory():
    rng, row = np.random.default_rng(0), np.arange(4_000)
    x, action = rng.normal(size=4_000), rng.integers(2, size=4_000)
    reward = rng.normal(4 * (action == (x > 0)), 0.3)
    rows = pl.DataFrame({"episode": row // 200, "x": x, "action": action, "reward": reward})
    log = qbound.read_log(rows, ends="truncated", **FEATURES)
    result = qbound.evaluate({"x < 0": 0, "x >= 0": 1}, log, gamma=1, horizon=200)
    assert result.verdict == "improves"
    assert holds(result, 400)
