"""Merging runs into segments: consecutive stretches of the sorted log, with rows linked."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qbound.io.sort.episodes import Totals, link
from qbound.io.sort.pieces import Plan
from qbound.io.sort.runs import SortedRun
from qbound.io.sort.sorting import order_by
from qbound.io.sort.spill import Arrays, Spilled, SpillStore
from qbound.io.sort.vocabulary import Codes

SEGMENT_ROWS = 1 << 20

Fence = tuple[np.uint64, float] | None  # a sort key and time; None for an end of the log


@dataclass(frozen=True, eq=False)
class Segment:
    """Coded rows on the shelf. An episode may run on into the next segment.

    Beside a chunk's arrays with one entry a row, it has `stops`: the row after each episode that
    ends here. `episode` and `unit` have an entry for each of those, and then one for its last row.
    """

    spilled: Spilled
    rows: int
    episodes: int
    last_stop: int  # 0 if no episode ends here


def fences(runs: Sequence[SortedRun]) -> list[tuple[Fence, Fence]]:
    """Ranges of sort keys that each hold about SEGMENT_ROWS rows, and never none."""
    key = np.concatenate([run.key for run in runs])
    time = np.concatenate([run.time for run in runs])
    order = np.lexsort((time, key))
    count = -(-sum(run.rows for run in runs) // SEGMENT_ROWS)
    posts = sorted({(key[i], time[i]) for i in order[np.arange(count) * len(order) // count]})
    return list(pairwise([None, *posts[1:], None]))


def make_segment(
    plan: Plan, codes: Codes, store: SpillStore, runs: Sequence[Spilled], span: tuple[Fence, Fence]
) -> tuple[Segment, Totals]:
    """The rows from one fence up to the next."""
    rows, count = _merged(runs, *span)
    coded, totals = link(rows, count, plan, codes)
    stops = coded["stops"]
    return Segment(store.put(coded), count, len(stops), stops[-1] if len(stops) else 0), totals


def _merged(runs: Sequence[Spilled], low: Fence, high: Fence) -> tuple[Arrays, int]:
    """The rows in the range and the one after them, if any; and how many are in the range."""
    slices, count = [], 0
    for run in runs:
        arrays = run.get()
        start = 0 if low is None else _rows_before(arrays, *low)
        stop = len(arrays["key"]) if high is None else _rows_before(arrays, *high)
        slices.append({name: values[start : stop + 1].copy() for name, values in arrays.items()})
        count += stop - start
    rows = {name: np.concatenate([some.pop(name) for some in slices]) for name in list(slices[0])}
    order = order_by(rows["key"], rows["time"])[: count + 1]
    return {name: values.take(order, axis=0) for name, values in rows.items()}, count


def _rows_before(run: Arrays, key: np.uint64, time: float) -> int:
    start, stop = run["key"].searchsorted(key), run["key"].searchsorted(key, "right")
    return int(start + run["time"][start:stop].searchsorted(time))
