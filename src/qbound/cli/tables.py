"""`--out FILE`, for the commands whose output is a table."""

import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qbound.core.errors import InputError
from qbound.core.text import printable

if TYPE_CHECKING:
    import polars as pl


def check_table_file(path: Path | None, is_ours: Callable[[Sequence[str]], bool]) -> None:
    """Refuse an unknown suffix, and an existing file unless its header shows that we wrote it."""
    from qbound.io.spreadsheet import writer_for

    if path is None:
        return
    writer_for(path)
    if (path := path.expanduser()).exists() and not is_ours(_header(path)):
        raise InputError(
            f"{printable(str(path))} exists, and this command did not write it. "
            "Move it away, or give --out another name."
        )


def put_table(table: "pl.DataFrame", path: Path | None) -> None:
    """Write the file, or else CSV to standard output. A terminal gets escape codes spelled out."""
    from qbound.io.spreadsheet import write_table, writer_for

    if path is not None:
        write_table(table, path.expanduser())
        return
    writer_for(Path("out.csv"))(table, csv := io.BytesIO())
    if sys.stdout.isatty():
        print(*map(printable, csv.getvalue().decode().removesuffix("\n").split("\n")), sep="\n")
    else:
        sys.stdout.buffer.write(csv.getbuffer())


def _header(path: Path) -> Sequence[str]:
    from qbound.io.sources import open_tables

    try:
        return open_tables(path, (), "utf-8")[0].names
    except InputError:
        return ()
