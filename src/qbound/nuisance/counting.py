"""One streaming pass that counts a log's training rows and its held-out rows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, max_by, ratio, sum_by
from qbound.core.cases import Cases, Part
from qbound.core.compiled import kernel
from qbound.core.counts import Counts, Timing, Weights
from qbound.core.log import CaseLog
from qbound.core.pairs import CENSORED, END, Pairs
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.splits.split import TRAINING, Split
from qbound.states.tabular import Tabular

FOLDS = 8  # into which the held-out groups are dealt
BANDS, BANDS_A_SPREAD = 24, 5  # of a pair's rewards, and how many span a standard deviation
KERNEL_ROWS = 1 << 15  # fewer are counted by sorting, which is quicker than compiling
FIRST_BITS = 16  # of the kernel's table, which stays in the cache until it has to grow

_FIRST, _LOWEST, _HIGHEST, _ROWS, _GAPS, _SQUARES = range(6)  # the kernel's columns


class _RewardSums(NamedTuple):
    """Rewards by (fold, pair, successor), as one key. Fold 0 is the training rows."""

    key: Ints
    mass: Floats  # the rows, each with its sampling weight
    mean: Floats
    squares: Floats  # about the mean
    lowest: Floats
    highest: Floats
    more: Floats  # keys × the columns of `_uneven`; none where all the rows count alike


class SplitCounts(NamedTuple):
    """The counts on each side of a split."""

    training: Counts
    held_out: Counts
    folds: list[Counts]  # independent parts of the held-out rows

    @property
    def visits(self) -> Floats:
        """Each pair's rows in the whole log."""
        return self.training.visits + self.held_out.visits


