"""Was every column known before the decision? Adjusting for a later one hides the action's effect.

Where actions were randomised, a column that predicts them beyond their chances came later, or
else the draw went wrong. Elsewhere a later column looks just like a confounder, and shows itself
only by fixing the reward or the action exactly, which nothing known beforehand does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qbound.checks.check import Check, Evidence
from qbound.core.arrays import Floats, Ints, Mask, centred, max_by, ratio, sum_by
from qbound.core.column import CASE_ROLES
from qbound.core.log import CaseLog
from qbound.core.text import listing, shorten
from qbound.evaluation.estimator import Assumption
from qbound.io.guards.excerpt import Excerpt, numbered
from qbound.scores.chance import beyond_chance

ROWS, FEWEST_ROWS = 4_000, 60  # in which an exact relation is sought
TELLING, EXACT = 0.85, 0.999  # shares of the variance, on rows that were left out
CELLS = 40  # of a number
IMBALANCE = 0.1  # a standardised difference; the usual bound (Austin, 2009)
MEDIATED = 0.25  # of an action's effect
COMMON_LABELS = 8

_REMEDY = "If it was, leave it out: it hides what the action does, and is not known in time."


class _Known(NamedTuple):
    """A column of the case."""

    name: str
    values: Floats
    labelled: bool


class Leak(NamedTuple):
    """A column that may have been recorded after the action."""

    message: str
    blocks: bool


def leaks(evidence: Evidence) -> list[Leak]:
    """At most one of each kind for a column."""
    log, rows = evidence.trial.log, evidence.excerpt
    if len(rows) < FEWEST_ROWS or len(rows.actions) < 2 or not (known := _known(log, rows)):
        return []
    found = list(_imbalances(evidence, known))
    rewards, completion = rows.cases.reward, evidence.trial.completion
    if completion and completion.follow_up is None:  # completing them blurs an exact relation
        rewards = Excerpt.of(completion.log, rows.place).cases.reward
    rewarded = np.flatnonzero(~np.isnan(rewards))
    some = rewarded[:: 1 + len(rewarded) // ROWS]
    raw = {each.name for each in log.columns if each.role in ("feature", "adjust")}
    sampled = [each._replace(values=each.values[some]) for each in known]
    known = [each for each in sampled if each.name in raw]
    action, reward = rows.cases.action[some], rewards[some]
    if len(some) < FEWEST_ROWS:
        return found
    if not evidence.randomized:
        found += _giving_the_action(known, rows.taken[:, some])
    if evidence.trial.asked.gamma == 0:  # otherwise a reward is often a function of the state
        found += list(_giving_the_reward(known, action, reward)) or _sums(known, action, reward)
        found += _states_as_outcomes([e for e in sampled if e.name not in raw], action, reward)
    return found


def _known(log: CaseLog, rows: Excerpt) -> list[_Known]:
    cases = rows.cases
    carried = [
        _Known(each.name, cases.columns[each.name], each.kind == "category")
        for each in log.columns
        if each.role in CASE_ROLES
    ]
    return carried + [
        _Known(labels.name, labels.rank("dense").to_numpy()[cases.label].astype(np.float64), True)
        for labels in (log.labels.frame if log.labels else ())
    ]


def _imbalances(evidence: Evidence, known: list[_Known]) -> Iterator[Leak]:
    """Weighted by 1/p, an action's rows have at most as many cases of any sort as the whole log.

    They may have fewer, since the action may be impossible in some, so only an excess counts.
    """
    rows, column = evidence.excerpt, evidence.trial.log.column("propensity")
    if not evidence.randomized:
        return
    sampled = evidence.trial.log.column("weight")
    weight = rows.cases.columns[sampled.name] if sampled else np.ones(len(rows))
    counts = np.bincount(rows.cases.action, weight := weight / weight.mean())
    chance = rows.cases.columns[column.name] if column else np.full(len(rows), np.nan)
    chance = np.where(np.isnan(chance), counts[rows.cases.action] / len(rows), chance)
    usual = ratio(sum_by(rows.cases.action, weight * chance, 0), counts)
    by_coin = np.allclose(chance, usual[rows.cases.action]) and abs(usual.sum() - 1) < 0.02
    balance = _Balance(rows, 1 + weight * (rows.taken / chance - 1), by_coin)
    sorts = [_sorts(each) for each in known]
    enough = beyond_chance(len(rows.actions) * sum(map(len, sorts)) or 1, sides=1)
    for each, inside in zip(known, sorts, strict=True):
        score, difference, mediated = balance(inside)
        if (real := score > enough).any():
            yield Leak(
                f"'{shorten(each.name)}' predicts the action beyond the chances by which it was "
                f"drawn (a standardised difference of {difference[real].max():.2f}). The test "
                f"adjusts for it, but it may have been recorded after the decision. {_REMEDY}",
                bool((real & ((difference > IMBALANCE) | mediated)).any()),
            )


def _sorts(column: _Known) -> Mask:
    """Sorts × rows: the cases with a common label, to one side of a quartile, or with no value."""
    values, empty = column.values, np.isnan(column.values)
    if column.labelled:
        rows = np.bincount(values[~empty].astype(np.int64))
        inside = np.equal.outer(np.argsort(-rows, kind="stable")[:COMMON_LABELS], values)
    else:
        filled = np.sort(values[~empty])
        cuts = np.unique(filled[np.arange(1, 4) * len(filled) // 4] if len(filled) else filled)
        inside = np.greater.outer(-cuts, -values)
    inside = np.vstack([inside, empty])
    inside = inside[inside.any(axis=1) & ~inside.all(axis=1)]
    return inside if column.labelled and len(inside) == 2 else np.vstack([inside, ~inside])


class _Balance:
    """Compares each action's weighted rows with all the rows."""

    def __init__(self, rows: Excerpt, weight: Floats, by_coin: bool) -> None:
        self._rows, self._others = len(rows), 1 - rows.taken.mean(axis=1)
        self._by_coin = by_coin
        group = rows.assignment
        self._by_group = sparse.csr_array((np.ones(len(rows)), (group, np.arange(len(rows)))))
        self._weight = np.asarray(self._by_group @ weight.T) / np.bincount(group)[:, None]
        known = ~np.isnan(rows.cases.reward)
        reward = np.nan_to_num(rows.cases.reward)
        self._residual = known * centred(rows.cases.action, reward, known.astype(np.float64))
        effect = ratio(weight @ reward, weight @ known) - reward.sum() / max(known.sum(), 1)
        error = np.sqrt((weight - 1) ** 2 @ self._residual**2) / len(rows)
        self._effect = np.maximum(np.abs(effect), 2 * error)

    def __call__(self, inside: Mask) -> tuple[Floats, Floats, Mask]:
        """Sorts × actions: the excess in standard errors and as a standardised difference, and
        whether it would account for much of the action's effect."""
        share, weight = inside.mean(axis=1)[:, None], self._weight
        cases = (self._by_group @ (inside - share * self._by_coin).T).T  # a coin has no shortfall
        excess, squares = cases @ (weight - 1), cases**2
        variance = np.maximum(squares @ (weight - 1) ** 2, squares @ (weight * (weight - 1)))
        shift, spread = excess / self._rows, share * (1 - share)
        slope = (inside @ self._residual)[:, None] / self._rows / spread
        mediated = np.abs(shift * slope) > MEDIATED * self._effect
        return ratio(excess, np.sqrt(variance)), shift / self._others / np.sqrt(spread), mediated


