import itertools
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.io.keyed import Naming
from qbound.io.policies import read_policy
from qbound.workflows.recommend import standalone_policy
from tests.policies.samples import CASES, TREE

TYPES = {pl.Float64: "DOUBLE", pl.Float32: "FLOAT", pl.Int64: "BIGINT", pl.Date: "DATE"}
TYPES |= {pl.String: "VARCHAR", pl.Boolean: "BOOLEAN"}


@pytest.fixture(params=["sqlite", "duckdb"])
def agrees(request):
    """Checks that the database gives what recommend does, and returns that."""

    def check(policy, cases):
        connect = (sqlite3 if request.param == "sqlite" else pytest.importorskip("duckdb")).connect
        columns = (f'''"{n.replace('"', '""')}" {TYPES[t]}''' for n, t in cases.schema.items())
        rows = cases.with_columns(pl.col(pl.Date).cast(pl.String)).with_row_index().rows()
        values = ", ".join([f"({', '.join('?' * (cases.width + 1))})"] * len(rows))
        with closing(connect(":memory:")) as database:
            database.execute(f"CREATE TABLE cases (id BIGINT, {', '.join(columns)})")
            database.execute(f"INSERT INTO cases VALUES {values}", [x for row in rows for x in row])
            found = database.execute(f"SELECT {policy.sql()} FROM cases ORDER BY id").fetchall()
        expected = qbound.recommend(policy, cases)["recommended"].to_list()
        assert [action for (action,) in found] == expected
        return expected

    return check


def test_rules_with_dates_gaps_unknown_categories_and_awkward_text(agrees):
    assert set(agrees(TREE, CASES)) == {"call", "it's; -- free", "wait", None}
    agrees(TREE, CASES.cast({"age": pl.Float32}))


def test_a_fitted_binned_table(agrees):
    rng, rows = np.random.default_rng(0), 6_000
    labels, actions = ["it's", 'a "b"; -- c', "'); DROP TABLE cases; --"], np.array(["'", "; --"])
    frame = pl.DataFrame({"select": rng.choice(labels, rows), 'my "size"': rng.random(rows)})
    best = (frame['my "size"'].to_numpy() >= 0.3) ^ (frame["select"] == "it's").to_numpy()
    taken = rng.integers(2, size=rows)
    log = qbound.read_log(
        frame.with_columns(action=actions[taken], reward=(taken == best) + rng.random(rows)),
        state=frame.columns,
        bins={'my "size"': [0.1, 0.3, 0.7]},
    )
    sizes = [-5.0, 0.1, np.nextafter(0.3, 0), 0.3, 0.1 + 0.2, 0.7, 9.0, None]
    cases = list(itertools.product([*labels, "new", None], sizes))
    found = agrees(
        qbound.fit(log, gamma=0).policy, pl.DataFrame(cases, frame.columns, orient="row")
    )
    assert found[:8] == ["; --"] * 3 + ["'"] * 4 + [None]
    assert found[24:] == [None] * 16


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_labels_that_are_numbers_in_a_column_of_any_type(agrees, dtype):
    cases = pl.DataFrame({"wear": [1, 2, 3, 4, None]}).cast(dtype)
    table = read_policy({1: 10, 2: 10, 3: 20}, Naming(["wear"]))
    assert agrees(table, cases) == [10, 10, 20, None, None]
    rules = standalone_policy({"wear in (1, 2)": 0.1, "wear = 3 or empty": 2.5})
    assert agrees(rules, cases) == [0.1, 0.1, 2.5, None, 2.5]


def test_truth_values(agrees):
    policy = read_policy({True: False, False: True}, Naming(["new"]))
    assert agrees(policy, pl.DataFrame({"new": [True, False, None]})) == [False, True, None]


def test_one_action_none_and_rules_on_gaps_alone(agrees):
    cases = pl.DataFrame({"state": [1.0, None]})
    assert agrees(qbound.always("a"), cases) == ["a", "a"]
    assert agrees(read_policy({}, Naming(["state"])), cases) == [None, None]
    gaps = standalone_policy({"state is empty": "a", "state is not empty": "b"})
    assert agrees(gaps, cases) == ["b", "a"]


def test_a_policy_that_mixes_says_why_it_has_no_expression():
    with pytest.raises(qbound.InputError, match="mixes actions in 's'"):
        read_policy({"s": {"a": 0.5, "b": 0.5}}, Naming(["state"])).sql()
