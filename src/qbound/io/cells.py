"""Reading a column as labels, numbers or flags: strictly, and naming the row that fails."""

import re

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Mask
from qbound.core.errors import InputError
from qbound.core.text import shorten
from qbound.io.formats.table import Cells

MAX_LABEL_LENGTH = 10_000

_FLAGS = dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y"], True)
_FLAGS |= dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n"], False)


def as_labels(cells: Cells, role: str, optional: bool = False) -> pl.Series:
    """The values in their own type."""
    values = _simple(cells)
    if not optional:
        check_filled(cells, role)
    if values.dtype == pl.String and (values.str.len_bytes() > MAX_LABEL_LENGTH).any():
        cells.check(
            values.str.len_chars() > MAX_LABEL_LENGTH,
            f"is longer than the limit of {MAX_LABEL_LENGTH:,} characters",
            f"Give each {role} a shorter label.",
        )
    return values.replace(0.0, 0.0) if values.dtype.is_float() else values  # -0.0 is 0.0


def as_numbers(cells: Cells, role: str) -> Floats:
    """The values, all of which must be finite numbers."""
    check_filled(cells, role)
    numbers = numbers_in(cells)
    if not np.isfinite(numbers).all():
        cells.refuse(
            pl.Series(~np.isfinite(numbers)),
            "is '{}', which is not a finite number",
            f"Every {role} must be one: correct it, or name another column.",
        )
    return numbers


def as_flags(cells: Cells) -> Mask:
    """The values as true or false. An empty cell is false."""
    values = _simple(cells)
    if values.dtype == pl.Boolean:
        return values.fill_null(False).to_numpy()
    if values.dtype.is_numeric():
        flags = (values == 1).set((values != 0) & (values != 1), None)
    else:
        flags = _flags_in(values.cast(pl.String))
    cells.check(
        flags.is_null() & values.is_not_null(),
        "is '{}', which is neither true nor false",
        "Write true or false, yes or no, or 1 or 0.",
    )
    return flags.fill_null(False).to_numpy()


def check_filled(cells: Cells, role: str) -> None:
    """Refuse an empty cell."""
    if cells.values.has_nulls():
        remedy = f"Every row needs its {role}: fill it in, or remove the row."
        cells.refuse(cells.values.is_null(), "is missing (empty or NaN)", remedy)


def check_spaces(cells: Cells) -> None:
    """Refuse labels of one width, such as the boards 'X  ' and ' X ', that trimming would merge."""
    if cells.values.dtype != pl.String or not cells.values.str.contains("  ", literal=True).any():
        return
    labels = cells.values.drop_nulls().unique()
    merged = labels.filter(labels.str.strip_chars().is_duplicated())
    if labels.str.len_chars().n_unique() == 1:
        cells.check(
            cells.values.is_in(merged.implode()),
            "is '{}', which differs from another label only in the spaces round it",
            "Remove those spaces, or write another character, such as a dot, where they matter.",
        )


def numbers_in(cells: Cells) -> Floats:
    """The values as numbers, with NaN for any that is none."""
    values = _simple(cells)
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).to_numpy()
    text = values.cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and not cells.origin.semicolons:
        return plain.to_numpy()
    return _spelled_numbers(cells, text).to_numpy()


def _spelled_numbers(cells: Cells, text: pl.Series) -> pl.Series:
    """Under whichever decimal mark reads more of the column. Only semicolons settle a tie."""
    signed = text.str.replace("−", "-", literal=True).str.replace(r"^\((.*)\)$|^(.*)-$", "-$1$2")
    bare = signed.str.replace_all(r"\s*[$€£¥]\s*", "")
    point, comma = _with_decimal_mark(bare, ".", ","), _with_decimal_mark(bare, ",", ".")
    if point.count() != comma.count():
        return max(point, comma, key=pl.Series.count)
    if not point.count() and (flags := _flags_in(text)).count() == text.count():
        return flags.cast(pl.Float64)
    doubtful = (point != comma) & text.str.contains(r"\." if cells.origin.semicolons else ",")
    cells.check(
        doubtful,
        "is '{}', where the mark could be a decimal one or separate thousands",
        "Export the numbers with a decimal point and no thousands separator, as in 1234.5000.",
    )
    return comma if cells.origin.semicolons else point


def _with_decimal_mark(text: pl.Series, mark: str, other: str) -> pl.Series:
    group = rf"[{other}\s'’]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d*)"
    sound = text.str.contains(rf"^[-+]?{whole}(?:{re.escape(mark)}\d*)?(?:[eE][-+]?\d+)?$")
    plain = text.str.replace_all(group, "").str.replace(mark, ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~sound.fill_null(False), None)


def _flags_in(text: pl.Series) -> pl.Series:
    spellings = {word: _FLAGS.get(word.lower()) for word in text.drop_nulls().unique()}
    return text.replace_strict(spellings, default=None, return_dtype=pl.Boolean)


def _simple(cells: Cells) -> pl.Series:
    kind = cells.values.dtype
    if kind.is_nested() or kind in (pl.Object, pl.Binary):
        raise InputError(
            f"{cells.origin}: '{shorten(cells.values.name)}' holds values of type {kind}. "
            "Give text or numbers, with a column for each part."
        )
    return cells.values.dt.to_string("iso") if kind == pl.Duration else cells.values
