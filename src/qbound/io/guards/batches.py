"""What single batches show that a log's distinct labels do not: totals, spoilt ids, currencies."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.errors import Caveat
from qbound.core.text import shorten
from qbound.io.cells import check_one_currency
from qbound.io.formats.table import Cells
from qbound.io.guards import Refusal
from qbound.io.numbers import currencies_in

SCIENTIFIC = r"^\d(?:[.,]\d+)?E\+[1-9]\d$"  # as a spreadsheet shows a long number
_ROUNDED = r"^(?:\d{15}0+(?:\.0)?|\d(?:\.\d+)?e\+?(?:1[6-9]|[2-9]\d))$"
_TOTAL = r"(?i)^(?:.*\s)?(?:(?:sub-?)?totals?|totaal|totale|sum|summe|gesamt\w*|overall)\W*$"
_SUMMARY = f"{_TOTAL}|^(?:all|average|mean)$"  # as a sheet's last row may be called
_SUMMED = 20  # a reward that is the sum of this many others, none of them 0, is no accident
_VARIED = 100  # among fewer values of both signs, a small sum may well be one of them
_DWARFS, _ROUNDING = 3, 0.01  # a reward so many times the others may be their sum, rounded
_HEAD = 100  # the cells of a batch that tell its currency


@dataclass(frozen=True)
class Findings:
    """Those of some batches."""

    caveats: Mapping[str, Caveat] = field(default_factory=dict)  # the first of each code
    currencies: Mapping[tuple[str, str], str] = field(default_factory=dict)  # a cell in each

    @classmethod
    def of(cls, found: Iterable[Caveat], amounts: Iterable[Cells] = ()) -> "Findings":
        """Some warnings, and the currencies with which some columns of amounts begin."""
        currencies = {}
        for cells in (each.head(_HEAD) for each in amounts if each.values.dtype == pl.String):
            units = currencies_in(cells.values)
            for unit in units.drop_nulls().head(1):
                currencies[cells.values.name, unit] = cells.named(units == unit)
        return cls({caveat.code: caveat for caveat in reversed(list(found))}, currencies)

    def merged(self, other: "Findings") -> "Findings":
        """What either showed. A column that changes its currency is refused."""
        currencies = {**other.currencies, **self.currencies}
        for name in {name for name, _ in other.currencies}:
            check_one_currency([cell for (n, _), cell in currencies.items() if n == name])
        return Findings({**other.caveats, **self.caveats}, currencies)

    def __iter__(self) -> Iterator[Caveat]:
        return (self.caveats[code] for code in sorted(self.caveats, reverse=True))


def rounded_ids(cells: Cells) -> Iterator[Caveat]:
    """A spreadsheet keeps 15 digits of a number, a float 16, and a CSV only those on show."""
    values = cells.values
    if values.dtype == pl.String:
        if values.str.contains("E+", literal=True).any():
            cells.check(
                values.str.contains(SCIENTIFIC),
                "is '{}', an id that a spreadsheet has rounded, so that different ids may be one",
                "Export the log again, with that column formatted as text.",
            )
        long = values.filter(
            (values.str.len_bytes() > 15) | values.str.contains("e+", literal=True)
        )
        if len(long) and all(part.str.contains(_ROUNDED).all() for part in (long[:9], long)):
            yield rounded_labels(values.name, long[0])
    elif values.dtype.is_float():
        exact = 2**24 if values.dtype == pl.Float32 else 2**53
        if len(long := values.filter(values.abs() >= exact)):
            yield rounded_labels(values.name, str(long[0]))


def rounded_labels(name: str, example: str) -> Caveat:
    """The refusal of a column whose labels have lost digits."""
    return Refusal(
        "rounded-id",
        f"'{shorten(name)}' has long numbers, such as {shorten(example)}, that seem to have lost "
        "their last digits, as they do in a spreadsheet or as floats. Different labels may have "
        "become one. Export that column as text.",
    )


def totals(
    ids: Iterable[Cells], labels: Iterable[Cells], reward: Cells, rewards: Floats
) -> Iterator[Caveat]:
    """Rows that sum up others, as their words or their rewards show."""
    files = reward.origin.file_of(reward.rows)
    last = np.append(files[1:] != files[:-1], True)
    for cells in (each for each in ids if each.values.dtype == pl.String):
        some = cells.where(last | cells.values.str.ends_with("otal").to_numpy())
        if (found := some.values.str.contains(_TOTAL) | (some.values == "All")).any():
            yield _total(some.named(found))
    for cells in (each for each in labels if each.values.dtype == pl.String):
        yield from _labelled_totals(cells, last, rewards)
    yield from _unlabelled_totals(reward, np.flatnonzero(last), rewards)


def _labelled_totals(cells: Cells, last: Mask, rewards: Floats) -> Iterator[Caveat]:
    """A word such as Total, only in files' last rows or only beside the sum of the rows above."""
    some = cells.where(last | cells.values.str.ends_with("otal").fill_null(False).to_numpy())
    if not (found := some.values.str.contains(_SUMMARY).fill_null(False)).any():
        return
    marked = cells.values.is_in(some.values.filter(found).implode()).fill_null(False)
    rows = np.flatnonzero(marked.to_numpy())
    starts = np.append(0, rows[:-1] + 1)
    above = np.append(0, np.nancumsum(rewards))
    sums = (rows - starts > 1) & np.isclose(rewards[rows], above[rows] - above[starts], rtol=1e-3)
    closing = last[rows].all() and 2 * len(rows) < len(last)
    if closing or 2 * np.count_nonzero(sums & (rewards[rows] != 0)) > len(rows):
        yield _total(cells.named(marked))


def _unlabelled_totals(reward: Cells, lasts: Ints, rewards: Floats) -> Iterator[Caveat]:
    """A file's first or last reward that is the sum of all its others. One that dwarfs them may
    have been rounded, or sorted to any place."""
    firsts = np.append(0, lasts[:-1] + 1)
    numbers = rewards if np.isfinite(rewards).all() else np.nan_to_num(rewards)
    half, top = np.add.reduceat(numbers, firsts) / 2, int(np.abs(numbers).argmax())
    if np.isclose(numbers[top], half[lasts.searchsorted(top)], rtol=_ROUNDING / 2, atol=0):
        others = np.abs(np.delete(numbers, top))
        if np.count_nonzero(others) >= _SUMMED and abs(numbers[top]) > _DWARFS * others.max():
            yield _summing(reward, top)
    for ends in (lasts, firsts):
        for file in np.flatnonzero(np.isclose(numbers[ends], half, rtol=1e-6, atol=0)):
            own = numbers[firsts[file] : lasts[file] + 1]
            others = np.abs(np.delete(own, ends[file] - firsts[file]))
            varied = len(np.unique(others)) >= min(_VARIED, 0.9 * len(others))
            striking = varied or abs(half[file]) > others.max(initial=0)
            if striking and np.count_nonzero(others) >= _SUMMED:
                yield _summing(reward, ends[file])


def _summing(reward: Cells, row: int) -> Caveat:
    marked = pl.Series(np.arange(len(reward.values)) == row)
    return _total(reward.named(marked, "is {}, the sum of all the others"))


def _total(cell: str) -> Caveat:
    return Refusal("totals-row", f"{cell}, so that row looks like a total. Remove it.")
