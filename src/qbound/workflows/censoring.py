"""What a result says of the outcomes that were not seen in full."""

from collections.abc import Iterator

import numpy as np

from qbound.evaluation.trial import Trial
from qbound.results import sections

MOST_CURVES = 12  # of the commonest actions


def censoring(trial: Trial) -> sections.Censoring | None:
    """The counts by action and, for a time to an event, the span and the curves."""
    if (completion := trial.completion) is None:
        return None
    rows, lost = (each.tolist() for each in completion.tally())
    counts = tuple(map(sections.Censored, trial.log.actions.text, rows, lost))
    if not (event := completion.log.column("event")):
        return sections.Censoring(counts, gaps=_gaps(trial))
    span = completion.follow_up, trial.roles.follow_up is not None
    return sections.Censoring(counts, event.name, *span, tuple(_curves(trial)), _gaps(trial))


def _gaps(trial: Trial) -> tuple[sections.Gap, ...]:
    """The kinds of case that are never seen to the end, each with its share of the cases."""
    completion = trial.completion
    assert completion is not None
    covariates = completion.completer.reader.covariates
    return tuple(
        sections.Gap(
            trial.log.actions.text[action],
            region.text(covariates),
            float(region.holds(completion.sample.x).mean()),
        )
        for action, region in completion.gaps
    )


def _curves(trial: Trial) -> Iterator[sections.Survival]:
    """Each action's doubly robust curve, over the cases in which the log has that action."""
    from qbound.nuisance.threads import single_threaded

    completion, nuisances = trial.completion, trial.nuisances
    assert completion is not None
    completer, sample = completion.completer, completion.sample
    models, rows, fold = completer.layers[-1], completer.followed(sample), completer.folds(sample)
    propensity = nuisances.models.behaviour.propensity(sample, nuisances.practice.chance)
    assert models.spans.knots is not None
    with single_threaded():
        seen = models.survival(rows, fold)
    for action in np.sort(np.argsort(-np.bincount(rows.action), kind="stable")[:MOST_CURVES]):
        always = np.full(len(rows), action)
        weight = sample.weight * (1 - nuisances.practice.unsupported[:, action])
        weight *= ~models.in_gap(rows.x, always)
        if not (ratio := weight * (rows.action == action) / propensity).any():
            continue
        with single_threaded():
            modelled = np.cumprod(1 - models.curves(rows.x, always, fold).hazard, axis=1)
        curve = weight @ modelled / weight.sum() + ratio @ (seen - modelled) / ratio.sum()
        falling = np.minimum.accumulate(curve).clip(0, 1)
        for time, chance in zip(models.spans.knots[1:].tolist(), falling.tolist(), strict=True):
            yield sections.Survival(trial.log.actions.text[int(action)], time, chance)
