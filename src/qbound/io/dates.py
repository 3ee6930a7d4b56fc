"""Dates and times of day as spreadsheets and statistics packages spell them.

A date such as 01/02/03 has several readings, each an order of day, month and year. A reading may
also be a strftime format, under which dates that need no order are read as well.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.column import DAY
from qbound.core.errors import InputError
from qbound.core.text import shorten

SLASHED_YEAR_FIRST = "y/m/d"  # as "ymd", but also with slashes or points, which is far rarer
ORDERS = ("dmy", "mdy", "ymd", SLASHED_YEAR_FIRST)
AS_NUMBER = "number"  # the reading under which digits are no date at all

_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
_ZONES |= {"eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11, "edt": -4, "est": -5}
_ZONES |= {"cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_CLOCK = (
    r"^(?<date>.*?)(?:(?:^|[\st,]+|\sat\s)(?<hour>[0-9]{1,3}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9]|60)(?:[.,](?<fraction>[0-9]+))?)?\s*(?:(?<half>[ap])\.?m\.?)?"
    rf"\s*(?<zone>{'|'.join(_ZONES)})?"
    r"\s*(?:(?<sign>[-+])(?<hours>[01]?[0-9]):?(?<minutes>[0-5][0-9])?)?)?$"
)
# The spelling that Polars reads by itself.
_ISO = r"^[12]\d{3}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?$"
_RESPELLINGS = {  # as a date and then a time of day
    r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)": "$1-$2-$3 $4:$5:$6",
    r" (\d\d:\d\d:\d\d(?: [a-z]{3,4})?) (\d{4})$": " $2 $1",  # Wed Jan 31 14:30:00 2024
    r"^(\d\d[a-z]{3}\d\d(?:\d\d)?):": "$1 ",  # SAS's 31JAN2024:14:30:00
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": "$1",  # a week, as pandas writes it
    r"(^|\s)(\d\d?) ?([ap]m)$": "$1$2:00 $3",
}
_MONTH = re.compile(
    r"(?<![a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)
_WEEKDAY = re.compile(r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?[.,\s]+")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d|\d{4})\.?")
_MONTH_AND_YEAR = re.compile(r"([a-z]{3})(?:[-/]| ?['’])?(\d\d)")
_SPELLINGS = (
    *("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%d%b%Y", "%d%b%y"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b%Y", "%Ym%m", "%Y m%m"),
)
_DEFAULTS = {  # Polars wants each of these: its value where a format has no field that gives it
    "%Y": ("1972", "YyGgFDcxs"),
    "%m": ("01", "mbBhjUVWFDcxs"),
    "%d": ("01", "dejUVWFDcxs"),
    "%H": ("00", "HIklRTXrcs"),
    "%M": ("00", "MRTXrcs"),
}
_WIDTHS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2, "%H": 2, "%M": 2, "%S": 2}


@dataclass(frozen=True, eq=False)
class Moments:
    """Some dates under one reading, in UTC where they have a zone."""

    micro: Floats  # whole microseconds from 1970; NaN for what is not a date
    nano: Ints  # and the nanoseconds past that
    bare: Mask  # a time of day or a duration, with no date

    def take(self, rows: Ints) -> "Moments":
        """Some of them."""
        return Moments(self.micro[rows], self.nano[rows], self.bare[rows])

    def filled_from(self, other: "Moments") -> "Moments":
        """With the other's wherever this has no date."""
        gap = np.isnan(self.micro)
        return Moments(
            np.where(gap, other.micro, self.micro),
            np.where(gap, other.nano, self.nano),
            np.where(gap, other.bare, self.bare),
        )


def moments_of(values: pl.Series, readings: Sequence[str]) -> dict[str, Moments]:
    """The values under each reading. Each distinct text is parsed once."""
    if values.dtype.is_temporal():
        return dict.fromkeys(readings, _typed(values))
    text = values.cast(pl.String).fill_null("")
    if values.dtype.is_float():
        text = text.str.strip_suffix(".0")
    if set(readings) <= set(ORDERS) and all(t.str.contains(_ISO).all() for t in (text[:9], text)):
        spaced = text.str.replace("T", " ", literal=True)
        parsed = spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        return dict.fromkeys(readings, _typed(parsed))
    distinct = text.unique()
    which = text.cast(pl.Enum(distinct)).to_physical().to_numpy()
    clocks = _clocks(distinct)
    return {reading: _read(distinct, clocks, reading).take(which) for reading in readings}


