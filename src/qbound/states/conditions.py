"""A condition on one column, and the text in which people read a rule and we read it back.

    40 <= age < 60 and region in (north, "St. Mary's") and (joined >= 2024-01-31 or empty)

The text alone says of what kind each column is: `=` and `in` are for categories, and `<` and `>=`
for numbers and dates. A name or a label that could be misread is quoted, as in JSON.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby

from qbound.core.column import Column
from qbound.core.labels import NUMBER

EVERY_CASE = "every case"
EPOCH, ONE_DAY = datetime(1970, 1, 1), timedelta(days=1)
SHORTEST_RUN, LONGEST_RUN = 4, 100_000  # of the whole numbers in a list that are written `3 to 9`

_KEYWORD = r"(?:and|or|in|is|not|to|empty)(?![^\s,)])"
_WORD = rf"(?!{_KEYWORD})[\w.\-+/%&'’:]+"
_BARE = rf"{_WORD}(?: {_WORD})*"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LABEL, _NAME = rf"(?:{_QUOTED}|{_BARE})", rf"(?:{_QUOTED}|(?=[^\W\d]){_BARE})"
_DATE = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d+)?)?"
_EDGE = rf"(?:{_DATE}|{NUMBER})"
_ITEM = rf"(-?\d+) to (-?\d+)|({_LABEL})"
_TESTS = (
    rf"< (?P<high>{_EDGE})",
    rf">= (?P<low>{_EDGE})",
    rf"= (?P<label>{_LABEL})",
    rf'in \((?P<labels>(?:{_QUOTED}|[^")])+)\)',
    r"is (?P<filled>not )?(?P<bare>empty)",
)
_CONDITION = re.compile(
    rf"(?P<open>\()?(?:(?P<between>{_EDGE}) <= )?(?P<name>{_NAME}) (?:{'|'.join(_TESTS)})"
    r"(?P<empty> or empty)?(?(open)\))(?: and (?!\Z)|\Z)"
)


@dataclass(frozen=True)
class Condition:
    """low <= x < high for a number or a date (in days from 1970), and x in `among` for a category.

    With `among` left out, any category of the column meets it.
    """

    column: Column
    low: float = -math.inf
    high: float = math.inf
    among: frozenset[str] | None = None
    empty: bool = False  # whether an empty cell meets it

    def __and__(self, other: "Condition") -> "Condition":
        """Both at once, of one column."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        among = self.labels & other.labels if self.column.kind == "category" else None
        return Condition(self.column, low, high, among, self.empty and other.empty)

    def as_flag(self) -> "Condition":
        """Of a column of 0 and 1, for reading: the one of those that meets it, if just one does."""
        met = frozenset(str(value) for value in (0, 1) if self.low <= value < self.high)
        if self.column.kind != "number" or len(met) != 1:
            return self
        return Condition(replace(self.column, kind="category"), among=met, empty=self.empty)

    @property
    def labels(self) -> frozenset[str]:
        """The categories that meet it."""
        return frozenset(self.column.categories) if self.among is None else self.among

    @property
    def edges(self) -> list[float]:
        """Those of its two ends that are finite."""
        return [end for end in (self.low, self.high) if math.isfinite(end) and self.takes_values]

    @property
    def takes_values(self) -> bool:
        """Whether any cell that is not empty meets it."""
        return bool(self.labels) if self.column.kind == "category" else self.low < self.high


Rule = tuple[Condition, ...]  # all of them at once, each of another column


def rule_text(rule: Sequence[Condition]) -> str:
    """A rule as people read it."""
    return " and ".join(_text(each, alone=len(rule) == 1) for each in rule) or EVERY_CASE


def parse_rule(text: str) -> Rule | None:
    """The inverse of `rule_text`, or None for any other text."""
    rule, position = [], 0
    while position < len(text) and text != EVERY_CASE:
        if (match := _CONDITION.match(text, position)) is None:
            return None
        try:
            rule.append(_condition(match))
        except ValueError:
            return None
        position = match.end()
    return tuple(rule)


