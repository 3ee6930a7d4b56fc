"""Periods, intervals and UUIDs from Arrow, as the text that pandas gives them in memory."""

import json
from uuid import UUID

import polars as pl

_SECONDS = {"D": 86_400, "h": 3600, "min": 60, "s": 1}
_SPELLINGS = {"D": "%F", "h": "%F %H:00", "min": "%F %R", "s": "%F %T"}
_OLD_NAMES = {"A": "Y", "H": "h", "T": "min", "S": "s"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def unwrapped(values: pl.Series) -> pl.Series:
    """A column of an extension type, of bytes or of objects in a plain type, if it has one."""
    kind = values.dtype
    if isinstance(kind, pl.BaseExtension):
        stored = values.ext.storage()
        if kind.ext_name() not in ("pandas.period", "pandas.interval"):
            return unwrapped(stored)
        about = json.loads(kind.ext_metadata() or "{}")
        text = _periods(stored, about["freq"]) if "freq" in about else _intervals(stored, about)
        return text.alias(values.name)
    if kind == pl.Binary and (values.bin.size() == 16).all():
        digits = values.bin.encode("hex")
        return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if kind == pl.Object and all(isinstance(value, UUID | None) for value in values):
        return pl.Series(values.name, [value and str(value) for value in values], pl.String)
    return values


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from 1970. Those of another frequency stay numbers, in order."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    unit = _OLD_NAMES.get(unit, unit)
    if unit == "Y":
        return (1970 + ordinals).cast(pl.String)
    if unit in ("Q", "M"):
        count, mark, width = (4, "Q", 1) if unit == "Q" else (12, "-", 2)
        part = (ordinals % count + 1).cast(pl.String).str.zfill(width)
        return (1970 + ordinals // count).cast(pl.String) + mark + part
    if unit == "W":
        last = 7 * ordinals + _WEEKDAYS.index(anchor or "SUN") - 4
        return (last - 6).cast(pl.Date).cast(pl.String) + "/" + last.cast(pl.Date).cast(pl.String)
    if unit in _SECONDS:
        moments = (ordinals * (1000 * _SECONDS[unit])).cast(pl.Datetime("ms"))
        return moments.dt.to_string(_SPELLINGS[unit])
    return ordinals


def _intervals(ends: pl.Series, about: dict[str, str]) -> pl.Series:
    opening = "[" if about["closed"] in ("left", "both") else "("
    closing = "]" if about["closed"] in ("right", "both") else ")"
    left, right = (ends.struct.field(side).cast(pl.String) for side in ("left", "right"))
    return opening + left + ", " + right + closing
