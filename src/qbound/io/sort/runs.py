"""Each batch of a log as a run: its rows checked, hashed and sorted by episode and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from qbound.core.arrays import Floats, Ints, Keys
from qbound.core.compiled import kernel
from qbound.core.hashing import FEW_ROWS, combined, hashed, row_hashes
from qbound.io.actions import in_ranges
from qbound.io.cells import (
    MISSING_REMEDY,
    as_flags,
    as_ids,
    as_labels,
    as_numbers,
    bare_integers,
    numbers_in,
)
from qbound.io.columns import KEYWORDS
from qbound.io.formats.table import Cells
from qbound.io.guards.batches import Findings, rounded_ids, totals
from qbound.io.guards.codes import stray_codes
from qbound.io.guards.copies import Sample
from qbound.io.sort.pieces import ROW_BITS, Piece, RoleBatch, SortPlan
from qbound.io.sort.shuffle import shuffle_keys
from qbound.io.sort.spill import Arrays, Spilled, SpillStore
from qbound.io.sort.vocabulary import LabelSet, distinct
from qbound.io.times import Times

_ISO_DATE, _PADDED = r"^(\d{4})-(\d\d)-(\d\d)$", r"^0\d.*"
ANY_STATE = "all"  # the label of the one state of a log that has no column of labels
_ONE = pl.Enum([ANY_STATE])
_FEW = 32  # up to here an insertion sort is the quicker
_TIME_BITS = 14
_STRETCH_ROWS = 4  # on average; shorter ones are not worth sorting whole
SAMPLE_EVERY = 1 << 10  # one row in this many helps to choose where segments meet

# The bits of a row's flags. UNREADABLE: a carried column of its next state holds no number.
TERMINATED, TRUNCATED, UNREADABLE = np.uint8(1), np.uint8(2), np.uint8(4)

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class SortedRun:
    """A sorted batch in the store, and the sort keys of an even sample of its rows."""

    spilled: Spilled
    rows: int
    key: Keys
    time: Times
    latest: float  # of all its rows' times, in the units of a duration


def make_runs(plan: SortPlan, store: SpillStore, piece: Piece) -> tuple[list[SortedRun], LabelSet]:
    """The runs of a piece, and the labels in them."""
    runs, seen = [], LabelSet()
    for batch in piece.batches():
        labels, more, (state, action) = _labels(batch, plan)
        columns = _order(batch, plan, piece.number) | labels
        columns["reward"] = _rewards(batch, optional=bool(piece.missing.listed))
        if plan.guarded:
            findings = _findings(batch, plan, columns["reward"])
            more = replace(more, findings=findings, sample=_sample(columns, state, action, plan))
        seen = seen.merged(more)
        if plan.shuffled and store.folder:  # in memory, all the rows are shuffled together later
            columns["key"] = shuffle_keys(columns, columns["pair"], plan)
        runs.append(_sorted(columns, plan, store))
    return runs, seen


def _rewards(batch: RoleBatch, optional: bool) -> Floats:
    """With NaN for those that are listed as missing."""
    rewards = as_numbers(batch["reward"], "reward", optional)
    if "event" in batch:
        batch["reward"].check(
            pl.Series(rewards < 0),
            "is {}, which is negative",
            f"With event, the reward is a time, so at least 0. Correct it. {MISSING_REMEDY}",
        )
    return rewards


def _findings(batch: RoleBatch, plan: SortPlan, rewards: Floats) -> Findings:
    ids = [*batch.all("episode"), *batch.all("cluster")]
    labels = [cells for role in ("state", "action", "features") for cells in batch.all(role)]
    found = [*totals(ids, labels, batch["reward"], rewards)]
    found += [each for cells in ids for each in rounded_ids(cells)]
    amounts = [batch["reward"]]
    amounts += [
        batch.at(KEYWORDS[reader.column.role], place)
        for reader, place in plan.readers
        if reader.column.kind == "number"
    ]
    if plan.options.action_edges is not None:
        found += stray_codes(plan.action_name, numbers_in(batch["action"]))
        amounts.append(batch["action"])
    return Findings.of(found, amounts)


def _sample(columns: Columns, state: Keys, action: Keys, plan: SortPlan) -> Sample | None:
    """Of the rows, unless a copy would show as a step that is logged twice or leads astray."""
    if plan.recurring and not plan.roles.isdisjoint(["time", "next_state"]):
        return None
    case = state + row_hashes(columns["carried"], plan.case_places)
    own = columns["key"] if "episode" in plan.roles else columns["place"].view(np.uint64)
    return Sample.of(case, action, columns["reward"], columns.get("unit", own), columns["place"])


def _sorted(columns: Columns, plan: SortPlan, store: SpillStore) -> SortedRun:
    order = order_by(columns["key"], np.require(columns["time"], requirements="W"))
    columns = in_order(columns, order)
    key, time = (columns[name][::SAMPLE_EVERY].copy() for name in ("key", "time"))
    latest = float(plan.clock.amounts(columns["time"].max(keepdims=True))[0])
    return SortedRun(store.put(columns), len(order), key, time, latest)


def _order(batch: RoleBatch, plan: SortPlan, table: int) -> Columns:
    """Each row's sort `key` and `time`, its `alternative` times, `place` and `unit`."""
    place = batch.batch.rows + np.int64(table << ROW_BITS)
    time, *alternatives = (
        plan.clock.times(batch["time"]) if "time" in batch else [place.astype(float)]
    )
    columns: Columns = {
        "place": place,
        "time": time,
        "alternative": _side_by_side(alternatives, len(place)),
    }
    if "cluster" in batch:
        columns["unit"] = hashed(as_ids(batch["cluster"], "cluster"))
    if "episode" in batch:
        columns["key"] = hashed(as_ids(batch["episode"], "episode"))
    elif "cluster" in batch and "time" in batch:
        columns["key"] = columns["unit"]  # each cluster has its own clock
    else:
        columns["key"] = np.zeros(len(place), np.uint64)
    return columns


