"""Excel and OpenDocument workbooks, read as text so that `007` stays apart from 7."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import fastexcel
import polars as pl

from qbound.core.errors import InputError
from qbound.core.text import listing, printable
from qbound.io.formats.header import HEAD_ROWS, Header, find_header
from qbound.io.formats.sheets import Markup
from qbound.io.formats.table import HeldTable, Origin, Table


def open_workbook(path: Path, name: str, sheet: str | None, expected: Sequence[str]) -> Table:
    """The named sheet, or the one whose header has the most expected names."""
    try:
        book = fastexcel.read_excel(path)
        headers = {
            title: find_header(_cells(book, title, "string", HEAD_ROWS).rows(), expected)
            for title in book.sheet_names
        }
        sheet = _chosen(headers, sheet, printable(name))
        text, numbers = _cells(book, sheet, "string"), _cells(book, sheet, "float")
        markup = Markup.of(path, sheet)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, KeyError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{printable(name)} cannot be read as a workbook ({reason}). Save it again as .xlsx, "
            "with no password."
        ) from error
    columns = [
        markup.applied(i, _exact(*both)) for i, both in enumerate(zip(text, numbers, strict=True))
    ]
    header = find_header(
        list(zip(*(cells.head(HEAD_ROWS) for cells in columns), strict=True)), expected
    )
    merged = frozenset(
        title
        for i, title in enumerate(header.names)
        if any(
            top > header.row and columns[i][top : top + 1].count() for top, _ in markup.ranges(i)
        )
    )
    where = name if len(headers) == 1 else f"{name}, sheet '{sheet}'"
    body = [c.slice(header.row + 1).alias(n) for n, c in zip(header.names, columns, strict=False)]
    return HeldTable.of(Origin(where, untyped=True, merged=merged), body, first_row=header.row + 2)


def _cells(
    book: fastexcel.ExcelReader, sheet: str, kind: fastexcel.DType, rows: int | None = None
) -> pl.DataFrame:
    return book.load_sheet(
        sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind
    ).to_polars()


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel spells a number with nine decimals at most, and a date with a time of day."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(rounded, text)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")


def _chosen(headers: dict[str, Header], sheet: str | None, name: str) -> str:
    if sheet is not None:
        candidates = [title for title in headers if title.casefold() == sheet.casefold()]
        problem = f"has no sheet '{printable(sheet)}'. Its sheets are"
    else:
        filled = [title for title in headers if any(headers[title].names)] or list(headers)[:1]
        most = max(headers[title].matches for title in filled)
        candidates = [title for title in filled if headers[title].matches == most]
        problem = "has several sheets that could be meant:"
    if len(candidates) == 1:
        return candidates[0]
    titles = [printable(title) for title in candidates or headers]
    raise InputError(
        f"{name} {problem} {listing(titles)}. Name one after a #, as in '{name}#{titles[0]}'."
    )
