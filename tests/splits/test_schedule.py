"""No outcome reaches a stage that it tests."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.learners.rules import stages
from qbound.nuisance import rows as sampling
from qbound.splits.at_random import AtRandom
from qbound.splits.schedule import STAGES, Schedule
from studies.raw_problems import savings


def offers(rows=2_000):
    """The offer pays above x = 0.3 and costs below it, so each stage has a cut to place."""
    rng = np.random.default_rng(0)
    x, z, action = rng.normal(size=rows), rng.normal(size=rows), rng.integers(2, size=rows)
    reward = z + action * np.clip(2 * (x - 0.3), -1, 1) + rng.normal(size=rows)
    columns = {"x": x, "z": z, "action": action, "reward": reward}
    return pl.DataFrame(columns).with_row_index("episode"), ["x", "z"], 0


def accounts():
    """Likewise over many steps, where investing also pays at once in a good mood."""
    bonus = 2 * (pl.col("action") == "invest") * pl.col("mood").sign()
    return savings(0, 200, 10).with_columns(pl.col("reward") + bonus), ["stock", "mood"], 0.8


def fit(frame, features, gamma, **options):
    return qbound.fit(qbound.read_log(frame, features=features), gamma=gamma, **options)


def reversed_beyond(stage, frame, features, holdout=None):
    """With the opposite rewards in every episode that the stage does not learn from."""
    log = qbound.read_log(frame.with_columns(reward="episode"), features=features).source.rows()
    split = AtRandom(holdout or 1 - STAGES[0]).split(log)
    schedule = Schedule.once(split, holdout) if holdout else Schedule.in_stages(split)
    (chunk,) = log.chunks()
    unseen = chunk.reward[~schedule.stages[stage].learns(split.groups(chunk))].astype(int)
    assert len(unseen) / len(frame) == pytest.approx(holdout or 1 - STAGES[stage], abs=0.03)
    sign = pl.when(pl.col("episode").is_in(unseen)).then(-1).otherwise(1)
    return frame.with_columns(pl.col("reward") * sign)


@cache
def watched(problem, stage, holdout, streamed):
    """A result, with what each stage learned. Beyond any `stage`, the rewards are reversed."""
    (frame, features, gamma), in_stages, learned = problem(), stages.in_stages, []

    def watching(space, schedule):
        for found in in_stages(space, schedule):
            learned.append((space.policy(found.tree).rules().rows(), found.advantage.value))
            yield found

    if stage is not None:
        frame = reversed_beyond(stage, frame, features, holdout)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stages, "in_stages", watching)
        if streamed:
            patch.setattr(sampling, "SAMPLE_ROWS", 1_000)
        return fit(frame, features, gamma, holdout=holdout), learned


@pytest.mark.parametrize("problem", [offers, accounts])
@pytest.mark.parametrize("holdout", [None, 0.4], ids=["in stages", "one split"])
@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_unlearned_outcomes_never_reach_the_policy(problem, holdout, streamed):
    honest, other = (watched(problem, stage, holdout, streamed)[0] for stage in (None, -1))
    assert honest.policy.rules()["action"].is_not_null().any()
    assert other.policy.rules().equals(honest.policy.rules())
    assert other.table()["q"].equals(honest.table()["q"])
    assert other.improvement.estimate < honest.improvement.estimate


@pytest.mark.parametrize(("problem", "stage"), [(offers, 0), (offers, 2), (accounts, 1)])
def test_outcomes_that_only_later_stages_learn_from_leave_the_earlier_alone(problem, stage):
    honest, other = (watched(problem, each, None, False)[1] for each in (None, stage))
    assert other[: stage + 1] == honest[: stage + 1]
    assert other[stage + 1 :] != honest[stage + 1 :]
