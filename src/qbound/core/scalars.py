"""Python values as the cells of a table."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.core.text import shorten


def plain(label: Any) -> bool | int | float | str:
    """A label as a table can hold it: a number or text as it is, and anything else as text."""
    if isinstance(label, Enum):
        return label.name
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple):
        return str(tuple(plain(part) for part in label))
    return label if isinstance(label, bool | int | float | str) else str(label)


def quoted(label: Any) -> str:
    """A user's own object as a message names it."""
    return f"'{shorten(str(plain(label)))}'"


def check_switch(name: str, value: object) -> bool:
    """`value` as True or False, which may be NumPy's."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {shorten(repr(value))}; give True or False.", name)
    return bool(value)


def series_of(name: str, values: Sequence[Any]) -> pl.Series:
    """Python values as a column: in their own type if they share a simple one, else as text."""
    if any(issubclass(kind, np.generic) for kind in set(map(type, values))):
        values = [v.item() if isinstance(v, np.generic) else v for v in values]
    if set(map(type, values)) - {type(None)} in ({str}, {int}, {float}, {bool}):
        series = pl.Series(name, values, strict=False)
        if series.null_count() == values.count(None):
            return series
    return pl.Series(name, [None if v is None else str(v) for v in values], pl.String)