def count(
    log: CaseLog, table: Tabular, split: Split, gamma: float, executor: Executor | None = None
) -> SplitCounts:
    """One pass over the rows."""
    pairs = table.pairs
    width = len(pairs.states) - CENSORED
    firsts = np.zeros((1 + FOLDS, len(pairs.states), 2))  # their number, and their weight
    tallies: list[_RewardSums] = []
    counted = run_each(partial(_count_part, table, split, gamma, width), log.parts, executor)
    for tally, (opening, episodes) in tracked("Counting", counted, len(log.parts)):
        np.add.at(firsts, (opening // len(pairs), pairs.state[opening % len(pairs)]), episodes)
        tallies.append(tally)
        if sum(len(each.key) for each in tallies[1:]) >= len(tallies[0].key):
            tallies = [_merge(tallies)]  # only once they have doubled, to keep the time linear

    by_fold = _by_fold(_merge(tallies), len(pairs) * width)
    training, *folds = map(partial(_counts, pairs, gamma), by_fold, firsts)
    held_out = _counts(pairs, gamma, _merge(by_fold[1:]), firsts[1:].sum(axis=0))
    return SplitCounts(training, held_out, [fold for fold in folds if len(fold.rows)])


def count_rows(pairs: Pairs, gamma: float, pair: Ints, reward: Floats, successor: Ints) -> Counts:
    """The counts of some rows in memory. They have no first rows."""
    width, firsts = len(pairs.states) - CENSORED, np.zeros((len(pairs.states), 2))
    return _counts(pairs, gamma, _one_fold(pair, reward, successor, width), firsts)


def count_in_bands(
    log: CaseLog,
    table: Tabular,
    split: Split,
    gamma: float,
    held_out: Counts,
    values: Floats,
    wanted: Mask,
    executor: Executor | None,
) -> Counts:
    """The held-out counts, with an entry for each narrow band of the `wanted` pairs' rewards.

    Together the bands show how the rewards are distributed. They make no `model`. Where steps
    differ in length, they are bands of r + γᵈV(s′) for these `values`.
    """
    values, pairs = values * (held_out.timing is not None), table.pairs
    ahead = held_out.at_successor(values)
    target = held_out.reward + held_out.discount * ahead
    mean = ratio(held_out.total(target), held_out.visits)
    squares = (target - mean[held_out.pair]) ** 2 + held_out.variance(ahead)
    scale = wanted * BANDS_A_SPREAD * np.sqrt(ratio(held_out.visits, held_out.total(squares)))
    work = partial(_band_part, table, split, gamma, values, mean, scale)
    tally = reduce(lambda *both: _merge(both), run_each(work, log.parts, executor))
    banded = _counts(pairs, gamma, tally, np.tile(held_out.firsts[:, None], 2))
    return replace(banded, pair=banded.pair // BANDS)


def _counts(pairs: Pairs, gamma: float, tally: _RewardSums, firsts: Floats) -> Counts:
    pair, successor = np.divmod(tally.key, len(pairs.states) - CENSORED)
    successor, (episodes, first_mass) = successor + CENSORED, firsts.T.copy()
    rewards = tally.mean, tally.squares / tally.mass, np.array([tally.lowest, tally.highest])
    counts = Counts(pairs, gamma, pair, successor, tally.mass, *rewards, episodes)
    if not tally.more.size:
        return counts
    rows, squares, *sums, highest, lowest = tally.more.T
    if not np.array_equal(rows, tally.mass) or not np.array_equal(rows, squares):
        counts = replace(counts, rows=rows, weights=Weights(tally.mass, squares, first_mass))
    if not (going := successor != END).any():
        return counts
    counts = replace(counts, gamma=float(highest[going].max()))
    if counts.gamma == -lowest[going].max():
        return counts
    fade, square, product = np.divide(sums, tally.mass)
    moments = 1 - fade, (square - fade**2).clip(0), fade * tally.mean - product
    return replace(counts, timing=Timing(*moments, np.array([-lowest, highest])))


def _by_fold(tally: _RewardSums, keys: int) -> list[_RewardSums]:
    """A sorted tally, cut into one for each fold of that many keys."""
    cuts = tally.key.searchsorted(keys * np.arange(1, 1 + FOLDS))
    columns = (np.split(column, cuts) for column in tally._replace(key=tally.key % keys))
    return [_RewardSums(*fold) for fold in zip(*columns, strict=True)]


def _count_part(
    table: Tabular, split: Split, gamma: float, width: int, part: Part
) -> tuple[_RewardSums, tuple[Ints, Floats]]:
    """The part's tally, and the number and weight of the episodes that each (fold, pair) opens."""
    chunk = part()
    bounds, group = split.runs(chunk)
    fold, uneven = _fold(group), _uneven(table.log, gamma, chunk)
    steps, pairs = table.transitions(chunk), len(table.pairs)
    tally = _tally(steps, bounds, fold, pairs, width, uneven)
    opening, opened = split.openings(chunk)
    key = steps.pair[opening] + _fold(opened) * pairs
    keys, episodes = np.unique(key, return_counts=True)
    mass = episodes if uneven is None else np.bincount(keys.searchsorted(key), uneven[opening, 0])
    return tally, (keys, np.column_stack([episodes, mass]).astype(np.float64))


def _uneven(log: CaseLog, gamma: float, chunk: Cases) -> Floats | None:
    """Where rows differ in weight or in duration, each one's weight and then its terms in the sums
    of 1, w², w(1 − D), w(1 − D)² and w(1 − D)r, and in the maxima of D and −D, for D = γᵈ."""
    if not (log.column("weight") or log.column("duration")):
        return None
    ones, discount = np.ones(len(chunk)), log.discounts(gamma, chunk)
    weight = ones if (given := log.numbers("weight", chunk)) is None else given
    faded = (weight * (1 - discount) * each for each in (1, 1 - discount, chunk.reward))
    return np.column_stack([weight, ones, weight**2, *faded, discount, -discount])


def _band_part(
    table: Tabular,
    split: Split,
    gamma: float,
    values: Floats,
    mean: Floats,
    scale: Floats,
    part: Part,
) -> _RewardSums:
    chunk = part()
    tested, uneven = ~split.training(chunk), _uneven(table.log, gamma, chunk)
    pair, reward, successor = table.transitions(chunk).some(tested)
    ahead = np.where(successor >= 0, values[successor.clip(0)], 0)
    miss = reward + table.log.discounts(gamma, chunk)[tested] * ahead - mean[pair]
    key = pair * BANDS + (miss * scale[pair] + BANDS / 2).clip(0, BANDS - 1).astype(np.int32)
    uneven = None if uneven is None else uneven[tested]
    return _one_fold(key, reward, successor, len(values) - CENSORED, uneven)


def _one_fold(
    pair: Ints, reward: Floats, successor: Ints, width: int, uneven: Floats | None = None
) -> _RewardSums:
    bounds, fold = np.array([0, len(pair)]), np.zeros(1, np.int64)
    return _tally((pair, reward, successor), bounds, fold, 0, width, uneven)


def _tally(
    rows: tuple[Ints, Floats, Ints],
    bounds: Ints,
    fold: Ints,
    pairs: int,
    width: int,
    uneven: Floats | None,
) -> _RewardSums:
    """The rewards, sorted by key. Each run of rows between `bounds` has its fold."""
    pair, reward, successor = rows
    if len(reward) < KERNEL_ROWS or uneven is not None:
        key = (np.repeat(fold * pairs, np.diff(bounds)) + pair) * width + successor - CENSORED
        own = np.ones((len(key), 1)) if uneven is None else uneven
        return _pooled(_RewardSums(key, own[:, 0], reward, 0 * reward, reward, reward, own[:, 1:]))
    runs, space, found = np.stack([bounds[:-1], bounds[1:]]), (int(pair.max()) + 1) * width, []
    for each in np.flatnonzero(np.bincount(fold)):  # one fold's sums stay in the cache
        given, bits = (pair, reward, successor, runs.compress(fold == each, axis=1)), FIRST_BITS
        while (hashed := _hashed_sums(*given, width, space, bits)) is None:
            bits += 3
        keys, sums = hashed
        order = np.argsort(keys)
        found.append((keys[order] + each * pairs * width, sums.take(order, axis=0)))
    keys, sums = map(np.concatenate, zip(*found, strict=True))
    first, lowest, highest, size, gaps, squares = sums.T.copy()
    squares = np.maximum(squares - gaps**2 / size, 0)
    more = np.empty((len(size), 0))
    return _RewardSums(keys, size, first + gaps / size, squares, lowest, highest, more)


def _fold(group: Ints) -> Ints:
    return np.where(group == TRAINING, 0, 1 + group % FOLDS).astype(np.int64)


@kernel
def _hashed_sums(
    pair: Ints, reward: Floats, successor: Ints, runs: Ints, width: int, space: int, bits: int
) -> tuple[Ints, Floats] | None:
    """Keys below `space` and their sums, or None if an open-addressed table of so many bits fills.

    The sums are taken about each key's first reward, which keeps a small variance exact beside a
    large mean.
    """
    slots = np.zeros(1 << bits, np.int32)  # an entry's number, from 1
    direct = space <= len(slots)  # then every key has a slot to itself
    most, used = space if direct else len(slots) // 2, 0
    keys, sums = np.empty(most + 1, np.int64), np.empty((most + 1, 6))
    for run in range(runs.shape[1]):
        for row in range(np.uint64(runs[0, run]), np.uint64(runs[1, run])):
            key = pair[row] * width + successor[row] - CENSORED
            slot = key if direct else (key * 0x1E3779B97F4A7C15 >> (64 - bits)) & (len(slots) - 1)
            entry = np.uint32(slots[np.uint64(slot)])
            while not direct and entry and keys[entry] != key:
                slot = (slot + 1) & (len(slots) - 1)
                entry = np.uint32(slots[slot])
            if not entry:
                if used == most:
                    return None
                used += 1
                entry, slots[slot], keys[used] = np.uint32(used), used, key
                for column in range(6):
                    sums[entry, column] = reward[row] if column < _ROWS else 0.0
            gap = reward[row] - sums[entry, _FIRST]
            sums[entry, _LOWEST] = min(sums[entry, _LOWEST], reward[row])
            sums[entry, _HIGHEST] = max(sums[entry, _HIGHEST], reward[row])
            sums[entry, _ROWS] += 1
            sums[entry, _GAPS] += gap
            sums[entry, _SQUARES] += gap * gap
    return keys[1 : used + 1], sums[1 : used + 1]


def _merge(tallies: Sequence[_RewardSums]) -> _RewardSums:
    """One sorted tally from several."""
    if len(tallies) == 1:
        return tallies[0]
    return _pooled(_RewardSums(*map(np.concatenate, zip(*tallies, strict=True))))


def _pooled(tally: _RewardSums) -> _RewardSums:
    """With each key once, and in order."""
    key, rows, mean, squares, lowest, highest, more = tally
    keys, first, entry = np.unique(key, return_index=True, return_inverse=True)
    total = sum_by(entry, rows, len(keys))
    pooled = mean[first] + sum_by(entry, rows * (mean - mean[first][entry]), len(keys)) / total
    spread = sum_by(entry, squares + rows * (mean - pooled[entry]) ** 2, len(keys))
    ends = -max_by(entry, -lowest, len(keys)), max_by(entry, highest, len(keys))
    merged = np.empty((len(keys), more.shape[1]))
    for j, column in enumerate(more.T):
        merged[:, j] = (sum_by if j < more.shape[1] - 2 else max_by)(entry, column, len(keys))
    return _RewardSums(keys, total, pooled, spread, *ends, merged)