def is_zoned(values: pl.Series) -> bool | None:
    """True for times in a zone other than UTC, and False for text that gives times with no zone.

    A typed time without one may have come from any zone, by way of UTC.
    """
    if isinstance(kind := values.dtype, pl.Datetime) and kind.time_zone:
        return (values.dt.to_string("%z") != "+0000").any() or None
    if kind != pl.String or not values.str.contains(":", literal=True).any():
        return None
    offsets = _clocks(values.drop_nulls())["offset"].drop_nulls()
    return ((offsets != 0).any() or None) if len(offsets) else False


def by_format(text: pl.Series, time_format: str) -> Moments:
    """The texts that fit a strftime format. Digits get back the zeros that a number loses."""
    fields = re.findall("%[-_.:]?.|.", time_format)
    if all(field in _WIDTHS for field in fields):
        width = sum(_WIDTHS[field] for field in fields)
        text = text.str.zfill(width).zip_with(text.str.len_bytes() == width - 1, text)
    elif time_format == "%m.%Y":
        text = text.str.replace(r"^(\d+\.\d{3})$", "${1}0")
    given = {field[-1] for field in fields if field[0] == "%"}
    missing = [field for field, (_, givers) in _DEFAULTS.items() if given.isdisjoint(givers)]
    missing += ["%u"] * (not given.isdisjoint("UVW") and given.isdisjoint("aAuw"))
    bare = {"%Y", "%m", "%d"} <= set(missing)
    padded = text + "".join(" " + _DEFAULTS.get(field, ("1",))[0] for field in missing)
    spelled = " ".join([time_format.replace(".%f", "%.f"), *missing])
    try:
        parsed = padded.str.to_datetime(spelled, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"time_format is '{shorten(time_format)}', which does not describe a date or time. "
            "Give a strftime format, such as '%d/%m/%Y %H:%M'.",
            "time_format",
        ) from error
    micro = _typed(parsed.set((parsed.dt.year() < 1000).fill_null(False), None)).micro
    nano = text.str.extract(r"\.\d{6}(\d{1,3})") if "f" in given else text.clear(len(text))
    if "Z" in given:  # Polars passes over a zone's name
        names = text.str.to_lowercase().str.extract(rf"(?:^|[\s\d])({'|'.join(_ZONES)})(?:\s|$)")
        hours = names.replace_strict(_ZONES, default=None, return_dtype=pl.Float64).to_numpy()
        micro = micro - (0 if "z" in given else 3600e6 * hours)
    return Moments(micro % DAY if bare else micro, _nanoseconds(nano), np.full(len(text), bare))


def _typed(values: pl.Series) -> Moments:
    kind = values.dtype
    whole, nano = values.to_physical().cast(pl.Int64), np.zeros(len(values), np.int64)
    unit = "ns" if kind == pl.Time else getattr(kind, "time_unit", "day")
    if unit == "ns":
        whole, nano = whole // 1000, (whole % 1000).fill_null(0).to_numpy()
    micro = whole.cast(pl.Float64).to_numpy() * {"day": DAY, "ms": 1000}.get(unit, 1)
    return Moments(micro, nano, np.full(len(values), kind in (pl.Time, pl.Duration)))


