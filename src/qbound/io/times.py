"""Steps, dates and times of day as numbers that put rows in order.

A date such as 01/02/2024 has several readings. Each that fits the whole column is kept, and the
log is refused only if they put some rows in different orders.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache

import numpy as np
import polars as pl

from qbound.core.arrays import Floats
from qbound.io.cells import as_numbers, check_filled, numbers_in
from qbound.io.formats.table import Cells

READINGS = ("dmy", "mdy", "ymd")
ISO_REMEDY = "Write dates as 2024-01-31, with any time of day as 14:30:00, or number the steps."

_UNLIKE = "is '{}', which is not a step, or a real date or time written like the others"
_DAY = 86_400e6  # microseconds, which a float holds exactly for three centuries
_CLOCK = (
    r"(?i)^(?<date>.*?)(?:(?:^|[\sT,]+|\sat\s)(?<hour>\d{1,3}):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-6]\d(?:[.,]\d+)?))?\s*(?:(?<half>[ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?<sign>[-+])(?<zone>\d\d?):?(?<zone_minute>\d\d)?)?)?$"
)
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d|\d{4})\.?")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_SPELLINGS = (
    *("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%d%b%Y"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b"),
)


@dataclass(frozen=True)
class Clock:
    """How a log's times are read, the same in every batch."""

    readings: tuple[str, ...] = ()  # of dates written as text; none where times are numbers
    origin: int = 0  # taken from whole numbers too large for a float to tell apart
    compact: str | None = None  # "1d" or "1mo" where numbers may be dates: 20240131 or 202401

    def times(self, cells: Cells) -> list[Floats]:
        """The time of each row under each reading."""
        check_filled(cells, "time")
        if cells.values.dtype.is_temporal():
            if not self.readings:
                cells.refuse(cells.values.is_not_null(), _UNLIKE, ISO_REMEDY)
            return [_microseconds(cells.values)] * len(self.readings)
        if self.readings:
            return list(dated(cells, self.readings).values())
        if self.origin and not (whole := _whole_numbers(cells.values)).has_nulls():
            return [(whole - pl.Series([self.origin], dtype=pl.Int128)).cast(pl.Float64).to_numpy()]
        numbers = as_numbers(cells, "time") - self.origin
        return [numbers, _on_calendar(numbers, self.compact)] if self.compact else [numbers]


def first_clock(cells: Cells) -> Clock:
    """The clock that a log's first rows suggest, before dates have narrowed its readings."""
    if cells.values.dtype.is_temporal():
        return Clock(READINGS)
    if np.isnan(numbers_in(cells)).mean() > 0.5:
        return Clock(READINGS)
    first = _whole_numbers(cells.values)[0] or 0
    if abs(first) > 2**53:
        return Clock(origin=first)
    units = {"1d": range(19000101, 21000101), "1mo": range(190001, 210001)}
    return Clock(compact=next((unit for unit in units if first in units[unit]), None))


def dated(cells: Cells, readings: tuple[str, ...]) -> dict[str, Floats]:
    """The times under each of the readings that fits every cell."""
    text = cells.values.cast(pl.String)
    distinct = text.unique()
    which = text.cast(pl.Enum(distinct)).to_physical().to_numpy()
    parts = _clock_last(distinct).str.extract_groups(_CLOCK).struct.unnest()
    of_day = parts.select(_time_of_day()).to_series().to_numpy()
    times = {order: (_days(parts["date"], order) * _DAY + of_day)[which] for order in readings}
    fitting = {order: time for order, time in times.items() if not np.isnan(time).any()}
    if not fitting:
        faulty = min((np.isnan(time) for time in times.values()), key=np.count_nonzero)
        cells.refuse(pl.Series(faulty), _UNLIKE, ISO_REMEDY)
    return fitting


def readings_of(cells: Cells) -> dict[str, bool]:
    """The readings that fit every cell, and for each whether any date here needed one."""
    check_filled(cells, "time")
    if cells.values.dtype.is_temporal():
        return dict.fromkeys(READINGS, False)
    times = dated(cells, READINGS)
    same = all(np.array_equal(time, times.get(READINGS[0], ())) for time in times.values())
    return dict.fromkeys(times, not same or len(times) < len(READINGS))


def _on_calendar(numbers: Floats, unit: str) -> Floats:
    """The same order, with one step from 20240131 to 20240201, so that no gap is seen there."""
    dates = pl.date_range(date(1900, 1, 1), date(2100, 1, 1), unit, eager=True)
    spelled = dates.dt.to_string("%Y%m%d" if unit == "1d" else "%Y%m").cast(pl.Float64).to_numpy()
    skipped = spelled - np.arange(len(spelled))
    evened: Floats = numbers - np.interp(numbers, spelled, skipped)
    return evened


def _whole_numbers(values: pl.Series) -> pl.Series:
    return values.cast(pl.Int128, strict=False)


def _microseconds(values: pl.Series) -> Floats:
    if values.dtype == pl.Time:
        values = values.cast(pl.Duration("us"))
    whole = values.dt.total_microseconds() if values.dtype == pl.Duration else values.dt.epoch("us")
    return whole.cast(pl.Float64).to_numpy()


def _clock_last(text: pl.Series) -> pl.Series:
    """Respell 20240131T143000 and `Wed Jan 31 14:30:00 2024` as a date and then a time of day."""
    text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6")
    return text.str.replace(r" (\d\d:\d\d:\d\d) (\d{4})$", " $2 $1")


def _time_of_day() -> pl.Expr:
    """Microseconds from midnight, in UTC where the text has an offset."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.coalesce(number("hour") % 12 + 12 * (half == "p"), number("hour"))
    zone = (60 * number("zone") + number("zone_minute")) * (1 - 2 * pl.col("sign").eq_missing("-"))
    return (60e6 * (60 * hour + number("minute") - zone) + 1e6 * number("second")).round()


def _days(dates: pl.Series, reading: str) -> Floats:
    days = {text: _day(text.lower(), reading) for text in dates.drop_nulls().unique()}
    return dates.replace_strict(days, default=None, return_dtype=pl.Float64).to_numpy()


@lru_cache(maxsize=1 << 17)
def _day(text: str, reading: str) -> float | None:
    """Days from 1970; 0 for no date, beside a bare time of day; None for what is not a date."""
    if not text:
        return 0
    words, spellings = _words(_WEEKDAY.sub("", text), reading)
    for spelling in spellings:
        with suppress(ValueError):
            return float((datetime.strptime(words, spelling) - datetime(1970, 1, 1)).days)
    return None


def _words(text: str, reading: str) -> tuple[str, tuple[str, ...]]:
    """A date with single spaces between its parts, and the spellings that it may have."""
    if numbers := _THREE_NUMBERS.fullmatch(text):
        first, mark, second, third = numbers.groups()
        spelling = " ".join(f"%{part}" for part in reading)
        spelling = spelling.replace("y", "Y") if len(third) == 4 else spelling
        possible = reading != "ymd" or (mark == "-" and len(third) == 2)
        return f"{first} {second} {third}", (spelling,) if possible else ()
    if quarter := re.fullmatch(r"(\d{4})\W?q([1-4])|q([1-4])\W?(\d{4})", text):
        return f"{quarter[1] or quarter[4]} {3 * int(quarter[2] or quarter[3]) - 2}", ("%Y %m",)
    if week := re.fullmatch(r"(\d{4})\W?w(\d\d?)", text):
        return f"{week[1]} {week[2]} 1", ("%G %V %u",)
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text)
    return re.sub(r"\W+", " ", re.sub(r"([a-z]{3})[a-z]+", r"\1", text)).strip(), _SPELLINGS
