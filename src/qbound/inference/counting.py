"""One streaming pass that counts a log's training rows and its held-out rows."""

from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, sum_by
from qbound.core.compiled import kernel
from qbound.core.counts import Counts
from qbound.core.log import Part, Rows
from qbound.core.pairs import LOST
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.inference.split import TRAINING, Split


class _Tally(NamedTuple):
    """Rewards by key. A key is (held out or not, pair, successor) as one number."""

    key: Ints
    rows: Floats
    mean: Floats
    squares: Floats  # about the mean


def count(
    rows: Rows, split: Split, gamma: float, executor: Executor | None = None
) -> tuple[Counts, Counts]:
    """The counts of the training rows, and those of the held-out rows."""
    pairs = rows.pairs
    width = len(pairs.states) - LOST
    firsts = np.zeros((2, len(pairs)))
    tallies: list[_Tally] = []
    counted = run_each(partial(_count_part, split, len(pairs), width), rows.parts, executor)
    for tally, (opening, episodes) in tracked("Counting", counted, len(rows.parts)):
        firsts.reshape(-1)[opening] += episodes
        tallies.append(tally)
        if sum(len(each.key) for each in tallies[1:]) >= len(tallies[0].key):
            tallies = [_merge(tallies)]  # only once they have doubled, to keep the time linear
    total = _merge(tallies)

    def side(held: int) -> Counts:
        ends = total.key.searchsorted(np.array([held, held + 1]) * len(pairs) * width)
        key, number, mean, squares = (column[slice(*ends)] for column in total)
        pair, successor = np.divmod(key - held * len(pairs) * width, width)
        starts = pairs.total(firsts[held])
        return Counts(pairs, gamma, pair, successor + LOST, number, mean, squares / number, starts)

    return side(0), side(1)


def _count_part(
    split: Split, pairs: int, width: int, part: Part
) -> tuple[_Tally, tuple[Ints, Ints]]:
    """The part's tally, and how many of its episodes open with each (held out or not, pair)."""
    chunk = part()
    bounds, group = split.runs(chunk)
    offset = (group != TRAINING) * pairs
    tally = _Tally(*_tally(chunk.pair, chunk.reward, chunk.successor, bounds, offset, width))
    openers = chunk.bounds[int(chunk.first_step > 0) : -1]
    opening = chunk.pair[openers] + offset[bounds.searchsorted(openers, "right") - 1]
    return tally, np.unique(opening, return_counts=True)


@kernel
def _tally(
    pair: Ints, reward: Floats, successor: Ints, bounds: Ints, offset: Ints, width: int
) -> tuple[Ints, Floats, Floats, Floats]:
    """Sums in an open-addressed table. They are taken about each key's first reward, which keeps
    a small variance exact beside a large mean."""
    bits = int(np.log2(min(len(pair), (offset.max() + pair.max() + 1) * width))) + 2
    slots = np.zeros(1 << bits, np.int32)  # an entry's number, from 1
    keys = np.empty(len(pair) + 1, np.int64)
    sums = np.empty((len(pair) + 1, 4))
    used = 0
    for run in range(len(offset)):
        for row in range(bounds[run], bounds[run + 1]):
            key = (offset[run] + pair[row]) * width + successor[row] - LOST
            slot = (key * 0x1E3779B97F4A7C15 >> (64 - bits)) & (len(slots) - 1)
            while slots[slot] and keys[slots[slot]] != key:
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                used += 1
                slots[slot], keys[used] = used, key
                sums[used, 0], sums[used, 1], sums[used, 2], sums[used, 3] = reward[row], 0, 0, 0
            entry = slots[slot]
            gap = reward[row] - sums[entry, 0]
            sums[entry, 1] += 1
            sums[entry, 2] += gap
            sums[entry, 3] += gap * gap
    first, rows = sums[1 : used + 1, 0], sums[1 : used + 1, 1].copy()
    shift = sums[1 : used + 1, 2] / rows
    squares = np.maximum(sums[1 : used + 1, 3] - rows * shift**2, 0)
    return keys[1 : used + 1].copy(), rows, first + shift, squares


def _merge(tallies: Iterable[_Tally]) -> _Tally:
    """One tally, sorted by key."""
    key, rows, mean, squares = (np.concatenate(column) for column in zip(*tallies, strict=True))
    keys, first, entry = np.unique(key, return_index=True, return_inverse=True)
    total = sum_by(entry, rows, len(keys))
    pooled = mean[first] + sum_by(entry, rows * (mean - mean[first][entry]), len(keys)) / total
    spread = sum_by(entry, squares + rows * (mean - pooled[entry]) ** 2, len(keys))
    return _Tally(keys, total, pooled, spread)
