"""Users' labels and our numbers, as they appear in messages."""

import difflib
from collections.abc import Sequence


def printable(text: str) -> str:
    """`text` with escape codes, line breaks and other invisible characters spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, width: int = 60) -> str:
    """Printable `text`, cut to `width` characters."""
    return printable(text if len(text) <= width else text[: width - 1] + "…")


def listing(items: Sequence[str], total: int | None = None, most: int = 5) -> str:
    """The first few items, and how many more of `total` there are."""
    shown = ", ".join(items[:most])
    rest = (len(items) if total is None else total) - min(len(items), most)
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """An aside with the known name that is nearest, or nothing if none is near."""
    return "".join(f" (did you mean '{x}'?)" for x in difflib.get_close_matches(name, known, n=1))


def plural(count: int, noun: str) -> str:
    """'1 state', '2,000 states'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