def edge_text(edge: float, kind: str) -> str:
    """A number in its shortest exact spelling, or a date as ISO has it."""
    if kind == "date":
        return (EPOCH + edge * ONE_DAY).isoformat(" ").removesuffix(" 00:00:00")
    return repr(float(edge) + 0.0).removesuffix(".0")


def in_order(labels: frozenset[str]) -> list[str]:
    """Numbers by size, and then the other labels by the alphabet."""
    return sorted(labels, key=lambda x: (float(x) if re.fullmatch(NUMBER, x) else math.inf, x))


def _text(condition: Condition, alone: bool) -> str:
    name = _quoted(condition.column.name, _NAME)
    if not condition.takes_values:
        return f"{name} is empty"
    text = _values_text(condition, name) + " or empty" * condition.empty
    formula = text.startswith("-")  # as a spreadsheet would take it
    return f"({text})" if formula or (condition.empty and not alone) else text


def _values_text(condition: Condition, name: str) -> str:
    if condition.column.kind == "category":
        items = ", ".join(_items(in_order(condition.labels)))
        return f"{name} = {items}" if len(condition.labels) == 1 else f"{name} in ({items})"
    match [edge_text(edge, condition.column.kind) for edge in condition.edges]:
        case [low, high]:
            return f"{low} <= {name} < {high}"
        case [edge]:
            return f"{name} < {edge}" if math.isinf(condition.low) else f"{name} >= {edge}"
    return f"{name} is not empty"


def _items(labels: Sequence[str]) -> Iterator[str]:
    """The labels of a list, with each long run of whole numbers as its two ends."""

    def run_of(item: tuple[int, str]) -> object:
        place, label = item
        whole = re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label)
        return (int(label) - place, place // LONGEST_RUN) if whole else label

    for _, items in groupby(enumerate(labels), run_of):
        run = [_quoted(label, _LABEL) for _, label in items]
        yield from [f"{run[0]} to {run[-1]}"] if len(run) >= SHORTEST_RUN else run


def _quoted(text: str, bare: str) -> str:
    if '"' not in text and re.fullmatch(bare, text):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _unquoted(text: str) -> str:
    return str(json.loads(text)) if text.startswith('"') else text


def _condition(match: re.Match[str]) -> Condition:
    name, empty = _unquoted(match["name"]), bool(match["empty"])
    if match["between"] and not match["high"]:
        raise ValueError(match[0])
    if match["bare"]:
        start = -math.inf if match["filled"] else math.inf
        return Condition(Column(name, "feature", "number"), start, empty=empty or start > 0)
    if listed := match["label"] or match["labels"]:
        among = frozenset(_labels(listed))
        return Condition(Column(name, "feature", "category"), among=among, empty=empty)
    ends = match["between"] or match["low"] or "-inf", match["high"] or "inf"
    dated = any(re.fullmatch(_DATE, end) for end in ends)
    low, high = (_edge(end, dated) for end in ends)
    if low >= high:
        raise ValueError(match[0])
    return Condition(Column(name, "feature", "date" if dated else "number"), low, high, empty=empty)


def _labels(listed: str) -> Iterator[str]:
    if not re.fullmatch(rf"(?:{_ITEM})(?:, ?(?:{_ITEM}))*", listed):
        raise ValueError(listed)
    for first, last, label in re.findall(_ITEM, listed):
        if label:
            yield _unquoted(label)
        elif 0 <= int(last) - int(first) < LONGEST_RUN:
            yield from map(str, range(int(first), int(last) + 1))
        else:
            raise ValueError(listed)


def _edge(text: str, dated: bool) -> float:
    if dated and not text.endswith("inf"):
        return (datetime.fromisoformat(text) - EPOCH) / ONE_DAY
    return float(text)
