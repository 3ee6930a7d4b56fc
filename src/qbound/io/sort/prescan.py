"""Passes over single columns, to settle what must be the same in every batch."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial, reduce

import polars as pl

from qbound.core.errors import InputError
from qbound.core.log import Edges
from qbound.io.cells import as_numbers
from qbound.io.sort.pieces import Piece, read_each
from qbound.io.times import ISO_REMEDY, READINGS, Clock, first_clock, readings_of
from qbound.states.bins import quantile_edges

_FIGURES = 6  # measurements are counted to this many figures, which bounds their histogram
_NO_VALUES = pl.DataFrame(schema={"value": pl.Float64, "count": pl.Int64})


def learn_edges(
    pieces: Sequence[Piece], quantiles: Mapping[str, int], executor: Executor | None
) -> Edges:
    """The quantile edges of state columns, from every row."""
    edges = {}
    for name, count in quantiles.items():
        task = partial(_histogram, pieces[0].names("state").index(name))
        found = _added(read_each("Choosing bins", task, pieces, executor, "state"))
        edges[name] = quantile_edges(found["value"].to_numpy(), count, found["count"].to_numpy())
    return edges


def learn_clock(pieces: Sequence[Piece], executor: Executor | None) -> Clock:
    """Whether times are numbers or dates, and which readings fit every date."""
    if "time" not in pieces[0].roles:
        return Clock()
    first = next((batch["time"] for piece in pieces for batch in piece.batches("time")), None)
    clock = Clock() if first is None else first_clock(first.head(1000))
    if not clock.readings:
        return clock
    readings = reduce(_common, read_each("Reading dates", _readings, pieces, executor, "time"))
    if not readings:
        raise InputError(
            f"Some dates in '{pieces[0].names('time')[0]}' have the day first, and some the month. "
            + ISO_REMEDY
        )
    return Clock(tuple(readings) if any(readings.values()) else READINGS[:1])


def _histogram(column: int, piece: Piece) -> pl.DataFrame:
    values = (as_numbers(batch.all("state")[column], "state") for batch in piece.batches("state"))
    return _added(pl.Series("value", v).round_sig_figs(_FIGURES).value_counts() for v in values)


def _added(histograms: Iterable[pl.DataFrame]) -> pl.DataFrame:
    total = _NO_VALUES
    for histogram in histograms:
        total = pl.concat([total, histogram], how="vertical_relaxed").group_by("value").sum()
    return total


def _readings(piece: Piece) -> dict[str, bool]:
    found = (readings_of(batch["time"]) for batch in piece.batches("time"))
    return reduce(_common, found, dict.fromkeys(READINGS, False))


def _common(first: dict[str, bool], second: dict[str, bool]) -> dict[str, bool]:
    return {reading: first[reading] or second[reading] for reading in first if reading in second}
