"""Each training case's doubly robust advantage of each action over current practice.

With Y = R + γV(H′) for the policy that acts from the next step on,

    Γ(H, a) = Q̂(H, a) − Σ_b μ̂(b | H) Q̂(H, b) + (1{A = a} / μ(a | H) − 1) · (Y − Q̂(H, A)).

Its mean is right if either μ̂ or Q̂ is, and its variance says how thin the log is there. Where the
log has no evidence for an action it is 0, and the action is charged the worst case, as in the test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qbound.core.arrays import Floats, Mask, row_dot, taken
from qbound.core.pairs import CENSORED, END
from qbound.evaluation.doubly_robust.decisions import Decisions
from qbound.evaluation.doubly_robust.forms import standing_dates
from qbound.evaluation.doubly_robust.sensitivity import worst_case_loss
from qbound.evaluation.trial import Trial
from qbound.nuisance.behaviour import Practice
from qbound.nuisance.dynamics import Continuation
from qbound.nuisance.folds import Folds
from qbound.nuisance.rewards import Effort, Rewards
from qbound.nuisance.rows import Rows
from qbound.nuisance.value_space import Dynamics, ValueSpace
from qbound.scores.allowances import ORDINARY
from qbound.scores.interval import with_one_more_row
from qbound.splits.schedule import Stage

OPTIMISM = 1.5  # standard errors
FLOOR_LEVEL = math.erf(OPTIMISM / math.sqrt(2))  # that of an interval so wide
USUAL_OCCUPANCY = 2  # times the mean
SHORT_EPISODE = 5  # rows on average; in such episodes Y takes in the later rows' surprises


class NextValues(NamedTuple):
    """What follows any rows, by one policy's values. It is picklable."""

    space: ValueSpace
    continuation: Continuation
    v: Floats
    onward: Floats

    def __call__(self, rows: Rows) -> tuple[Floats, Floats]:
        """E[γV(H′) | H, a] for each action, and the row's own γV(H′)."""
        phi = self.space(rows.x)
        expected, ahead = phi @ self.onward, rows.discount * (self.space(rows.x_next) @ self.v)
        future = np.where(rows.successor == CENSORED, taken(expected, rows.action), ahead)
        return self.continuation.chance(phi) * expected, future * (rows.successor != END)


class Advantage(NamedTuple):
    """What the training rows say, if a given policy acts from the next step on."""

    scores: Floats  # Γ, cases × actions
    modelled: Floats  # its first two terms
    noise: float  # the variance of Y about Q̂
    at_stake: Floats  # by how much each case could do worse than under practice
    loss: Floats  # that, by the share of each case and action that is unsupported
    q: Floats
    occupancy: Floats  # each case's part of that policy's discounted decisions
    value: float
    influence: Floats  # of each row on `value`, for as many rows as these stand for
    rare_outcome: float  # how far one more row, with the worst of the residuals, could lower it
    next_values: NextValues | None  # none at one step
    pooled: float = 1.0  # the rows whose mean each score is

    @property
    def floor(self) -> float:
        """The value, less a margin for chance and for a rare outcome, as in the test."""
        chance = OPTIMISM * float(np.linalg.norm(self.influence))
        return self.value - with_one_more_row(chance, self.rare_outcome, FLOOR_LEVEL)


