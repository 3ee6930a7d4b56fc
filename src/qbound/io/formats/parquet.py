"""Parquet files, which can be read from any row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.io.formats import table
from qbound.io.formats.table import Batch, Origin, Table


def open_parquet(path: Path, name: str) -> Table:
    """The whole file."""
    origin = Origin(name, from_zero=True)
    with _scanning(path, origin) as scan:
        names, height = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    return ParquetTable(path, origin, names, 0, height)


@dataclass(frozen=True)
class ParquetTable:
    """`height` rows of a file, from row `first`."""

    path: Path
    origin: Origin
    names: Sequence[str]
    first: int
    height: int
    in_memory = False

    def split(self) -> Sequence["ParquetTable"]:
        return self._pieces(table.BATCH_ROWS)

    def _pieces(self, rows: int) -> list["ParquetTable"]:
        stop = self.first + self.height
        return [
            replace(self, first=first, height=min(rows, stop - first))
            for first in range(self.first, stop, rows)
        ]

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        for piece in self._pieces(table.rows_within(table.BATCH_ROWS, len(positions))):
            with _scanning(self.path, self.origin) as scan:
                frame = scan.select(pl.nth(positions)).slice(piece.first, piece.height).collect()
            rows = np.arange(piece.first, piece.first + frame.height)
            yield Batch(self.origin, rows, dict(zip(positions, frame.get_columns(), strict=True)))


@contextmanager
def _scanning(path: Path, origin: Origin) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{origin} cannot be read as Parquet ({reason}). Export it again."
        ) from error
