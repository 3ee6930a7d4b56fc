"""From Parquet files to a verdict, against a bare Polars read, sort and count."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import qbound
from benchmarks.timing import Comparison, compare

GAMMA = 0.9


def write_log(path: Path, states: int, rows: int, seed: int = 0) -> Path:
    """Episodes of 100 random actions among four, in a model where each pair has five outcomes."""
    mdp = qbound.problems.random_mdp(states, 4, successors=5, gamma=GAMMA)
    table = qbound.simulate(mdp, rows=rows, horizon=100, seed=seed).table()
    table.with_columns(pl.col("episode").cast(pl.Int64) + seed * rows).write_parquet(path)
    return path


def verdict(source: Path) -> str:
    """The whole job, with every default."""
    return qbound.fit(qbound.read_log(source), gamma=GAMMA).verdict


def bare_count(path: Path) -> pl.DataFrame:
    """The least that any tool must do: put the steps in order, and count the transitions."""
    rows = pl.read_parquet(path).sort("episode", "time")
    return rows.group_by("state", "action", "next_state").agg(pl.len(), pl.sum("reward"))


def comparisons() -> Iterator[Comparison]:
    """On all cores, with the file's rows in order and shuffled."""
    with TemporaryDirectory() as folder:
        path = write_log(Path(folder) / "log.parquet", 1_000, 10_000_000)
        for order in ("in order", "shuffled"):
            work = f"Parquet to a verdict, 10 million rows {order}, 1,000 × 4, all cores"
            yield compare(
                work, lambda: verdict(path), {"Polars": lambda: bare_count(path)}, turns=2
            )
            pl.read_parquet(path).sample(fraction=1, shuffle=True, seed=0).write_parquet(path)
