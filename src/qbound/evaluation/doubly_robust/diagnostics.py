"""Where a doubly robust gain comes from, and what it rests on, from a sample of the tested rows."""

import numpy as np
import polars as pl
from scipy.special import logit

from qbound.core.arrays import Floats, Ints, ratio, row_dot, sum_by, taken
from qbound.core.pairs import Pairs
from qbound.evaluation.doubly_robust.scoring import RowTerms
from qbound.evaluation.doubly_robust.tested import Contrast, Final, Tested
from qbound.evaluation.estimator import ByState
from qbound.scores.interval import normal_margin
from qbound.states.tabular import Tabular

OVERLAP_BANDS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1)  # for the report
ODDS_ROWS, ODDS_DRAWS = 300, 6
MOST_ODDS = 12  # columns


def by_state(tested: Tested, contrast: Contrast, table: Tabular, gain: float) -> ByState:
    """For the policy and the rival that the contrast is about."""
    state, pairs = _states(tested, table), table.pairs
    sums = [sum_by(state, each, len(pairs.states)) for each in tested.terms[contrast.policy].q.T]
    cases = np.bincount(state, minlength=len(pairs.states))
    q = ratio(np.transpose(sums)[pairs.state, pairs.action], cases[pairs.state], np.nan)
    parts = _gain_by_state(tested, contrast, state, len(pairs.states), gain)
    return ByState(q, *parts, _data_needed(tested, contrast, pairs, state))


def unsupported(tested: Tested, contrast: Contrast, final: Final, table: Tabular) -> Floats:
    """For each state, the share of a policy's decisions there that no rows stand for."""
    mass = tested.unshared(contrast, final).sum(axis=1) / (tested.occupancy(final).sum() or 1)
    state = _states(tested, table) if mass.any() else np.zeros(len(mass), np.int64)
    return sum_by(state, mass, len(table.pairs.states))


def _states(tested: Tested, table: Tabular) -> Ints:
    return table.states_in(
        tested.scorer.models.covariates.frame(tested.rows.x, table.encoder.names)
    )


def _gain_by_state(
    tested: Tested, contrast: Contrast, state: Ints, states: int, gain: float
) -> tuple[Floats, Floats]:
    """The policy's occupancy times its doubly robust advantage over the rival, and its error.

    At one step and in one stage these sum to the gain. Otherwise the states in which the two differ
    share the rest, and their errors grow by as much.
    """
    (final, rival), rows = contrast.finals, tested.rows
    own, other = tested.terms[final.policy], tested.terms[rival.policy]

    def ahead(acting: RowTerms) -> Floats:
        decisions = acting.decisions
        chosen = (acting.ratio - decisions.kept) * tested.residual(rival.policy)
        return row_dot(decisions.chances, other.q) + chosen + decisions.kept * other.target

    weight = own.occupancy * tested.share(final.tested) * tested.scale
    parts = weight * (ahead(own) - ahead(other))
    differs = weight.clip(0) * (own.decisions.chances != other.decisions.chances).any(axis=1)
    rest = (gain - parts.sum()) * ratio(sum_by(state, differs, states), differs.sum(keepdims=True))
    spells, spell = np.unique(state * tested.trial.split.size + rows.group, return_inverse=True)
    squares = sum_by(spells // tested.trial.split.size, sum_by(spell, parts, 0) ** 2, states)
    return sum_by(state, parts, states) + rest, np.sqrt(squares + rest**2)


def _data_needed(tested: Tested, contrast: Contrast, logged: Pairs, state: Ints) -> pl.DataFrame:
    """Each pair's share of the gain's margin: its noise, or the worst case where it has no rows."""
    rows, estimand = tested.rows, tested.trial.estimand
    row, action = np.nonzero(missing := tested.without_rows(contrast.finals[0])[:, :-1])
    codes = np.append(state, state[row]), np.append(rows.action, action)
    pairs, pair = Pairs.of(logged.states, logged.actions, *codes)
    moves = sum(s * tested.terms[p].weight * tested.residual(p) for p, s in tested.shares(contrast))
    squares = tested.scale * np.square(moves)
    noise = ratio(squares * normal_margin(squares.sum(), estimand.level), squares.sum()[None])
    worst = missing[row, action] * np.ptp(estimand.return_range) / 2
    margin = sum_by(pair, np.append(noise, worst), len(pairs))
    order = np.argsort(-margin, kind="stable")[: np.count_nonzero(margin > 1e-6 * margin.sum())]
    visits = tested.scale * np.bincount(pair[: len(rows)], minlength=len(pairs))
    return pairs.subset(order).table(
        visits=visits[order].round().astype(np.int64),
        uncertainty=ratio(margin[order], margin.sum(keepdims=True)),
    )


def overlap(tested: Tested, final: Final) -> list[tuple[float, float, float]]:
    """A histogram of practice's chance of the policy's action, where the policy decides."""
    chance = np.pad(tested.view.practice.chance, [(0, 0), (0, 1)])
    mass = np.histogram(chance, OVERLAP_BANDS, weights=tested.view.chances[final.policy])[0]
    shares = (mass / (mass.sum() or 1)).tolist() if mass.any() else []
    return [
        (float(a), float(b), s)
        for a, b, s in zip(OVERLAP_BANDS, OVERLAP_BANDS[1:], shares, strict=False)
    ]


def odds(tested: Tested) -> pl.DataFrame:
    """The Λ that each column would need, were it hidden: how far it moves the odds of the action
    that was taken, from their mean over its other values, in all but one case in twenty."""
    rows, models = tested.rows[:: -(-len(tested.rows) // ODDS_ROWS)], tested.scorer.models
    columns = models.behaviour.models.encoding.splines.columns
    columns = columns[columns < rows.x.shape[1] - models.covariates.site_shares][:MOST_ODDS]
    x = np.tile(rows.x, (len(columns), 1 + ODDS_DRAWS, 1, 1))
    for column, draws in zip(columns, x, strict=True):
        for draw, cases in enumerate(draws):
            cases[:, column] = np.roll(cases[:, column], draw * len(rows) // len(draws))
    factors = np.zeros(0)
    if len(columns):
        flat = x.reshape(-1, x.shape[-1])
        behaviour = models.behaviour(flat, np.zeros(len(flat), np.int64)).chance.clip(
            1e-4, 1 - 1e-4
        )
        chance = taken(behaviour, np.resize(rows.action, len(flat))).reshape(x.shape[:-1])
        moved = np.abs(logit(chance[:, 0]) - logit(chance[:, 1:].mean(axis=1)))
        factors = np.exp(np.quantile(moved, 0.95, axis=1))
    table = {"column": [models.covariates.names[j] for j in columns], "factor": factors}
    schema = {"column": pl.String, "factor": pl.Float64}
    return pl.DataFrame(table, schema).sort("factor", descending=True, maintain_order=True)
