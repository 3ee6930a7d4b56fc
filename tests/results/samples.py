"""Results made by hand, so that what is shown and saved can be tested apart from any learner."""

from dataclasses import replace

import numpy as np
import polars as pl

from qbound.core.interval import Interval
from qbound.core.labels import Labels
from qbound.core.pairs import Pairs
from qbound.policies.policy import Policy
from qbound.results.result import Facts, Result

AWKWARD = ["<script>alert(1)</script>", "=1+1", "$x^{$", "[/bold]", "\x1b[31mred", "007", "7"]


def sample(states=None, actions=("keep", "replace"), **fields):
    """Practice mostly takes the first action.

    The policy abstains in the first state, agrees in the first half, and differs in the rest.
    """
    states = pl.DataFrame({"wear": range(6)}) if states is None else states
    size = states.height
    labels = Labels(states), Labels(pl.DataFrame({"action": actions}))
    pairs = Pairs(*labels, np.repeat(np.arange(size), 2), np.tile([0, 1], size))
    taken = (pairs.state > 0) & (pairs.action == (pairs.state >= size // 2))
    changed = pairs.subset(taken & (pairs.action == 1))
    ones = np.ones(len(changed), np.int64)
    result = Result(
        policy=Policy.over(pairs, taken.astype(float)),
        verdict="improves",
        value=Interval(12.0, 11.0, 13.0),
        logged_value=Interval(10.5, 9.75, 11.25),
        improvement=Interval(1.5, 0.75, 2.25),
        floor=None,
        unsupported=0.0,
        episodes_needed=None,
        warnings=(),
        settings={
            "command": "fit",
            "log": {"source": ["log.csv"], "state": states.columns},
            "gamma": 0.9,
            "level": 0.95,
            "method": {"name": "auto"},
            "reward_range": None,
            "return_range": None,
        },
        _facts=Facts(600, 550, 50, size, 2, 300, 25, "episode", "first", (-1, 2), (-10, 20)),
        _pairs=pairs.table(visits=np.tile([75, 25], size), q=np.tile([1.0, np.nan], size)),
        _changes=changed.table(
            probability=1.0 * ones,
            usual_action=[actions[0]] * len(changed),
            usual_share=0.75 * ones,
            gain=1.5 * ones / len(changed),
            visits=25 * ones,
            usual_visits=75 * ones,
        ),
        _evidence=changed.table(visits=12 * ones, uncertainty=ones / len(changed)),
    )
    return replace(result, **fields)
