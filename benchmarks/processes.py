"""Work in a process of its own. This file must not import qbound, so that one can choose which."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def new_process(source: Path | None = None) -> ProcessPoolExecutor:
    """It inherits no memory. With a `source`, it imports qbound from that folder."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prefer, (source,))


def _prefer(source: Path | None) -> None:
    if source:
        sys.path.insert(0, str(source))