def _labels(batch: RoleBatch, plan: SortPlan) -> tuple[Columns, LabelSet, tuple[Keys, Keys]]:
    """Each row's `pair`, `next` state, carried columns and `flags`; and its state and action."""
    states, measured = _states(batch, "state", plan)
    cells, edges = batch["action"], plan.options.action_edges
    actions = [as_labels(cells, "action") if edges is None else in_ranges(cells, edges)]
    state, action = combined([hashed(part) for part in states]), hashed(actions[0])
    pair = combined([state, action])
    columns: Columns = {"pair": pair, "flags": _flags(batch)}
    for reader, place in plan.readers:
        cells = batch.at(KEYWORDS[reader.column.role], place)
        measured[reader.column.name] = reader.floats(cells)
    measured |= dict(zip(plan.id_names, map(_id_codes, batch.all("unused")), strict=True))
    columns["carried"] = _side_by_side(list(measured.values()), len(pair))
    pairs = pl.DataFrame({"key": pair, "state": state, "action": action})
    pairs = pairs[first := pairs["key"].arg_unique()]
    seen = LabelSet(
        pairs=pairs,
        states=distinct(state[first], [part[first] for part in states]),
        actions=distinct(action[first], [actions[0][first]]),
        next_states=_add_next(batch, plan, columns) if "next_state" in batch else None,
        state_types=frozenset([tuple(part.dtype for part in states)]),
        action_types=frozenset([(actions[0].dtype,)]),
    )
    return columns, seen, (state, action)


def _id_codes(cells: Cells) -> Floats:
    """A number as it is and an ISO date as its digits, so that neighbours are known. Any other
    label is as much of its hash as a float holds, and an empty cell is NaN."""
    values = bare_integers(cells.values)
    codes = (hashed(values) >> np.uint64(11)).astype(np.float64)
    if not values.dtype.is_numeric():
        values = values.cast(pl.String).str.replace(_ISO_DATE, "$1$2$3").str.replace(_PADDED, "")
    numbers = values.cast(pl.Float64, strict=False).to_numpy()
    codes = np.where(np.abs(numbers) < 2**53, numbers, codes)
    return np.where(cells.values.is_null().to_numpy(), np.nan, codes)


def _add_next(batch: RoleBatch, plan: SortPlan, columns: Columns) -> pl.DataFrame:
    """Add the next states to `columns`, and return those that follow a row not terminated."""
    cells = batch.all("next_state")
    states, measured = _states(batch, "next_state", plan)
    columns["next"] = combined([hashed(part) for part in states])
    for name, numbers in measured.items():
        filled = cells[plan.state_names.index(name)].values.is_not_null().to_numpy()
        columns["flags"] |= UNREADABLE * (filled & ~np.isfinite(numbers))
    columns["stated"] = _side_by_side(list(measured.values()), len(batch.batch))
    goes_on = columns["flags"] & TERMINATED == 0
    found = distinct(columns["next"][goes_on], [part.filter(goes_on) for part in states])
    return found.drop_nulls()


