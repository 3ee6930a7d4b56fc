"""Each batch of a log as a run: its rows checked, hashed and sorted by episode and time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from qbound.core.arrays import Floats, Keys
from qbound.io.cells import as_flags, as_labels, as_numbers, numbers_in
from qbound.io.formats.table import Cells
from qbound.io.sort.hashing import combined, hashed
from qbound.io.sort.pieces import ROW_BITS, Piece, Plan, RoleBatch
from qbound.io.sort.sightings import LabelSet, distinct
from qbound.io.sort.sorting import order_by
from qbound.io.sort.spill import Spilled, SpillStore
from qbound.states.bins import bin_of, range_labels

SAMPLE_EVERY = 1 << 10  # one row in this many helps to choose where segments meet

# The bits of a row's flags. GARBLED: a binned column of its next state holds no number.
TERMINATED, TRUNCATED, GARBLED = np.uint8(1), np.uint8(2), np.uint8(4)

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class SortedRun:
    """A sorted batch on the shelf, and the sort keys of an even sample of its rows."""

    spilled: Spilled
    rows: int
    key: Keys
    time: Floats


def make_runs(plan: Plan, store: SpillStore, piece: Piece) -> tuple[list[SortedRun], LabelSet]:
    """The runs of a piece, and the labels in them."""
    runs, seen = [], LabelSet()
    for batch in piece.batches():
        labels, sightings = _labels(batch, plan)
        seen = seen.merged(sightings)
        columns = _order(batch, plan, piece.number) | labels
        columns["reward"] = as_numbers(batch["reward"], "reward")
        runs.append(_sorted(columns, store))
    return runs, seen


def _sorted(columns: Columns, store: SpillStore) -> SortedRun:
    order = order_by(columns["key"], np.require(columns["time"], requirements="W"))
    columns = {name: values.take(order, axis=0) for name, values in columns.items()}
    key, time = (columns[name][::SAMPLE_EVERY].copy() for name in ("key", "time"))
    return SortedRun(store.put(columns), len(order), key, time)


def _order(batch: RoleBatch, plan: Plan, table: int) -> Columns:
    """Each row's sort `key` and `time`, any `rival` times, its `place` and its cluster's `unit`."""
    place = batch.batch.rows + (table << ROW_BITS)
    time, *rivals = plan.clock.times(batch["time"]) if "time" in batch else [place.astype(float)]
    columns: Columns = {"place": place, "time": time, "rival": _side_by_side(rivals, len(place))}
    if "cluster" in batch:
        columns["unit"] = hashed(as_labels(batch["cluster"], "cluster"))
    if "episode" in batch:
        columns["key"] = hashed(as_labels(batch["episode"], "episode"))
    elif "cluster" in batch and "time" in batch:
        columns["key"] = columns["unit"]  # each cluster has its own clock
    else:
        columns["key"] = np.zeros(len(place), np.uint64)
    return columns


def _labels(batch: RoleBatch, plan: Plan) -> tuple[Columns, LabelSet]:
    """Each row's `pair` and `next` state as hashes, their values before binning, and `flags`."""
    states, measured = _states(batch.all("state"), plan, optional=False)
    actions = [as_labels(batch["action"], "action")]
    state, action = combined([hashed(part) for part in states]), hashed(actions[0])
    pair = combined([state, action])
    columns: Columns = {"pair": pair, "measured": measured, "flags": _flags(batch)}
    pairs = pl.DataFrame({"key": pair, "state": state, "action": action})
    pairs = pairs[first := pairs["key"].arg_unique()]
    sightings = LabelSet(
        pairs=pairs,
        states=_spelled(distinct(state[first], [part[first] for part in states]), plan),
        actions=distinct(action[first], [actions[0][first]]),
        next_states=_add_next(batch, plan, columns) if "next_state" in batch else None,
        state_types=frozenset([tuple(part.dtype for part in states)]),
        action_types=frozenset([(actions[0].dtype,)]),
    )
    return columns, sightings


def _add_next(batch: RoleBatch, plan: Plan, columns: Columns) -> pl.DataFrame:
    """Add the next states to `columns`, and return those that follow a row not terminated."""
    cells = batch.all("next_state")
    states, measured = _states(cells, plan, optional=True)
    columns["next"] = combined([hashed(part) for part in states])
    columns["next_measured"] = measured
    for name, numbers in zip(plan.edges, measured.T, strict=True):
        filled = cells[plan.state_names.index(name)].values.is_not_null().to_numpy()
        columns["flags"] |= GARBLED * (filled & ~np.isfinite(numbers))
    goes_on = columns["flags"] & TERMINATED == 0
    found = distinct(columns["next"][goes_on], [part.filter(goes_on) for part in states])
    return _spelled(found.drop_nulls(), plan)


def _states(columns: list[Cells], plan: Plan, optional: bool) -> tuple[list[pl.Series], Floats]:
    """Each column's labels, or bin numbers; and the binned columns' values."""
    parts, measured = [], []
    for name, cells in zip(plan.state_names, columns, strict=True):
        if name in plan.edges:
            numbers = numbers_in(cells) if optional else as_numbers(cells, "binned state")
            bins = pl.Series(bin_of(numbers, plan.edges[name]))
            parts.append(bins.scatter(np.flatnonzero(~np.isfinite(numbers)), None))
            measured.append(numbers)
        else:
            parts.append(as_labels(cells, "state", optional))
    return parts, _side_by_side(measured, len(parts[0]))


def _spelled(states: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """With range labels in place of bin numbers."""
    for name, edges in plan.edges.items():
        column = str(plan.state_names.index(name))
        labels = pl.Series(column, range_labels(edges))
        states = states.with_columns(labels[states[column].cast(pl.Int64)])
    return states


def _flags(batch: RoleBatch) -> NDArray[np.uint8]:
    flags = np.zeros(len(batch.batch), np.uint8)
    for role, bit in (("terminated", TERMINATED), ("truncated", TRUNCATED)):
        if role in batch:
            flags |= bit * as_flags(batch[role])
    return flags


def _side_by_side(columns: list[Floats], rows: int) -> Floats:
    return np.column_stack(columns) if columns else np.empty((rows, 0))
