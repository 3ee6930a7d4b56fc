"""Users' names for states and actions, and the integer codes that stand for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from qbound.core.arrays import Ints
from qbound.core.errors import InputError
from qbound.core.text import listing, shorten

UNKNOWN = -1
MAX_STATES = 5_000_000  # a guard on memory: a state with more labels is nearly always an id
MAX_PAIRS = 20_000_000  # likewise, for the arrays with an entry a pair
# A state column keeps its name in our tables when there are several, so it cannot have these.
RESERVED = (
    "action",
    "probability",
    "visits",
    "q",
    "recommended",
    "gain",
    "uncertainty",
    "usual_action",
    "usual_share",
    "usual_visits",
)
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
RANGE = rf"^(?:>= (?<from>{NUMBER})|(?:(?<low>{NUMBER}) to )?< (?<high>{NUMBER}))$"


@dataclass(frozen=True, eq=False)
class Labels:
    """Row i of `frame` is the label with code i, in the user's own columns and types."""

    frame: pl.DataFrame

    @classmethod
    def of(cls, values: pl.DataFrame) -> tuple["Labels", Ints]:
        """The distinct rows of `values` in reading order (2 before 10), and each row's code."""
        labels = cls(in_reading_order(values.unique()))
        return labels, labels.find(values)

    @classmethod
    def numbered(cls, name: str, count: int) -> "Labels":
        """The labels 0, 1, ..., count - 1."""
        return cls(pl.DataFrame({name: np.arange(count)}))

    def __len__(self) -> int:
        return self.frame.height

    @property
    def names(self) -> list[str]:
        """The user's names for the columns."""
        return self.frame.columns

    @cached_property
    def text(self) -> pl.Series:
        """Each label as the text by which it is matched."""
        return text_of(self.frame)

    def find(self, values: pl.DataFrame) -> Ints:
        """The code of each row, matched by text and column position; UNKNOWN where it has none."""
        return places_in(text_of(values), self.text)

    def columns(self, codes: Ints, role: str) -> pl.DataFrame:
        """The labels of `codes` for a table: one column is named `role`, several keep theirs."""
        rows = self.frame[codes]
        return rows.rename({self.names[0]: role}) if rows.width == 1 else rows

    def describe(self, code: int) -> str:
        """One label as it appears in a message."""
        values = [shorten(str(value)) for value in self.frame.row(int(code))]
        if len(values) == 1:
            return f"'{values[0]}'"
        named = (f"{shorten(name)}={value}" for name, value in zip(self.names, values, strict=True))
        return f"({', '.join(named)})"

    def describe_some(self, codes: Ints) -> str:
        """The first few of many labels as they appear in a message."""
        return listing([self.describe(code) for code in codes[:5]], len(codes))


def text_of(values: pl.DataFrame) -> pl.Series:
    """One string a row: the text of its columns, joined by a separator that nobody types."""
    columns = [pl.nth(i).cast(pl.String) for i in range(values.width)]
    return values.select(pl.concat_str(columns, separator="\x1f")).to_series()


def places_in(text: pl.Series, known: pl.Series) -> Ints:
    """The place of each text among the distinct `known` ones; UNKNOWN where it has none."""
    places = known.to_frame("text").with_row_index("place")
    found = text.to_frame("text").join(places, on="text", how="left", maintain_order="left")
    return found["place"].cast(pl.Int64).fill_null(UNKNOWN).to_numpy(writable=True)


def spelled_like(text: pl.Series, known: pl.Series) -> pl.Series:
    """`text` with 3.0 as 3, or 3 as 3.0, wherever only the other spelling is among `known`.

    Whole numbers turn into floats when a column gains a gap or a fraction.
    """
    spellings = known.cast(pl.String).unique().implode()
    short = text.str.replace(r"^(-?\d+)\.0$", "$1")
    other = text.str.replace(r"^(-?\d+)$", "${1}.0").zip_with(short == text, short)
    return other.zip_with(other.is_in(spellings) & ~text.is_in(spellings), text)


def check_label_count(count: int, limit: int, noun: str) -> None:
    """Refuse a log with more states, actions or pairs than the limit."""
    if count > limit:
        raise InputError(
            f"The log has more than {limit:,} {noun}, which is the limit. Leave ids out of the "
            "state, and cut measurements into ranges with --bins (bins= in Python)."
        )


def in_reading_order(values: pl.DataFrame) -> pl.DataFrame:
    """Rows sorted by number where a label reads as one or as a range, and by text otherwise."""
    texts = [pl.nth(i).cast(pl.String) for i in range(values.width)]
    keys = [key for text in texts for key in (_number_in(text), text)]
    return values.sort(keys, nulls_last=True)


def _number_in(text: pl.Expr) -> pl.Expr:
    return pl.coalesce(text.cast(pl.Float64, strict=False), _lower_end(text))


def _lower_end(label: pl.Expr) -> pl.Expr:
    """Where a range label's bin begins, and null for any other text."""
    ends = label.str.extract_groups(RANGE).struct
    unbounded = pl.when(ends["high"].is_not_null()).then(pl.lit("-inf"))
    return pl.coalesce(ends["from"], ends["low"], unbounded).cast(pl.Float64, strict=False)
