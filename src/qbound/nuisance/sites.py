"""Adjusting within sites: groups of rows that share a level of reward and a propensity to act.

Folds keep a cluster's rows together, so a regression never sees the site that it predicts for, and
no regression has room for thousands of sites. So each row gets what the *other* rows of its site
show: their shares of the actions, as covariates, and their mean residual, as a level. That level is
not shrunk, so whatever a site adds to every reward cancels, however few its rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from qbound.core.arrays import Floats, Ints, Keys, centred, ratio, sum_by
from qbound.nuisance.bases import MOST_INDICATORS, Linear
from qbound.nuisance.covariates import Covariates
from qbound.nuisance.regressions import indicators
from qbound.nuisance.rows import SEGMENT_ROWS, Rows
from qbound.nuisance.sharing import MIXED, Groups, mean_before
from qbound.scores.chance import FALSE_ALARMS, beyond_chance, standard_errors_of

SHARES = 4  # of the commonest actions


@dataclass(frozen=True, eq=False)
class Sites:
    """The labels of one column of the covariates or, without a `column`, the log's own units."""

    column: int | None
    keys: Keys  # of those in the sample, in order
    episodes: bool = False  # in place of the clusters that they are part of

    @classmethod
    def find(cls, rows: Rows, covariates: Covariates, grouped: bool) -> "Sites | None":
        """A column that regressions cannot learn, or else units that sway the action. A feature
        is taken so only if it sways the action, since a site's column shows no differing effect.

        A log is `grouped` if it names clusters, or episodes whose rows stand alone.
        """
        unit = np.unique(rows.unit, return_inverse=True)[1]
        for j, column in enumerate(covariates.columns):
            if column.kind == "category":
                keys, site = np.unique(_keys(rows, j), return_inverse=True)
                nested = grouped and not centred(site, unit.astype(np.float64)).any()
                many = len(keys) > MOST_INDICATORS and (
                    column.role == "adjust" or _sways(site, rows.action, 0 * site)
                )
                if (nested or many) and 1 < len(keys) <= len(rows) / 2:
                    return cls(j, keys)
        if not grouped or _follows_rewards(rows, unit):
            return None
        keys, episode = np.unique(rows.segment, return_inverse=True)
        nested = (
            not len(rows.x_next) and len(keys) > unit.max() + 1 and rows.step.max() < SEGMENT_ROWS
        )
        if nested and _sways(episode, rows.action, unit):
            return cls(None, keys, episodes=True)
        return cls(None, np.unique(rows.unit)) if _sways(unit, rows.action, 0 * unit) else None

    def of(self, rows: Rows) -> Ints:
        """Each row's site; one more code for those that the sample lacks."""
        keys = rows.segment if self.episodes else _keys(rows, self.column)
        place = self.keys.searchsorted(keys)
        return np.where(self.keys.take(place, mode="clip") == keys, place, len(self.keys))

    def means(self, rows: Rows, values: Floats, prior_rows: float = 0) -> "SiteMeans":
        """Of some values of the sample, each drawn toward that of all by so many rows."""
        site, values = self.of(rows), values.reshape(len(rows), -1)
        sums = np.transpose([sum_by(site, each, len(self.keys) + 1) for each in values.T])
        counts = sum_by(site, np.ones(len(site)), len(sums)) + prior_rows
        return SiteMeans(self, sums + prior_rows * values.mean(axis=0), counts)

    def fixed_effects(self, rows: Rows, covariates: Covariates) -> Floats:
        """Each row's site's level, beside the slopes that a regression finds within the sites."""
        site, x = self.of(rows), rows.x[:, : -covariates.site_shares]
        z = np.hstack([Linear.of(x, covariates.levels)(x), indicators(rows.action)[:, 1:]])
        within = np.transpose([centred(site, each) for each in z.T]).reshape(len(z), -1)
        slopes = np.linalg.solve(within.T @ within + np.eye(z.shape[1]), within.T @ rows.reward)
        rest = rows.reward - z @ slopes
        return np.asarray(rest - centred(site, rest) - rest.mean())


