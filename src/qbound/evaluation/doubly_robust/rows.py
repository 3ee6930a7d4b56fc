"""A log's rows as matrices of covariates, whole or as a bounded sample."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Keys, Mask
from qbound.core.hashing import mixed
from qbound.core.labels import Labels
from qbound.core.log import CASE_ROLES, Chunk, Column, EncodedLog, Part
from qbound.core.parallel import run_each
from qbound.splits.split import TRAINING, Split
from qbound.states.step import STEP_NAMES

SAMPLE_ROWS = 60_000  # the regressions are fitted on about so many
SAMPLE_CELLS = 4_000_000  # and on fewer, where the covariates or the actions are many
LOT_ROWS = 256  # a longer episode is sampled in lots of this many rows
BLOCK_ROWS = 16_384  # about so many are scored at once


@dataclass(frozen=True, eq=False)
class Covariates:
    """All that was known before a decision, H, as the columns of a matrix."""

    columns: tuple[Column, ...]  # those that the rows carry; the labels' codes follow them
    labels: Labels | None
    actions: Labels
    propensity: str | None

    @classmethod
    def of(cls, log: EncodedLog, roles: Sequence[str] = (*CASE_ROLES, "date")) -> "Covariates":
        """The log's state labels, and its columns in those roles."""
        logged = next((each.name for each in log.columns if each.role == "propensity"), None)
        columns = tuple(each for each in log.columns if each.role in roles)
        return cls(columns, log.labels, log.pairs.actions, logged)

    @cached_property
    def names(self) -> list[str]:
        """The user's name for each column of the matrix."""
        labels = self.labels.names if self.labels else []
        whole = [", ".join(labels)] * (len(labels) > 1)
        return [*(each.name for each in self.columns), *whole, *labels]

    @cached_property
    def levels(self) -> Ints:
        """For each column, its number of categories, or 0 for a number or a date."""
        carried = [len(each.categories) for each in self.columns]
        return np.append(carried, self._label_codes.max(axis=0) + 1).astype(np.int64)

    @cached_property
    def dates(self) -> list[int]:
        """Where the calendar date is, if the log has one."""
        return [j for j, each in enumerate(self.columns) if each.role == "date"]

    @property
    def step(self) -> int:
        """Where the step is, in a log that was cut at a horizon."""
        return max(j for j, each in enumerate(self.columns) if each.name in STEP_NAMES)

    @cached_property
    def _label_codes(self) -> Ints:
        """Labels × columns: each label's own code and then, of several columns, each one's."""
        if self.labels is None:
            return np.zeros((1, 0), np.int64)
        frame = self.labels.frame
        parts = [Labels.of(column.to_frame())[1] for column in frame] if frame.width > 1 else []
        return np.column_stack([np.arange(frame.height), *parts])

    def matrix(self, carried: Sequence[Floats], labels: Ints) -> Floats:
        """From the values of `columns` and the codes of the labels."""
        return np.column_stack([*carried, self._label_codes[labels.clip(0) * bool(self.labels)]])

    def cases(self, x: Floats, names: Sequence[str]) -> pl.DataFrame:
        """Some columns of the matrix as a user knows them. Without any, it has only its height."""
        decoded = [
            each.decoded(x[:, j])
            for j, each in enumerate(self.columns)
            if each.role != "date" and each.name in names
        ]
        if self.labels:
            label = x[:, len(self.columns)].astype(np.int64)
            decoded += [
                column.gather(label) for column in self.labels.frame if column.name in names
            ]
        return pl.DataFrame(decoded or [pl.zeros(len(x), eager=True)])


