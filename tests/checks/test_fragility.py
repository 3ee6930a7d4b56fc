"""The warnings about what a gain takes on trust."""

import numpy as np
import polars as pl
import pytest

import qbound
from studies.log_problems import CASES


def warnings(result):
    return {warning.code: warning.message for warning in result.warnings}


def test_an_estimate_that_thin_pairs_flatter_is_named():
    assert "too high" in warnings(CASES["States that persist"]().result(0))["biased-estimate"]
    assert not warnings(CASES["Many short episodes"]().result(0))


@pytest.mark.parametrize(("extra", "warned"), [(0.0, False), (0.1, True)])
def test_dropping_out_more_after_one_action_is_named(extra, warned):
    rng = np.random.default_rng(0)
    state, action = rng.integers(5, size=5_000), rng.integers(2, size=5_000)
    last = rng.random(5_000) < 0.05 + 0.05 * state + extra * action
    columns = {"episode": last.cumsum() - last, "state": state, "action": action, "reward": state}
    log = qbound.read_log(pl.DataFrame(columns), ends="truncated")
    found = warnings(qbound.evaluate(dict.fromkeys(range(5), 1), log, gamma=0.9))
    assert ("cut off more often" in found.get("uneven-dropout", "")) == warned


@pytest.mark.parametrize(("tried", "verdict"), [(50, "inconclusive"), (5_000, "improves")])
def test_a_gain_that_an_unseen_fall_would_undo_is_withheld_and_named(tried, verdict):
    steps = [("well", "usual", 0, "well", True)] * 1_000
    steps += [("well", "bold", 1, "well", True)] * tried
    steps += [("ill", "usual", -100, "ill", True)] * 200
    names = ["state", "action", "reward", "next_state", "terminated"]
    log = qbound.read_log(pl.DataFrame(steps, names, orient="row"))
    result = qbound.evaluate({"well": "bold"}, log, gamma=0.9, start={"well": 1})
    assert result.verdict == verdict
    message = warnings(result).get("unseen-transition", "")
    assert ("action 'bold' does not lead to 'ill'" in message) == (verdict == "inconclusive")
