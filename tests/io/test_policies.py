import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qbound import InputError
from qbound.io.allowed import read_allowed
from qbound.io.formats.formulas import protected, unprotected
from qbound.io.keyed import Naming
from qbound.io.policies import read_policy, read_start
from qbound.io.spreadsheet import write_table
from qbound.io.tables import read_table
from tests.io.samples import saved

AWKWARD = ["=1+1", "'=1+1", "''@x", "'quoted", "007", "7", "-1", "'-1", "-x", "<script>", "a,b"]
AWKWARD += ['say "hi"', "two\nlines", "NA", "null", "\x1b[31m", "état", "a;b;c;d;e", "state", "#1"]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".tsv", ".parquet", ".jsonl"])
def test_a_written_policy_is_read_back_unchanged(tmp_path, suffix):
    choices = {label: {label: 1 / 3, "other": 2 / 3} for label in AWKWARD}
    table = read_policy(choices, Naming(["risk"])).table()
    write_table(table, tmp_path / f"policy{suffix}")
    assert read_policy(tmp_path / f"policy{suffix}", Naming(["risk"])).table().equals(table)
    assert set(table["state"]) == set(AWKWARD)
    assert [path.name for path in tmp_path.iterdir()] == [f"policy{suffix}"]


def test_only_formulas_gain_an_apostrophe(tmp_path):
    write_table(pl.DataFrame({"=h": ["=1+1", "+a", "@a", "-1", "-1e-3", "a"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == "'=h '=1+1 '+a '@a -1 -1e-3 a".split()  # noqa: SIM905
    assert read_table(tmp_path / "t.csv").columns == ["=h"]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.text("'=-+@ \t1.a", max_size=5), max_size=30))
def test_protection_is_lossless(labels):
    assert unprotected(protected(pl.Series(labels, dtype=pl.String))).to_list() == labels


def test_typed_labels_are_written_as_the_text_that_matches_them(tmp_path):
    table = pl.DataFrame({"a": [1e-7], "b": [True], "c": [dt.datetime(2024, 1, 2, 3)]})
    write_table(table, tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv").equals(table.cast(pl.String))


def test_range_labels_carry_their_edges(tmp_path):
    ages = ["< -2.5", "-2.5 to < 40", ">= 80"]
    write_table(pl.DataFrame({"age": ages, "sex": "f", "action": 1}), tmp_path / "p.csv")
    policy = read_policy(tmp_path / "p.csv", Naming(["sex", "age"]))
    assert policy.encoder.edges == {"age": (-2.5, 40.0, 80.0)}
    assert policy.table()["age"].to_list() == ages


def test_every_form_of_a_policy_is_the_same(tmp_path):
    clean = {"state": ["1", "2"], "action": ["go", "stop"], "probability": [1.0, 1.0]}
    typed = saved(tmp_path, "My plan\n\nRISK; Action \n2; stop\n\n1;go\n3;\n")
    forms = [
        typed,
        {"1": "go", "2": {"stop": 1, "go": 0}, "3": None},
        pl.DataFrame(clean),
        pd.DataFrame(clean).set_index("state"),
        read_policy(pl.DataFrame(clean), Naming(["other"])),
    ]
    for form in forms:
        policy = read_policy(form, Naming(["risk"]))
        assert policy.table().equals(pl.DataFrame(clean))
        assert policy.pairs.states.names == ["risk"]


def test_a_policy_may_abstain_everywhere(tmp_path):
    for form in ({}, saved(tmp_path, "state,action,probability\n")):
        assert read_policy(form, Naming(["risk"])).table().is_empty()


def test_a_policy_takes_the_order_and_spelling_of_the_state_columns():
    policy = read_policy({(">= 5", "b"): 1}, Naming(["Age", "kind"]))
    again = read_policy(policy, Naming(["kind", "age"]))
    assert again.table().row(0) == ("b", ">= 5", 1, 1.0)
    assert again.encoder.edges == {"age": (5.0,)}
    with pytest.raises(InputError, match="same state columns"):
        read_policy(policy, Naming(["age"]))


def test_rounded_probabilities_are_made_to_sum_to_one(tmp_path):
    path = saved(tmp_path, "state;action;probability\ns;a;0,333\ns;b;0,333\ns;c;0,333\n")
    assert read_policy(path, Naming(["state"])).probability == pytest.approx([1 / 3] * 3, abs=1e-15)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action,probability\ns,a,0.5\ns,b,0.4\n", "state 's' sum to 0.9"),
        ("state,action,probability\ns,a,-0.5\ns,b,1.5\n", "row 2: 'probability' is -0.5"),
        ("state,action,probability\ns,a,0.5\ns,a,0.5\n", "row 3: .* second time"),
        ("state,action,probability\ns,a,nan\n", "row 2: .* not a finite number"),
        ("state,action\ns,a\ns,b\n", "several actions for 's'"),
        ("state,action\n,a\n", "row 2: 'state' is missing"),
        ("state,choice\ns,a\n", "no column 'action'"),
    ],
)
def test_an_unsound_policy_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_policy(saved(tmp_path, text), Naming(["state"]))


@pytest.mark.parametrize("form", [None, [1, 0], len, pl.Series([1]), np.eye(2), {"s": ["a", "b"]}])
def test_what_is_no_policy_is_refused(form):
    with pytest.raises(InputError, match="The policy"):
        read_policy(form, Naming(["state"]))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({1: ["a", "b"]}, "1a 1b 2a 2b 2c"),
        ({1: "a", 2: []}, "1a"),
        ({1: {"a": False}}, "1b 1c 2a 2b 2c"),
        ({1: {"a": False, "b": True}}, "1b 2a 2b 2c"),
        (pl.DataFrame({"Risk": [1, 2], "Offer": ["a", "c"]}), "1a 2c"),
        (pl.DataFrame({"state": [1, 2], "action": ["a", "c"], "allowed": "no"}), "1b 1c 2a 2b"),
        (pl.DataFrame({"state": 1, "action": list("aab"), "allowed": [1, 0, 1]}), "1b 2a 2b 2c"),
    ],
)
def test_what_a_table_or_a_dict_allows(rules, expected):
    naming = Naming(["risk"], "offer")
    pairs = read_policy({s: dict.fromkeys("abc", 1 / 3) for s in (1, 2)}, naming).pairs
    allowed = pairs.subset(read_allowed(rules, naming).on(pairs)).table()
    assert " ".join(f"{state}{action}" for state, action in allowed.rows()) == expected


