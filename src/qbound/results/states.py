"""Tables with one row a state, as the results on a model have them."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from numpy.typing import NDArray

from qbound.core.arrays import Mask
from qbound.core.pairs import Pairs
from qbound.results.wording import TextTable

ROWS_SHOWN = 16


def state_table(pairs: Pairs, chosen: Mask, **columns: NDArray[Any]) -> pl.DataFrame:
    """`state`, the `chosen` pair's `action`, and that pair's entry in each of `columns`."""
    return pairs.subset(chosen).table(**{name: column[chosen] for name, column in columns.items()})


def first_rows(table: pl.DataFrame, header: Sequence[str], cells: Callable[..., list[str]]) -> str:
    """The top of a table for a terminal. `cells` turns the values of one row into text."""
    shown = TextTable(header, [cells(*row) for row in table.head(ROWS_SHOWN).iter_rows()], labels=2)
    rest = table.height - ROWS_SHOWN
    return f"{shown}\n  and {rest:,} more" if rest > 0 else str(shown)
