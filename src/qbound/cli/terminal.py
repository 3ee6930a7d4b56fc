"""What a command prints: results on standard output, and all else on standard error."""

import json
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from qbound.cli.flags import Output
from qbound.core.progress import listening
from qbound.core.text import printable

QUIET_SECONDS = 60.0  # before and between lines of progress in a log file


def note(text: str) -> None:
    """Print a remark on standard error, with any escape code spelled out."""
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def without_python(message: str) -> str:
    """A message less its asides for Python, as in "--episode (episode= in Python)"."""
    return re.sub(r" \(\w+=[^()]* in (?:Python|read_log)\)", "", message)


@contextmanager
def terminable() -> Iterator[None]:
    """Have SIGTERM unwind the program as Ctrl-C does, so that it leaves no temporary files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def working(output: Output | None = None, sheet: str | None = None) -> Iterator[None]:
    """Long work: refuse a bad --out first, show progress, and keep standard output clear.

    `sheet` names the CSV file that will be saved, where that is not a policy's.
    """
    if output and output.out:
        from qbound.results.folder import POLICY, check_folder

        check_folder(output.out.expanduser(), sheet or POLICY)
    with redirect_stdout(sys.stderr), _bar() if sys.stderr.isatty() else _lines():
        yield


def present(result: Any, output: Output, frame: Callable[[str], str] = str, **more: Any) -> None:
    """Print a result, and then save it, so that a save that fails still leaves the figures.

    `frame` adds to the summary, and `more` to the JSON.
    """
    from qbound.report.summary.notes import heading

    warnings = [replace(w, message=without_python(w.message)) for w in result.warnings]
    if output.json:
        print(json.dumps(result.to_dict() | more, allow_nan=False), flush=True)
    else:
        print(frame(str(replace(result, warnings=tuple(warnings)))), flush=True)
    if output.json or not (sys.stdout.isatty() and sys.stderr.isatty()):  # or they show twice
        for warning in warnings:
            note(f"{heading(warning)}: {warning.message}")
    if output.out:
        result.save(output.out)
        note(f"\nSaved. The report is {output.out / 'report.html'}")


def note_edits(*policies: str | None) -> None:
    """Say where a result's folder was given as a policy although its policy.csv has been edited."""
    from qbound.results.folder import POLICY, is_unedited

    for file in (Path(policy).expanduser() / POLICY for policy in policies if policy):
        if file.is_file() and not is_unedited(file):
            note(f"{file} has been edited. Its edits count only if you name the file itself.")


@contextmanager
def _bar() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    stage_name = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), stage_name, BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Working", total=None)

        def show(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total + 1e-9)

        with listening(show):
            yield


@contextmanager
def _lines() -> Iterator[None]:
    last = time.monotonic()

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last
        if 0 < done < total and time.monotonic() - last >= QUIET_SECONDS:
            last = time.monotonic()
            note(f"{stage}: {done:,} of {total:,}")

    with listening(show):
        yield
