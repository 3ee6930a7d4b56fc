"""Slips that a log's own cells give away, and the sound logs that look like them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import qbound
from qbound import InputError
from qbound.io import read as reading
from qbound.io.formats import table
from qbound.io.guards import copies
from tests.io.samples import log_of, read, rewards, rows_of, saved

N = 900
RNG = np.random.default_rng(0)
AGE, SCORE, NOISE = RNG.integers(18, 80, N), RNG.normal(size=N), RNG.normal(size=N)
ARM, SEX, BOUGHT = RNG.integers(2, size=N), RNG.integers(2, size=N), RNG.random(N) < 0.3
PRICE = RNG.uniform(5, 90, 80).round(2)[AGE]


def trial(x=AGE, reward=NOISE, action=ARM, **more):
    return pl.DataFrame({"x": x, "action": action, "reward": reward, **more})


def refused(source, code, words="", **options):
    """It is refused by that code, and read once that is accepted."""
    options = {"features": "x"} | options
    with pytest.raises(InputError, match=f"{words}.*--accept {code} "):
        rows_of(source, **options)
    warnings = rows_of(source, accept=code, **options).warnings
    assert [each.accepted for each in warnings if each.code == code] == [True]


def codes(source, **options):
    return [each.code for each in rows_of(source, **{"features": "x"} | options).warnings]


def with_code(values, code, count=40):
    return np.where(np.arange(N) < count, code, values)


COPYING = {
    "tripled": np.repeat(np.arange(N), 3),
    "overlapping exports": np.r_[0:N, 600:N],
    "joined to orders": np.repeat(np.arange(N), 1 + RNG.poisson(1, N)),
}
SHAPES = {
    "measured": trial(SCORE),
    "coarse cases": trial(SEX),
    "cents": trial(AGE, (50 + 10 * NOISE).round(2)),
    "mostly zero": trial(SEX, BOUGHT * np.exp(NOISE)),
    "yes or no": trial(SCORE, BOUGHT),
}


@pytest.mark.parametrize("copying", COPYING)
@pytest.mark.parametrize("shape", SHAPES)
def test_copies_are_refused(shape, copying):
    refused(SHAPES[shape][COPYING[copying]], "copied-rows", "are identical")


def test_copies_of_coarse_rows_and_of_steps_show_in_their_counts():
    refused(trial(AGE, BOUGHT)[COPYING["tripled"]], "copied-rows")
    steps = trial(SEX, episode=np.arange(N) // 9)[COPYING["tripled"]]
    refused(steps, "copied-rows", state="x", features=None)


def test_copies_are_found_across_the_batches_of_a_streamed_log(monkeypatch):
    monkeypatch.setattr(reading, "HELD_CELLS", 0)
    monkeypatch.setattr(table, "BATCH_ROWS", 500)
    monkeypatch.setattr(copies, "SAMPLE_ROWS", 400)
    refused(pl.concat([trial(SCORE)] * 2), "copied-rows", "row .* and .*row")


def test_copies_within_a_named_cluster_are_one_piece_of_evidence():
    assert not codes(trial(SCORE, cluster=np.arange(N))[COPYING["tripled"]])


@pytest.mark.parametrize(
    "frame",
    [
        trial(SEX, BOUGHT),
        trial(AGE, BOUGHT),
        trial(AGE, (30 * AGE + 9 * ARM + 5 * NOISE).round()),
        trial(AGE, PRICE * (1 + ARM)),
        trial(AGE, PRICE * BOUGHT),
        trial(SEX, RNG.choice(RNG.uniform(1, 99, 400).round(2), N) * (1 - ARM / 10)),
        trial(AGE, PRICE * RNG.poisson(3, N)),
        trial(AGE, AGE > 50, (AGE > 40) ^ (RNG.random(N) < 0.1)),
        trial(np.arange(N) % 50, np.arange(N) % 50 / 7, np.arange(N) // 50 % 2),
        trial(reward=(1000 * NOISE).round().clip(-999, 999)),
        trial(reward=with_code((900 * NOISE).round(), -999, 3)),
        trial((AGE + 25).clip(max=99)),
        trial(reward=99 * BOUGHT - ARM),
        trial(action=np.array([9, 19, 99])[AGE % 3]),
        trial(action=AGE),
        trial(reward=np.array([0, 4.99, 19.99, 99.99])[AGE % 4]),
        trial(reward=AGE * BOUGHT - ARM),
        trial(reward=1e18 * np.exp(NOISE)),
        trial(pl.Series(AGE.astype(str), dtype=pl.Categorical)),
        trial(reward=10 * BOUGHT - ARM, action=AGE % 3 - 1),
    ],
)
def test_honest_ties_and_real_nines_pass(frame):
    assert not codes(frame)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (trial(reward=with_code(NOISE, -999)), "'reward' holds -999"),
        (trial(reward=with_code(BOUGHT, 99, 1)), "'reward' holds 99"),
        (trial(reward=with_code(1e4 * np.exp(NOISE), -99)), "'reward' holds -99"),
        (trial(reward=with_code(900 * NOISE, -999)), "'reward' holds -999"),
        (trial(reward=with_code(BOUGHT, 9)), "'reward' holds 9"),
        (trial(reward=with_code(100 + NOISE, -1)), "'reward' holds -1"),
        (trial(reward=with_code(AGE, -1)), "'reward' holds -1"),
        (trial(reward=with_code(1 + AGE % 5, -9)), "'reward' holds -9"),
        (trial(reward=with_code(1 + AGE % 5, 88)), "'reward' holds 88"),
        (trial(reward=with_code(NOISE, -32768)), "'reward' holds -32768"),
        (trial(with_code(AGE, 99)), "'x' holds 99"),
        (trial(with_code(SCORE, 999.9).astype(np.float32)), "'x' holds 999.9"),
    ],
)
def test_a_code_for_not_recorded_is_refused_unless_it_is_listed(frame, words):
    refused(frame, "missing-code", words)
    assert not codes(frame, missing=words.split()[-1])


def test_a_fill_value_is_refused_unless_it_is_listed():
    refused(filled := trial(reward=with_code(NOISE, 1e20)), "missing-code", r"holds 1e\+20")
    assert not codes(filled, missing=[1e20])


def test_amounts_with_a_unit_or_among_many_notes_are_refused():
    refused(trial([f"{each:.1f} kg" for each in 70 + 9 * SCORE]), "mixed-column", "have a unit")
    noted = [f"{each:.3f}" if row % 3 else f"see note {row}" for row, each in enumerate(SCORE)]
    refused(trial(noted), "mixed-column", "see note")


def test_an_action_that_was_not_recorded_is_refused():
    refused(trial(action=with_code(ARM, -99)), "missing-code", "'-99'")
    refused(trial(action=with_code(SCORE, -999)), "missing-code", "-999", bins={"action": [0]})
    refused(trial(action=with_code(ARM.astype(str), "Unknown")), "missing-label", "'Unknown'")


def test_amounts_are_refused_as_actions_with_edges_that_serve():
    frame = trial(action=AGE / 4)
    refused(frame, "many-amounts", r"bins=\{'action': \[8.2, 12.2, 16\]\}")
    assert len(rows_of(frame, features="x", bins={"action": [8.2, 12.2, 16]}).actions) == 4


@pytest.mark.parametrize(
    ("labels", "code"),
    [
        (["Wait", "wait"], "label-case"),
        (["caf\u00e9 b", "cafe\u0301\u200b  b"], "label-case"),
        (["north", "north."], "label-case"),
        (["usual care", "usual_care"], "label-case"),
        (["yes", "no", "Y"], "label-number"),
        (["e-mail", "email"], "label-case"),
        (["10 mg", "10mg"], "label-case"),
        (["2,5", "2.5", "x"], "label-number"),
        ([".5", "0.5", "x"], "label-number"),
        (["+1", "1", "x"], "label-number"),
        (["4.1E+15", "x"], "rounded-id"),
    ],
)
@pytest.mark.parametrize("role", ["action", "state", "features"])
def test_two_spellings_are_refused(role, labels, code):
    refused(log_of(x=labels), code, **{"features": None, role: "x"})


def test_two_spellings_in_a_column_for_the_test_are_only_told():
    assert codes(log_of(x=["North", "north"]), features=None, adjust="x") == ["label-case"]


@pytest.mark.parametrize("role", ["episode", "state", "action"])
@pytest.mark.parametrize("twice", [(1, 1.0), ("1", "1.00")])
def test_a_whole_number_is_one_label_in_any_type(role, twice):
    def frames(values):
        return [log_of(**{"episode": [1], "time": [i], role: [n]}) for i, n in enumerate(values)]

    found, plain = read(frames(twice)), read(frames([1, 1]))
    told = [each.code for each in found[3].pop("warnings")]
    assert told == ["label-number"] * (twice[0] == "1" and role != "episode")
    assert (*found[:3], found[3] | {"warnings": ()}, found[4]) == plain


def test_numbers_held_as_text_or_among_words(tmp_path):
    def kind(cells, **options):
        return rows_of(trial(cells), **{"features": "x"} | options).columns[0].kind

    bills = with_code(PRICE.astype(str), " ")
    assert kind(bills) == kind(with_code(AGE.astype(str), "?"), missing="?") == "number"
    assert kind(SEX.astype(str)) == kind(np.char.zfill(AGE.astype(str), 3)) == "category"
    assert kind(AGE.astype(str), features=None, adjust="x") == "category"
    refused(trial(AGE.astype(str)), "mixed-column", "are text")
    refused(trial(with_code(bills, "unknown", 300)), "mixed-column", "'unknown'.*--missing")
    for cells in (["007", "7"], ["007", "7", "none"]):
        path = saved(tmp_path, log_of(x=cells).write_csv())
        assert rows_of(path, features="x").columns[0].categories == tuple(cells)


def test_totals_are_known_by_their_sums():
    frame = trial()
    for rows in ([frame, frame.sum()], [frame.sum(), frame]):
        refused(pl.concat(rows), "totals-row", "the sum of all the others")
    parts = [part.cast({"action": str}) for part in frame.iter_slices(300)]
    summed = [(part, part.sum().with_columns(action=pl.lit("Subtotal"))) for part in parts]
    refused(pl.concat([each for both in summed for each in both]), "totals-row", "'Subtotal'")
    assert not codes(trial(action=np.where(ARM, "total", "partial")))


def test_a_next_state_that_is_not_the_next_rows_is_refused():
    frame = log_of(episode=[1, 1], next_state=["x", "s"])
    refused(frame, "next-state-mismatch", "In 1 row", features=None)


@pytest.mark.parametrize("frame", [trial(SCORE), trial(SEX, BOUGHT, cost=NOISE, time=AGE % 3)])
@pytest.mark.parametrize("roles", [{"time": ""}, {}])
def test_the_order_of_rows_that_stand_alone_changes_nothing(frame, roles):
    roles = roles | {
        "features": "x",
        "outcomes": [name for name in frame.columns if name == "cost"],
    }
    one, other = (read(each, **roles) for each in (frame, [frame[500:][::-1], frame[:500]]))
    assert one[4] == other[4]


@pytest.mark.parametrize("held", [True, False])
def test_ties_are_scattered(monkeypatch, held):
    monkeypatch.setattr(reading, "HELD_CELLS", N * held)
    found = np.array(rewards(trial(SEX, BOUGHT).sort(pl.all()), None, features="x"))
    assert abs(np.corrcoef(found[1:], found[:-1])[0, 1]) < 0.1
    assert abs(found[: N // 2].mean() - BOUGHT.mean()) < 0.05


def test_the_rewards_units_and_sign_leave_the_order_alone():
    plain = rewards(trial(), None, features="x")
    turned = rewards(trial(reward=-4 * NOISE), None, features="x", minimize=True)
    assert turned == [-4 * reward for reward in plain]


@pytest.mark.parametrize("more", [{}, {"episode": AGE}])
def test_each_row_is_found_again_in_the_table(more):
    frame = trial(SEX, **more)
    source = qbound.read_log([frame[:300], frame[300:]], features="x").source
    (chunk,) = source.rows().chunks()
    assert np.array_equal(NOISE[source.row_numbers()], chunk.reward)


def test_unused_columns_with_many_small_groups_are_carried_as_codes():
    more = {"shop": [f"s{a}" if a > 18 else None for a in AGE], "row": range(N), "sex": SEX}
    frame = trial(SCORE, AGE, **more, paid=PRICE, nested=[[1]] * N)
    for source in (frame, frame.lazy(), pd.DataFrame(frame.to_dict(as_series=False))):
        log = qbound.read_log(source, features="x")
        rows = log.source.rows()
        (chunk,) = rows.chunks()
        assert "shop" in [each.name for each in rows.columns if each.role == "unused"]
        assert {"row", "sex", "paid"}.isdisjoint(chunk.columns)
        shop, age = chunk.columns["shop"], chunk.reward
        assert (np.isnan(shop) == (age == 18)).all()
        assert len(set(zip(shop[age > 18], age[age > 18], strict=True))) == len(set(AGE)) - 1
        assert log.table().columns == ["action", "reward", "x"]


@pytest.mark.parametrize("reward", [NOISE, BOUGHT])
def test_episodes_that_were_copied_under_new_ids_are_refused(reward):
    steps = trial(SEX, reward, episode=np.arange(N) // 6, time=np.arange(N) % 6)
    again, roles = steps.with_columns(pl.col("episode") + N), {"state": "x", "features": None}
    assert not codes(steps, **roles)
    refused(pl.concat([steps, again]), "copied-rows", "Steps that are identical", **roles)


def test_transitions_that_were_copied_unevenly_are_refused():
    steps, roles = trial(SEX, next_state=AGE % 2), {"state": "x", "features": None}
    assert not codes(steps, **roles)
    refused(steps[COPYING["joined to orders"]], "copied-rows", **roles)


@pytest.mark.parametrize("place", [N, 300])
def test_a_total_is_known_though_it_was_rounded_or_sorted(place):
    spent = np.exp(NOISE)
    rows = trial(np.append(AGE, 0), np.insert(spent, place, spent.sum().round()), [*ARM, 0])
    refused(rows, "totals-row", "the sum of all the others")


def test_a_last_row_of_averages_is_refused():
    refused(trial(action=[*ARM[1:].astype(str), "Average"]), "totals-row", "Average")
