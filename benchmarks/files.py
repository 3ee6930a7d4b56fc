"""Costs that must follow the job: many small files, and a first run that compiles."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import qbound
from benchmarks.timing import Comparison, compare

FILES, ROWS = 1_000, 100
BUS_ROWS = 15_568  # as many as Rust's records of Madison's buses


def write_files(folder: Path) -> None:
    """The same rows as `whole.csv`, and as one file an episode in `parts`."""
    mdp = qbound.problems.random_mdp(100, 4, successors=5, gamma=0.9)
    table = qbound.simulate(mdp, rows=FILES * ROWS, horizon=ROWS).table()
    table.write_csv(folder / "whole.csv")
    table.head(BUS_ROWS).write_csv(folder / "small.csv")
    (folder / "parts").mkdir()
    for number, part in enumerate(table.iter_slices(ROWS)):
        part.write_csv(folder / "parts" / f"{number}.csv")


def run_command(log: Path, cache: Path | None) -> None:
    """`qbound fit` in a new process, with kernels kept in `cache`, or with none kept."""
    with TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache or empty)}
        command = [sys.executable, "-c", "from qbound.cli.main import main; main()"]
        arguments = ["fit", str(log), "--gamma", "0.99"]
        subprocess.run([*command, *arguments], env=environment, capture_output=True, check=True)


def comparisons() -> Iterator[Comparison]:
    """Each against qbound itself on the easier form of the same work."""
    with TemporaryDirectory() as name:
        write_files(folder := Path(name))
        yield compare(
            f"Reading {FILES:,} CSV files of {ROWS} rows",
            lambda: qbound.read_log(folder / "parts" / "*.csv"),
            {"One file of them all": lambda: qbound.read_log(folder / "whole.csv")},
        )
        yield compare(
            f"CSV to a verdict with no compiled kernels, {BUS_ROWS:,} rows",
            lambda: run_command(folder / "small.csv", None),
            {"A later run": lambda: run_command(folder / "small.csv", folder / "cache")},
            turns=2,
        )
