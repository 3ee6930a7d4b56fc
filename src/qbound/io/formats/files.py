"""Opening a file: unchanged since it was first seen, and as text, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, TextIO

from qbound.core.errors import InputError
from qbound.core.text import listing, printable
from qbound.io.formats.table import Origin

HEAD_CHARACTERS = 1 << 20
TEXT = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat")
FORMATS = "CSV, Excel, Parquet, Feather or JSON Lines"

_BYTE_ORDER_MARK = "\ufeff"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


@dataclass(frozen=True)
class File:
    """A file as it was when a log was opened. Its rows may be read much later, or twice."""

    path: Path
    name: str  # as the user gave it
    stamp: tuple[int, int, int]

    @classmethod
    def at(cls, name: str) -> "File":
        """The file as it is now."""
        path = Path(name).absolute()
        return cls(path, name, _stamp(path))

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Whatever came of reading the file, refuse it if it is no longer the same."""
        self._check()
        try:
            yield
        except Exception:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        if _stamp(self.path) != self.stamp:
            raise InputError(
                f"{printable(self.name)} has been changed or removed since it was opened, or a "
                "worker cannot reach it. Read the log again, and leave its files alone meanwhile."
            )


def _stamp(path: Path) -> tuple[int, int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116 (the quicker of the two, for logs of many files)
    except OSError:
        return -1, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1 or Path(names[0].lower()).suffix not in (*TEXT, ".jsonl", ".ndjson", ""):
            raise InputError(
                f"{printable(path.name)} holds {printable(listing(names)) or 'nothing'}. A zip "
                "file must hold one CSV file and no other. Unzip it, and give the folder."
            )
        return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


@dataclass(frozen=True)
class TextFile:
    """A file and its encoding."""

    file: File
    encoding: str

    @property
    def origin(self) -> Origin:
        """Its name in messages."""
        return Origin(self.file.name, untyped=True)

    def head(self) -> str:
        """Its beginning."""
        with self.open() as text:
            return text.read(HEAD_CHARACTERS)

    @cached_property
    def likely_rows(self) -> int:
        """Its lines, if the rest is like its beginning."""
        head = self.head()
        if len(head) < HEAD_CHARACTERS:
            return head.count("\n") + 1
        stored = len(zlib.compress(head.encode())) if self._suffix in DECOMPRESSORS else len(head)
        return (head.count("\n") + 1) * self.file.stamp[0] // stored

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Its text, with no byte-order mark and with every kind of line end as a newline."""
        opener = DECOMPRESSORS.get(self._suffix, partial(Path.open, mode="rb"))
        with self.file.unchanged():
            try:
                with io.TextIOWrapper(opener(self.file.path), self.encoding) as text:
                    if text.read(1) != _BYTE_ORDER_MARK:
                        text.seek(0)
                    yield text
            except UnicodeError as error:
                raise self.not_text() from error
            except _DAMAGE as error:
                message = f"{self.origin} cannot be read ({error}). Export it again."
                raise InputError(message) from error

    def not_text(self) -> InputError:
        """The refusal of a file that cannot be decoded. Its name says what is likely to blame."""
        if self._suffix in ("", ".jsonl", ".ndjson", ".json", ".log", *TEXT, *DECOMPRESSORS):
            return InputError(
                f"{self.origin} is not {self.encoding} text. Name its encoding with --encoding "
                "(encoding= in Python): files from Windows are often cp1252 or utf-16. A policy or "
                "an allowed table must be saved as UTF-8, and other formats need their own suffix."
            )
        return InputError(
            f"{self.origin} is not in a format that qbound reads. Export it as {FORMATS}, or if it "
            "is a text file, end its name with .csv."
        )

    @property
    def _suffix(self) -> str:
        return self.file.path.suffix.lower()
