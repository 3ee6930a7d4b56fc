"""`executor=` a Dask client, on a cluster that this test starts on loopback."""

import pytest

import qbound
from qbound.core.progress import listening
from qbound.io import read
from qbound.io.sort import chunks, segments

distributed = pytest.importorskip("distributed")


def test_two_workers_give_the_same_result_when_one_is_stopped_midway(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "HELD_ROWS", 0)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 100)
    monkeypatch.setattr(segments, "SEGMENT_ROWS", 2_000)
    rows = qbound.simulate(qbound.problems.inventory(5), rows=12_000, horizon=20).table()
    for part, piece in enumerate(rows.sample(fraction=1, shuffle=True, seed=0).iter_slices(3_000)):
        piece.write_parquet(tmp_path / f"part{part}.parquet")
    alone = qbound.fit(qbound.read_log(tmp_path / "*.parquet"), gamma=0.9)

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=False, **local
        ) as hub,
        distributed.Client(hub, set_as_default=False) as client,
    ):

        def stop_a_worker(stage, done, _):
            if (stage, done) == ("Counting", 2):
                hub.sync(hub.workers[0].close)

        with listening(stop_a_worker):
            shared = qbound.fit(qbound.read_log(tmp_path / "*.parquet"), gamma=0.9, executor=client)
        assert len(client.nthreads()) == 1
    assert shared.to_dict() == alone.to_dict()
    assert shared.table().equals(alone.table())
