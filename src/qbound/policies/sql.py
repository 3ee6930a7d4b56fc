"""Rules as one SQL expression, which takes each cell as `recommend` does."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.core.text import shorten
from qbound.states.conditions import Condition, Rule, edge_text, in_order
from qbound.states.values import spellings

# Labels that a database may hold as numbers, dates or truth values, and not as text.
_TYPED = re.compile(r"[-+\d][-+\d.:e ]*|true|false", re.IGNORECASE)


def case_expression(rules: Sequence[Rule], actions: pl.Series) -> str:
    """CASE WHEN rule THEN action ... END, which is NULL for a case that meets none."""
    reading = cache(_Categories)
    lines = [
        f"  WHEN {' AND '.join(_test(each, reading) for each in rule) or '1 = 1'} THEN {action}"
        for rule, action in zip(rules, _literals(actions), strict=True)
    ]
    return "\n".join(["CASE", *(lines or ["  WHEN 1 = 1 THEN NULL"]), "END"])


class _Categories:
    """How a column of these labels is compared, whichever type the database gave it."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        self.typed = all(_TYPED.fullmatch(label) for label in labels)
        self.spelled: dict[str, list[str]] = defaultdict(list)
        for text, place in spellings(labels).items():
            self.spelled[labels[place]].append(text)

    def test(self, name: str, condition: Condition) -> str:
        text = f"TRIM(CAST({name} AS VARCHAR(255)))" if self.typed else f"TRIM({name})"
        listed = [x for label in in_order(condition.labels) for x in sorted(self.spelled[label])]
        if condition.empty:
            text, listed = f"COALESCE({text}, '')", [*listed, ""]
        return f"{text} IN ({', '.join(_quoted(label) for label in listed)})"


def _test(condition: Condition, reading: Any) -> str:
    name, kind = _quoted(condition.column.name, '"'), condition.column.kind
    if kind == "category":
        categories: _Categories = reading(condition.column.categories)
        return categories.test(name, condition)
    if not condition.takes_values:
        return f"{name} IS NULL"
    ends = {">=": condition.low, "<": condition.high}
    tests = [
        f"{name} {sign} {_edge(end, kind)}" for sign, end in ends.items() if math.isfinite(end)
    ]
    test = " AND ".join(tests) or f"{name} IS NOT NULL"
    return f"({test} OR {name} IS NULL)" if condition.empty else test


def _edge(edge: float, kind: str) -> str:
    text = edge_text(edge, kind)
    if kind == "date":
        return _quoted(text)  # SQLite has no DATE '...', and others read the text as their date
    # Without an exponent 0.7 is a decimal, which a database rounds to the type of a short float.
    return text if "e" in text or float(np.float32(edge)) == edge else f"{text}e0"


def _literals(actions: pl.Series) -> list[str]:
    texts = actions.cast(pl.String).to_list()
    if actions.dtype == pl.Boolean:
        return [text.upper() for text in texts]
    plain = actions.dtype.is_numeric() and actions.cast(pl.Float64).is_finite().all()
    if plain and actions.dtype.is_float():
        return [text if "e" in text else f"{text}e0" for text in texts]
    return texts if plain else [_quoted(text) for text in texts]


def _quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise InputError(
            f"SQL has no way to write '{shorten(text)}', which holds a NUL character. "
            "Remove that from the log."
        )
    return mark + text.replace(mark, mark * 2) + mark
