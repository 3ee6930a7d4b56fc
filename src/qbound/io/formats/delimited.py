"""CSV and its relatives, read as text a block at a time, so that no type is ever inferred."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from qbound.core.arrays import Ints
from qbound.core.compiled import kernel
from qbound.core.errors import InputError
from qbound.io.formats.formulas import unprotected
from qbound.io.formats.table import HEAD_ROWS, Batch, Origin, Table, find_header
from qbound.io.formats.text import TextFile

BLOCK_CHARACTERS = 1 << 25
_SEPARATORS = ",;\t|"
_QUOTE, _NEWLINE, _SPACE = b'"\n '


def open_delimited(file: TextFile, expected: Sequence[str]) -> Table:
    """The file, under the separator and the header row that give the most expected names."""
    head = file.head()
    if "\0" in head[:16]:
        raise InputError(
            f"{file.origin} is not {file.encoding} text. Give a CSV, Excel, Parquet or JSON Lines "
            "file with its usual suffix, or name the encoding with --encoding (such as utf-16)."
        )
    headers = {mark: find_header(_first_rows(head, mark), expected) for mark in _SEPARATORS}
    separator = max(headers, key=lambda mark: headers[mark].merit)
    header = headers[separator]
    names = unprotected(pl.Series(header.names, dtype=pl.String)).to_list()
    origin = replace(file.origin, separator=separator)
    return DelimitedTable(file, origin, names, separator, header.row + 1)


@dataclass(frozen=True)
class DelimitedTable:
    """A text file of records."""

    file: TextFile
    origin: Origin
    names: Sequence[str]
    separator: str
    header_rows: int
    in_memory = False

    @property
    def height(self) -> int:
        return self.file.likely_rows

    def split(self) -> Sequence[Table]:
        return [self]

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        usual_width = None
        for block, rows, widths in self._blocks():
            body = rows > self.header_rows
            frame = self._parse(block, positions).filter(body)
            rows, widths = rows[body], widths[body]
            if usual_width is None and widths.any():
                usual_width = widths[widths > 0][0]
            self._check_widths(rows, widths, frame[str(len(self.names))], usual_width)
            columns = {i: unprotected(frame[str(i)]).alias(self.names[i]) for i in positions}
            yield Batch(self.origin, rows, columns)

    def _blocks(self) -> Iterator[tuple[bytes, Ints, Ints]]:
        """Whole records in regular quoting, with the row number and the width of each."""
        rest, done = b"", 0
        with self.file.open() as text:
            while more := text.read(BLOCK_CHARACTERS) + text.readline():
                block = rest + more.encode() + (b"" if more.endswith("\n") else b"\n")
                widths, end, regular = _records(np.frombuffer(block, np.uint8), ord(self.separator))
                block, rest = block[:end], block[end:]
                if not block:
                    break
                rows = done + 1 + np.arange(len(widths))
                yield block if regular else self._requoted(block), rows, widths
                done += len(widths)
        if rest:
            raise InputError(
                f'{self.origin.at(done + 1)}: a quotation mark (") opens a field and is never '
                "closed. Close it or remove it."
            )

    def _requoted(self, block: bytes) -> bytes:
        """Polars takes every quotation mark for quoting, even the one in `5" pipe`."""
        out = io.StringIO()
        writer = csv.writer(out, delimiter=self.separator, lineterminator="\n")
        writer.writerows(_reader(block.decode(), self.separator))
        return out.getvalue().encode()

    def _parse(self, block: bytes, positions: Sequence[int]) -> pl.DataFrame:
        """The wanted columns, and the one past the header's last."""
        return pl.read_csv(
            b"\n" + block,  # or text that begins as a compressed stream does would be unpacked
            has_header=False,
            separator=self.separator,
            schema={str(i): pl.String for i in range(len(self.names) + 1)},
            columns=sorted({*positions, len(self.names)}),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        ).slice(1)

    def _check_widths(self, rows: Ints, widths: Ints, extra: pl.Series, usual: int | None) -> None:
        """Refuse an extra field, unless it is the empty one with which every row ends."""
        faulty = widths > len(self.names)
        if usual == len(self.names) + 1:
            filled = (extra.str.strip_chars().fill_null("") != "").to_numpy()
            faulty = (widths > 0) & ((widths != usual) | filled)
        if faulty.any():
            first = (
                faulty.argmax() if widths[faulty].max() > len(self.names) else (widths > 0).argmax()
            )
            raise InputError(
                f"{self.origin.at(rows[first])} has {widths[first]} fields, but the header has "
                f"{len(self.names)}. Remove the extra field, or put quotation marks round a value "
                f"that holds {self.separator!r}."
            )


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * BLOCK_CHARACTERS))
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _first_rows(text: str, separator: str) -> list[list[str]]:
    return list(islice(_reader(text, separator), HEAD_ROWS))


@kernel
def _records(text: NDArray[np.uint8], separator: int) -> tuple[Ints, int, bool]:
    """The fields in each whole record (0 if blank), where the last ends, and if quoting is regular.

    Polars does not count the fields of a row of which it parses only some columns.
    """
    widths = np.empty(np.count_nonzero(text == _NEWLINE), np.int32)
    records, end, width, start, closed = 0, 0, 1, 0, -2
    quoted, filled, begun, regular = False, False, False, True
    for i, byte in enumerate(text):
        if quoted:
            if byte == _QUOTE:
                quoted, closed = False, i
            else:
                filled = True
        elif byte == separator:
            width, start, begun = width + 1, i + 1, False
        elif byte == _NEWLINE:
            widths[records] = width if filled else 0
            records, end, width, start, begun, filled = records + 1, i + 1, 1, i + 1, False, False
        elif byte == _QUOTE:
            quoted = not begun or closed == i - 1
            regular &= i == start or closed == i - 1
            begun = True
        else:
            regular &= closed != i - 1
            if byte != _SPACE:
                begun = filled = True
    return widths[:records], end, regular
