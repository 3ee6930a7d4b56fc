"""The verdict's checks, for `estimate`, whose whole answer is the values of the counted model.

It adjusts for nothing, and takes every row for a fresh sample of its pair.
"""

from collections.abc import Iterator

import numpy as np

from qbound.checks.check import OF_THE_LOG, Evidence
from qbound.checks.groups import DESIGN_EFFECT
from qbound.checks.registry import run_checks
from qbound.core.errors import Caveat
from qbound.evaluation.estimator import Assumption, Change
from qbound.evaluation.plug_in.estimator import PlugIn
from qbound.evaluation.trial import Trial
from qbound.io.guards.excerpt import numbered
from qbound.nuisance.counted_values import Chain, action_values
from qbound.nuisance.sharing import Groups
from qbound.policies.policy import Policy
from qbound.scores.chance import FALSE_ALARMS

_ASSUMED = OF_THE_LOG | {
    Assumption.INDEPENDENT_UNITS,
    Assumption.IGNORABLE_CENSORING,
    Assumption.MARKOV,
}


def model_doubts(trial: Trial, timed: bool) -> Iterator[Caveat]:
    """For a trial that tests every row. To a `timed` answer, the steps' lengths matter.

    The policy that is checked is one step of improvement over practice.
    """
    counts, table = trial.counts.held_out, trial.table
    unknown = trial.estimand.stand_in(counts)
    q = action_values(counts, Chain(counts, counts.behaviour).values(unknown), unknown)
    policy = Policy.over(table.pairs, table.pairs.best(q).astype(np.float64), table.encoder)
    found = PlugIn().evaluate(trial, [Change(policy, trial.split.size)], None, ())
    evidence = Evidence(trial, table, policy, None, found)
    caveats = list(run_checks(evidence, _ASSUMED if timed else _ASSUMED - {Assumption.EVEN_STEPS}))
    yield from caveats
    if not caveats and _episodes_differ(evidence):
        yield Caveat(
            "not-markov",
            "The state is not enough: an episode's rows share their outcomes beyond it, so they "
            "are not separate samples. Add what sets the episodes apart to the state, or use fit "
            "or evaluate, which count each episode once.",
        )


def _episodes_differ(evidence: Evidence) -> bool:
    """Whether an episode's rows of one pair are alike, by enough to make its value too sure."""
    found, table = evidence.residuals, evidence.trial.table
    spell = found.rows.episode * len(table.pairs) + table.pair_of(found.rows.cases)
    groups, residual = Groups.of(numbered(spell), np.arange(len(spell))), found.residual
    too_sure = groups.products(residual).sum() > (DESIGN_EFFECT - 1) * (residual @ residual)
    return bool(too_sure and groups.p_value(residual) < FALSE_ALARMS)
