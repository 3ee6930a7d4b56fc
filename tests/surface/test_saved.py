"""Results that a release saved. Each folder has the JSON and the table that it had then."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import qbound
from qbound.results.load import KINDS

SAVED = Path(__file__).with_name("saved")
FOLDERS = sorted(SAVED.glob("*/*"))


def within(old, new):
    """Whether the new JSON has all of the old, and perhaps more keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


def test_every_kind_is_kept():
    assert {folder.name for folder in FOLDERS} >= {kind.kind for kind in KINDS}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: "/".join(folder.parts[-2:]))
def test_opens_whole(folder, tmp_path):
    result = qbound.load(folder)
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    assert within(expected["json"], result.to_dict())
    assert_frame_equal(result.table(), pl.DataFrame(expected["table"]), check_dtypes=False)
    result.save(tmp_path)
    written, kept = (
        [f.read_text("utf-8") for f in d.glob("policy.csv")] for d in (tmp_path, folder)
    )
    assert written == kept  # a function has none


def test_a_saved_policy_keeps_its_bins():
    cases = pl.DataFrame({"site": "=1+1", "wear": [0.2, 4.5]})
    advice = qbound.recommend(SAVED / "version-1/result", cases)
    assert advice["recommended"].to_list() == ["keep", "replace"]


def test_a_saved_run_can_be_continued():
    mdp = qbound.problems.machine_replacement(4)
    continued = qbound.estimate(mdp, steps=200, resume=SAVED / "version-1/estimate")
    assert_frame_equal(continued.table(), qbound.estimate(mdp, steps=200).table())
