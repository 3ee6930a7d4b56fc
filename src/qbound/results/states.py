"""Tables with one row a state, as the results on a model have them."""

from typing import Any

import polars as pl
from numpy.typing import NDArray

from qbound.core.arrays import Mask
from qbound.core.pairs import Pairs

ROWS_SHOWN = 16


def state_table(pairs: Pairs, chosen: Mask, **columns: NDArray[Any]) -> pl.DataFrame:
    """`state`, the `chosen` pair's `action`, and that pair's entry in each of `columns`."""
    return pairs.subset(chosen).table(**{name: column[chosen] for name, column in columns.items()})
