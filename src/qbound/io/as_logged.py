"""A column of today's cells, read as the log's column was."""

from dataclasses import replace

import polars as pl

from qbound.core.column import Column
from qbound.core.log import CaseLog
from qbound.io.carried import ColumnReader, category_labels, without_marks
from qbound.io.cells import EITHER_MARK, decimal_marks, is_number
from qbound.io.dates import ORDERS, is_zoned
from qbound.io.formats.table import Cells, Table
from qbound.io.missing import Missing
from qbound.io.numbers import currencies_in
from qbound.io.times import HEAD_CELLS, DateScan, likely_readings
from qbound.states.values import label_codes


def read_as(cells: Cells, column: Column, time_format: str | None = None) -> pl.Series:
    """A user's cells as `column.decoded` gives a log's, and null where they are empty.

    Numbers are floats, dates have a time of day, and an unknown category keeps its text. Where
    the cells leave in doubt their decimal mark, or whether the day comes first, the log settles it.
    """
    cells = without_missing(cells.tidy(), column)
    if column.kind == "category":
        labels = category_labels(cells).alias(column.name)
        return _as_flags(labels) if column.is_flag else labels
    cells = replace(without_marks(cells), mark=_mark_for(cells, column))
    _check_units(cells.filled().head(HEAD_CELLS), column)
    exact = replace(column, role="feature", whole=False)
    return exact.decoded(
        ColumnReader(exact, _reading(cells.filled(), column, time_format)).floats(cells)
    )


def without_missing(cells: Cells, column: Column) -> Cells:
    """With null for the values that were listed as missing in the log."""
    if not column.missing:
        return cells
    values = cells.values
    found = Missing(column.missing).marks(
        values.cast(pl.String) if values.dtype == pl.Date else values
    )
    return replace(cells, values=pl.select(pl.when(~found).then(values)).to_series())


def with_spellings(log: CaseLog, table: Table) -> CaseLog:
    """The log, whose numbers and dates remember how the table's first batch spells them."""
    known = (c.name for c in log.columns if c.kind != "category" and c.role in ("state", "feature"))
    places = {name: table.names.index(name) for name in known}
    if not places or (batch := next(table.batches(sorted(places.values())), None)) is None:
        return log
    columns = (_spelled(c, batch[places[c.name]]) if c.name in places else c for c in log.columns)
    return replace(log, columns=tuple(columns))


def _spelled(column: Column, cells: Cells) -> Column:
    cells = without_missing(cells.tidy(), column)
    head = cells.values.drop_nulls().head(HEAD_CELLS)
    if column.kind == "date":
        return replace(column, zoned=is_zoned(head))
    units = currencies_in(head).drop_nulls() if head.dtype == pl.String else ()
    return replace(column, mark=_mark_of(cells), currency=next(iter(units), ""))


def _check_units(cells: Cells, column: Column) -> None:
    """Refuse amounts in another currency than the log's, and times that are on another clock."""
    values = cells.values
    if column.currency and values.dtype == pl.String:
        cells.check(
            (currencies_in(values) != column.currency).fill_null(False),
            "is '{}'",
            f"The policy's log had that column in {column.currency}. Convert it to that currency.",
        )
    if column.zoned is not None and is_zoned(values) == (not column.zoned):
        cells.refuse(
            values.is_not_null(),
            f"is '{{}}', {'without' if column.zoned else 'with'} a time zone",
            "The policy's log had zones, so its rules are in UTC. Add the zone, or Z for UTC."
            if column.zoned
            else "The policy's log had none. Give the times on the log's clock, without a zone.",
        )


def _mark_of(cells: Cells) -> str:
    if (text := cells.values).dtype != pl.String:
        return ""
    marked = (text.filter(text.str.contains(mark, literal=True)) for mark in EITHER_MARK)
    some = pl.concat([each.head(HEAD_CELLS) for each in marked])
    return decimal_marks(replace(cells, values=some))


def _mark_for(cells: Cells, column: Column) -> str:
    """The log's, unless today's file suggests the other. Then 3.200 could be either number."""
    origin, text = cells.origin, cells.values
    if column.mark == "," and origin.untyped and origin.separator in ("", ","):
        return EITHER_MARK  # a workbook's and JSON's own numbers come to us with a point
    if column.mark == "." and origin.separator == ";" and text.str.contains(",").any():
        return EITHER_MARK
    return column.mark


def _as_flags(labels: pl.Series) -> pl.Series:
    """Booleans, if every label is a spelling of one."""
    codes = pl.Series(labels.name, label_codes(labels, ["false", "true"]))
    codes = codes.set(labels.is_null(), None)
    return codes == 1 if (codes >= 0).all() else labels


def _reading(cells: Cells, column: Column, time_format: str | None) -> str | None:
    """That of a column's dates, or of times of day in a column of hours."""
    if not len(cells.values) or (column.kind == "number" and is_number(cells.values.head(1))[0]):
        return None
    if column.reading and not time_format:
        scan = DateScan.of(cells, (column.reading,))
        if scan.spans and scan.bare == (column.kind == "number"):
            return column.reading
    scan = DateScan.of(cells, likely_readings(cells, time_format, "date") or ORDERS)
    if column.kind == "number":
        return scan.readings()[0] if scan.bare else None
    if not scan.readings():
        raise scan.refusal(column.name)
    cells.check(cells.values.is_not_null() & scan.bare, "is '{}', which has no date", "Add it.")
    cells.check(
        cells.values.is_not_null() & (len(scan.readings()) > 1),
        "is '{}', which could have the day or the month first",
        "Write dates as 2024-01-31.",
    )
    return scan.readings()[0]
