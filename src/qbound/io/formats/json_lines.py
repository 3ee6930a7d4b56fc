"""JSON Lines: one object a line. Decimals keep their spelling, so 1.1 stays apart from 1.10."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from qbound.core.errors import InputError
from qbound.core.scalars import series_of
from qbound.io.formats.files import TextFile
from qbound.io.formats.table import Batch, Origin, Table, rows_within

BATCH_LINES = 1 << 17
_DECODER = json.JSONDecoder(
    parse_float=str, parse_constant={"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}.get
)


def open_json_lines(file: TextFile) -> Table:
    """The file, whose columns are the keys in its first batch of lines."""
    keys = dict.fromkeys(key for _, record in islice(_records(file), BATCH_LINES) for key in record)
    return JsonLinesTable(file, file.origin, list(keys))


@dataclass(frozen=True)
class JsonLinesTable:
    """A text file of objects."""

    file: TextFile
    origin: Origin
    names: Sequence[str]
    in_memory = False

    @property
    def height(self) -> int:
        return self.file.likely_rows

    def split(self) -> Sequence[Table]:
        return [self]

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        keys = [self.names[i] for i in positions]
        lines = ((row, *map(record.get, keys)) for row, record in _records(self.file))
        while some := list(islice(lines, rows_within(BATCH_LINES, 8 * len(keys)))):
            rows, *values = zip(*some, strict=True)
            columns = dict(zip(positions, map(series_of, keys, values), strict=True))
            yield Batch(self.origin, np.array(rows), columns)


def _records(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    with file.open() as text:
        for row, line in enumerate(text, 1):
            if not line.isspace():
                yield row, _record(line, file.origin, row)


def _record(line: str, origin: Origin, row: int) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"{origin.at(row)} is not a JSON object. Write one whole object a line, such as "
            '{"state": "low", "action": "wait", "reward": 1}.'
        )
    return record
