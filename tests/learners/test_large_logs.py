"""Rules from a log that is larger than the sample, which is made small here."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.io.sort import chunks
from qbound.nuisance import rows as sampling

PRODUCTS, SAMPLE = 200, 3_000
LABELS = np.array([f"P{number:03}" for number in range(PRODUCTS)])
EFFECTS = np.random.default_rng(0).choice([-0.4, 0.4], PRODUCTS)


def sales(rows):
    rng = np.random.default_rng(1)
    product, action = rng.integers(PRODUCTS, size=rows), rng.integers(2, size=rows)
    columns = {"product": LABELS[product], "x": rng.normal(size=rows), "action": action}
    return pl.DataFrame(columns | {"reward": rng.normal(action * EFFECTS[product])})


def fit(frame, **options):
    return qbound.fit(qbound.read_log(frame, features=["product", "x"]), holdout=0.5, **options)


def true_gain(result):
    advice = qbound.recommend(result, pl.DataFrame({"product": LABELS, "x": 0.0}))["recommended"]
    return (advice.cast(pl.Float64).fill_null(0.5).to_numpy() - 0.5) @ EFFECTS / PRODUCTS


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", SAMPLE)


def test_the_stream_finds_an_effect_by_category_that_the_sample_cannot():
    frame, best = sales(60_000), 0.2
    result = fit(frame)
    assert true_gain(fit(frame.head(SAMPLE))) < 0.5 * best
    assert true_gain(result) > 0.85 * best
    assert 0 < result.improvement.lower < true_gain(result) < result.improvement.upper


def test_rules_under_a_limit_learn_from_the_stream_too():
    result, best = fit(sales(60_000), max_share={1: 0.6}), 0.2
    assert result.verdict == "improves"
    assert true_gain(result) > 0.85 * best


def test_chunks_and_an_executor_change_nothing(monkeypatch):
    frame = sales(40_000).filter(pl.col("product") < "P050")
    whole = fit(frame)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 3_500)
    cut = fit(frame)
    with ThreadPoolExecutor(3) as executor:
        assert fit(frame, executor=executor).to_dict() == cut.to_dict()
    assert whole.policy.rules().height > 1
    assert cut.policy.rules().equals(whole.policy.rules())
    assert cut.improvement.to_dict() == pytest.approx(whole.improvement.to_dict(), rel=1e-9)