@dataclass(frozen=True, eq=False)
class Rows:
    """Transitions (H, A, R, H′): episode after episode, each in time order."""

    x: Floats
    x_next: Floats  # H itself where no state follows; no rows at all at γ = 0
    action: Ints
    reward: Floats
    successor: Ints  # a state, END or CENSORED
    propensity: Floats  # NaN where it was not logged
    pair: Ints  # in the log's own states
    step: Ints
    group: Ints  # of the test, or TRAINING
    lot: Keys  # a hash of the episode, or of this part of a long one

    def __len__(self) -> int:
        return len(self.action)

    def __getitem__(self, some: Mask | Ints | slice) -> "Rows":
        own = (getattr(self, each.name) for each in fields(self))
        return Rows(*(values[some] if len(values) else values for values in own))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """One after another."""
        return cls(
            *(np.concatenate([getattr(p, each.name) for p in parts]) for each in fields(cls))
        )

    @cached_property
    def follows(self) -> Mask:
        """Marks the rows that come straight after their episode's previous one."""
        follows: Mask = (np.diff(self.step, prepend=self.step[:1]) == 1) & (self.step > 0)
        return follows

    def holding(self, dates: Sequence[int]) -> "Rows":
        """With the calendar standing still from each row to its successor."""
        if not dates or not len(self.x_next):
            return self
        x_next = self.x_next.copy()
        x_next[:, dates] = self.x[:, dates]
        return replace(self, x_next=x_next)


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns chunks into rows. It is picklable."""

    log: EncodedLog  # without its parts
    covariates: Covariates
    split: Split
    gamma: float

    @classmethod
    def of(cls, log: EncodedLog, covariates: Covariates, split: Split, gamma: float) -> "Reader":
        """A reader that is light to send to a worker."""
        return cls(replace(log, parts=()), covariates, split, gamma)

    @property
    def sampled_share(self) -> float:
        """The share of the rows that `sample` takes."""
        width = len(self.covariates.levels) + len(self.covariates.actions)
        return min(min(SAMPLE_ROWS, SAMPLE_CELLS / width) / self.log.rows, 1.0)

    def sample(
        self, parts: Sequence[Part], executor: Executor | None, share: float, of_tested: float = 0
    ) -> Rows:
        """That share of the lots, by their hashes, and at least `of_tested` of the held-out ones.

        Where episodes are few and long, it also has the first row of each.
        """
        task = partial(self._drawn, share, max(share, of_tested))
        drawn = run_each(task, parts, None if self.log.held else executor)
        return Rows.joined(list(drawn))

    def blocks(self, chunk: Chunk) -> Iterator[tuple[Ints, Rows]]:
        """The held-out rows and their places, cut between episodes unless one is too long."""
        whole = _Fetched(self, chunk)
        held = np.flatnonzero(whole.group != TRAINING)
        cuts = np.arange(0, len(held), BLOCK_ROWS)
        step = whole.step[held[cuts]]
        cuts = np.unique([*(cuts - step * (step < BLOCK_ROWS)).clip(0), len(held)])
        for start, stop in pairwise(cuts):
            yield held[start:stop], whole.rows(held[start:stop])

    def _drawn(self, of_training: float, of_tested: float, part: Part) -> Rows:
        whole, log = _Fetched(self, part()), self.log
        share = np.where(whole.group == TRAINING, of_training, of_tested)
        few = self.split.unit == "block" or log.episodes < min(
            log.rows / LOT_ROWS, SAMPLE_ROWS / 10
        )
        return whole.rows(
            np.flatnonzero((mixed(whole.lot) / 2.0**64 <= share) | (whole.step == 0) & few)
        )


class _Fetched:
    """One chunk, with what is worked out once for all of its rows."""

    def __init__(self, reader: Reader, chunk: Chunk) -> None:
        self._reader, self._chunk = reader, chunk
        bounds, group = reader.split.runs(chunk)
        self.group, self.step = np.repeat(group, np.diff(bounds)), chunk.steps()
        episode = mixed(np.repeat(chunk.episode, np.diff(chunk.bounds)))
        self.lot: Keys = mixed(episode + (self.step // LOT_ROWS).astype(np.uint64))
        names = [each.name for each in reader.covariates.columns]
        self._own = [chunk.columns[name] for name in names]
        self._next = [chunk.following(name) for name in names] if reader.gamma else []

    def rows(self, at: Ints) -> Rows:
        chunk, covariates = self._chunk, self._reader.covariates
        own, following = self._reader.log.label_codes(chunk)
        x = covariates.matrix([values[at] for values in self._own], own[at]).astype(np.float64)
        x_next = x[:0]
        if self._reader.gamma:
            x_next = covariates.matrix([values[at] for values in self._next], following[at])
            x_next = np.where(chunk.successor[at, None] >= 0, x_next, x)
        logged = covariates.propensity
        return Rows(
            x=x,
            x_next=x_next,
            action=self._reader.log.pairs.action[chunk.pair[at]],
            reward=chunk.reward[at],
            successor=chunk.successor[at],
            propensity=chunk.columns[logged][at] if logged else np.full(len(at), np.nan),
            pair=chunk.pair[at],
            step=self.step[at],
            group=self.group[at],
            lot=self.lot[at],
        )
