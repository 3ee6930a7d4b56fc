"""The policy that a command's POLICY names."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qbound
from qbound.cli.reading import Reading
from qbound.core.errors import InputError
from qbound.io.imports import imported_function, names_code

if TYPE_CHECKING:
    import polars as pl

FORMS = {"always": "ACTION", "column": "NAME"}


@dataclass(frozen=True)
class Proposed:
    """The policy that does what a column of the log proposes. An empty cell keeps practice."""

    column: str

    def __call__(self, cases: "pl.DataFrame") -> "pl.Series":
        return cases.get_column(self.column)


def named_policy(text: str, reading: Reading, files: list[str]) -> tuple[Any, Reading]:
    """The policy for always:ACTION, column:NAME or module:function; any other text is a path.

    With it come the flags that read the log, since a column must be read to be followed.
    """
    form, colon, name = text.partition(":")
    if not (colon and form in FORMS) or Path(text).exists():
        return imported_function(text) if names_code(text) else text, reading
    if not name:
        raise InputError(f"Nothing follows '{form}:'. Write {form}:{FORMS[form]}.")
    if form == "always":
        return qbound.always(name), reading
    reading, column = reading.carrying(name, files)
    return Proposed(column), reading
