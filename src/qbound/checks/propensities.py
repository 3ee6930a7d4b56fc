"""Is the propensity p the chance of the action that was taken? If so, two things hold.

The rows of an action, weighted by 1/p, stand for the cases in which it is possible: at most for
all. And what a likely action leaves of the chance goes to unlikely ones, so that for t < 1/2

    P(p ≤ t)  ≥  E[ 1{p ≥ 1 − t} (1 − p) / p ],

with equality where there are two actions. Neither needs a model, nor all that practice knew.
"""

import math
from collections.abc import Iterator

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask, ratio
from qbound.core.errors import Caveat
from qbound.core.log import CaseLog
from qbound.core.text import shorten
from qbound.io.guards.excerpt import Excerpt
from qbound.scores.chance import beyond_chance, standard_errors_of

MATERIAL = 0.1  # a weight that is off by less may have been rounded or estimated
UNLIKELY = (0.1025, 0.2225, 0.3475, 0.4475)  # values of t on which no rounded chance falls
ALIKE = 0.05  # the actions' shares of empty cells may differ by this much
BANDS = 4  # of p


def false_propensity(log: CaseLog) -> Iterator[Caveat]:
    """A finding if the column cannot hold those chances."""
    if not (column := log.column("propensity")):
        return
    rows = Excerpt.of(log)
    chances, weight = rows.cases.columns[column.name], log.column("weight")
    if not (logged := ~np.isnan(chances)).any():
        return
    weights = rows.cases.columns[weight.name] if weight else np.ones(len(rows))
    test = _Test(log, rows, chances, weights, logged)
    if fault := test.one_arm() or test.too_much_weight() or test.unshared_chance():
        yield Caveat(
            "false-propensity",
            f"'{shorten(column.name)}' cannot be the propensity: {fault}. A propensity is the "
            "chance of the action that was taken in that row, among the actions of this log, and "
            "not a weight or the chance of treatment. Where p is the chance of treatment, give "
            "1 - p in the untreated rows. Or leave the column out, to have it estimated.",
        )


class _Test:
    """Each method says what is wrong, if anything is."""

    def __init__(
        self, log: CaseLog, rows: Excerpt, chances: Floats, weight: Floats, logged: Mask
    ) -> None:
        self._names = [f"'{shorten(text)}'" for text in log.actions.text.gather(rows.actions)]
        self._two = len(log.actions) <= 2
        self._fair = np.ptp(rows.taken @ logged / rows.taken.sum(axis=1)) <= ALIKE
        kept = logged if self._fair else np.ones(len(rows), np.bool_)  # as a sample of the cases
        self._p, self._taken = np.nan_to_num(chances[kept], nan=1.0), rows.taken[:, kept]
        self._weight, self._group = weight[kept] / weight[kept].mean(), rows.assignment[kept]
        self._enough = beyond_chance(len(rows.actions) + len(UNLIKELY))

    def too_much_weight(self) -> str | None:
        for name, taken in zip(self._names, self._taken, strict=True):
            excess = self._weight * (taken / self._p - 1)
            if excess.mean() > MATERIAL and self._score(excess) > self._enough:
                return self._standing_for(name, excess)
        return None

    def unshared_chance(self) -> str | None:
        p = self._p
        for t in UNLIKELY[::-1] if self._fair else ():
            seen, due = self._weight * (p <= t), self._weight * (p >= 1 - t) * (1 - p) / p
            lacking = float((due - seen).sum())
            score = min(abs(self._score(due - seen)), abs(lacking) / math.sqrt(due.sum() + 1))
            large = abs(lacking) > MATERIAL * max(due.sum(), seen.sum(), MATERIAL * len(p))
            if large and score > self._enough and (lacking > 0 or self._two):
                return (
                    f"it is under {t:.2f} in {seen.mean():.0%} of the rows, where its values over "
                    f"{1 - t:.2f} call for {'' if self._two else 'at least '}{due.mean():.0%}"
                )
        return None

    def one_arm(self) -> str | None:
        """A shortfall may only mean that some actions were impossible. It does not where p rises
        and falls with the share of one action, among the rows of all, unless a fair die chose
        among those that were possible. The weights of all the actions together have least noise."""
        p = self._p
        if not self._fair or np.allclose(p, 1 / np.round(1 / p), rtol=0, atol=0.005):
            return None
        excess = self._weight * (self._taken / p - 1)
        scores = np.abs([self._score(each) for each in excess])
        together = standard_errors_of(excess.sum(axis=0), self._group)
        if max(scores.max(), abs(together)) < self._enough or np.ptp(p) == 0:
            return None
        band: Ints = np.searchsorted(np.quantile(p, np.arange(1, BANDS) / BANDS), p)
        for name, taken in zip(self._names, self._taken, strict=True):
            misfit = ratio(np.bincount(band, taken - p) ** 2, np.bincount(band, p * (1 - p)))
            follows = self._score((taken - taken.mean()) * (p - p.mean())) > self._enough
            if follows and misfit.max() < beyond_chance(BANDS) ** 2:
                worst = int(scores.argmax())
                shown = self._standing_for(self._names[worst], excess[worst])
                return f"it seems to be the chance of {name} in every row, and {shown}"
        return None

    def _score(self, terms: Floats) -> float:
        return standard_errors_of(terms, self._group)

    @staticmethod
    def _standing_for(name: str, excess: Floats) -> str:
        return f"weighted by it, the rows of {name} stand for {1 + excess.mean():,.0%} of the log"