@dataclass(frozen=True, eq=False)
class Training:
    """The sample's rows that one stage learns from, with μ̂ and r̂ from other rows than their own."""

    trial: Trial
    learns: Mask  # of the sample's rows
    rows: Rows
    practice: Practice
    rewards: Rewards
    folds: Folds  # those of the `rewards`
    reward: Floats
    dates: Sequence[int]  # where these stand still along a path, one may start at any row
    confounding: float  # Λ

    @classmethod
    def of(cls, trial: Trial, stage: Stage) -> "Training":
        """No other row's reward is read."""
        nuisances, models = trial.nuisances, trial.nuisances.models
        rows = nuisances.rows[learns := stage.learns(nuisances.rows.group)]
        rows = rows.holding(dates := standing_dates(rows, models.covariates, trial.estimand))
        effort = Effort(rounds=20 if stage.is_only(trial.split) else 0)  # stages gain nothing by it
        rewards, reward = nuisances.rewards(rows, folds := Folds.of(rows, 2), effort)
        chance, unsupported = nuisances.practice.some(learns).as_logged(rows)
        near_gap = models.behaviour.near_gaps(rows.x, nuisances.fold[learns])
        if trial.completion:
            unknown = trial.completion.unknown(rows.x, chance, stage.tested)
            unsupported = np.maximum(unsupported, unknown)
        practice = Practice(chance, np.maximum(unsupported, near_gap))
        reward = reward + rewards.level(rows, reward)
        confounding = trial.estimand.confounding
        return cls(trial, learns, rows, practice, rewards, folds, reward, dates, confounding)

    @property
    def scale(self) -> float:
        """For how many training rows each of these stands."""
        return 1 / self.trial.nuisances.models.reader.shares[0]

    @cached_property
    def inverse_chance(self) -> Floats:
        """Cases × actions: 1 / μ̂ within the support, by which a row's variance is multiplied."""
        chance, unsupported = self.practice
        floors = self.trial.nuisances.models.behaviour.floors
        return (1 - unsupported) ** 2 / np.maximum(chance, floors) + unsupported

    @cached_property
    def thin(self) -> Mask:
        """Cases × actions: where an action is too rare for its rows to correct a regression."""
        return np.less(self.practice.chance, self.trial.nuisances.models.behaviour.floors)

    @cached_property
    def propensity(self) -> Floats:
        """μ(A | H)."""
        return self.trial.nuisances.models.behaviour.propensity(self.rows, self.practice.chance)

    def advantage(self, chances: Floats, caution: float = 0.0) -> Advantage:
        """For the policy with these `chances`, cases × actions.

        With `caution`, a case is worth less where the policy would meet it far more often than the
        log does: by what its few rows would add to so many standard errors of the value.
        """
        rows, (chance, unsupported) = self.rows, self.practice
        decisions = Decisions.of(np.pad(chances, [(0, 0), (0, 1)]), self.practice)
        q, target, occupancy = self.reward, rows.reward, self._start
        next_values = None
        if self.trial.estimand.gamma:
            dynamics = self._dynamics
            equations = dynamics.under(decisions.acting)
            occupancy = dynamics.phi @ equations.occupancy(self._start @ dynamics.phi)
            v = equations.values(row_dot(decisions.acting, q))
            if caution and chances.any():
                noise = rows.reward + dynamics.future(v) - dynamics.phi @ v
                v -= caution * equations.values(self._price(occupancy, decisions, noise.std()))
            fitted, future = (
                dynamics.going_on * (dynamics.phi @ dynamics.onward(v)),
                dynamics.future(v),
            )
            own, h = (np.arange(len(rows)), rows.action), dynamics.leverage
            fitted[own] = (fitted[own] - h * future) / (1 - h)  # as if without the row itself
            q, target = q + fitted, target + future
            next_values = NextValues(self._space, dynamics.continuation, v, dynamics.onward(v))
        residual, usual = self._traced(target - taken(q, rows.action)), row_dot(chance, q)
        modelled = q - usual[:, None] - self._confounding(residual)
        worst = self._lowest_reward + (target - rows.reward).min()
        at_stake = (usual - worst).clip(0)
        loss = unsupported * at_stake[:, None]
        weight = rows.weight * occupancy * decisions.ratio(rows.action, self.propensity)
        correction, surprise = (
            weight * residual,
            max(-residual.min() - ORDINARY * residual.std(), 0),
        )
        occupancy = rows.weight * occupancy.clip(0)
        direct = (rows.weight * self._start) @ row_dot(decisions.acting, q)
        return Advantage(
            scores=modelled + correction_of(rows, self.practice, self.propensity, residual),
            modelled=modelled,
            noise=float(residual.var()),
            at_stake=at_stake,
            loss=loss,
            q=q,
            occupancy=occupancy,
            value=float(direct + correction.sum() - occupancy @ row_dot(chances, loss)),
            influence=correction / math.sqrt(self.scale),
            rare_outcome=float(weight.max() * surprise) / self.scale,
            next_values=next_values,
        )

    @property
    def _lowest_reward(self) -> float:
        stated = self.trial.asked.reward_range
        return stated[0] if stated else float(self.rows.reward.min())

    def _price(self, occupancy: Floats, policy: Decisions, noise: float) -> Floats:
        """The slope of the standard error σ √(Σ w² E ρ²) in each case's w, beyond the usual w."""
        squares = row_dot(policy.chances**2, self.inverse_chance) + policy.kept
        excess = (occupancy - USUAL_OCCUPANCY * occupancy.mean()).clip(0)
        slope: Floats = excess * squares / math.sqrt(self.scale * occupancy**2 @ squares or 1)
        return noise * slope

    def _traced(self, residual: Floats) -> Floats:
        """In short episodes, each row's residual plus its later ones, discounted. They have mean 0
        where H is Markov, and otherwise show what an action does through things unlogged."""
        rows = self.rows
        short = self.trial.estimand.gamma and len(rows) <= SHORT_EPISODE * (~rows.follows).sum()
        return residual + rows.still_to_come(residual) if short else residual

    def _confounding(self, residual: Floats) -> Floats | float:
        """What a hidden factor of strength Λ could take from each action's value."""
        if (strength := self.confounding) == 1:
            return 0.0
        loss = worst_case_loss(self.rows, residual, np.ones(len(residual)), strength)[1]
        by_action = np.full(self.reward.shape[1], loss.mean())
        by_action[self.rows.action] = loss
        unlogged = np.isnan(self.rows.propensity)[:, None]
        return np.where(unlogged, (1 - self.practice.chance) * by_action, 0)

    @cached_property
    def _start(self) -> Floats:
        first: Mask = self.rows.step == 0
        if self.trial.estimand.start != "first" or not first.any() or self.dates:
            first = np.ones_like(first)
        return first / float(self.rows.weight @ first)

    @cached_property
    def _space(self) -> ValueSpace:
        covariates, gamma = self.trial.nuisances.models.covariates, self.trial.estimand.gamma
        return ValueSpace.of(self.rewards.splines, self.rows, covariates, gamma, ())

    @cached_property
    def _dynamics(self) -> Dynamics:
        rows, space = self.rows, self._space
        return space.dynamics(space(rows.x), space(rows.x_next), rows)


def correction_of(rows: Rows, practice: Practice, propensity: Floats, residual: Floats) -> Floats:
    """Rows × actions: the last term of Γ."""
    acted = np.equal.outer(rows.action, np.arange(practice.chance.shape[1]))
    weight: Floats = (practice.unsupported < 1) * (acted / propensity[:, None] - 1)
    return weight * residual[:, None]