def test_range_labels_may_be_typed_loosely_in_a_binned_column():
    typed = {"<1.50": "a", "1.5 To <9": "b", "≥ 9.0": "c"}
    assert read_policy(typed, Naming(["x"], binned=["x"])).encoder.edges == {"x": (1.5, 9)}
    assert set(read_policy(typed, Naming(["x"])).table()["state"]) == set(typed)


def test_start_weights_become_probabilities():
    states, probability = read_start({("b", 1): 3, ("a", 2): np.float32(1)}, Naming(["x", "y"]))
    assert states.frame.rows() == [("a", 2), ("b", 1)]
    assert probability.tolist() == pytest.approx([0.25, 0.75])
    for weights in ({}, {("a", 1): 0}, {("a", 1): -1}, {"a": 1}):
        with pytest.raises(InputError, match="start"):
            read_start(weights, Naming(["x", "y"]))


def test_a_small_table_keeps_its_text_and_all_of_its_columns(tmp_path):
    table = read_table(saved(tmp_path, "Cases\n\n,id,id,x,\n0,007,a,1.10,\n\n1,7,b,,\n"))
    assert table.columns == ["column_1", "id", "id_3", "x"]
    assert table.rows() == [("0", "007", "a", "1.10"), ("1", "7", "b", None)]


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    path = saved(tmp_path, "earlier")
    monkeypatch.setattr(pl.DataFrame, "write_csv", fail)
    with pytest.raises(InputError, match="No space left"):
        write_table(pl.DataFrame({"a": [1]}), path)
    with pytest.raises(InputError, match=r"\.csv"):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / "out.xlsx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
