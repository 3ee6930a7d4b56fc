"""The columns that rows carry beside their labels: features, dates, propensities and outcomes.

One pass profiles each column, and settles from all its cells whether it holds numbers, dates or
categories. Each batch is then read as that.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from qbound.core.arrays import Floats
from qbound.core.errors import Caveat, InputError
from qbound.core.labels import in_reading_order
from qbound.core.log import DAY, Column, Role
from qbound.core.text import shorten
from qbound.io.cells import (
    EMPTY_MARKS,
    as_labels,
    as_numbers,
    check_filled,
    is_number,
    numbers_in,
)
from qbound.io.dates import ORDERS, moments_of
from qbound.io.formats.table import Cells
from qbound.io.times import FORMAT_REMEDY, HEAD_CELLS, DateScan, likely_readings

MAX_CATEGORIES = 50_000
HOUR = DAY // 24

_NO_LABELS = pl.Series(dtype=pl.String)
_ROUNDING = 1e-6  # a propensity may be above 1 by this much
_MOSTLY = 0.9  # a column of categories is doubted if this share of its cells are numbers or dates


@dataclass(frozen=True, eq=False)
class Profile:
    """What the filled cells of a column could be read as."""

    cells: int = 0
    numbers: int = 0  # the cells that are numbers
    whole: bool = True  # those are integers
    dates: DateScan | None = None  # None where they do not look like dates
    labels: pl.Series | None = field(default_factory=_NO_LABELS.clone)  # None past the limit
    odd: str | None = None  # the first cell that is no number

    @classmethod
    def of(cls, cells: Cells, role: Role, labelled: bool, time_format: str | None) -> "Profile":
        """The profile of one batch. A `labelled` column is known to hold categories."""
        labels = _distinct(cells)
        cells = _without_marks(cells).filled()
        values, origin = cells.values, cells.origin
        if labelled or not len(values) or values.name in origin.categorical:
            return cls(len(values), labels=labels)
        readings = likely_readings(cells, time_format, role)
        dates = _scanned(cells, readings, role == "date") if readings else None
        if values.dtype.is_numeric():
            numbers = values.cast(pl.Float64)
            return cls(len(values), len(values), _is_whole(numbers), dates, labels)
        if not (origin.untyped or role == "date") or values.dtype != pl.String:
            return cls(len(values), dates=dates, labels=labels)
        numeric = is_number(values)
        odd = None if numeric.all() else cells.named(~numeric)
        whole = _is_whole(values.cast(pl.Float64, strict=False))
        return cls(len(values), int(numeric.sum()), whole, dates, labels, odd)

    def merged(self, other: "Profile") -> "Profile":
        """The profile of both sets of cells."""
        labels = None
        if self.labels is not None and other.labels is not None:
            labels = _within_limit(pl.concat([self.labels, other.labels]).unique())
        scans = [each.dates for each in (self, other) if each.cells] or [None]
        first, last = scans[0], scans[-1]
        return Profile(
            self.cells + other.cells,
            self.numbers + other.numbers,
            self.whole and other.whole,
            first and last and (first if first is last else first.merged(last)),
            labels,
            self.odd or other.odd,
        )

    def check_limit(self, name: str) -> None:
        """Refuse a column that can only be categories, and has too many."""
        if self.labels is None and self.numbers < self.cells and not self._dated:
            cause = (self.dates and self.dates.fault) or (self.odd and f"{self.odd}: no number.")
            raise InputError(
                f"'{shorten(name)}' has more than {MAX_CATEGORIES:,} categories, which is the "
                f"limit. Leave an id out, or group its values. {cause or ''}".strip()
            )

    @property
    def _dated(self) -> bool:
        return bool(self.dates and self.dates.readings())


@dataclass(frozen=True, eq=False)
class ColumnReader:
    """How one column is read, the same in every batch."""

    column: Column
    reading: str | None = None  # of its dates, or of times of day that count as hours
    warnings: tuple[Caveat, ...] = ()

    @classmethod
    def of(cls, name: str, role: Role, profile: Profile, labelled: bool) -> "ColumnReader":
        """The reader of a column with this profile, or of one that is known to be `labelled`."""
        if profile.dates and (readings := profile.dates.readings()):
            _check_one_reading(name, readings)
            if profile.dates.bare:
                return cls(Column(name, role, "number"), readings[0])
            return cls(Column(name, role, "date", whole=profile.dates.midnights), readings[0])
        if profile.numbers == profile.cells and not labelled:
            return cls(Column(name, role, "number", whole=profile.whole))
        if role == "date":
            raise (profile.dates or DateScan()).refusal(name)
        profile.check_limit(name)
        assert profile.labels is not None
        categories = tuple(in_reading_order(profile.labels.to_frame()).to_series())
        return cls(Column(name, role, "category", categories), None, _doubts(name, profile))

    def floats(self, cells: Cells) -> Floats:
        """The column as the rows carry it."""
        role = self.column.role
        if self.column.kind == "category":
            codes = _labels(cells).cast(pl.Enum(self.column.categories)).to_physical()
            return codes.cast(pl.Float64).to_numpy()
        if role == "outcome":
            return as_numbers(cells, role)
        cells = _without_marks(cells)
        if role == "date":
            check_filled(cells, role)
        if self.reading:
            micro = moments_of(cells.values, [self.reading])[self.reading].micro
            return micro / (DAY if self.column.kind == "date" else HOUR)
        return _propensities(cells) if role == "propensity" else _finite_or_empty(cells)


def read_as(cells: Cells, column: Column, time_format: str | None = None) -> pl.Series:
    """A user's cells as `column.decoded` gives a log's, and null where they are empty.

    Numbers are floats, dates have a time of day, and an unknown category keeps its text.
    """
    cells = cells.tidy()
    if column.kind == "category":
        return _labels(cells).alias(column.name)
    cells = _without_marks(cells)
    filled, reading = cells.filled(), None
    if len(filled.values) and (column.kind == "date" or not is_number(filled.values.head(1))[0]):
        scan = DateScan.of(filled, likely_readings(filled, time_format, "date") or ORDERS)
        if column.kind == "date" and not scan.readings():
            raise scan.refusal(column.name)
        if scan.readings() and scan.bare == (column.kind == "number"):
            _check_one_reading(column.name, scan.readings())
            reading = scan.readings()[0]
        elif column.kind == "date":
            filled.refuse(filled.values.is_not_null(), "is '{}', which has no date", FORMAT_REMEDY)
    exact = replace(column, role="feature", whole=False)
    return exact.decoded(ColumnReader(exact, reading).floats(cells))


def column_like(cells: Cells, time_format: str | None = None) -> Column:
    """The column that these cells would be as a feature of a log."""
    profile = Profile.of(cells.tidy(), "feature", False, time_format)
    return ColumnReader.of(cells.values.name, "feature", profile, False).column


def _scanned(cells: Cells, readings: tuple[str, ...], needed: bool) -> DateScan | None:
    """Unless dates are `needed`, text is not scanned past a beginning that is mostly not dates."""
    head = moments_of(cells.values.head(HEAD_CELLS // 10), readings).values()
    likely = needed or any(np.isfinite(each.micro).mean() > 0.5 for each in head)
    return DateScan.of(cells, readings) if likely else None


def _check_one_reading(name: str, readings: tuple[str, ...]) -> None:
    if len(readings) > 1:
        raise InputError(
            f"The dates in '{shorten(name)}' could have the day or the month first, or the year. "
            f"{FORMAT_REMEDY} If they are not dates, name the column with --categories "
            "(categories= in Python)."
        )


def _doubts(name: str, profile: Profile) -> tuple[Caveat, ...]:
    if profile.dates:
        cause = str(profile.dates.refusal(name))
    elif profile.odd and profile.numbers >= _MOSTLY * profile.cells:
        cause = f"{profile.odd}, which is not a number. Correct such cells, or leave them empty."
    else:
        return ()
    message = f"'{shorten(name)}' is read as categories, though most of it looks otherwise. {cause}"
    return (Caveat("mixed-column", message),)


def _labels(cells: Cells) -> pl.Series:
    """The text of each category, with one spelling for 3 and 3.0, and for True and true."""
    text = as_labels(cells, "category", optional=True).cast(pl.String)
    distinct = text.drop_nulls().unique()
    plain = distinct.str.replace(r"^(-?\d+)\.0$", "$1").str.replace("^(True|TRUE)$", "true")
    plain = plain.str.replace("^(False|FALSE)$", "false")
    return text if plain.equals(distinct) else text.replace(distinct, plain)


def _distinct(cells: Cells) -> pl.Series | None:
    """The categories, if there are not too many. A long column is first judged by its beginning."""
    values = as_labels(cells, "category", optional=True)
    if values.head(MAX_CATEGORIES + HEAD_CELLS).drop_nulls().n_unique() > MAX_CATEGORIES:
        return None
    if (distinct := _within_limit(values.drop_nulls().unique())) is None:
        return None
    return _labels(replace(cells, values=distinct)).unique().alias("")


def _within_limit(labels: pl.Series) -> pl.Series | None:
    return labels if len(labels) <= MAX_CATEGORIES else None


def _without_marks(cells: Cells) -> Cells:
    """With null for NA and the other marks of an empty cell."""
    if cells.values.dtype != pl.String:
        return cells
    marked = cells.values.is_in([*EMPTY_MARKS, ".", "None", "NaT"]).fill_null(False)
    return replace(cells, values=cells.values.set(marked, None)) if marked.any() else cells


def _is_whole(numbers: pl.Series) -> bool:
    return (
        not numbers.has_nulls() and ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
    )


def _finite_or_empty(cells: Cells) -> Floats:
    numbers = numbers_in(cells) + 0.0  # -0.0 is 0.0
    if np.count_nonzero(np.isfinite(numbers)) < cells.values.count():
        cells.refuse(
            pl.Series(~np.isfinite(numbers)) & cells.values.is_not_null(),
            "is '{}', which is not a finite number",
            "Correct it, or leave the cell empty.",
        )
    return numbers


def _propensities(cells: Cells) -> Floats:
    chances = _finite_or_empty(cells)
    cells.check(
        pl.Series((chances <= 0) | (chances > 1 + _ROUNDING)),
        "is {}, which is outside (0, 1]",
        "A propensity is the chance of the action that was taken, so above 0 and at most 1. "
        "Correct it, or leave the cell empty to have it estimated.",
    )
    return np.minimum(chances, 1)
