import json
import math
import shutil
import zipfile
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import qbound
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.results import folder
from qbound.results import sections as s
from qbound.results.load import policy_in
from qbound.states.encoder import Grid
from tests.results.samples import (
    AWKWARD,
    CENSORING,
    SECTIONS,
    changed,
    sample,
    sample_of_play,
    sample_of_rules,
)

FILES = ["policy.csv", "report.html", "result.qbound"]
OTHER = sample(actions=("wait", "act"), verdict="worse")


def snapshot(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def edit_manifest(path, edit):
    with zipfile.ZipFile(path / "result.qbound") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    edit(manifest)
    with zipfile.ZipFile(path / "result.qbound", "w") as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


@pytest.fixture
def saved(tmp_path):
    sample().save(tmp_path / "run")
    return tmp_path / "run"


def test_a_result_comes_back_as_it_was(tmp_path):
    result = sample(
        pl.DataFrame({"name": AWKWARD, "size": "< 0.1"}),
        improvement=Interval(0.1, -math.inf, math.inf, 0.9, "finite-sample", True),
        warnings=(Caveat("not-markov", "Déjà vu."),),
        floor=-3.5,
    )
    policy = replace(
        result.policy,
        encoder=Grid(tuple(result.policy.pairs.states.names), {"size": (0.1, 1 / 3)}),
    )
    result = replace(result, policy=policy)
    result.save(tmp_path / "deep" / "run")
    loaded = qbound.load(tmp_path / "deep" / "run")

    assert (str(loaded), loaded.to_dict()) == (str(result), result.to_dict())
    assert (loaded.improvement, loaded.warnings) == (result.improvement, result.warnings)
    assert loaded.policy.encoder == policy.encoder
    assert_frame_equal(loaded.policy.table(), policy.table())
    for table in ("table", "changes", "data_needed"):
        assert_frame_equal(getattr(loaded, table)(), getattr(result, table)())


@pytest.mark.parametrize("action", ["007", 0, False, date(2024, 2, 29)])
def test_every_section_comes_back(tmp_path, action):
    result = changed(
        sample_of_rules(
            constant_action=action,
            over_constant=Interval(0.5, -math.inf, 1.0),
            detectable_gain=math.inf,
            censoring=CENSORING,
        ),
        doubts={"margins": (s.Margin("chance", 0.75, math.inf),)},
        reading={"minimize": True, "costs": {"call": 2.5}, "weight": "w"},
        support={"gaps": (s.Gap("call", "age > 80", 0.21),)},
        facts={"stages": (0.25, 0.5)},
        trade_offs={"outcomes": (s.OutcomeChange("untested"),)},
    )
    result.save(tmp_path)
    loaded = qbound.load(tmp_path)

    assert repr(loaded.constant_action) == repr(action)
    for name in (*SECTIONS, "question", "facts", "censoring", "over_constant", "detectable_gain"):
        assert getattr(loaded, name) == getattr(result, name)
    assert loaded.by_state.gains.lower.tolist() == [-0.1, 0, 0.6]
    printed = json.loads(json.dumps(loaded.to_dict(), allow_nan=False))
    assert (printed["estimator"], printed["tolerated_confounding"]) == ("doubly-robust", 1.4)
    assert printed["margins"] == [{"part": "chance", "lower": 0.75, "upper": None}]


def test_the_file_holds_only_strict_json_and_parquet(tmp_path):
    sample(value=Interval(1, -math.inf, 2)).save(tmp_path)
    with zipfile.ZipFile(tmp_path / "result.qbound") as archive:
        manifest = json.loads(archive.read("manifest.json"), parse_constant=pytest.fail)
        tables = [f"{name}.parquet" for name in manifest["tables"]]
        assert archive.namelist() == ["manifest.json", *tables]
    assert manifest["fields"]["value"]["lower"] == {"$number": "-inf"}


def test_saving_again_replaces_ours_and_keeps_the_rest(saved):
    (saved / "notes.txt").write_text("mine")
    OTHER.save(saved)
    assert sorted(snapshot(saved)) == ["notes.txt", *FILES]
    assert qbound.load(saved).verdict == "worse"
    assert (saved / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", FILES)
def test_a_users_file_with_one_of_our_names_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(qbound.InputError, match=name):
        sample().save(tmp_path)
    assert snapshot(tmp_path) == {name: b"mine"}


def test_an_edited_policy_is_never_replaced(saved):
    (saved / "policy.csv").write_text("state,action\n0,keep\n")
    before = snapshot(saved)
    with pytest.raises(qbound.InputError, match="has been edited"):
        OTHER.save(saved)
    assert snapshot(saved) == before


@pytest.mark.parametrize("target", ["taken", "taken/below"])
def test_a_file_is_not_a_folder(tmp_path, target):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(qbound.InputError, match="taken is a file"):
        sample().save(tmp_path / target)


def test_a_full_disk_leaves_the_earlier_save(saved, monkeypatch):
    def fill(path, *_):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = snapshot(saved)
    monkeypatch.setattr(folder, "write_archive", fill)
    with pytest.raises(qbound.InputError, match="No space left"):
        OTHER.save(saved)
    assert snapshot(saved) == before


@pytest.mark.parametrize("earlier", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_an_interrupt_among_the_renames_undoes_them(tmp_path, monkeypatch, name, earlier):
    if earlier:
        sample().save(tmp_path)
    before, rename = snapshot(tmp_path), Path.replace

    def interrupt(source, target):
        if source.name == name and Path(target) == tmp_path / name:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        OTHER.save(tmp_path)
    assert snapshot(tmp_path) == before


class Snapshots:
    """Copies a folder before each renaming and removal in it, as a kill would have left it."""

    def __init__(self, monkeypatch, watched, shelf):
        self.taken = []
        for name in ("replace", "unlink"):

            def step(path, *more, plain=getattr(Path, name), **keywords):  # noqa: B008
                self.taken.append(shutil.copytree(watched, shelf / str(len(self.taken))))
                return plain(path, *more, **keywords)

            monkeypatch.setattr(Path, name, step)


@pytest.mark.parametrize("earlier", [True, False])
def test_a_save_that_is_killed_at_any_step_leaves_a_result_and_stops_no_other(tmp_path, earlier):
    (run := tmp_path / "run").mkdir()
    if earlier:
        sample().save(run)
    before = snapshot(run)
    with pytest.MonkeyPatch.context() as monkeypatch:
        killed = Snapshots(monkeypatch, run, tmp_path)
        OTHER.save(run)
    first, *later = killed.taken
    assert {name: (first / name).read_bytes() for name in before} == before
    assert [qbound.load(left).verdict for left in later] == ["worse"] * 4
    for left in killed.taken:
        sample(actions=("a", "b")).save(left)
        assert sorted(file.name for file in left.iterdir()) == FILES


def test_a_file_that_cannot_be_replaced_leaves_the_earlier_save(saved, monkeypatch):
    """As on Windows, while a spreadsheet has it open."""
    before, unlink = snapshot(saved), Path.unlink

    def locked(path, **keywords):
        if path == saved / "policy.csv":
            raise PermissionError(13, "It is in use")
        unlink(path, **keywords)

    monkeypatch.setattr(Path, "unlink", locked)
    with pytest.raises(qbound.InputError, match="It is in use"):
        OTHER.save(saved)
    assert snapshot(saved) == before


def test_a_result_of_play_comes_back(tmp_path):
    (result := sample_of_play()).save(tmp_path)
    loaded = qbound.load(tmp_path)
    assert (str(loaded), loaded.to_dict()) == (str(result), result.to_dict())
    assert (loaded.runs, loaded.runs.steps) == (result.runs, 80_000)
    assert loaded.changes().is_empty()


def test_any_damage_is_refused_or_harmless(saved):
    file = saved / "result.qbound"
    whole, refused, said = file.read_bytes(), 0, str(sample())
    cut = [whole[:size] for size in (0, 100, len(whole) // 2, len(whole) - 5)]
    places = range(0, len(whole), 211)
    for damaged in cut + [whole[:i] + bytes([whole[i] ^ 255]) + whole[i + 1 :] for i in places]:
        file.write_bytes(damaged)
        try:
            assert str(qbound.load(saved)) == said
        except qbound.InputError:
            refused += 1
    assert refused > 0.8 * len(places)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(version=4), "newer qbound"),
        (lambda manifest: manifest.update(kind="forecast"), "newer qbound"),
        (lambda manifest: manifest.update(format="other"), "not a qbound result"),
        (lambda manifest: manifest["fields"].pop("question"), "damaged"),
        (lambda manifest: manifest["tables"].append("absent"), "damaged"),
    ],
)
def test_a_newer_or_incomplete_file_is_named_as_such(saved, edit, message):
    edit_manifest(saved, edit)
    with pytest.raises(qbound.InputError, match=message):
        qbound.load(saved)


def test_a_folder_without_a_result_is_named(tmp_path):
    with pytest.raises(qbound.InputError, match="no saved result"):
        qbound.load(tmp_path)


def test_the_saved_policy_stands_for_its_csv_until_that_is_edited(tmp_path):
    sample(policy=replace(sample().policy, fingerprint={"whole": np.ones(1)})).save(tmp_path)
    for name in ("", "result.qbound", "policy.csv"):
        assert policy_in(tmp_path / name).fingerprint == {"whole": 1}
    (tmp_path / "policy.csv").write_text("state,action\n0,keep\n")
    assert policy_in(tmp_path / "policy.csv") == tmp_path / "policy.csv"
    assert policy_in(alone := tmp_path / "elsewhere" / "policy.csv") == alone
