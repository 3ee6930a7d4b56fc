"""Learning rules from raw columns."""

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.learners.rules.tree import round_cuts
from studies.raw_problems import COLUMNS, confounded, savings


def offers(effect, rows=4_000):
    """A randomised offer, whose effect is an expression in the columns."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
            "region": rng.choice(list("NESW"), rows),
            "action": rng.choice(["none", "offer"], rows),
            "reward": rng.normal(size=rows),
        },
        nan_to_null=True,
    )
    return frame.with_columns(pl.col("reward") + (pl.col("action") == "offer") * effect)


def fit(frame, **options):
    return qbound.fit(qbound.read_log(frame, features=["age", "region"]), gamma=0, **options)


def advice(result, frame):
    return qbound.recommend(result, frame)["recommended"]


OLD = (pl.col("age") >= 50).fill_null(True)
TARGETED = offers(2 * (OLD & pl.col("region").is_in(["N", "S"])) - 1)


@pytest.fixture(scope="module")
def targeted():
    return fit(TARGETED)


def test_a_blanket_change_is_one_rule():
    result = fit(offers(0.5))
    assert result.policy.rules().rows() == [("every case", "offer", 1)]
    assert (result.constant_action, result.over_constant.upper) == ("offer", 0)


def test_rules_follow_numbers_categories_and_empty_cells(targeted, tmp_path):
    result = targeted
    wanted = TARGETED.select(OLD & pl.col("region").is_in(["N", "S"])).to_series()
    assert ((advice(result, TARGETED) == "offer") == wanted).mean() > 0.98
    assert result.policy.rules().height == 3
    assert result.constant_action == "none"
    assert result.over_constant.lower > 0.15
    result.save(tmp_path)
    table = pl.read_csv(tmp_path / "policy.csv")
    assert advice(table, TARGETED).equals(advice(result, TARGETED))


def test_ordered_categories_are_cut_like_numbers():
    """The rarest grade has too few rows of its own, and goes with its neighbours."""
    rng, grades = np.random.default_rng(0), ["none", "mild", "moderate", "severe", "critical"]
    grade, action = rng.choice(5, 2_000, p=[0.005, 0.3, 0.2, 0.49, 0.005]), rng.random(2_000) < 0.5
    frame = pl.DataFrame(
        {
            "grade": pl.Series(np.array(grades)[grade], dtype=pl.Enum(grades)),
            "action": 1 * action,
            "reward": rng.normal(action * np.where(grade >= 3, 1, -1)),
        }
    )
    result = qbound.fit(qbound.read_log(frame, features=["grade"]))
    assert result.policy.rules().height == 2
    assert advice(result, pl.DataFrame({"grade": grades})).to_list() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("most", [1, 2])
def test_there_are_at_most_max_rules(most):
    assert fit(TARGETED, max_rules=most, holdout=0).policy.rules().height <= most


def test_an_adjust_column_is_for_the_test_alone():
    log = qbound.read_log(confounded(0, effect=1, rows=2_000), features=COLUMNS[:4], adjust=["x7"])
    assert not qbound.fit(log, gamma=0).policy.rules()["rule"].str.contains("x7").any()


def test_a_ban_holds_even_for_a_case_that_the_training_rows_lack():
    frame = offers(1.0).with_row_index()
    frame = frame.with_columns(region=pl.when(index=0).then(pl.lit("X")).otherwise("region"))
    allowed = pl.DataFrame({"region": ["N", "X"], "action": "offer", "allowed": False})
    for method in ("auto", "vi-lcb"):
        advised = frame.filter(advice(fit(frame, allowed=allowed, method=method), frame) == "offer")
        assert set(advised["region"]) == set("ESW")


@pytest.mark.parametrize("method", ["auto", "lcb-q", "vr-lcb-q", "vi-lcb", "spibb"])
def test_every_learner_looks_ahead(method):
    frame = savings(0).with_columns(pl.col("reward") - pl.col("mood"))
    log = qbound.read_log(frame, features=["stock"])
    result = qbound.fit(log, gamma=0.95, method=method, holdout=0)
    assert (advice(result, frame) == "invest").mean() > 0.6


def test_a_learner_of_ones_own_sees_only_training_rows_and_its_policy_no_adjust_column():
    seen = {}

    def learner(training, gamma):
        seen["rows"] = len(training)

        def policy(cases):
            seen["columns"] = cases.columns
            return ["offer"] * cases.height

        return policy

    log = qbound.read_log(offers(0.5), features=["age"], adjust=["region"])
    result = qbound.fit(log, gamma=0, method=learner)
    assert seen == {"rows": 4_000 - result.to_dict()["tested_rows"], "columns": ["age"]}
    assert result.verdict == "improves"
    with pytest.raises(qbound.InputError, match="raised ZeroDivisionError"):
        qbound.fit(log, gamma=0, method=lambda training, gamma: 1 / 0)


@pytest.mark.parametrize("gamma", [0, 0.9])
@pytest.mark.parametrize("rows", [4, 12, 90])
def test_a_few_rows_prove_nothing(gamma, rows):
    frame = savings(0, rows // 2 + 1, 2).with_columns(empty=pl.lit(None, pl.Float64), same=1)
    log = qbound.read_log(frame, features=["stock", "empty", "same"])
    assert qbound.fit(log, gamma=gamma).verdict == "inconclusive"


def test_the_rewards_units_change_no_rule(targeted):
    plain, scaled = targeted, fit(TARGETED.with_columns(pl.col("reward") * 1e6))
    assert scaled.policy.rules().equals(plain.policy.rules())
    assert scaled.improvement.lower == pytest.approx(1e6 * plain.improvement.lower, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_cuts_are_round(scale):
    cuts = round_cuts(np.random.default_rng(0).lognormal(size=5_000) * scale, whole=False)
    assert len(cuts) > 20
    assert all(float(f"{cut:.2g}") == cut for cut in cuts)


def slipping(episodes=1_500, steps=8):
    """Practice takes the best of six actions, but slips one time in eight. A slip may be fatal."""
    rng, parts = np.random.default_rng(0), []
    episode = np.arange(episodes)
    for step in range(steps):
        a, b = rng.integers(3, size=(2, len(episode)))
        best = (a + 2 * b) % 6
        action = np.where(rng.random(len(a)) < 0.15, rng.integers(6, size=len(a)), best)
        dies = rng.random(len(a)) < np.where(action == best, 0.005, 0.15)
        columns = {"episode": episode, "a": a, "b": b, "action": action, "reward": -1.0 * dies}
        parts.append(pl.DataFrame(columns | {"terminated": dies | (step == steps - 1)}))
        episode = episode[~dies]
    return pl.concat(parts)


def test_with_too_few_rules_to_copy_practice_they_abstain_and_take_no_rare_action():
    result = qbound.fit(qbound.read_log(slipping(), features="a,b"), gamma=1, max_rules=6)
    a, b = np.indices((3, 3)).reshape(2, -1)
    advice = qbound.recommend(result, pl.DataFrame({"a": a, "b": b}))["recommended"]
    assert (advice.cast(int) == pl.Series((a + 2 * b) % 6)).all()
    assert result.verdict == "improves"
