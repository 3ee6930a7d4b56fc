"""A log whose outcomes are not all seen, and the same log with each one completed.

No outcome may reach a learner before its stage. So the rows lie in layers, by the first stage that
learns from them, and last those that none does. A row is completed by models of its own layer and
the earlier ones, from outside its fold.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Ints, row_dot
from qbound.core.cases import Cases, HeldPart, Part
from qbound.core.errors import InputError
from qbound.core.log import CaseLog
from qbound.core.pairs import END
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.nuisance.censoring import CensoringModels
from qbound.nuisance.covariates import Covariates
from qbound.nuisance.folds import Folds
from qbound.nuisance.follow_up import Followed, usual_follow_up
from qbound.nuisance.gaps import Gap, within
from qbound.nuisance.rows import Reader, Rows
from qbound.nuisance.threads import single_threaded
from qbound.scores.interval import Range
from qbound.splits.split import Split

FOLDS = 3  # as for the other nuisances of a log of middling size


@dataclass(frozen=True, eq=False)
class Completer:
    """Completes the outcomes of any rows. It is picklable."""

    reader: Reader
    follow_up: float | None
    folds: Folds
    tested: tuple[int, ...]  # by each stage: the groups below this
    layers: Sequence[CensoringModels] = ()

    def followed(self, rows: Rows) -> Followed:
        """Being seen may also depend on a row's sampling weight, and on what followed it."""
        x, ahead = rows.x[:, : len(self.reader.covariates.levels)], []
        if self.reader.gamma:
            ahead = [rows.successor == END, rows.discount, rows.x_next[:, : x.shape[1]]]
        x = np.column_stack([x, np.log(rows.weight), *ahead])
        if self.follow_up is None:
            return Followed(x, rows.action, rows.reward, np.isnan(rows.reward), rows.event)
        time = np.nan_to_num(rows.reward)  # one that is missing was lost at the outset
        event = rows.event & (rows.reward <= self.follow_up)
        lost = ~event & (time < self.follow_up)
        return Followed(x, rows.action, time.clip(max=self.follow_up), lost, event)

    def layer(self, group: Ints) -> Ints:
        """The first stage that may learn from each of those groups."""
        return np.asarray(np.less.outer(group, self.tested).sum(axis=1) * (group >= 0))

    def completed(self, rows: Rows) -> Floats:
        """Y*."""
        followed, fold, layer = self.followed(rows), self.folds(rows), self.layer(rows.group)
        outcome = np.empty(len(rows))
        for k in np.unique(layer):
            own = layer == k
            outcome[own] = self.layers[k].completed(followed[own], fold[own])
        return outcome

    def over(self, measure: Callable[[Rows], Floats], chunk: Cases) -> Floats:
        """A measure of some rows, for a whole batch."""
        blocks = (block for tested in (False, True) for block in self.reader.blocks(chunk, tested))
        with single_threaded():
            places, values = zip(*((block.place, measure(block)) for block in blocks), strict=True)
        return np.concatenate(values)[np.argsort(np.concatenate(places))]


class Tally(NamedTuple):
    """By action."""

    rows: Ints
    lost: Ints


@dataclass(frozen=True, eq=False)
class Completion:
    """The log as it was read, and its models."""

    log: CaseLog
    completer: Completer
    sample: Rows  # the rows that the other nuisances are fitted on too
    ends: Range  # of the outcome itself, which Y* may pass
    executor: Executor | None

    @classmethod
    def fit(
        cls,
        log: CaseLog,
        split: Split,
        tested: Sequence[int],
        gamma: float,
        follow_up: float | None,
        ends: Range | None,
        executor: Executor | None,
    ) -> "Completion":
        """`tested` has the groups that each stage of the learner is tested on. `ends` are the
        outcome's, if they were stated."""
        covariates = Covariates.of(log)
        held_out = sum(int(np.count_nonzero(~split.training(chunk))) for chunk in log.chunks())
        reader = Reader.of(log, covariates, split, gamma, held_out)
        sample = reader.sample(log.parts, executor)
        if (event := log.column("event")) and follow_up is None:
            follow_up = usual_follow_up(np.nan_to_num(sample.reward), sample.action)
            if not follow_up:
                raise InputError(
                    f"Nearly all the times until '{event.name}' are 0 or missing for some action, "
                    "so no span suits them all. Give a follow_up, or leave that action's rows out."
                )
        completer = Completer(reader, follow_up, Folds.of(sample, FOLDS), tuple(tested))
        rows, layer = completer.followed(sample), completer.layer(sample.group)
        fold, layers = completer.folds(sample), list[CensoringModels]()
        given = covariates.categories, len(log.actions), follow_up
        for k in tracked("Modelling what was not seen", range(len(tested) + 1), len(tested) + 1):
            own = layer <= max(k, layer.min())
            with single_threaded():
                layers.append(
                    CensoringModels.fit(rows[own], *given, fold[own], completer.folds.count)
                    if not layers or (k > layer.min() and k in layer)
                    else layers[-1]
                )
        ends = ends or (log.reward_range if follow_up is None else (0.0, follow_up))
        if follow_up is not None:
            ends = min(max(ends[0], 0.0), follow_up), min(ends[1], follow_up)
        completer = replace(completer, layers=layers)
        return cls(log, completer, sample, ends, None if log.held else executor)

    @property
    def follow_up(self) -> float | None:
        """τ, for a time to an event."""
        return self.completer.follow_up

    @property
    def gaps(self) -> Sequence[Gap]:
        """The kinds of case that are never seen to the end."""
        return self.completer.layers[-1].gaps

    def completed(self) -> CaseLog:
        """An ordinary log, with Y* as its reward."""
        parts: list[Part] = [partial(_completed, self.completer, part) for part in self.log.parts]
        return replace(
            self.log,
            parts=tuple(HeldPart(part()) if self.log.held else part for part in parts),
            columns=tuple(each for each in self.log.columns if each.role != "event"),
            reward_range=self.ends,
        )

    @cached_property
    def room(self) -> Floats:
        """2 × the sample: how far below and above Y* each row's outcome may lie.

        It rests on the models of all the rows, so it is for the test alone.
        """
        completer, rows = self.completer, self.sample
        with single_threaded():
            given = completer.followed(rows), completer.folds(rows), completer.completed(rows)
            return completer.layers[-1].room(*given, self.ends)

    def unknown(self, x: Floats, chance: Floats, tested: int) -> Floats:
        """Cases × actions: the share of a change to each that no outcome speaks for, as far as the
        stage with so many `tested` groups can tell. Leaving a gap is as unknown as entering one."""
        models = self.completer.layers[self.completer.tested.index(tested)]
        inside = within(models.gaps, x, models.actions, wide=True)
        left = row_dot(chance, inside.astype(np.float64)).clip(max=1)
        return np.where(inside, 1.0, left[:, None])

    def tally(self) -> Tally:
        """Over the whole log."""
        found = run_each(partial(_tally, self.completer), self.log.parts, self.executor)
        return Tally(*np.sum(list(found), axis=0))


def _completed(completer: Completer, part: Part) -> Cases:
    chunk = part()
    return replace(chunk, reward=completer.over(completer.completed, chunk))


def _tally(completer: Completer, part: Part) -> Ints:
    chunk, actions = part(), len(completer.reader.log.actions)
    lost = completer.over(lambda rows: completer.followed(rows).lost.astype(np.float64), chunk)
    return np.array([np.bincount(chunk.action, w, actions) for w in (None, lost)], np.int64)
