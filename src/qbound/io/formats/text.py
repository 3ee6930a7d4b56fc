"""Opening a text file, gzipped or not."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

from qbound.core.errors import InputError
from qbound.io.formats.table import Origin

_HEAD_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class TextFile:
    """A file and its encoding."""

    path: Path
    origin: Origin
    encoding: str

    @property
    def gzipped(self) -> bool:
        """Whether its name says that it is compressed."""
        return self.path.suffix.lower() == ".gz"

    def head(self) -> str:
        """Its beginning."""
        with self.open() as text:
            return text.read(_HEAD_CHARACTERS)

    @cached_property
    def likely_rows(self) -> int:
        """Its lines, if the rest is like its beginning."""
        head = self.head()
        if len(head) < _HEAD_CHARACTERS:
            return head.count("\n") + 1
        stored = len(zlib.compress(head.encode())) if self.gzipped else len(head)
        return (head.count("\n") + 1) * self.path.stat().st_size // stored

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Its text, with no byte-order mark and with every kind of line end as a newline."""
        opener = gzip.open if self.gzipped else open
        encoding = "utf-8-sig" if self.encoding.lower() in ("utf-8", "utf8") else self.encoding
        try:
            with opener(self.path, "rt", encoding=encoding) as text:
                yield text
        except UnicodeError as error:
            raise InputError(
                f"{self.origin} is not {self.encoding} text. Name its encoding with --encoding "
                "(encoding= in Python): files from Windows are often cp1252 or utf-16. A policy or "
                "an allowed table must be saved as UTF-8."
            ) from error
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.origin} cannot be read ({error}). Export it again.") from error
