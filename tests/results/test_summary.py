import json
from dataclasses import replace
from math import inf

import polars as pl
import pytest

from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.results.wording import Digits, label, percent, roughly
from tests.results.samples import AWKWARD, sample

UNTESTED = {"verdict": "untested", "value": None, "logged_value": None, "improvement": None}
UNSURE = {"verdict": "inconclusive", "improvement": Interval(0.5, -0.25, 1.25)}


def words(result):
    return " ".join(str(result).split())


def with_settings(result, **settings):
    return replace(result, settings=result.settings | settings)


def test_the_summary_has_the_verdict_the_figures_and_their_basis():
    text = words(sample())
    assert text.startswith("Verdict: improves The policy is better than current practice.")
    assert "Policy 12.0 11.0 to 13.0 Current practice 10.5 9.8 to 11.2 Gain +1.5 +0.8 to" in text
    assert "discounted by 0.9 a step, from the first state of an episode" in text
    assert "tested on 300 rows (25 episodes) that it did not learn from" in text
    assert "3 keep (75%) replace 75 25 +0.5" in text
    assert text.count("No test can check") == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (UNTESTED, "The policy has not been tested"),
        ({"verdict": "worse", "improvement": Interval(-2, -3, -1)}, "worse than current practice"),
        (UNSURE | {"episodes_needed": 1234}, "About 1,300 more episodes"),
        (UNSURE, "unlikely to settle this. Evidence is most lacking for: wear action"),
        (UNSURE | {"improvement": Interval(0, 0, 0)}, "no difference between the policy and"),
        (UNSURE | {"improvement": Interval(1, -inf, inf)}, "Gain +1.0 unbounded"),
        ({"unsupported": 0.12}, "12% chance of meeting an action or a state"),
        ({"floor": -4.25}, "with probability 95%, the policy's value is at least -4.25"),
        ({"_changes": sample().changes().clear()}, "rows (exceptions) 1 keep 75% 25"),
    ],
)
def test_each_case_is_put_in_words(fields, said):
    assert said in words(sample(**fields))


@pytest.mark.parametrize("code", ["not-markov", "coarse-bins", "in-sample"])
def test_a_doubted_gain_is_not_called_better(code):
    text = words(sample(verdict="inconclusive", warnings=(Caveat(code, "Do this."),)))
    assert "looks better than current practice, but that cannot be trusted" in text
    assert "above zero, but the" in text
    assert "More rows alone will not settle this" in text
    assert f"Warning ({code}): Do this." in text


def test_ranges_are_mentioned_only_when_taken_from_the_data():
    assert "range of rewards (-1 to 2) was taken" in words(sample())
    assert "and returns (-10 to 20) were taken" in words(with_settings(sample(), gamma=1))
    assert "taken from the data" not in words(with_settings(sample(), reward_range=[-1, 2]))


def test_a_baseline_is_the_rival():
    assert "better than the baseline policy" in words(with_settings(sample(), baseline="old.csv"))


def test_an_escape_code_in_a_label_is_spelled_out():
    text = str(sample(pl.DataFrame({"name": AWKWARD})))
    assert "\x1b" not in text
    assert "\\x1b[31mred" in text


def test_json_has_null_for_an_unbounded_end():
    result = sample(value=Interval(1, -inf, 2), floor=-inf)
    printed = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert printed["value"] == {"estimate": 1, "lower": None, "upper": 2}
    assert sample(**UNTESTED).to_dict()["improvement"] is None


@pytest.mark.parametrize(
    ("interval", "shown"),
    [
        (Interval(1234567.8, 1230000.4, 1240000.6), "1,230,000 to 1,240,001"),
        (Interval(0.0046, 0.00312, 0.00618), "0.0031 to 0.0062"),
        (Interval(5, 0.0004, 10), "0.0004 to 10.0"),
        (Interval(3, 2.5, inf), "at least 2.50"),
        (Interval(2e-12, 1e-12, 3e-12), "1e-12 to 3e-12"),
    ],
)
def test_digits_follow_the_width_and_never_hide_a_sign(interval, shown):
    assert Digits.of(interval).span(interval) == shown


def test_long_labels_keep_both_ends():
    assert label("region north, product line 0042", 12) == "regio…e 0042"


def test_rounding_never_overstates():
    assert [percent(x) for x in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
    assert [roughly(n) for n in (7, 99, 101, 12001)] == ["7", "99", "110", "13,000"]
