"""Keeping a spreadsheet from running a label in a CSV file as a formula.

A label that begins as a formula does, after any apostrophes of its own, gains one apostrophe. So
taking one away from just those labels gives every label back.
"""

import polars as pl

_FORMULA = r"^'*(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


def protected(labels: pl.Series) -> pl.Series:
    """The labels as they are written."""
    return ("'" + labels).zip_with(_is_formula(labels), labels).alias(labels.name)


def unprotected(cells: pl.Series) -> pl.Series:
    """The inverse of `protected`."""
    if not cells.str.starts_with("'").any():
        return cells
    bare = cells.str.strip_prefix("'")
    return bare.zip_with(_is_formula(bare), cells)


def _is_formula(labels: pl.Series) -> pl.Series:
    return (labels.str.contains(_FORMULA) & ~labels.str.contains(_NUMBER)).fill_null(False)
