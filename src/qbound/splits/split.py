"""Which rows are held out, and the independent groups that they fall into."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Literal

import numpy as np

from qbound.core.arrays import Ints, Keys, Mask
from qbound.core.errors import InputError
from qbound.core.log import Chunk, EncodedLog, Part
from qbound.core.parallel import run_each
from qbound.core.splitmix import GOLDEN, mixed
from qbound.core.text import plural

TRAINING = -1  # in place of a group
GROUPS = 1 << 12  # more units than this share groups, which are independent all the same
FEWEST_EPISODES = 4  # with fewer, the log is cut into blocks
FEWEST_BLOCKS, MOST_BLOCKS = 20, 200

Unit = Literal["episode", "cluster", "block"]


@dataclass(frozen=True, eq=False)
class Split:
    """Every unit draws a ticket from its label and the seed; those up to `cut` are held out."""

    unit: Unit
    block_rows: int
    seed: int
    cut: int | None  # None holds nothing out
    held: Keys | None  # the held-out tickets in order, where each has a group to itself
    units: int  # held out; only about so many where they are episodes that share groups

    @property
    def size(self) -> int:
        """The number of groups."""
        return GROUPS if self.held is None else len(self.held)

    def runs(self, chunk: Chunk) -> tuple[Ints, Ints]:
        """Where the chunk's runs of rows from one unit meet, and each run's group or TRAINING."""
        bounds, keys = _units(chunk, self.block_rows)
        if self.cut is None:
            return bounds, np.full(len(keys), TRAINING, np.int32)
        ticket = _tickets(keys, self.seed)
        group = ticket % np.uint64(GROUPS) if self.held is None else self.held.searchsorted(ticket)
        return bounds, np.where(ticket <= np.uint64(self.cut), group.astype(np.int32), TRAINING)

    def openings(self, chunk: Chunk) -> tuple[Ints, Ints]:
        """The pair and the group of each row that opens an episode."""
        bounds, group = self.runs(chunk)
        begun = slice(int(chunk.first_step > 0), None)
        first = chunk.bounds[:-1][begun]
        run = bounds.searchsorted(first, "right") - 1 if self.block_rows else begun
        return chunk.pair[first], group[run]

    def training(self, chunk: Chunk) -> Mask:
        """Marks the rows that are not held out."""
        bounds, group = self.runs(chunk)
        return np.repeat(group == TRAINING, np.diff(bounds))


def split_rows(
    rows: EncodedLog, holdout: float, seed: int, executor: Executor | None = None
) -> Split:
    """Hold out that share of the clusters, the episodes, or the blocks of a long trajectory."""
    block_rows = _block_rows(rows)
    unit: Unit = "block" if block_rows else "cluster" if rows.clustered else "episode"
    if holdout == 0:
        return Split(unit, block_rows, seed, None, None, 0)
    if unit == "episode" and rows.episodes * min(holdout, 1 - holdout or 1) > GROUPS:
        return Split(unit, 0, seed, int(holdout * 2**64) - 1, None, round(holdout * rows.episodes))
    if block_rows:
        keys = np.arange(math.ceil(rows.rows / block_rows), dtype=np.uint64)
    else:
        keys = np.unique(np.concatenate(list(run_each(_unit_keys, rows.parts, executor))))
    held = np.sort(_tickets(keys, seed))[: _held_count(len(keys), holdout, unit)]
    listed = held if len(held) <= GROUPS else None
    return Split(unit, block_rows, seed, int(held[-1]), listed, len(held))


def _block_rows(rows: EncodedLog) -> int:
    """The length of a block, or 0 for none. Both the length and the number grow as √rows."""
    if rows.clustered or rows.episodes >= FEWEST_EPISODES or rows.rows < 2 * FEWEST_BLOCKS:
        return 0
    blocks = min(max(math.isqrt(rows.rows) // 2, FEWEST_BLOCKS), MOST_BLOCKS)
    return math.ceil(rows.rows / blocks)


def _held_count(units: int, holdout: float, unit: Unit) -> int:
    if holdout == 1:
        return units
    if units < 3:
        raise InputError(
            f"The log has only {plural(units, unit)}, too small to split into rows to learn from "
            "and rows to test on. Add data, or set holdout=0 for a policy without intervals."
        )
    return min(max(math.floor(units * holdout + 0.5), 2), units - 1)


def _unit_keys(part: Part) -> Keys:
    return np.unique(part().unit)


def _units(chunk: Chunk, block_rows: int) -> tuple[Ints, Keys]:
    if not block_rows:
        return chunk.bounds, chunk.unit
    first, size = chunk.first_row, len(chunk.pair)
    blocks = np.arange(first // block_rows, (first + size - 1) // block_rows + 2)
    return (blocks * block_rows - first).clip(0, size), blocks[:-1].astype(np.uint64)


def _tickets(keys: Keys, seed: int) -> Keys:
    """A shuffle of the 64-bit numbers that depends on nothing but the seed."""
    return mixed((keys ^ mixed(np.array([seed % 2**64], np.uint64) + GOLDEN)) + GOLDEN)
