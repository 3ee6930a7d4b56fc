"""Holding out a random share of the clusters, the episodes, or the blocks of a long trajectory."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from qbound.core.arrays import Ints, Keys
from qbound.core.cases import Cases, Part
from qbound.core.errors import InputError
from qbound.core.hashing import GOLDEN, mixed
from qbound.core.log import CaseLog
from qbound.core.parallel import run_each
from qbound.core.text import plural
from qbound.splits.split import TRAINING, Split, Unit

GROUPS = 1 << 12  # more units than this share groups, which are independent all the same
FEWEST_EPISODES = 4  # with fewer, the log is cut into blocks
FEWEST_BLOCKS, MOST_BLOCKS = 20, 200


@dataclass(frozen=True, eq=False)
class TicketSplit(Split):
    """Every unit draws a ticket from its label and the seed; those up to `cut` are held out.

    The groups are in the order of their tickets, so the first few are a smaller random hold-out.
    """

    unit: Unit
    block_rows: int
    seed: int
    cut: int | None  # None holds nothing out
    held: Keys | None  # the held-out tickets in order, where each has a group to itself
    units: int

    @classmethod
    def of_all(cls, unit: Unit, block_rows: int, keys: Keys) -> "TicketSplit":
        """The units with these keys, all held out."""
        held = np.sort(_tickets(keys, 0)) if len(keys) <= GROUPS else None
        return cls(unit, block_rows, 0, 2**64 - 1, held, len(keys))

    @property
    def size(self) -> int:
        return GROUPS if self.held is None else len(self.held)

    def runs(self, chunk: Cases) -> tuple[Ints, Ints]:
        bounds, keys = units_of(chunk, self.block_rows)
        if self.cut is None:
            return bounds, np.full(len(keys), TRAINING, np.int32)
        ticket = _tickets(keys, self.seed)
        width = np.uint64(self.cut // GROUPS + 1)
        group = ticket // width if self.held is None else self.held.searchsorted(ticket)
        return bounds, np.where(ticket <= np.uint64(self.cut), group.astype(np.int32), TRAINING)

    def unit_keys(self, chunk: Cases) -> Keys:
        bounds, keys = units_of(chunk, self.block_rows)
        return np.repeat(keys, np.diff(bounds))


@dataclass(frozen=True)
class AtRandom:
    """The splitter that holds out the share `holdout` of the units."""

    holdout: float
    seed: int = 0

    def recut(self, log: CaseLog, executor: Executor | None = None) -> CaseLog:
        """The log as it is."""
        return log

    def split(self, log: CaseLog, executor: Executor | None = None) -> Split:
        """It depends on nothing but the seed and the text of the units' labels."""
        holdout, seed = self.holdout, self.seed
        block_rows = 0 if log.clustered else block_length(log.rows, log.episodes)
        unit: Unit = "block" if block_rows else "cluster" if log.clustered else "episode"
        if holdout == 0:
            return TicketSplit(unit, block_rows, seed, None, None, 0)
        if unit == "episode" and log.episodes * min(holdout, 1 - holdout or 1) > GROUPS:
            cut = int(holdout * 2**64) - 1
            return TicketSplit(unit, 0, seed, cut, None, round(holdout * log.episodes))
        if block_rows:
            keys = np.arange(math.ceil(log.rows / block_rows), dtype=np.uint64)
        else:
            keys = np.unique(np.concatenate(list(run_each(_unit_keys, log.parts, executor))))
        held = np.sort(_tickets(keys, seed))[: _held_count(len(keys), holdout, unit)]
        listed = held if len(held) <= GROUPS else None
        return TicketSplit(unit, block_rows, seed, int(held[-1]), listed, len(held))


def block_length(rows: int, episodes: int) -> int:
    """The length of a block, or 0 for none. Both the length and the number grow as √rows."""
    if episodes >= FEWEST_EPISODES or rows < 2 * FEWEST_BLOCKS:
        return 0
    blocks = min(max(math.isqrt(rows) // 2, FEWEST_BLOCKS), MOST_BLOCKS)
    return math.ceil(rows / blocks)


def _held_count(units: int, holdout: float, unit: Unit) -> int:
    if holdout == 1:
        return units
    if units < 3:
        raise InputError(
            f"The log has only {plural(units, unit)}, too small to split into rows to learn from "
            "and rows to test on. Add data, or set holdout=0 for a policy without intervals.",
            "holdout=0",
        )
    return min(max(math.floor(units * holdout + 0.5), 2), units - 1)


def _unit_keys(part: Part) -> Keys:
    return np.unique(part().unit)


def units_of(chunk: Cases, block_rows: int) -> tuple[Ints, Keys]:
    """Where the chunk's episodes or blocks meet, and the key of each one's unit."""
    if not block_rows:
        return chunk.bounds, chunk.unit
    first, size = chunk.first_row, len(chunk)
    blocks = np.arange(first // block_rows, (first + size - 1) // block_rows + 2)
    return (blocks * block_rows - first).clip(0, size), blocks[:-1].astype(np.uint64)


def _tickets(keys: Keys, seed: int) -> Keys:
    """A shuffle of the 64-bit numbers that depends on nothing but the seed."""
    return mixed((keys ^ mixed(np.array([seed % 2**64], np.uint64) + GOLDEN)) + GOLDEN)
