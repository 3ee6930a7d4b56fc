"""How a result records an argument that may be a whole table."""

from os import PathLike, fspath
from typing import Any


def described(table: Any) -> str | None:
    """A file's path, or else what kind of object was given."""
    if table is None:
        return None
    return str(fspath(table)) if isinstance(table, str | PathLike) else f"<{type(table).__name__}>"
