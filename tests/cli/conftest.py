import json
import shlex
from dataclasses import dataclass

import pytest

import qbound
from qbound.cli.main import main


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(scope="session")
def plant():
    model = qbound.problems.machine_replacement(5)
    return qbound.simulate(model, rows=6_000, horizon=20).table()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, plant):
    """Runs a command line in an empty folder that has log.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    plant.write_csv("log.csv")

    def run_command(line):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(line))
        return Ran(ending.value.code, *capsys.readouterr())

    return run_command