def _giving_the_action(known: list[_Known], taken: Floats) -> Iterator[Leak]:
    for each in known:
        if (share := _explained(_cells(each), taken)) >= TELLING:
            yield _gives_away(each.name, "action", share, share >= EXACT)


def _giving_the_reward(known: list[_Known], action: Ints, reward: Floats) -> Iterator[Leak]:
    """A column that, with the action, fixes the reward, or else whether there was any."""
    usual = np.zeros(len(reward))
    for each in np.unique(action):
        values, rows = np.unique(reward[action == each], return_counts=True)
        usual[action == each] = reward[action == each] == values[rows.argmax()]
    for column in known:
        cell = _cells(column)
        share = _explained(cell, reward[None])
        exact = share >= TELLING / 2 and _fixed(column, action, reward)
        if 0.05 < usual.mean() < 0.95 and _tells_whether(cell, usual):
            exact = exact or _differs(usual, action) > 2
        foretold = reward - centred(cell, reward)
        if exact or (share >= TELLING and _differs(foretold, action) > beyond_chance()):
            yield _gives_away(column.name, "reward", share, exact)


def _tells_whether(cell: Ints, usual: Floats) -> bool:
    """Exactly; or else mostly, where the column is off its commonest value only beside a reward."""
    share, off = _explained(cell, usual[None]), cell != np.bincount(cell).argmax()
    return share >= EXACT or (share >= TELLING and not usual[off].any())