@dataclass(frozen=True, eq=False)
class SiteMeans:
    """Sums over the sample, from which any row's own part can be taken out."""

    sites: Sites
    sums: Floats  # sites × values
    rows: Floats

    def of_others(self, rows: Rows, values: Floats) -> Floats:
        """Rows × values: the site's mean without the row or, above γ = 0, its episode."""
        own = np.column_stack([values, np.ones(len(rows))]) * rows.sampled[:, None]
        if len(rows.x_next):
            segment = np.unique(rows.segment, return_inverse=True)[1]
            own = np.transpose([sum_by(segment, each, 0)[segment] for each in own.T])
        site = self.sites.of(rows)
        return ratio(self.sums[site] - own[:, :-1], self.rows[site, None] - own[:, -1:])


@dataclass(frozen=True, eq=False)
class SitePropensities:
    """Adds to each case the log odds of the commonest actions among the others at its site."""

    actions: Ints
    shares: SiteMeans

    @classmethod
    def of(cls, sites: Sites, rows: Rows) -> "SitePropensities":
        """From the sample."""
        counts = np.bincount(rows.action)
        actions = np.argsort(-counts, kind="stable")[: min(SHARES, np.count_nonzero(counts))]
        return cls(actions, sites.means(rows, np.equal.outer(rows.action, actions) * 1.0, 2))

    def __call__(self, rows: Rows) -> Rows:
        shares = self.shares.of_others(rows, np.equal.outer(rows.action, self.actions) * 1.0)
        odds = logit(shares.round(9).clip(1e-3, 1 - 1e-3))  # the last bits tell the row's action
        x_next = np.hstack([rows.x_next, odds[: len(rows.x_next)]])
        return replace(rows, x=np.hstack([rows.x, odds]), x_next=x_next)


def _sways(group: Ints, action: Ints, stratum: Ints) -> bool:
    """Whether a stratum's groups differ in their actions beyond chance, while some have several.

    Where whole groups take one action, as in a trial that randomises them, none can be compared
    with itself. The groups are then compared with each other, by their clustered errors.
    """
    acted, rows = indicators(action).T[:SHARES], np.bincount(group)
    mixed = rows[np.bincount(group, centred(group, action.astype(np.float64)) ** 2) > 1e-9].sum()
    groups = Groups.of(group, np.arange(len(group)))
    chances = [groups.p_value(centred(stratum, each)) for each in acted[: max(len(acted) - 1, 1)]]
    return bool(mixed > MIXED * len(action) and len(chances) * min(chances) < 10 * FALSE_ALARMS)


def _follows_rewards(rows: Rows, unit: Ints) -> bool:
    """Whether, at γ = 0, an episode's actions follow its earlier rewards more than the reverse.

    A level from its later rows would then bias the estimate (Nickell, 1981). A mere level of the
    episode links its actions and its rewards alike in both directions of time.
    """
    if len(rows.x_next) or not rows.follows.any():
        return False
    episode, scores = np.cumsum(~rows.follows).astype(np.int64), []
    reward = centred(rows.step, np.nan_to_num(rows.reward))
    for taken in indicators(rows.action).T[:SHARES]:
        action = centred(rows.step, taken)
        ever = action * mean_before(reward, episode) - reward * mean_before(action, episode)
        a, r = centred(episode, action), centred(episode, reward)
        last = rows.follows * (a * np.roll(r, 1) - r * np.roll(a, 1))
        scores += [abs(standard_errors_of(each, unit)) for each in (ever, last)]
    return max(scores) > beyond_chance(len(scores) / 2)


def _keys(rows: Rows, column: int | None) -> Keys:
    return rows.unit if column is None else np.nan_to_num(rows.x[:, column] + 1).astype(np.uint64)
