"""`python -m benchmarks.growth`: how the time and memory of a verdict grow with the log."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.logs import verdict, write_log
from benchmarks.timing import seconds

FILE_ROWS = 10_000_000
SIZES = [(1_000, 10_000_000), (1_000, 100_000_000), (10_000, 1_000_000), (100_000, 10_000_000)]


def measure(warm_up: Path, source: Path) -> tuple[float, float]:
    """Seconds with the kernels loaded, and the process's peak memory in GB. Linux only."""
    verdict(warm_up)
    took = seconds(lambda: verdict(source))
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return took, int(peak[1]) * 1024 / 1e9


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """So that no run inherits another's memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    """Print one Markdown row a size."""
    print("| States | Rows | Time | Peak memory |\n| --- | --- | --- | --- |")
    for states, rows in SIZES:
        with TemporaryDirectory() as name:
            folder = Path(name)
            for seed in range(-(-rows // FILE_ROWS)):
                write_log(folder / f"part{seed}.parquet", states, min(rows, FILE_ROWS), seed)
            warm_up = write_log(folder / "small.parquet", 10, 1_000)
            took, peak = in_new_process(measure, warm_up, folder / "part*.parquet")
        print(f"| {states:,} | {rows:,} | {took:.1f} s | {peak:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
