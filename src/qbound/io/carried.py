"""The columns that rows carry beside their labels: features, dates, propensities and outcomes.

One pass profiles each column, and settles from all its cells whether it holds numbers, dates or
categories. Each batch is then read as that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from qbound.core.arrays import Floats
from qbound.core.column import DAY, Column, Role
from qbound.core.errors import Caveat, InputError
from qbound.core.labels import in_reading_order
from qbound.core.text import shorten
from qbound.io.cells import (
    EMPTY_MARKS,
    MAX_LABEL_LENGTH,
    MISSING_REMEDY,
    as_flags,
    as_labels,
    as_numbers,
    check_filled,
    is_number,
    numbers_in,
)
from qbound.io.dates import ORDERS, moments_of
from qbound.io.formats.table import Cells
from qbound.io.guards import Refusal
from qbound.io.guards.labels import MANY_AMOUNTS
from qbound.io.times import FORMAT_REMEDY, HEAD_CELLS, DateScan, is_count, likely_readings

MAX_CATEGORIES = 50_000
HOUR = DAY // 24
NUMBER_ROLES = ("propensity", "outcome", "weight", "event", "duration")  # need no profile

_NO_LABELS = pl.Series(dtype=pl.String)
_ROUNDING = 1e-6  # a propensity may be above 1 by this much
_MOSTLY = 0.8  # a column of categories looks like numbers if this share of cells or labels are
_WITH_UNIT = r"^-?\d+[.,]\d+ ?\p{L}[\p{L}/]{0,7}$"
_ROWS_A_LEVEL = 10  # with fewer, adjusting for categories does little


@dataclass(frozen=True, eq=False)
class Profile:
    """What the filled cells of a column could be read as."""

    cells: int = 0
    numbers: int = 0  # the cells that are numbers
    whole: bool = True  # those are integers
    dates: DateScan | None = None  # None where they do not look like dates
    labels: pl.Series | None = field(default_factory=_NO_LABELS.clone)  # None past the limit
    odd: str | None = None  # the first cell that is no number
    listed: bool = True  # false where `labels` lacks those of batches of numbers or dates
    as_text: bool = False  # some of its numbers have the type of text, where there are types
    padded: int = 0  # the width of the widest whole number that begins with a zero, such as 007
    narrowest: int = MAX_LABEL_LENGTH  # and that of the narrowest whole number
    binary: bool = True  # its numbers are all 0 or 1

    @classmethod
    def of(cls, cells: Cells, role: Role, labelled: bool, time_format: str | None) -> "Profile":
        """The profile of one batch. A `labelled` column is known to hold categories."""
        filled = without_marks(cells).filled()
        values, count = filled.values, len(filled.values)
        if labelled or not count or values.name in cells.origin.categorical:
            return cls(count, labels=_distinct(cells))
        readings = likely_readings(filled, time_format, role)
        dates = _scanned(filled, readings, role == "date") if readings else None
        if dates and dates.readings() and not values.dtype.is_numeric() and not is_count(filled):
            return cls(count, dates=dates, listed=False)
        if not (values.dtype == pl.String or values.dtype.is_numeric()):
            return cls(count, dates=dates, labels=_distinct(cells))
        if (numeric := is_number(values)).all():
            amounts = values.cast(pl.Float64, strict=False).to_numpy()
            whole = _is_whole(amounts)
            binary = bool(whole and amounts.min() >= 0 and amounts.max() <= 1)
            numbers = cls(count, count, whole, dates, listed=False, binary=binary)
            if values.dtype != pl.String or role == "date":
                return numbers
            if numbers.whole:
                widths = values.str.len_bytes().to_numpy()
                padded = widths[values.str.contains(r"^0\d").to_numpy()].max(initial=0)
                numbers = replace(numbers, padded=int(padded), narrowest=int(widths.min()))
            if cells.origin.untyped:
                return numbers
            return replace(numbers, labels=_distinct(cells), listed=True, as_text=True)
        return cls(
            count, int(numeric.sum()), False, dates, _distinct(cells), filled.named(~numeric)
        )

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
            self.listed and other.listed,
            self.as_text or other.as_text,
            max(self.padded, other.padded),
            min(self.narrowest, other.narrowest),
            self.binary and other.binary,
        )

    def check_limit(self, name: str) -> None:
        """Refuse a column that can only be categories, and has too many."""
        if self.labels is None and self.is_categories:
            remedy = f" {MISSING_REMEDY}" * (2 * self.numbers > self.cells)
            cause = (self.dates and self.dates.fault) or (
                self.odd and f"{self.odd}: no number.{remedy}"
            )
            raise InputError(
                f"'{shorten(name)}' has more than {MAX_CATEGORIES:,} categories, which is the "
                f"limit. Leave an id out, or group its values. {cause or ''}".strip()
            )

    @property
    def is_categories(self) -> bool:
        """Whether the cells are neither all amounts nor all dates."""
        if self.dates and self.dates.readings():
            return False
        if self.numbers < self.cells or self.padded > self.narrowest:  # 007 is not 7
            return True
        few = self.labels is not None and (self.whole or len(self.labels) <= MANY_AMOUNTS)
        return self.as_text and self.listed and few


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
                return cls(Column(name, role, "number", reading=readings[0]), readings[0])
            needed = readings[0] if len(profile.dates.spans) < len(ORDERS) else None
            column = Column(name, role, "date", whole=profile.dates.midnights, reading=needed)
            return cls(column, readings[0])
        if not (profile.is_categories or labelled):
            return cls(Column(name, role, "number", whole=profile.whole, binary=profile.binary))
        if role == "date":
            raise (profile.dates or DateScan()).refusal(name)
        profile.check_limit(name)
        assert profile.labels is not None
        categories = tuple(in_reading_order(profile.labels.to_frame()).to_series())
        findings = () if labelled else tuple(_misread(name, role, profile, profile.labels))
        return cls(Column(name, role, "category", categories), None, findings)

    def in_order(self, levels: Sequence[str]) -> "ColumnReader":
        """For categories that all are among some declared levels: with those, in their order."""
        spelled = tuple(_one_spelling(pl.Series(levels, dtype=pl.String).str.strip_chars()))
        if self.column.kind != "category" or not set(self.column.categories) <= set(spelled):
            return self
        scale = tuple(level for level in dict.fromkeys(spelled) if level)
        return replace(
            self, column=replace(self.column, categories=scale, ordered=True), warnings=()
        )

    def floats(self, cells: Cells) -> Floats:
        """The column as the rows carry it."""
        role = self.column.role
        if self.column.kind == "category":
            codes = category_labels(cells).cast(pl.Enum(self.column.categories)).to_physical()
            return codes.cast(pl.Float64).to_numpy()
        if role in NUMBER_ROLES and role != "propensity":
            return _amounts(cells, role)
        cells = without_marks(cells)
        if role == "date":
            check_filled(cells, role)
        if self.reading:
            micro = moments_of(cells.values, [self.reading])[self.reading].micro
            return micro / (DAY if self.column.kind == "date" else HOUR)
        return _propensities(cells) if role == "propensity" else _finite_or_empty(cells)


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


def _misread(name: str, role: Role, profile: Profile, labels: pl.Series) -> Iterator[Caveat]:
    """Categories that look like amounts or dates. A few of those serve well enough as labels."""
    numbers = labels.filter(is_number(labels))
    codes = numbers.str.contains(r"^0\d").any()
    mostly = 1 / 2 if 2 * len(labels) > profile.cells else _MOSTLY  # such labels would be useless
    remedy = "If they are labels, name the column with --categories (categories= in Python)."
    if profile.dates:
        cause, many = str(profile.dates.refusal(name)), len(labels) > MANY_AMOUNTS
    elif len(measured := labels.filter(labels.str.contains(_WITH_UNIT))) > MANY_AMOUNTS and (
        len(measured) > len(labels) / 2
    ):
        cause, many = (
            f"Its cells, such as '{shorten(measured.sort()[0])}', have a unit. Take it off.",
            True,
        )
    elif codes or max(len(numbers) / max(len(labels), 1), profile.numbers / profile.cells) < mostly:
        return
    elif profile.odd:
        cause = f"{profile.odd}, which is not a number. Correct such cells. {MISSING_REMEDY}"
        many = len(numbers) > MANY_AMOUNTS
    else:
        cause = f"Its cells, such as '{shorten(numbers.sort()[0])}', are text. Make them numbers."
        one_width = numbers.str.len_bytes().n_unique() == 1 and profile.narrowest > 4  # postcodes
        levels = role == "adjust" and profile.cells >= _ROWS_A_LEVEL * len(labels)
        declared = not profile.numbers and labels.str.contains(r"^\d+$").all()  # as categories
        if not (many := len(numbers) > MANY_AMOUNTS and not (one_width or levels or declared)):
            return
    message = f"'{shorten(name)}' can only be read as categories, though it looks otherwise."
    yield (Refusal if many else Caveat)("mixed-column", f"{message} {cause} {remedy}")


def category_labels(cells: Cells) -> pl.Series:
    """The text of each category, with one spelling for 3 and 3.0, and for True and true."""
    return _one_spelling(as_labels(cells, "category", optional=True).cast(pl.String))


def _one_spelling(text: pl.Series) -> pl.Series:
    distinct = text.drop_nulls().unique()
    plain = distinct.str.replace(r"^(-?\d+)\.0+$", "$1").str.replace("^(True|TRUE)$", "true")
    plain = plain.str.replace("^(False|FALSE)$", "false")
    return text if plain.equals(distinct) else text.replace(distinct, plain)


def _distinct(cells: Cells) -> pl.Series | None:
    """The categories, if there are not too many. A long column is first judged by its beginning."""
    values = as_labels(cells, "category", optional=True)
    if values.head(MAX_CATEGORIES + HEAD_CELLS).drop_nulls().n_unique() > MAX_CATEGORIES:
        return None
    if (distinct := _within_limit(values.drop_nulls().unique())) is None:
        return None
    return category_labels(replace(cells, values=distinct)).unique().alias("")


def _within_limit(labels: pl.Series) -> pl.Series | None:
    return labels if len(labels) <= MAX_CATEGORIES else None


def without_marks(cells: Cells) -> Cells:
    """With null for NA and the other marks of an empty cell."""
    if cells.values.dtype != pl.String:
        return cells
    marked = cells.values.is_in([*EMPTY_MARKS, ".", "None", "NaT"]).fill_null(False)
    return replace(cells, values=cells.values.set(marked, None)) if marked.any() else cells


def _is_whole(numbers: Floats) -> bool:
    return bool((numbers == np.rint(numbers)).all() and np.abs(numbers).max() < 2**53)


def _finite_or_empty(cells: Cells) -> Floats:
    numbers = numbers_in(cells) + 0.0  # -0.0 is 0.0
    if np.count_nonzero(np.isfinite(numbers)) < cells.values.count():
        cells.refuse(
            pl.Series(~np.isfinite(numbers)) & cells.values.is_not_null(),
            "is '{}', which is not a finite number",
            "Correct it, or leave the cell empty.",
        )
    return numbers


def _amounts(cells: Cells, role: Role) -> Floats:
    """An outcome, a weight, an event or a duration, none of which may be empty."""
    check_filled(cells, role)
    if role == "event":
        return as_flags(cells).astype(np.float64)
    if role == "duration" and isinstance(cells.values.dtype, pl.Duration):
        amounts: Floats = cells.values.dt.total_microseconds().to_numpy() / DAY
    elif role == "duration" and cells.values.dtype.is_temporal():
        cells.refuse(
            cells.values.is_not_null(),
            "is '{}', which is no length of time",
            "For the gap to the next row, name that column as both time and duration.",
        )
    else:
        amounts = as_numbers(cells, role)
    if role == "weight":
        remedy = "A weight must be above 0: correct it, or remove the row."
        cells.check(pl.Series(amounts <= 0), "is {}, which is not positive", remedy)
    if role == "duration":
        remedy = "A duration is how long the step lasted, so at least 0. Correct it."
        cells.check(pl.Series(amounts < 0), "is {}, which is negative", remedy)
    return amounts


def _propensities(cells: Cells) -> Floats:
    chances = _finite_or_empty(cells)
    cells.check(
        pl.Series((chances <= 0) | (chances > 1 + _ROUNDING)),
        "is {}, which is outside (0, 1]",
        "A propensity is the chance of the action that was taken, so above 0 and at most 1. "
        "Correct it, or leave the cell empty to have it estimated.",
    )
    return np.minimum(chances, 1)