def _clocks(text: pl.Series) -> pl.DataFrame:
    """The `date` of each text, its time of day as `micro` and `nano`, and its zone's `offset`."""
    lower = text.str.to_lowercase()
    for pattern, respelled in _RESPELLINGS.items():
        lower = lower.str.replace(pattern, respelled)
    parts = lower.str.extract_groups(_CLOCK).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half, fraction = pl.col("half"), pl.col("fraction").str.pad_end(9, "0")
    hour = pl.coalesce(number("hour") % 12 + 12 * (half == "p"), number("hour"))
    last_hour = pl.when(half.is_not_null()).then(12).when(pl.col("date") != "").then(24)
    zone = 60 * pl.col("zone").replace_strict(_ZONES, default=0, return_dtype=pl.Float64)
    zone += (60 * number("hours") + number("minutes")) * (1 - 2 * pl.col("sign").eq_missing("-"))
    micro = 60e6 * (60 * hour + number("minute") - zone) + 1e6 * number("second")
    micro += fraction.str.slice(0, 6).cast(pl.Float64).fill_null(0)
    sound = (number("hour") <= last_hour.otherwise(999)) & (pl.lit(lower) != "")
    named = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
    return parts.select(
        "date",
        micro=pl.when(sound).then(micro),
        nano=fraction.str.slice(6, 3),
        offset=pl.when(named).then(60e6 * zone),
    )


def _nanoseconds(digits: pl.Series) -> Ints:
    return digits.str.pad_end(3, "0").cast(pl.Int64).fill_null(0).to_numpy()


def _read(text: pl.Series, clocks: pl.DataFrame, reading: str) -> Moments:
    if reading == AS_NUMBER:
        numbers = text.cast(pl.Float64, strict=False).to_numpy()
        return Moments(numbers, np.zeros(len(text), np.int64), np.zeros(len(text), np.bool_))
    dates, order = clocks["date"], reading if reading in ORDERS else None
    days = {date: _day(date, order) for date in dates.drop_nulls().unique()}
    day = dates.replace_strict(days, default=None, return_dtype=pl.Float64)
    bare = dates.str.contains(r"^$|days?$").fill_null(False).to_numpy()
    common = Moments((day * DAY + clocks["micro"]).to_numpy(), _nanoseconds(clocks["nano"]), bare)
    return common if order else by_format(text, reading).filled_from(common)


@lru_cache(maxsize=1 << 17)
def _day(text: str, order: str | None) -> float | None:
    """Days from 1970, or those of a duration; 0 for no date; None for what is not a date."""
    if duration := re.fullmatch(r"(?:([0-9]+) days?)?", text):
        return float(duration[1] or 0)
    text = _MONTH.sub(lambda month: month[0][:3], _WEEKDAY.sub("", text))
    words, spellings = _words(text, order) if text[:1].isalnum() else ("", ())
    for spelling in spellings if words.isascii() else ():
        with suppress(ValueError):
            return float((datetime.strptime(words, spelling) - datetime(1970, 1, 1)).days)
    return None


def _words(text: str, order: str | None) -> tuple[str, tuple[str, ...]]:
    """A date with single spaces between its parts, and the spellings that it may have."""
    if numbers := _THREE_NUMBERS.fullmatch(text):
        first, mark, second, third = numbers.groups()
        if order is None or (order[0] == "y" and (len(first), len(third)) != (2, 2)):
            return "", ()
        spelling = " ".join(f"%{part}" for part in order.replace("/", ""))
        spelling = spelling.replace("y", "Y") if len(third) == 4 else spelling
        return f"{first} {second} {third}", (spelling,) if order != "ymd" or mark == "-" else ()
    if short := _MONTH_AND_YEAR.fullmatch(text):
        return " ".join(short.groups()), ("%b %y",)
    if part := re.fullmatch(r"(\d{4})\W?([qh])([1-4])", _year_first(text)):
        months = 3 if part[2] == "q" else 6
        return f"{part[1]} {months * (int(part[3]) - 1) + 1}", ("%Y %m",)
    if week := re.fullmatch(r"(\d{4})\W?wk?(\d\d?)(?:-([1-7]))?", _year_first(text)):
        return f"{week[1]} {week[2]} {week[3] or 1}", ("%G %V %u",)
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text)
    return re.sub(r"[-/.,_\s年月日]+", " ", text).strip(), _SPELLINGS


def _year_first(text: str) -> str:
    """Q1 2024, and SPSS's 1 Q 2024 and 5 WK 2024, as 2024q1 and 2024wk5."""
    text = re.sub(r"^(\d\d?) ?(q|wk) ?(\d{4})$", r"\3\2\1", text)
    return re.sub(r"^([qh][1-4])\W?(\d{4})$", r"\2\1", text)
