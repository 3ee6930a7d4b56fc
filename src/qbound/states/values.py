"""A column of cases as a policy reads it, whichever type it happens to have."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.errors import InputError
from qbound.core.labels import UNKNOWN, Labels
from qbound.core.log import DAY
from qbound.core.text import shorten

_TRUTHS = {"true": ("true", "True", "TRUE", "1"), "false": ("false", "False", "FALSE", "0")}


def empty_cells(values: pl.Series) -> Mask:
    """Where a column is null or NaN."""
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_null().to_numpy()


def measurements(values: pl.Series, kind: str) -> Floats:
    """Numbers, or dates as days from 1970, with NaN for an empty cell."""
    numbers = _days(values) if kind == "date" else _numbers(values)
    if numbers.null_count() > values.null_count():
        other = values.filter(numbers.is_null()).drop_nulls()[0]
        raise InputError(
            f"The policy reads '{shorten(values.name)}' as a {kind}, but that column holds "
            f"'{shorten(str(other))}'. Give the column as the policy's log had it."
        )
    return numbers.to_numpy()


def label_codes(values: pl.Series, labels: Sequence[str]) -> Ints:
    """The place of each value among distinct `labels`; UNKNOWN for any other, or an empty cell."""
    spelled = spellings(labels)
    which = values.cast(pl.String).cast(pl.Enum(list(spelled)), strict=False).to_physical()
    return np.take([*spelled.values(), UNKNOWN], which.cast(pl.Int64).fill_null(-1).to_numpy())


def state_codes(states: Labels, labels: pl.DataFrame) -> Ints:
    """Which of `states` each row of the same columns is; UNKNOWN for any other."""
    if labels.width == 1:
        return label_codes(labels.to_series(), states.text.to_list())
    own, given = {}, {}
    for i, name in enumerate(states.names):
        known = states.frame[name].cast(pl.String).unique().to_list()
        own[f"{i}"], given[f"{i}"] = (label_codes(f[name], known) for f in (states.frame, labels))
    coded = pl.DataFrame(own).with_row_index("code")
    found = pl.DataFrame(given).join(coded, on=list(own), how="left", maintain_order="left")
    return found["code"].cast(pl.Int64).fill_null(UNKNOWN).to_numpy()


def named_states(texts: Sequence[str], codes: Ints) -> pl.DataFrame:
    """The one column `state`, with the text of each code, and null for UNKNOWN."""
    return pl.Series("state", [*texts, None], pl.Enum(texts)).gather(codes).to_frame()


def spellings(labels: Sequence[str]) -> dict[str, int]:
    """Each text that stands for one of `labels`, and the place of that label.

    Whole numbers turn into floats when a column gains a gap or a fraction, so 3.0 finds 3.
    """
    others = {text: i for i, label in enumerate(labels) for text in _other_spellings(label)}
    return others | {label: i for i, label in enumerate(labels)}


def _other_spellings(label: str) -> Sequence[str]:
    if whole := re.fullmatch(r"(-?\d+)(\.0)?", label):
        return [whole[1] if whole[2] else f"{label}.0"]
    return _TRUTHS.get(label.lower(), ())


def _numbers(values: pl.Series) -> pl.Series:
    typed = values.dtype.is_numeric() or values.dtype == pl.Boolean
    return (values if typed else values.cast(pl.String)).cast(pl.Float64, strict=False)


def _days(values: pl.Series) -> pl.Series:
    if values.dtype not in (pl.Date, pl.Datetime):
        text = values.cast(pl.String).str.replace(r"^(\d{4}-\d\d-\d\d)$", "$1 00:00:00")
        values = text.str.replace("T", " ").str.to_datetime("%F %T%.f", strict=False)
    return pl.Series(values.dt.epoch("us").cast(pl.Float64).to_numpy() / DAY, nan_to_null=True)
