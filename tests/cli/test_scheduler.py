"""`--scheduler`, against a cluster and a closed port that these tests set up on loopback."""

import socket
import sys

import pytest

from qbound.cli import scheduler

distributed = pytest.importorskip("distributed")

FIT = "fit log.csv --gamma 0.9 --json"


def test_workers_give_the_single_machines_result(run):
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, processes=False, **settings) as cluster:
        assert run(f"{FIT} --scheduler {cluster.scheduler_address}").json == run(FIT).json
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.parametrize("listens", [False, True])
def test_a_closed_or_silent_port_gets_a_clear_error(run, monkeypatch, listens):
    monkeypatch.setattr(scheduler, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        ran = run(f"{FIT} --scheduler tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert (ran.status, ran.out) == (2, "")
    assert "No Dask scheduler answers at 'tcp://127.0.0.1:" in ran.err


def test_without_dask_the_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[dask] extra" in run(f"{FIT} --scheduler unused").err
