"""Matching column names, and finding the header among a file's first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

HEAD_ROWS = 200  # how far down a header is looked for


def simplified(name: str) -> str:
    """A column name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).casefold()


@dataclass(frozen=True)
class Header:
    """The row that names the columns."""

    row: int  # counting from 0
    names: list[str]
    matches: int  # how many of the expected names it has

    @property
    def merit(self) -> tuple[int, int]:
        """Higher for a likelier header."""
        return self.matches, sum(map(bool, self.names))


def find_header(rows: Sequence[Sequence[str | None]], expected: Sequence[str]) -> Header:
    """The first row with the most expected names; with none, the first that is as full as most."""
    wanted = {simplified(name) for name in expected}
    cells = [[(cell or "").strip() for cell in row] for row in rows] or [[]]
    headers = [
        Header(i, names, len(wanted.intersection(map(simplified, names))))
        for i, names in enumerate(cells)
    ]
    widths = sorted(width for header in headers if (width := header.merit[1])) or [0]
    usual = widths[len(widths) // 2]
    return max(headers, key=lambda header: (header.matches, min(header.merit[1], usual)))
