"""The groups into which one of a log's columns parts its cases."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints
from qbound.core.cases import Part
from qbound.core.errors import InputError
from qbound.core.labels import Labels, places_in
from qbound.core.log import CaseLog
from qbound.core.parallel import run_each
from qbound.core.text import shorten
from qbound.states.bins import bin_of, quantile_edges, range_labels

EMPTY = "(empty)"  # the group of the cases that have no value
MOST_LABELS = 60
FEW_VALUES = 8  # a number with no more is taken as a label
QUARTERS = 4
FIGURES = 6  # fractions are counted to this many figures
MOST_VALUES = 1 << 16  # of a number; beyond that, neighbours are counted as one


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group for each label or each range, and a last one for the empty cells. It is picklable."""

    name: str
    labels: Sequence[str]
    edges: tuple[float, ...] | None = None

    @classmethod
    def of(cls, log: CaseLog, name: str, executor: Executor | None) -> "Grouping":
        """A state's own bins, the quarters of a number or a date, or else the labels."""
        if name in log.edges:
            return cls(name, [*range_labels(log.edges[name]), EMPTY], log.edges[name])
        counted = run_each(partial(_counted, log, name), log.parts, None if log.held else executor)
        values, rows = reduce(_added, counted).drop_nulls()
        declared = next((each.categories for each in log.columns if each.name == name), ())
        if not declared and _is_measured(values) and len(values) > FEW_VALUES:
            edges = quantile_edges(_numbers(values), QUARTERS, rows.to_numpy())
            return cls(name, [*_ranges(edges, values.dtype), EMPTY], edges)
        if len(values) > MOST_LABELS:
            raise InputError(
                f"by names '{shorten(name)}', which has {len(values):,} labels; the most is "
                f"{MOST_LABELS}. Join them into fewer groups in a column of their own."
            )
        labels = Labels.of(values.to_frame())[0].text
        return cls(name, [*(declared or labels), EMPTY])

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, values: pl.Series) -> Ints:
        """The group of each of the column's values."""
        if self.edges is None:
            known = pl.Series(self.labels[:-1], dtype=pl.String)
            codes = places_in(_rounded(values).cast(pl.String), known)
        else:
            codes = bin_of(_numbers(values), self.edges)
        return np.where(values.is_null().to_numpy(), len(self) - 1, codes)


def _counted(log: CaseLog, name: str, part: Part) -> pl.DataFrame:
    values = _rounded(log.frame(part(), names=[name]).to_series())
    return _thinned(values.alias("value").value_counts().cast({"count": pl.Float64}))


def _added(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    return _thinned(pl.concat([first, second]).group_by("value").sum())


def _thinned(counted: pl.DataFrame) -> pl.DataFrame:
    """Too many numbers become the first of each of equal shares of the rows."""
    if counted.height <= MOST_VALUES or not counted["value"].dtype.is_numeric():
        return counted
    value, rows = pl.col("value"), pl.col("count")
    share = (rows.cum_sum() * (MOST_VALUES // 2) // rows.sum()).alias("share")
    shares = counted.drop_nulls().sort(value).group_by(share)
    return shares.agg(value.first(), rows.sum()).drop("share")


def _rounded(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Datetime:
        return values.dt.date()
    return values.round_sig_figs(FIGURES) if values.dtype.is_float() else values


def _is_measured(values: pl.Series) -> bool:
    """A state's labels are text as they come from a file, even where they all spell numbers."""
    return values.dtype == pl.Date or bool(
        values.cast(pl.Float64, strict=False).is_finite().all(ignore_nulls=False)
    )


def _numbers(values: pl.Series) -> Floats:
    """A date is its days since 1970."""
    days = values.cast(pl.Date).to_physical() if values.dtype.is_temporal() else values
    return days.cast(pl.Float64).to_numpy()


def _ranges(edges: Sequence[float], dtype: pl.DataType) -> list[str]:
    if dtype != pl.Date or not edges:
        return range_labels(edges)
    days = np.ceil(edges).astype("datetime64[D]")
    return [f"< {days[0]}", *(f"{a} to < {b}" for a, b in pairwise(days)), f">= {days[-1]}"]