def _states(
    batch: RoleBatch, role: str, plan: SortPlan
) -> tuple[list[pl.Series], dict[str, Floats]]:
    """The state columns that are labels, or one label for all; and those that are numbers."""
    labels, measured, optional = [], {}, role == "next_state"
    for name, cells in zip(plan.state_names, batch.all(role), strict=True):
        if name in plan.label_names:
            labels.append(as_labels(cells, "state", optional))
        else:
            measured[name] = numbers_in(cells) if optional else as_numbers(cells, "binned state")
    return labels or [pl.repeat(ANY_STATE, len(batch.batch), dtype=_ONE, eager=True)], measured


def _flags(batch: RoleBatch) -> NDArray[np.uint8]:
    flags = np.zeros(len(batch.batch), np.uint8)
    for role, bit in (("terminated", TERMINATED), ("truncated", TRUNCATED)):
        if role in batch:
            flags |= bit * as_flags(batch[role])
    return flags


def _side_by_side(columns: Sequence[Times], rows: int) -> NDArray[Any]:
    return np.column_stack(columns) if columns else np.empty((rows, 0))


def in_order(rows: Arrays, order: Ints) -> Columns:
    """Those rows of each array. Where they are already the first ones, nothing is copied."""
    if (order[1:] > order[:-1]).all() and order[-1:].sum() < len(order):
        return {name: np.require(values[: len(order)], None, "W") for name, values in rows.items()}
    return {name: _taken(values, order) for name, values in rows.items()}


def _taken(values: NDArray[Any], order: Ints) -> NDArray[Any]:
    """NumPy would check each index, and visit each row even of a table without columns."""
    return values.take(order, axis=0, mode="clip") if values.size else values[: len(order)]


def order_by(key: Keys, time: Times) -> Ints:
    """The stable order by `key` and then `time`."""
    if len(key) <= FEW_ROWS:
        return np.lexsort((time, key))
    order = _by_stretches(key, time)
    return _by_rows(key, time) if order is None else order


def _by_stretches(key: Keys, time: Times) -> Ints | None:
    """Where episodes come in long stretches that are in order and do not overlap, sort those."""
    breaks = (key[1:] != key[:-1]) | (time[1:] < time[:-1])
    if np.count_nonzero(breaks) > len(key) // _STRETCH_ROWS:
        return None
    bounds = np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(key)]])
    order = order_by(key[bounds[:-1]], time[bounds[:-1]])
    start, stop = bounds[order], bounds[order + 1]
    last, following = stop[:-1] - 1, start[1:]
    if ((key[last] == key[following]) & (time[last] >= time[following])).any():
        return None
    rows = np.repeat(stop - np.cumsum(stop - start), stop - start)
    rows += np.arange(len(key))
    return rows


def _by_rows(key: Keys, time: Times) -> Ints:
    """NumPy sorts plain integers with vector instructions, ten times as fast as it sorts by two
    keys. So a rough time and the row's number replace the low bits of each hash, and a kernel
    settles what that leaves."""
    bits, earliest = len(key).bit_length(), float(time.min())
    packed = _packed(key, time, earliest, float(time.max()) - earliest or 1.0, bits)
    packed.sort()
    order = (packed & np.uint64((1 << bits) - 1)).view(np.int64)
    low = np.uint64((1 << bits + _TIME_BITS) - 1)
    for start, stop in _settle_short_groups(order, packed, low, key, time):
        rows = order[start:stop]
        rows[:] = rows[np.lexsort((time[rows], key[rows]))]
    return order


@kernel
def _packed(key: Keys, time: Times, earliest: float, span: float, bits: int) -> Keys:
    packed, shift = np.empty(len(key), np.uint64), np.uint64(bits + _TIME_BITS)
    latest = (1 << _TIME_BITS) - 1
    for row in range(len(key)):
        rough = int((time[row] - earliest) / span * latest) & latest
        packed[row] = key[row] >> shift << shift | np.uint64(rough << bits | row)
    return packed


@kernel
def _settle_short_groups(
    order: Ints, packed: Keys, low: np.uint64, key: Keys, time: Times
) -> list[tuple[int, int]]:
    """Sort the rows that share their high bits, and return the long groups that still need it."""
    unsettled, start, disordered = [], 0, False
    for i in range(1, len(order) + 1):
        if i == len(order) or packed[i] ^ packed[start] > low:
            if disordered:
                unsettled.append((start, i))
            start, disordered = i, False
            continue
        row, place = order[i], i
        while place > start and not disordered:
            before = order[place - 1]
            if (key[before], time[before]) <= (key[row], time[row]):
                break
            order[place], place = before, place - 1
            disordered = i - place > _FEW
        order[place] = row
    return unsettled
