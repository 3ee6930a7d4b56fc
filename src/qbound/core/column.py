"""A column that a log's cases carry: its role, its kind, and how its values are coded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from qbound.core.arrays import Floats

Edges = Mapping[str, tuple[float, ...]]  # for each binned state column, where its bins meet
Role = Literal[
    "state",
    "feature",
    "adjust",
    "date",
    "propensity",
    "outcome",
    "weight",  # positive, and the same in all the rows of a labelled episode
    "event",  # 1 where the reward is the time of the event, and 0 where that is only later
    "duration",  # at least 0; from the gaps in time, it is 0 in a terminated row
    "time",  # what orders the rows
    "unused",  # codes of a column that has no role, and many small groups; for guards alone
]
Kind = Literal["number", "date", "category"]

DAY = 86_400_000_000  # microseconds
CASE_ROLES = ("state", "feature", "adjust")  # what is known of a case before the decision


@dataclass(frozen=True)
class Column:
    """A column that the rows carry, as floats, with NaN for an empty cell.

    A date is its days since 1970, with any time of day as a fraction. A category is its index in
    `categories`. One of the user's columns may be listed in several roles, always as one kind.
    Times of day are numbers of hours, and the only numbers that have a `reading`.
    """

    name: str
    role: Role
    kind: Kind
    categories: tuple[str, ...] = ()  # in reading order, or as declared if they are `ordered`
    whole: bool = field(default=False, compare=False)  # every value is an integer or a midnight
    reading: str | None = field(default=None, compare=False)  # the order or format its dates needed
    ordered: bool = False  # its categories are all the levels of a scale, logged or not
    missing: tuple[str, ...] = field(default=(), compare=False)  # cell values that mean empty
    mark: str = field(default="", compare=False)  # the decimal mark that its text showed, if any
    binary: bool = field(default=False, compare=False)  # it holds numbers, and only 0 and 1
    currency: str = field(default="", compare=False)  # the one that its text showed, if any
    zoned: bool | None = field(default=None, compare=False)  # see `io.dates.is_zoned`

    @property
    def is_flag(self) -> bool:
        """Whether its categories are only true and false, which a user knows as Booleans."""
        return self.categories in (("false", "true"), ("false",), ("true",))

    def decoded(self, values: Floats) -> pl.Series:
        """The values as a user knows them."""
        series = pl.Series(self.name, values, nan_to_null=True)
        if self.kind == "category":
            labels = pl.Series(self.name, self.categories, pl.String)
            return (labels == "true" if self.is_flag else labels).gather(series.cast(pl.UInt32))
        if self.kind == "number":
            return series.cast(pl.Int64) if self.whole else series
        moments = (series * DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return moments.dt.date() if self.whole else moments
