"""`executor=` a Dask client, on a cluster that this test starts on loopback."""

from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.core.progress import listening
from qbound.io import read
from qbound.io.sort import chunks, segments
from qbound.nuisance import rows as sampling
from tests.qstar.samples import queue

distributed = pytest.importorskip("distributed")

LOCAL = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}


@contextmanager
def two_workers():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=False, **LOCAL
        ) as hub,
        distributed.Client(hub, set_as_default=False) as client,
    ):
        yield hub, client


def test_two_workers_give_the_same_result_when_one_is_stopped_midway(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "HELD_ROWS", 0)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 100)
    monkeypatch.setattr(segments, "SEGMENT_ROWS", 2_000)
    rows = qbound.simulate(qbound.problems.inventory(5), rows=12_000, horizon=20).table()
    for part, piece in enumerate(rows.sample(fraction=1, shuffle=True, seed=0).iter_slices(3_000)):
        piece.write_parquet(tmp_path / f"part{part}.parquet")
    alone = qbound.fit(qbound.read_log(tmp_path / "*.parquet"), gamma=0.9)

    with two_workers() as (hub, client):

        def stop_a_worker(stage, done, _):
            if (stage, done) == ("Counting", 2):
                hub.sync(hub.workers[0].close)

        with listening(stop_a_worker):
            shared = qbound.fit(qbound.read_log(tmp_path / "*.parquet"), gamma=0.9, executor=client)
        assert len(client.nthreads()) == 1
    assert shared.to_dict() == alone.to_dict()
    assert shared.table().equals(alone.table())


def visits(**roles):
    """Patients with three visits each, some of whose rewards went unrecorded."""
    rng, rows = np.random.default_rng(0), 600
    sick, action, died = rng.integers(2, size=(3, rows))
    reward = rng.exponential(1 + sick * action)
    episode, time = np.divmod(np.arange(rows), 3)
    columns = {"sick": sick, "action": action, "died": died > 0, "patient": episode, "visit": time}
    columns |= {"days": reward, "pay": np.where(rng.random(rows) < 0.1, -999, reward)}
    columns |= {"wait": rng.uniform(1, 2, rows), "stands for": 1 + episode % 3}
    return qbound.read_log(pl.DataFrame(columns), **roles)


RAW = {"features": ["sick"], "reward": "days"}
STEPS = {
    "state": "sick",
    "reward": "days",
    "episode": "patient",
    "time": "visit",
    "ends": "terminal",
}
QUESTIONS = {
    "effects, missing": lambda **on: qbound.effects(
        visits(**RAW | {"reward": "pay"}, missing=[-999]), by="sick", **on
    ),
    "event, weight, costs, baseline": lambda **on: qbound.fit(
        visits(**RAW, event="died", weight="stands for", costs={1: 0.1}),
        baseline=qbound.always(0),
        **on,
    ),
    "duration": lambda **on: qbound.fit(visits(**STEPS, duration="wait"), gamma=0.9, **on),
    "play": lambda **on: qbound.play(
        queue(), qbound.always("fast"), baseline=qbound.always("slow"), episodes=40, **on
    ),
    "fit on a simulator": lambda **on: qbound.fit(queue(), samples=5_000, **on),
}


@pytest.fixture(scope="module")
def client():
    with two_workers() as (_, client):
        yield client


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_workers_give_the_same_answer_to_every_kind_of_question(ask, client, monkeypatch):
    monkeypatch.setattr(read, "HELD_ROWS", -1)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 300)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 400)
    with distributed.get_task_stream(client) as tasks:
        shared = ask(executor=client)
    assert tasks.data
    assert shared.to_dict() == ask().to_dict()
