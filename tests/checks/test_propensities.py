"""A column that is given as the propensity, and is something else."""

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.checks.propensities import false_propensity
from tests.checks.logs import assigned, contrast, holds, with_chances

OWN, FIRST = pl.col("own"), pl.col("first")


def findings(rows, p, **roles):
    log = qbound.read_log(rows.with_columns(p=p), propensity="p", **roles)
    return [each.message for each in false_propensity(log.source.rows())]


@pytest.mark.parametrize("actions", [2, 3, 5])
@pytest.mark.parametrize("span", [(0.1, 0.7), (0.5, 0.9), (0.3, 0.8), (0.4, 0.6), (0.1, 0.1)])
def test_the_chance_of_one_arm_is_told_from_that_of_the_action_taken(span, actions):
    rows = with_chances(0, *span, actions)
    assert findings(rows, FIRST)
    assert not findings(rows, OWN)


@pytest.mark.parametrize(
    "p",
    [1 / OWN / (1 / OWN).sum(), OWN.min() / OWN, 1 - OWN, OWN / 100],
    ids=["weights that sum to 1", "weights up to 1", "overlap weights", "percent twice over"],
)
def test_a_weight_is_found(p):
    assert findings(with_chances(0, 0.1, 0.7), p)


def test_a_few_empty_cells_hide_nothing():
    gaps = pl.when(pl.int_range(pl.len()) % 9 > 0)
    assert findings(with_chances(0, 0.5, 0.9), gaps.then(FIRST))


@pytest.mark.parametrize(
    "p",
    [OWN.round(2), pl.when(pl.col("action") == 0).then(OWN), pl.lit(None, pl.Float64)],
    ids=["rounded", "of the treated alone", "empty"],
)
def test_chances_as_they_are_really_kept_pass(p):
    assert not findings(with_chances(0, 0.1, 0.7), p)


@pytest.mark.parametrize("most", [2, 4])
def test_actions_that_are_impossible_in_some_cases_pass(most):
    rng = np.random.default_rng(0)
    possible = rng.integers(1, most + 1, 3_000)
    rows = pl.DataFrame({"action": rng.integers(possible), "reward": rng.normal(size=3_000)})
    assert not findings(rows, 1 / possible)


def test_chances_that_were_drawn_for_whole_clusters_pass():
    rows = assigned(0, groups=12, size=200).with_columns(action=(pl.col("group") < 4).cast(int))
    assert not findings(rows, 0.5, cluster="group")


def test_the_log_is_refused_until_the_column_is_mended_or_accepted():
    rows = with_chances(0, 0.1, 0.7, n=1_000)
    with pytest.raises(qbound.InputError, match=r"'first' cannot be the propensity.*'1' stand for"):
        qbound.fit(qbound.read_log(rows, propensity="first"))
    assert holds(contrast(rows, propensity="own"), 0)
    (warning,) = contrast(rows, propensity="first", accept="false-propensity").warnings
    assert (warning.code, warning.accepted) == ("false-propensity", True)


def test_the_chance_of_one_arm_is_found_where_all_arms_are_about_as_likely():
    rows = with_chances(0, 0.25, 0.45, actions=3)
    assert findings(rows, FIRST)
    assert not findings(rows, OWN)
