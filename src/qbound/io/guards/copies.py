"""Rows that were copied, as by a join or by exports that overlap, told from honest ties.

Copies make a log look larger than it is, and put one row on both sides of the split. Independent
rows tie too, so equal rows are held against what the log's own columns explain, in three ways:

- Where cases seldom recur, rows with one case should differ in action and reward as others do.
- Where rewards seldom recur, equal ones should be no commoner than evenly spaced ones.
- Where both recur, the numbers of equal rows should have no common factor.

Steps between labelled states recur by nature. They are judged once they are in order, with the next
state as a part of the case, and whole episodes by their numbers.

Rows of one episode or cluster are one piece of evidence already, so they may be equal.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Keys
from qbound.core.errors import Caveat
from qbound.core.log import CaseLog
from qbound.core.pairs import CENSORED
from qbound.io.guards import Refusal

SAMPLE_ROWS = 1 << 15

_ROW = ("case", "action", "reward")
_MATERIAL = 0.05  # this share of copies understates a variance by about a tenth
_EXCESS = 4  # times what chance explains
_PURITY = 8  # a habit kept 19 times in 20 makes actions differ only five times less often
_EVIDENCE = 12  # a Poisson count with this mean is under an eighth of it once in 10,000 times
_SEVERAL = 20  # so many independent counts are all even once in a million times
_SMALL_GROUP = 10  # a case or reward that has more rows than this is a common one
_RARE = 0.2  # a reward that is likelier than this to recur by chance says nothing
_EVEN = 0.02  # gaps that agree to this share are the steps of a scale, even a curved one
_HALF = np.uint64(32)


@dataclass(frozen=True, eq=False)
class Sample:
    """The first rows in the order of their case's hash and their reward, so with all their copies.

    It is the same however the log is cut into batches.
    """

    rows: pl.DataFrame

    @classmethod
    def of(cls, case: Keys, action: Keys, reward: Floats, unit: Keys, place: Ints) -> "Sample":
        """That of a batch. Without labels, each row's `unit` is its own."""
        bits = (reward + 0.0).view(np.uint64)
        rank = (case >> _HALF << _HALF) | (bits >> _HALF)
        kept = _lowest(rank)
        columns = {"case": case, "action": action, "reward": reward, "unit": unit, "place": place}
        return cls(pl.DataFrame({n: v[kept] for n, v in (columns | {"rank": rank}).items()}))

    def merged(self, other: "Sample") -> "Sample":
        """That of both sets of rows."""
        both = pl.concat([self.rows, other.rows])
        return Sample(both[_lowest(both["rank"].to_numpy())])

    def whole_groups(self) -> pl.DataFrame:
        """The rows, less those at the end whose copies may have been cut off."""
        full = self.rows.height >= SAMPLE_ROWS
        return self.rows.filter(pl.col("rank") < pl.col("rank").max()) if full else self.rows


def _lowest(rank: Keys) -> Ints:
    if len(rank) <= SAMPLE_ROWS:
        return np.arange(len(rank))
    return np.argpartition(rank, SAMPLE_ROWS)[:SAMPLE_ROWS]


def copied_rows(
    sample: Sample, roles: frozenset[str], recurring: bool, at: Callable[[int], str]
) -> Iterator[Caveat]:
    """The refusal of a log with copies. `at` names a row by its place.

    Steps from state to state are `recurring` by nature, so only their counts can give copies away.
    """
    rows = sample.whole_groups().sort("place")
    if rows.select(_ROW).n_unique() > (1 - _MATERIAL / _EXCESS) * rows.height:
        return
    found = []
    if not recurring:
        apart = _counted(rows.unique([*_ROW, "unit"], keep="first", maintain_order=True), _ROW)
        found += [_by_cases(apart), _by_rewards(apart)]
    if "cluster" not in roles:
        found.append(_by_counts(_counted(rows, (*_ROW, "unit") if "episode" in roles else _ROW)))
    if (copies := next((each for each in found if each.height), None)) is not None:
        first, second = copies.sort("first").select("first", "second").row(0)
        yield Refusal(
            "copied-rows",
            f"{at(first)} and {at(second)} are identical in case, action and reward, and rows "
            "repeat far more often than chance explains, as after a join or with exports that "
            "overlap. Copies would count as fresh evidence. Remove the duplicates, or name the "
            "column that says whose each row is with --cluster (cluster= in Python).",
        )


def copied_steps(log: CaseLog) -> Iterator[Caveat]:
    """The same for a log of states that is in order, from its first rows."""
    if log.clustered or not log.labels or not log.transitions:
        return
    chunk = log.parts[0]()
    size = min(len(chunk), 2 * SAMPLE_ROWS)
    if len(np.unique(chunk.reward[:size])) > (1 - _MATERIAL) * size:
        return
    episode = chunk.bounds.searchsorted(np.arange(size), "right")
    case = chunk.label[:size].astype(np.int64) << 32 | chunk.successor[:size] - CENSORED
    steps = {"case": case, "action": chunk.action[:size], "reward": chunk.reward[:size]}
    rows = pl.DataFrame(steps | {"unit": episode}).with_row_index("place")
    apart = rows.unique([*_ROW, "unit"]) if log.labelled else rows
    noisy = _counted(apart, _ROW).filter(pl.len().over("case", "action") >= _SEVERAL)
    tied = (noisy["count"] - 1).sum() >= max(_MATERIAL * size, 1) and _by_rewards(noisy).height
    if tied or (log.labelled and size == log.rows and _episodes_multiplied(rows)):
        yield Refusal(
            "copied-rows",
            "Steps that are identical in state, action, reward and next state repeat far more "
            "often than chance explains, as after a join or with exports that overlap. Copies "
            "would count as fresh evidence. Remove the duplicates, or name the column that says "
            "whose each row is with --cluster (cluster= in Python).",
        )


