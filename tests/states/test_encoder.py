"""Any encoder gives the states that its labels would have given as a column of the log."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from qbound import InputError
from qbound.io.sort import chunks
from qbound.states import encoder
from qbound.states.encoder import Grid, encode
from tests.io.samples import clean_frame, episodes_of, rows_of

FRAME = clean_frame(30).drop("next_state").with_columns(level=pl.int_range(pl.len()) * 7 % 31)
BOTH = {"state": ["state", "level"], "bins": {"level": [10, 20]}}
HIGH = (pl.col("level") > 12) & (pl.col("state") != "low")


@dataclass(frozen=True)
class Rule:
    names = ("state", "level")

    def states(self, cases):
        return cases.select(state=HIGH)


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize("frame", [FRAME, FRAME.drop("episode", "time", "terminated")])
def test_encoders_apply_one_after_another_across_chunks(monkeypatch, frame, held):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 16)
    ruled = encode(replace(rows_of(frame, **BOTH), held=held), Rule())
    assert episodes_of(ruled) == episodes_of(rows_of(frame.with_columns(state=HIGH)))
    projected = pickle.loads(pickle.dumps(encode(ruled, Grid(("state",)))))
    assert episodes_of(projected) == episodes_of(rows_of(frame))


def test_cases_are_the_raw_columns_whatever_the_encoder():
    frame = FRAME.drop("episode", "time", "terminated")
    rows = encode(rows_of(frame, **BOTH), Rule())
    (chunk,) = rows.chunks()
    expected = frame.select("state", "level").rows()
    assert rows.cases(chunk).rows() == expected
    assert rows.next_cases(chunk, chunk.successor >= 0).rows() == expected[1:]
    assert np.array_equal(chunk.steps(), np.arange(frame.height))


def test_too_many_states_are_refused(monkeypatch):
    monkeypatch.setattr(encoder, "MAX_STATES", 3)
    with pytest.raises(InputError, match="more than 3 states"):
        rows_of(FRAME, **BOTH)


def test_rows_that_are_kept_keep_their_successors():
    rows = rows_of(FRAME, **BOTH)
    (chunk,) = rows.chunks()
    keep = chunk.steps() == 1
    some = chunk.where(keep)
    assert np.array_equal(some.episode, chunk.episode[np.diff(chunk.bounds) > 1])
    assert np.array_equal(some.bounds, np.arange(keep.sum() + 1))
    following = rows.next_cases(chunk, keep & (chunk.successor >= 0))
    assert rows.next_cases(some, some.successor >= 0).equals(following)
