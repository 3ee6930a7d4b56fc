"""`python -m benchmarks.growth [tabular|raw]`: how time and memory grow with the log."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import qbound
from benchmarks.logs import verdict, write_log
from benchmarks.processes import new_process
from benchmarks.timing import seconds
from studies.raw_problems import COLUMNS, confounded

RAW_COLUMNS, RAW_SIZES = 20, [1_000_000, 10_000_000]
FEATURES = [f"x{i}" for i in range(RAW_COLUMNS)]
FILE_ROWS = 10_000_000
SIZES = [(1_000, 10_000_000), (1_000, 100_000_000), (10_000, 1_000_000), (100_000, 10_000_000)]


def measure(verdict: Callable[[Path], str], warm_up: Path, source: Path) -> tuple[float, float]:
    """Seconds with the kernels loaded, and the process's peak memory in GB. Linux only."""
    verdict(warm_up)
    took = seconds(lambda: verdict(source))
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return took, int(peak[1]) * 1024 / 1e9


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """So that no run inherits another's memory."""
    with new_process() as pool:
        return pool.submit(work, *arguments).result()


def write_raw(path: Path, rows: int, seed: int = 0) -> Path:
    """One decision a row, with twenty columns of measurements."""
    frame = confounded(seed, effect=0.3, rows=rows).drop("chance")
    clutter = np.random.default_rng([seed, 1]).normal(size=(rows, RAW_COLUMNS - len(COLUMNS)))
    frame.hstack(pl.DataFrame(clutter, FEATURES[len(COLUMNS) :])).write_parquet(path)
    return path


def raw_verdict(source: Path) -> str:
    """From raw columns to rules and a verdict."""
    return qbound.fit(qbound.read_log(source, features=FEATURES), gamma=0).verdict


def raw() -> None:
    """Print one Markdown row a size."""
    print("| Rows of twenty columns | Time | Peak memory |\n| --- | --- | --- |")
    for rows in RAW_SIZES:
        with TemporaryDirectory() as name:
            folder = Path(name)
            for seed in range(rows // RAW_SIZES[0]):
                write_raw(folder / f"part{seed}.parquet", RAW_SIZES[0], seed)
            warm_up = write_raw(folder / "small.parquet", 1_000)
            took, peak = in_new_process(measure, raw_verdict, warm_up, folder / "part*.parquet")
        print(f"| {rows:,} | {took:.1f} s | {peak:.2f} GB |", flush=True)


def tabular() -> None:
    """Print one Markdown row a size."""
    print("| States | Rows | Time | Peak memory |\n| --- | --- | --- | --- |")
    for states, rows in SIZES:
        with TemporaryDirectory() as name:
            folder = Path(name)
            for seed in range(-(-rows // FILE_ROWS)):
                write_log(folder / f"part{seed}.parquet", states, min(rows, FILE_ROWS), seed)
            warm_up = write_log(folder / "small.parquet", 10, 1_000)
            took, peak = in_new_process(measure, verdict, warm_up, folder / "part*.parquet")
        print(f"| {states:,} | {rows:,} | {took:.1f} s | {peak:.2f} GB |", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["tabular", "raw"]:
        {"tabular": tabular, "raw": raw}[name]()