def _states_as_outcomes(states: list[_Known], action: Ints, reward: Floats) -> Iterator[Leak]:
    """A state often fixes the reward. A later one does so but for a cost of each action, has two
    levels of it, as for a sale or none, and differs by action."""
    least = -max_by(action, -reward, int(action.max()) + 1)[action]
    level = (reward - least).round(9)
    for each in states if len(np.unique(level)) == 2 and np.ptp(least) else ():
        if _explained(_cells(each), level[None]) >= EXACT and _differs(level, action) > 2:
            yield _gives_away(each.name, "reward", 1, exact=True)


def _differs(values: Floats, action: Ints) -> float:
    """By how many standard errors one action's rows most differ from the others."""
    rows = np.bincount(action)
    error = values.std() * np.sqrt(rows * (1 - rows / len(action)))
    return float(np.abs(ratio(sum_by(action, values - values.mean(), 0), error)).max())


def _sums(known: list[_Known], action: Ints, reward: Floats) -> list[Leak]:
    """Several numbers that add up to the reward, as revenue less cost does to profit."""
    numbers = [each for each in known if not each.labelled]
    if not 1 < len(numbers) < len(reward) / 10:
        return []
    values = np.nan_to_num([each.values for each in numbers])
    x, y = np.array([centred(action, each) for each in values]), centred(action, reward)
    x, values = (ratio(each, x.std(axis=1, keepdims=True)) for each in (x, values))
    slopes = np.linalg.lstsq(x @ x.T, x @ y, rcond=None)[0]
    beside_the_sum = np.var(reward - slopes @ values) > (1 - TELLING) * reward.var()
    if beside_the_sum or np.var(y - slopes @ x) >= (1 - EXACT) * y.var():
        return []
    parts = np.argsort(-np.abs(slopes))[: np.count_nonzero(np.abs(slopes) > y.std() / 20)]
    names = listing([f"'{shorten(numbers[j].name)}'" for j in parts])
    said = f"The reward is a sum of {names}, so one may have been recorded after the decision."
    return [Leak(f"{said} {_REMEDY}", True)]


def _gives_away(name: str, what: str, share: float, exact: bool) -> Leak:
    how = f"gives away the {what}" if exact else f"explains {share:.0%} of the {what}'s variance"
    said = f"'{shorten(name)}' alone {how}, so it may have been recorded after the decision."
    return Leak(f"{said} {_REMEDY}", exact)


def _cells(column: _Known) -> Ints:
    """Its values, or ranges of them. The least, which is often 0 for none, has a cell to itself."""
    distinct, cell = np.unique(column.values, return_inverse=True)
    if column.labelled or len(distinct) <= CELLS:
        return cell
    ordered = np.sort(cell)[:: max(len(cell) // CELLS, 10)]
    return np.unique([*ordered, len(distinct) - 2]).searchsorted(cell)


def _explained(cell: Ints, outcomes: Floats) -> float:
    """The share of some outcomes' variance that each cell's other rows predict."""
    outcomes = outcomes - outcomes.mean(axis=1, keepdims=True)
    others = np.bincount(cell)[cell] - 1
    sums = np.array([sum_by(cell, each, 0)[cell] for each in outcomes])
    outcomes, sums, others = outcomes[:, others > 0], sums[:, others > 0], others[others > 0]
    total = np.square(outcomes).sum()
    if not total or 2 * len(others) < len(cell):
        return 0.0
    return float(1 - np.square(outcomes - (sums - outcomes) / others).sum() / total)


def _fixed(column: _Known, action: Ints, reward: Floats) -> bool:
    """Whether the rewards lie on the line between their neighbours of the same action."""
    value = numbered(column.values) * 1.0 if column.labelled else np.nan_to_num(column.values)
    order = np.lexsort((value, action))
    x, y = value[order], reward[order]
    along = ratio(x[1:-1] - x[:-2], x[2:] - x[:-2], 0.5)
    miss = y[1:-1] - y[:-2] - along * (y[2:] - y[:-2])
    within = action[order][2:] == action[order][:-2]
    squares = np.sort(miss[within] ** 2)[: -(1 + len(reward) // 200)]  # less a few jumps
    spread = np.median(np.abs(centred(action, reward)))
    return bool(len(squares) and squares.mean() < (1 - EXACT) * spread**2)


def _messages(blocking: bool, evidence: Evidence) -> Iterator[str]:
    return (each.message for each in evidence.once(leaks) if each.blocks == blocking)


LEAKY_COLUMN = Check(
    "leaky-feature",
    Assumption.KNOWN_BEFOREHAND,
    lambda evidence: _messages(True, evidence),
    doubt="a column seems to have been recorded after the action",
)
TELLING_COLUMN = Check(
    "telling-feature", Assumption.KNOWN_BEFOREHAND, lambda evidence: _messages(False, evidence)
)
