"""A streamed log is the same log, however it is cut into files, batches and segments."""

import gc
import multiprocessing
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import polars as pl
import pytest

import qbound
from qbound import InputError
from qbound.core.progress import listening
from qbound.io import read as reading
from qbound.io.formats import delimited, table
from qbound.io.sort import chunks, runs, segments
from qbound.io.sort.runs import order_by
from tests.io.samples import clean_frame, contents, episodes_of, read, rows_of, saved

FRAME = clean_frame(40).with_columns(level=pl.int_range(pl.len()) * 7 % 31)
NUMBERED = FRAME.with_columns(time=pl.int_range(pl.len()))
LONG = NUMBERED.with_columns(pl.col("episode") // 16).drop("terminated", "next_state")
SHUFFLED = {"fraction": 1, "shuffle": True, "seed": 1}
LOGS = {
    "labelled": (FRAME.sample(**SHUFFLED), {}),
    "no next state": (FRAME.drop("next_state").sample(**SHUFFLED), {}),
    "untimed": (FRAME.sort("time").drop("time"), {}),
    "inferred": (FRAME.drop("episode", "time", "terminated"), {"ends": "terminal"}),
    "inferred and timed": (NUMBERED.drop("episode").sample(**SHUFFLED), {}),
    "long episodes": (LONG.sample(**SHUFFLED), {}),
    "one trajectory": (LONG.drop("episode", "time"), {"ends": "truncated"}),
    "clustered": (FRAME.with_columns(cluster=pl.col("episode") % 7), {}),
    "binned": (FRAME.drop("next_state"), {"state": ["state", "level"], "bins": {"level": 3}}),
}


@pytest.fixture
def spill(tmp_path, monkeypatch):
    """Streams every file, and gives the folder in which it is sorted."""
    (tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))
    monkeypatch.setattr(reading, "HELD_ROWS", 0)
    return tmp_path / "spill"


def split_into_files(frame, folder):
    frame[:70].write_parquet(folder / "part1.parquet")
    frame[70:71].write_ndjson(folder / "part2.jsonl")
    frame[71:].write_csv(folder / "part3.csv")
    return folder / "part*"


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("segment_rows", [5, 64])
def test_streaming_gives_the_same_chunks(tmp_path, monkeypatch, spill, kind, segment_rows):
    frame, options = LOGS[kind]
    whole = episodes_of(rows_of(frame, **options))
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 16)
    held = read(frame, **options)
    monkeypatch.setattr(table, "BATCH_ROWS", 40)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(runs, "SAMPLE_EVERY", 2)
    monkeypatch.setattr(segments, "SEGMENT_ROWS", segment_rows)
    streamed = rows_of(split_into_files(frame, tmp_path), **options)
    assert any(spill.iterdir())
    assert contents(streamed) == held
    assert episodes_of(streamed) == whole


def test_only_long_episodes_continue_in_the_next_chunk(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 16)
    short = list(rows_of(FRAME).chunks())
    assert {chunk.first_step for chunk in short} == {0}
    assert [c.first_row for c in short[1:]] == np.cumsum([len(c) for c in short])[:-1].tolist()
    long = list(rows_of(LONG.drop("episode")).chunks())
    assert [chunk.first_step for chunk in long] == list(range(0, LONG.height, 16))
    assert len({int(key) for chunk in long for key in chunk.episode}) == 1


def test_a_record_may_cross_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200)
    frame = FRAME.with_columns(note=pl.lit("one\ntwo\nthree"))
    assert read(saved(tmp_path, frame.write_csv())) == read(FRAME)


def test_workers_read_their_own_parts(tmp_path, spill):
    source = qbound.read_log(split_into_files(FRAME, tmp_path)).source
    stages = set()
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, listening(lambda stage, *_: stages.add(stage)):
        rows = source.rows(pool)
        assert len(pool.submit(rows.parts[0]).result()) == FRAME.height
    assert contents(rows) == read(FRAME)
    assert stages == {"Reading", "Sorting"}
    assert len(pickle.dumps(rows.parts[0])) < 2000


def test_the_folder_lasts_as_long_as_the_rows(tmp_path, spill):
    rows = rows_of(split_into_files(FRAME, tmp_path))
    pickle.loads(pickle.dumps(rows.parts[0]))
    gc.collect()
    assert contents(rows) == read(FRAME)
    del rows
    gc.collect()
    assert not any(spill.iterdir())


def test_a_fault_in_a_large_log_is_raised_on_first_use(tmp_path, spill):
    log = qbound.read_log(split_into_files(pl.concat([FRAME, FRAME[3]]), tmp_path))
    with pytest.raises(InputError, match=rf"part1.parquet, row 3 .*csv, row {FRAME.height - 69} "):
        len(log)
    assert not any(spill.iterdir())


@pytest.mark.parametrize("keys", [1, 5, 300, 5000])
def test_the_sort_is_a_stable_sort_on_two_keys(monkeypatch, keys):
    monkeypatch.setattr(runs, "FEW_ROWS", 0)
    rng = np.random.default_rng(keys)
    near = rng.integers(0, 3, 5000, np.uint64)  # keys that differ in their low bits only
    key = rng.choice(rng.integers(0, 2**64 - 3, keys, np.uint64), 5000) + near
    time = rng.integers(-20, 20, 5000).astype(float)
    assert np.array_equal(order_by(key, time), np.lexsort((time, key)))


@pytest.mark.parametrize("overlap", [-1, 0, 1])
def test_the_sort_joins_the_stretches_of_an_episode(monkeypatch, overlap):
    monkeypatch.setattr(runs, "FEW_ROWS", 0)
    rng = np.random.default_rng(0)
    episode, stretch = np.divmod(rng.permutation(150), 3)
    key = rng.integers(0, 2**64 - 1, 50, np.uint64)[episode].repeat(10)
    time = np.add.outer(stretch * (9 - overlap), np.arange(10)).ravel()
    assert np.array_equal(order_by(key, time), np.lexsort((time, key)))
