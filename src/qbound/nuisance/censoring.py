"""The doubly robust transform of an outcome that is not always seen (Cui and others, 2023).

With m_k the outcome expected of a row that reaches span k, and G_k its chance of not having been
lost by then,

    Y* = m_0 + Σ_k (m_k+1 − m_k) / G_k,

over the spans that the row was seen in, with its own outcome for m_k+1 once that is known. Given
the case and the action, Y* has the outcome's mean if either model is right. With one span this is
the augmented weighting of a missing reward, m + 1{seen} (Y − m) / G.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from qbound.core.arrays import Floats, Ints, Mask, ratio, sum_by, taken
from qbound.nuisance.bases import Joined, Splines
from qbound.nuisance.folds import others
from qbound.nuisance.follow_up import Followed, Spans, never_seen
from qbound.nuisance.gaps import Gap, within
from qbound.nuisance.hazards import Hazard
from qbound.nuisance.regressions import FLEXIBLE_ROWS, Inputs, SplineRewards, ridge
from qbound.nuisance.threads import scikit_learn
from qbound.scores.interval import Range

BOXES, BOX_ROWS = 8, 30  # a tree's leaves, enough for a corner in a few columns, and their rows
CEILINGS = (1.0, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7)
FLOORS = (0.01, 0.05)  # of G, which is 1 / √rows between these


class Curves(NamedTuple):
    """Rows × spans."""

    followed: Floats  # G_k
    expected: Floats  # m_k
    hazard: Floats  # of the event; 0 where the outcome is a reward


@dataclass(frozen=True, eq=False)
class _MeanReward:
    slopes: Floats

    @classmethod
    def fit(cls, phi: Floats, rows: Followed, actions: int, _: Spans) -> "_MeanReward":
        if not (seen := ~rows.lost).any():
            return cls(np.zeros((phi.shape[1], actions)))
        inputs = Inputs(phi, phi, phi, rows.action, np.ones(len(phi))).some(seen)
        return cls(SplineRewards.fit(inputs, rows.action[seen], actions, rows.outcome[seen]).slopes)

    def __call__(self, phi: Floats, action: Ints) -> tuple[Floats, Floats]:
        return taken(phi @ self.slopes, action)[:, None], np.zeros((len(phi), 1))


@dataclass(frozen=True, eq=False)
class _MeanTime:
    hazard: Hazard
    times: Floats  # the mean time of each span's events, and last τ

    @classmethod
    def fit(cls, phi: Floats, rows: Followed, actions: int, spans: Spans) -> "_MeanTime":
        knots, passed = spans.knots, spans.progress(rows).passed
        assert knots is not None
        event = rows.event & (passed > 0)
        total, events = (
            sum_by(passed[event] - 1, each[event], len(spans)) for each in (rows.outcome, event)
        )
        times = (total + (knots[1:] + knots[:-1]) / 2) / (events + 1)
        hazard = Hazard.fit(phi, rows.action, actions, passed, event, len(spans))
        return cls(hazard, np.append(times, knots[-1]))

    def __call__(self, phi: Floats, action: Ints) -> tuple[Floats, Floats]:
        hazard = self.hazard(phi, action)
        expected, later = np.empty_like(hazard), self.times[-1]
        for k in reversed(range(hazard.shape[1])):
            expected[:, k] = later = later + hazard[:, k] * (self.times[k] - later)
        return expected, hazard


@dataclass(frozen=True, eq=False)
class _Boxes:
    """The nodes of two small trees: on the signs, for sharp edges, and on what splines miss.

    Both models use the splines, so they would blur the same corner, and their errors multiply.
    """

    trees: Sequence[Any]

    @classmethod
    def fit(cls, x: Floats, smooth: Floats, signs: Floats) -> "_Boxes":
        if len(x) < FLEXIBLE_ROWS:
            return cls([])
        missed = signs - smooth @ np.transpose([ridge(smooth, each, (10,)) for each in signs.T])
        size = {"max_leaf_nodes": BOXES, "min_samples_leaf": BOX_ROWS, "random_state": 0}
        targets = (ratio(each, each.std(axis=0).round(9)) for each in (signs, missed))
        with scikit_learn():
            return cls([DecisionTreeRegressor(**size).fit(_ordinary(x), each) for each in targets])

    def __call__(self, x: Floats) -> Floats:
        with scikit_learn():
            nodes = [each.decision_path(_ordinary(x)).toarray()[:, 1:] for each in self.trees]
        return np.hstack([x[:, :0], *nodes])


def _ordinary(x: Floats) -> Floats:
    """Within what a short float holds, with an empty cell below all."""
    return np.asarray(np.nan_to_num(x.clip(-1e30, 1e30), nan=-1e31))


class _Fold(NamedTuple):
    boxes: _Boxes
    leaving: Hazard
    outcome: _MeanReward | _MeanTime


@dataclass(frozen=True, eq=False)
class CensoringModels:
    """For each fold, from the other folds' rows: who is lost, and what is expected of them."""

    spans: Spans
    gaps: Sequence[Gap]
    actions: int
    basis: Joined
    folds: Sequence[_Fold]
    floor: float
    ceiling: float = 1.0  # of the hazard of being lost

    @classmethod
    def fit(
        cls,
        rows: Followed,
        categories: Ints,
        actions: int,
        follow_up: float | None,
        fold: Ints,
        folds: int,
    ) -> "CensoringModels":
        """`categories` are those of the case. Any further columns of the rows are numbers."""
        spans, gaps = Spans.of(rows, follow_up), never_seen(rows, categories, follow_up is not None)
        x = _beside(rows.x, rows.action, gaps, actions)
        levels = np.concatenate([categories, [0] * (x.shape[1] - len(categories) - 1), [actions]])
        basis = Joined([Splines.predicting(x, levels.astype(np.int64), _signs(rows))])
        smooth, signs, models = basis(x), _signs(rows), []
        for own in (others(fold == k) for k in range(folds)):
            boxes = _Boxes.fit(x[own], smooth[own], signs[own])
            phi, taught = np.hstack([smooth[own], boxes(x[own])]), rows[own]
            passed, lost = spans.progress(taught)
            leaving = Hazard.fit(phi, taught.action, actions, passed + lost, lost, len(spans))
            outcome = _MeanReward if follow_up is None else _MeanTime
            models.append(_Fold(boxes, leaving, outcome.fit(phi, taught, actions, spans)))
        floor = float(np.clip(1 / math.sqrt(len(rows)), *FLOORS))
        fitted = cls(spans, gaps, actions, basis, models, floor)
        return replace(fitted, ceiling=fitted._likeliest_ceiling(rows, fold))

    def _likeliest_ceiling(self, rows: Followed, fold: Ints) -> float:
        """Out of fold. A logistic tail gives a few rows huge weights, where some always stay."""
        rows, fold = rows[outside := ~self.in_gap(rows.x, rows.action)], fold[outside]
        followed = self.curves(rows.x, rows.action, fold).followed.clip(1e-200)
        hazard = -np.expm1(np.diff(np.log(followed), prepend=0))
        (passed, lost), span = self.spans.progress(rows), np.arange(len(self.spans))
        stayed = hazard[span < passed[:, None]]
        left = hazard[(span == passed[:, None]) & lost[:, None]]

        def likelihood(ceiling: float) -> float:
            chances = np.append(1 - stayed.clip(max=ceiling), left.clip(max=ceiling))
            return float(np.log(chances.clip(1e-12)).sum())

        return max(CEILINGS, key=likelihood)

    def curves(self, x: Floats, action: Ints, fold: Ints) -> Curves:
        """Of those cases, under those actions."""
        x = _beside(x, action, self.gaps, self.actions)
        found = np.empty((3, len(x), len(self.spans)))
        for k in np.unique(fold):
            own, (boxes, leaving, outcome) = fold == k, self.folds[k]
            phi = np.hstack([self.basis(x[own]), boxes(x[own])])
            staying = np.cumprod(1 - leaving(phi, action[own]).clip(max=self.ceiling), axis=1)
            found[:, own] = staying, *outcome(phi, action[own])
        return Curves(*found)

    def completed(self, rows: Followed, fold: Ints) -> Floats:
        """Y*."""
        fitted, (passed, lost) = self.curves(rows.x, rows.action, fold), self.spans.progress(rows)
        # Without an event, a row that passes the last span has the whole of the follow-up.
        knots, expected = self.spans.knots, fitted.expected
        known = rows.outcome if knots is None else np.where(rows.event, rows.outcome, knots[-1])
        is_known = (np.arange(len(self.spans) + 1) >= passed[:, None]) & ~lost[:, None]
        path = np.where(is_known, known[:, None], np.hstack([expected, expected[:, -1:]]))
        return np.asarray(path[:, 0] + (np.diff(path) * self._weights(fitted, passed)).sum(axis=1))

    def survival(self, rows: Followed, fold: Ints) -> Floats:
        """Rows × spans: the same transform of having had no event by each span's end."""
        fitted, passed = self.curves(rows.x, rows.action, fold), self.spans.progress(rows).passed
        event = (np.arange(len(self.spans)) == passed[:, None] - 1) & rows.event[:, None]
        surprise = (fitted.hazard - event) * self._weights(fitted, passed)
        curves: Floats = np.empty_like(surprise)
        modelled = 1.0 - (rows.event & (passed == 0))
        for k in range(len(self.spans)):
            curves[:, k] = modelled = modelled * (1 - fitted.hazard[:, k]) + surprise[:, k]
        return curves

    def room(self, rows: Followed, fold: Ints, completed: Floats, ends: Range) -> Floats:
        """2 × rows: how far below and above Y* the outcome may lie, where no row stands for it.

        In a gap that is all that the row itself leaves open. Elsewhere it is for the share of like
        rows that the floor on G leaves out.
        """
        fitted, (low, high) = self.curves(rows.x, rows.action, fold), ends
        left_out = np.diff((1 - fitted.followed / self.floor).clip(0), prepend=0)
        left_out[:, 1:] *= np.cumprod(1 - fitted.hazard, axis=1)[:, :-1]
        lowest = low if self.spans.knots is None else self.spans.knots[:-1]
        reach = fitted.expected - lowest, high - fitted.expected
        thin = [(left_out * each.clip(0)).sum(axis=1) for each in reach]
        least, most = np.nan_to_num(rows.outcome, nan=low), np.where(rows.lost, high, rows.outcome)
        return np.where(
            self.in_gap(rows.x, rows.action), [completed - least, most - completed], thin
        )

    def in_gap(self, x: Floats, action: Ints) -> Mask:
        """Marks the cases whose like are never seen to the end, under those actions."""
        return taken(within(self.gaps, x, self.actions), action)

    def _weights(self, fitted: Curves, passed: Ints) -> Floats:
        seen = np.arange(len(self.spans)) < passed[:, None]
        return np.asarray(seen / np.maximum(fitted.followed, self.floor))


def _beside(x: Floats, action: Ints, gaps: Sequence[Gap], actions: int) -> Floats:
    """With a column for the gaps, so that no model blurs their edges, and last the action."""
    return np.column_stack([x, taken(within(gaps, x, actions), action), action])


def _signs(rows: Followed) -> Floats:
    """What a column must predict to matter: being lost, the event, or the outcome as seen."""
    seen = ~np.isnan(rows.outcome)
    outcome = np.where(seen, rows.outcome - rows.outcome[seen].sum() / (seen.sum() or 1), 0)
    return np.column_stack([rows.lost, rows.event, ratio(outcome, outcome.std(keepdims=True))])
