"""A fit with many states, against the first release, which had few of today's guards."""

import io
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import qbound
from benchmarks.logs import verdict, write_log
from benchmarks.processes import new_process
from benchmarks.timing import Comparison, compare

RELEASE = "2aded0e"


def source_of(commit: str, folder: Path) -> Path:
    """That commit's source, taken from the repository's history into a folder."""
    command, root = ["git", "archive", "--format=zip", commit, "src"], Path(__file__).parents[1]
    archive = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder / "src"


def imported_from() -> Path:
    """The folder that holds this process's qbound."""
    return Path(qbound.__file__).parents[1]


def comparisons() -> Iterator[Comparison]:
    """Each runs in a new process, whose compiling is neither timed nor shown."""
    with TemporaryDirectory() as name:
        try:
            source = source_of(RELEASE, folder := Path(name))
        except (OSError, subprocess.CalledProcessError):
            print(f"releases: skipped: git cannot give commit {RELEASE} here.", file=sys.stderr)
            return
        path = write_log(folder / "log.parquet", 10_000, 1_000_000)
        with new_process() as ours, new_process(source) as theirs:
            assert theirs.submit(imported_from).result() == source
            yield compare(
                "Parquet to a verdict, 1 million rows, 10,000 × 4, all cores",
                lambda: ours.submit(verdict, path).result(),
                {f"qbound at `{RELEASE}`": lambda: theirs.submit(verdict, path).result()},
                turns=3,
            )
