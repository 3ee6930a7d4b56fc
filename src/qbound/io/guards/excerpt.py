"""A bounded number of a log's rows, in memory, for the guards that test them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qbound.core.arrays import Floats, Ints, Keys, Mask
from qbound.core.cases import Cases
from qbound.core.log import CaseLog

STRETCHES, STRETCH_ROWS = 128, 512
COMMON_ACTIONS = 6
SLIPS = 0.02  # if no larger a share of the rows is in units of mixed actions, units were assigned


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Rows in the log's order. In `cases`, each has its own entry for its episode and its unit."""

    cases: Cases
    step: Ints
    place: Ints  # each row's number in the log

    @classmethod
    def of(cls, log: CaseLog, place: Ints | None = None) -> "Excerpt":
        """The rows at some places, or else evenly spread stretches, whatever the log's chunks."""
        place, pieces = _spread(log.rows) if place is None else place, []
        names = list(dict.fromkeys(column.name for column in log.columns))
        for chunk in log.chunks():
            ends = place.searchsorted([chunk.first_row, chunk.first_row + len(chunk)])
            at = place[slice(*ends)] - chunk.first_row
            run = chunk.bounds.searchsorted(at, "right") - 1
            step = at - chunk.bounds[run] + chunk.first_step * (run == 0)
            by_row = chunk.label, chunk.action, chunk.reward, chunk.successor
            own = [each[at] for each in (*by_row, *(chunk.columns[name] for name in names))]
            pieces.append([step, chunk.episode[run], chunk.unit[run], *own])
        step, episode, unit, label, action, reward, successor, *carried = map(
            np.concatenate, zip(*pieces, strict=True)
        )
        bounds, columns = np.arange(len(step) + 1), dict(zip(names, carried, strict=True))
        cases = Cases(label, action, reward, successor, bounds, episode, unit, 0, 0, columns)
        return cls(cases, step, place)

    def __len__(self) -> int:
        return len(self.step)

    @cached_property
    def follows(self) -> Mask:
        """Marks the rows that come straight after their episode's previous one."""
        follows: Mask = (np.diff(self.place, prepend=-2) == 1) & (self.step > 0)
        return follows

    @cached_property
    def episode(self) -> Ints:
        """Each row's, numbered from 0."""
        return numbered(self.cases.episode)

    @cached_property
    def unit(self) -> Ints:
        """Likewise its cluster, or else its episode."""
        return numbered(self.cases.unit)

    @cached_property
    def mixed(self) -> float:
        """Of the rows that share a unit, the share whose units have several actions."""
        unit, action = self.unit, self.cases.action
        rows, some = np.bincount(unit), np.zeros(unit.max() + 1, action.dtype)
        some[unit] = action
        mixed = np.bincount(unit, action != some[unit]) > 0
        return float(rows[mixed].sum() / max(rows[rows > 1].sum(), 1))

    @cached_property
    def assignment(self) -> Ints:
        """What each action was drawn for: a unit, if nearly all keep to one, or else the row."""
        return self.unit if self.mixed < SLIPS else np.arange(len(self))

    @cached_property
    def actions(self) -> Ints:
        """The commonest ones."""
        rows = np.bincount(self.cases.action)
        return np.argsort(-rows, kind="stable")[: min(COMMON_ACTIONS, np.count_nonzero(rows))]

    @cached_property
    def taken(self) -> Floats:
        """Those actions × rows: 1 where the row took it."""
        return np.equal.outer(self.actions, self.cases.action).astype(np.float64)


def numbered(keys: Keys | Ints | Floats) -> Ints:
    """Each key's rank among the distinct ones."""
    return np.unique(keys, return_inverse=True)[1]


def _spread(rows: int) -> Ints:
    if rows <= STRETCHES * STRETCH_ROWS:
        return np.arange(rows)
    starts = np.arange(STRETCHES) * (rows - STRETCH_ROWS) // (STRETCHES - 1)
    return np.add.outer(starts, np.arange(STRETCH_ROWS)).ravel()
