"""Results that a release saved. Each folder has the JSON, the table and the advice of then."""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import qbound
from qbound.results.load import RESULT_TYPES
from tests.surface.kinds import OTHERS, SWEEPS, machine, machine_log, made, swept

SAVED = Path(__file__).with_name("saved")
FOLDERS = sorted(SAVED.glob("*/*"))


def within(old, new):
    """Whether the new JSON has all of the old, and perhaps more keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == old


def test_every_kind_is_kept():
    assert {folder.name for folder in FOLDERS} >= {kind.kind for kind in RESULT_TYPES}
    assert set(FOLDERS) >= {SAVED / name for name in (*SWEEPS, *OTHERS)}


def named(folders):
    return pytest.mark.parametrize("folder", folders, ids=lambda each: "/".join(each.parts[-2:]))


@named(FOLDERS)
def test_opens_whole(folder, tmp_path):
    result = qbound.load(folder)
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    if isinstance(result, qbound.Estimate):  # a dot product, whose last bit is the processor's
        expected["json"]["value"] = pytest.approx(expected["json"]["value"], rel=3e-16, abs=0)
    assert within(expected["json"], result.to_dict())
    assert_frame_equal(result.table(), pl.DataFrame(expected["table"]), check_dtypes=False)
    result.save(tmp_path)
    written, kept = (
        [f.read_text("utf-8") for f in d.glob("*.csv") if f.stem != "advice"]
        for d in (tmp_path, folder)
    )
    assert written == kept  # a function has none
    assert qbound.load(tmp_path).to_dict() == result.to_dict()


@named([folder for folder in FOLDERS if (folder / "policy.csv").exists()])
def test_advises_as_it_did(folder):
    expected = pl.read_csv(folder / "advice.csv", infer_schema=False)
    advice = qbound.recommend(folder, expected.drop("recommended", "recommended_status"))
    assert advice.cast(pl.String).rows() == expected.rows()


EXHIBITS = {  # where each of version 2's tables for the report is now
    "columns": lambda result: result.reading.columns,
    "propensities": lambda result: [(result.support.logged_propensities,)],
    "overlap": lambda result: result.support.overlap,
    "state_gains": lambda result: zip(result.by_state.gains.estimate),
    "confounding": lambda result: result.sensitivity.bounds,
    "odds": lambda result: result.sensitivity.odds,
    "periods": lambda result: result.over_time.periods,
    "watch": lambda result: result.over_time.looks,
    "limits": lambda result: result.trade_offs.limits,
    "budget": lambda result: result.trade_offs.budgets,
}


def test_every_table_of_an_earlier_result_is_kept():
    found = set()
    for folder in SAVED.glob("version-[12]/*"):
        if not isinstance(result := qbound.load(folder), qbound.Result):
            continue
        with zipfile.ZipFile(folder / "result.qbound") as archive:
            names = json.loads(archive.read("manifest.json"))["tables"]
            old = {name: pl.read_parquet(archive.read(f"{name}.parquet")) for name in names}
        assert_frame_equal(result.changes()[:, :-2], old["changes"])
        assert_frame_equal(result.data_needed(), old["data_needed"])
        for name in (name.removeprefix("exhibits/") for name in old if "exhibits/" in name):
            assert list(EXHIBITS[name](result)) == old[f"exhibits/{name}"].rows(), folder
            found.add(name)
    assert found == set(EXHIBITS)


def test_a_verdict_that_was_withheld_still_says_why():
    said = " ".join(str(qbound.load(SAVED / "version-2/withheld")).split())
    assert "but the policy was tested on rows that it learned from" in said


def test_state_columns_may_have_the_names_of_an_intervals_ends():
    for result in (qbound.load(SAVED / "version-2/untested"), made("version-2/untested")):
        columns = result.changes().columns
        assert (columns[:2], columns[-2:]) == (["lower", "upper"], ["lower_", "upper_"])


def test_a_saved_policy_keeps_its_bins():
    cases = pl.DataFrame({"site": "=1+1", "wear": [0.2, 4.5]})
    advice = qbound.recommend(SAVED / "version-1/result", cases)
    assert advice["recommended"].to_list() == ["keep", "replace"]


@pytest.mark.parametrize("name", SWEEPS)
def test_a_saved_run_can_be_continued(name):
    model, keywords = SWEEPS[name]()
    unsaved = {"method": keywords["method"]} if name.endswith("own-step") else {}
    continued = qbound.estimate(model, steps=200, resume=SAVED / name, **unsaved)
    unbroken = swept(name, 200)
    assert_frame_equal(continued.table(), unbroken.table())
    assert_frame_equal(continued.history(), unbroken.history())


def test_a_settled_run_can_be_continued_to_a_finer_precision():
    saved = qbound.load(SAVED / "version-2/settled")
    finer = qbound.estimate(machine(), until="settled", precision=0.01, resume=saved)
    assert finer.samples >= saved.samples
    assert finer.values()["settled"].all()
    assert finer.policy.table().equals(qbound.solve(machine()).policy.table())


def test_a_saved_policy_still_knows_the_rows_that_taught_it(tmp_path):
    qbound.load(SAVED / "version-1/fit-of-labels").save(tmp_path)
    fresh = qbound.simulate(machine(), rows=2_000, horizon=20, seed=1)
    for folder in (SAVED / "version-1/fit-of-labels", tmp_path):
        for log, seen in ((machine_log(), True), (fresh, False)):
            warnings = qbound.evaluate(folder, log, gamma=0.9).warnings
            assert ("in-sample" in [warning.code for warning in warnings]) == seen
    assert qbound.fit(fresh, gamma=0.9, baseline=tmp_path).improvement


def test_a_fit_of_version_1_explores_among_the_actions_of_its_log():
    cases = pl.DataFrame({"state": [1] * 50})
    advice = qbound.recommend(SAVED / "version-1/fit-of-labels", cases, explore=0.5, seed=0)
    assert set(advice["recommended"]) == {"keep", "replace"}