def _episodes_multiplied(rows: pl.DataFrame) -> bool:
    """Whether every episode comes a multiple of some number of times."""
    steps = pl.struct(*_ROW, step=pl.int_range(pl.len()).over("unit")).hash() // len(rows)
    paths = rows.with_columns(path=steps).group_by("unit").agg(pl.col("path").sum())
    counts = paths["path"].value_counts()["count"].to_numpy()
    return bool(len(counts) >= _SEVERAL and np.gcd.reduce(counts) > 1)


def _counted(rows: pl.DataFrame, by: tuple[str, ...]) -> pl.DataFrame:
    """Each distinct row, with its `count` and the places of its `first` and `second` copy."""
    place = pl.col("place")
    return rows.group_by(by).agg(
        count=pl.len().cast(pl.Int64), first=place.first(), second=place.slice(1, 1).first()
    )


def _by_cases(distinct: pl.DataFrame) -> pl.DataFrame:
    """The copies, if rows that share a rare case nearly always share their action and reward."""
    count, rows = pl.col("count"), int(distinct["count"].sum())
    recurring = distinct.filter(count.sum().over("case").is_between(2, _SMALL_GROUP))
    cases = recurring.group_by("case").agg(count.sum(), pl.col("action", "reward").n_unique())
    sizes, groups = np.unique(cases["count"].to_numpy(), return_counts=True)
    for part in ("action", "reward"):
        shares = distinct.group_by(part).agg(count.sum())["count"].to_numpy() / rows
        expected = groups @ (1 - (shares ** sizes[:, None]).sum(axis=1))
        if expected < max(_EVIDENCE, _PURITY * (cases[part] > 1).sum()):
            return distinct.clear()
    return _if_material(recurring, rows)


def _by_rewards(distinct: pl.DataFrame) -> pl.DataFrame:
    """The copies, if a case and action with many different rewards have each several times.

    Chance gives three measures of how often that should be: how common the reward is elsewhere,
    whether the case has it under another action, and how often rewards are evenly spaced, as on
    any scale that is coarse enough to tie.
    """
    count, reward, cell = pl.col("count"), pl.col("reward"), ("case", "action")

    def is_even(values: pl.Expr) -> pl.Expr:
        below, above = values - values.shift(1), values.shift(-1) - values
        return (above - below).abs() <= _EVEN * below

    elsewhere = (count.sum().over("reward") - count) / count.sum()
    in_cell = (pl.col("case") == pl.col("case").shift(1)) & (
        pl.col("action") == pl.col("action").shift(1)
    )
    inner = (
        distinct.filter(reward.is_not_nan())
        .sort(*_ROW)
        .with_columns(
            common=1 - (-elsewhere * count.sum().over(cell)).exp(),
            twinned=pl.len().over("case", "reward") > 1,
            even=is_even(reward) | (is_even(reward.rank("dense").cast(pl.Int64)) & (elsewhere > 0)),
        )
        .filter(in_cell & in_cell.shift(-1) & (pl.col("common") < _RARE) & (count <= _SMALL_GROUP))
    )
    expected = sum(inner[measure].sum() for measure in ("common", "twinned", "even"))
    if (inner["count"] > 1).sum() < _EXCESS * expected + _SEVERAL or _ties_anyway(distinct):
        return distinct.clear()
    return _if_material(inner, int(inner["count"].sum()))


def _ties_anyway(distinct: pl.DataFrame) -> bool:
    """Whether an action's rewards tie between cases about as within them, as a price list's do."""
    count = pl.col("count").cast(pl.Float64)
    rare = distinct.filter(count.sum().over("reward") < _MATERIAL * count.sum())
    in_cell, in_action = count.sum().over("case", "action"), count.sum().over("action")
    equal = count.sum().over("action", "reward")
    within, between = rare.select(
        within=count.dot(count - 1) / count.dot(in_cell - 1),
        between=count.dot(equal - count) / count.dot(in_action - in_cell),
    ).row(0)
    return bool(within < 2 * between)


def _by_counts(distinct: pl.DataFrame) -> pl.DataFrame:
    """The copies, if every row comes a multiple of some number of times.

    In a balanced design with a fixed reward, each comes equally often. That is left alone.
    """
    counts = distinct["count"].to_numpy()
    multiplied = len(counts) >= _SEVERAL and np.gcd.reduce(counts) > 1
    rewards_vary = distinct.select("case", "action").n_unique() < len(counts)
    return distinct if multiplied and (rewards_vary or np.ptp(counts)) else distinct.clear()


def _if_material(distinct: pl.DataFrame, rows: int) -> pl.DataFrame:
    copies = distinct.filter(pl.col("count") > 1)
    return copies if (copies["count"] - 1).sum() >= _MATERIAL * rows else copies.clear()
