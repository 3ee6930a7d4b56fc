from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import qbound
from qbound.states.encoder import Grid
from tests.results.samples import AWKWARD, sample

POLICY = sample().policy  # on wear: abstains at 0, keeps at 1 and 2, replaces from 3 to 5
BINNED = replace(
    sample(pl.DataFrame({"age": ["< 40", "40 to < 60.5", ">= 60.5", "unused"]})).policy,
    encoder=Grid(("age",), {"age": (40.0, 60.5)}),
)


def advice(policy, cases, **keywords):
    return qbound.recommend(policy, cases, **keywords)[:, -2:].rows()


def test_every_row_comes_back_in_order_and_nothing_is_guessed():
    cases = pl.DataFrame({"id": ["d", "c", None, "a", "d"], "wear": [4, 0, None, 17, 1]})
    assert_frame_equal(
        qbound.recommend(POLICY, cases),
        cases.with_columns(
            recommended=pl.Series(["replace", None, None, None, "keep"]),
            recommended_status=pl.Series(["decided", "abstains", "missing", "unseen", "decided"]),
        ),
    )


@pytest.mark.parametrize(
    "cases",
    [
        pl.DataFrame({"WEAR": [" 1", "4 ", ""]}),
        pl.DataFrame({"state": [1, 4, None]}),
        pd.DataFrame({"wear": [1, 4, np.nan]}),
        pd.DataFrame({"wear": pd.Categorical(["1", "4", None])}),
    ],
)
def test_the_state_is_found_in_its_usual_spellings(cases):
    assert advice(POLICY, cases) == [("keep", "decided"), ("replace", "decided"), (None, "missing")]


def test_similar_labels_stay_apart_and_actions_keep_their_type():
    cases = pl.DataFrame({"state": ["007", "7", "1.1", "1.10"]})
    assert qbound.recommend({"007": 1, "1.10": 2}, cases)["recommended"].to_list() == [
        1,
        None,
        None,
        2,
    ]


def test_columns_with_other_names_can_be_named():
    cases = pl.DataFrame({"wear": [1], "wear now": [4]})
    assert advice(POLICY, cases, state="wear now") == [("replace", "decided")]


def test_a_mixed_policy_gives_its_likeliest_action_and_says_so():
    assert advice({"a": {"x": 0.3, "y": 0.7}}, pl.DataFrame({"state": ["a"]})) == [
        ("y", "likeliest")
    ]


def test_measurements_fall_into_their_bins(tmp_path):
    (tmp_path / "today.csv").write_text("id;age\n1;39,9\n2;40\n3;60,5\n4;\n5;40 to < 60.5\n")
    actions = qbound.recommend(BINNED, tmp_path / "today.csv")["recommended"]
    assert actions.to_list() == [None, "keep", "replace", None, "keep"]


def test_no_cases_and_no_decisions():
    assert (
        advice(POLICY, pl.DataFrame({"wear": []}))
        == advice(BINNED, pl.DataFrame({"age": []}))
        == []
    )
    silent = qbound.Policy.over(POLICY.pairs, 0 * POLICY.probability)
    assert advice(silent, pl.DataFrame({"wear": [1]})) == [(None, "abstains")]


@pytest.mark.parametrize(
    ("cases", "keywords", "message"),
    [
        ({"age": ["50", "old"]}, {}, "row 1 .* 'old', which is not a finite number"),
        ({"years": [50]}, {}, "no column 'age'"),
        ({"age": [50], "Recommended": ["x"]}, {}, "already has a column"),
        ({"a": [50], "b": [1]}, {"state": ["a", "b"]}, "The policy's state is age"),
    ],
)
def test_bad_cases_are_refused(cases, keywords, message):
    with pytest.raises(qbound.InputError, match=message):
        qbound.recommend(BINNED, pl.DataFrame(cases), **keywords)


def test_bins_and_awkward_labels_survive_policy_csv(tmp_path):
    """The best action is known: the first where the measurement is below 50, else the second."""
    rng, rows, actions = np.random.default_rng(0), 8_000, np.array(["=cmd()", "-1"])
    size, taken = rng.uniform(0, 100, rows), rng.integers(2, size=rows)
    best = (size >= 50).astype(int)
    cases = pl.DataFrame({"=name": rng.choice([*AWKWARD, "'=1", 'a,"b'], rows), "size": size})
    frame = cases.with_columns(action=actions[taken], reward=(taken == best) + rng.random(rows))
    columns = {"state": ["=name", "size"]}
    result = qbound.fit(qbound.read_log(frame, bins={"size": [25, 50]}, **columns), gamma=0)
    result.save(tmp_path / "run")
    copy = tmp_path / "copy.csv"
    copy.write_bytes((tmp_path / "run" / "policy.csv").read_bytes())

    for policy in (result, tmp_path / "run", copy, result.policy.table()):
        assert qbound.recommend(policy, cases)["recommended"].to_list() == list(actions[best])
    log = qbound.read_log(frame, **columns)
    from_file, from_memory = (qbound.evaluate(p, log, gamma=0) for p in (copy, result.policy))
    assert_frame_equal(from_file.policy.table(), result.policy.table())
    assert from_file.value == from_memory.value
