"""From what a user gives as a source to open tables."""

import glob
import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qbound.core.errors import InputError
from qbound.core.text import printable
from qbound.io.formats.delimited import open_delimited
from qbound.io.formats.excel import open_workbook
from qbound.io.formats.frames import FRAME, is_frame, open_frame
from qbound.io.formats.json_lines import open_json_lines
from qbound.io.formats.minari import is_minari, open_minari
from qbound.io.formats.parquet import open_parquet
from qbound.io.formats.table import Origin, Table
from qbound.io.formats.text import TextFile

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_tables(source: Any, expected: Sequence[str], encoding: str) -> list[Table]:
    """A table for each frame, dataset or file. `expected` names help to find a file's header."""
    _check_encoding(encoding)
    items = [item for given in _listed(source) for item in _expanded(given)]
    _check_distinct([item for item in items if isinstance(item, str)])
    tables = [
        _open(item, expected, encoding, Origin(f"frame {i}", True) if len(items) > 1 else FRAME)
        for i, item in enumerate(items)
    ]
    for table in tables:
        if not any(table.names):
            raise InputError(f"{table.origin} is empty. Give a table with a header and rows.")
    return tables


def paths_in(source: Any) -> list[str]:
    """The paths and patterns in `source`, as they were given."""
    return [os.fspath(item) for item in _listed(source) if isinstance(item, str | os.PathLike)]


def format_of(name: str) -> str:
    """The suffix that tells a file's format: '.csv' for 'log.CSV.gz'."""
    return Path(name.lower().removesuffix(".gz")).suffix


def _listed(source: Any) -> list[Any]:
    items = list(source) if isinstance(source, list | tuple) else [source]
    if not items:
        raise InputError("The list of sources is empty. Give at least one file or frame.")
    return items


def _expanded(item: Any) -> list[Any]:
    """A pattern as the files that it matches, with part2 before part10."""
    if not isinstance(item, str | os.PathLike):
        return [item]
    name = os.path.expanduser(item)  # noqa: PTH111 (Path would respell the pattern)
    if os.path.exists(_file_and_sheet(name)[0]):  # noqa: PTH110 (Path raises on a long name)
        return [name]
    found = [match for match in glob.glob(name, recursive=True) if Path(match).is_file()]  # noqa: PTH207
    if not found:
        raise InputError(f"There is no file {printable(name)}. Check the name and the folder.")
    return sorted(found, key=lambda match: (re.sub(r"\d+", lambda n: n[0].zfill(20), match), match))


def _file_and_sheet(name: str) -> tuple[str, str | None]:
    """'book.xlsx#May' is the sheet May of book.xlsx."""
    parts = re.fullmatch(rf"(.*(?:{'|'.join(map(re.escape, WORKBOOKS))}))#(.+)", name, re.I)
    return (parts[1], parts[2]) if parts else (name, None)


def _open(item: Any, expected: Sequence[str], encoding: str, frame_origin: Origin) -> Table:
    if isinstance(item, str):
        return _open_file(item, expected, encoding)
    if is_frame(item):
        return open_frame(item, frame_origin)
    if is_minari(item):
        return open_minari(item)
    raise InputError(
        f"A {type(item).__name__} cannot be read as a table. Give a path, a pattern such as "
        "'logs/*.csv', a list of paths, or a Polars or pandas frame."
    )


def _open_file(given: str, expected: Sequence[str], encoding: str) -> Table:
    name, sheet = _file_and_sheet(given)
    path, suffix = Path(name).absolute(), format_of(name)
    if is_minari(path):
        return open_minari(path)
    if not path.is_file():
        raise InputError(
            f"{printable(name)} is not a file. Give a file, or a pattern for those in a folder, "
            f"such as '{printable(str(Path(name) / '*.csv'))}'."
        )
    if suffix in PARQUET:
        return open_parquet(path, name)
    if suffix in WORKBOOKS:
        return open_workbook(path, name, sheet, expected)
    file = TextFile(path, Origin(name, untyped=True), encoding)
    return open_json_lines(file) if suffix in JSON_LINES else open_delimited(file, expected)


def _check_distinct(names: Sequence[str]) -> None:
    for path, count in Counter(Path(name).resolve() for name in names).most_common(1):
        if count > 1:
            raise InputError(f"{printable(path.name)} is given {count} times. Give each file once.")


def _check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, TypeError) as error:
        raise InputError(
            f"The encoding {encoding!r} is unknown. Give one such as utf-8, cp1252 or utf-16."
        ) from error
