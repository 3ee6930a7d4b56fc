"""How each result under saved/ was made, so that a test can make it again or continue it."""

import numpy as np
import polars as pl

import qbound


def step(queue, speed, rng):
    served = rng.random() < (0.8 if speed == "fast" else 0.4)
    after = min(max(queue - served, 0) + (rng.random() < 0.5), 2)
    return after, -queue - (speed == "fast"), False


def machine():
    return qbound.problems.machine_replacement(4)


def shop(**known):
    return qbound.Simulator(step, actions=["slow", "fast"], gamma=0.9, **known)


def machine_log():
    return qbound.simulate(machine(), rows=2_000, horizon=20)


def dated_log(**roles):
    """200 histories of two steps, with a cost, of which the later ones begin later."""
    rng, rows = np.random.default_rng(0), np.arange(400)
    x, action = rng.normal(size=400), rng.integers(2, size=400)
    columns = {"episode": rows // 2, "time": rows % 2, "week": rows // 20, "x": x, "state": x > 0}
    outcomes = {"reward": action * (1 + x) + rng.normal(size=400), "cost": action * 1.0}
    frame = pl.DataFrame({**columns, "action": action, **outcomes})
    return qbound.read_log(frame, ends="terminal", outcomes="cost", **roles)


def coupons(**roles):
    """A coupon pays in the north under 40. Two columns are named as an interval's ends are."""
    rng = np.random.default_rng(0)
    age, north, coupon = rng.integers(20, 60, 800), rng.random(800) < 0.5, rng.random(800) < 0.5
    columns = {"age": age, "region": np.where(north, "north", "south"), "lower": age < 40}
    columns |= {"upper": north, "sent": np.datetime64("2024-01-01") + np.arange(800) // 8}
    spend = coupon * np.where(north & (age < 40), 4, -2) + rng.normal(size=800)
    decided = {"action": np.where(coupon, "coupon", "none"), "spend": spend, "cost": 1.0 * coupon}
    return qbound.read_log(pl.DataFrame(columns | decided), reward="spend", **roles)


def trial(**roles):
    """A drug delays death under 60, and hastens it above. Some patients leave before it."""
    rng = np.random.default_rng(0)
    age, drug = rng.integers(40, 80, 600), rng.random(600) < 0.5
    death, leaving = rng.exponential(np.where(drug == (age < 60), 30, 5)), rng.uniform(5, 60, 600)
    columns = {"age": age, "action": np.where(drug, "drug", "none"), "w": 1 + (age > 70)}
    seen = {"reward": np.minimum(death, leaving), "died": death < leaving}
    frame = pl.DataFrame(columns | seen)
    return qbound.read_log(frame, features="age", event="died", randomized=True, **roles)


def timed_log():
    """Replacing a machine takes three times as long as keeping it."""
    frame = machine_log().table().with_columns(hours=1 + 2 * (pl.col("action") == "replace"))
    return qbound.read_log(frame, duration="hours")


def timed_step(state, speed, rng):
    queue, reward, _ = step(state[0], speed, rng)
    reward += 3 * (speed == "fast") * (state[0] > 0)
    return (queue, int(speed == "fast")), reward, False, 1 + (speed == "slow")


def timed_shop():
    named = {"actions": ["slow", "fast"], "columns": ["queue", "hurried"]}
    return qbound.Simulator(timed_step, start=(0, 0), timed=True, gamma=0.9, **named)


def own_step(t):
    return t**-0.6


# Each estimate's model and keywords, but for when it stops. It was saved after 50 sweeps.
SWEEPS = {
    "version-1/estimate": lambda: (machine(), {}),
    "version-1/uncorrected": lambda: (machine(), {"method": qbound.AveragedQ(correction=False)}),
    "version-1/simulator": lambda: (shop(states=3), {"seed": 5}),
    "version-2/average": lambda: (machine(), {"criterion": "average"}),
    "version-2/given-policy": lambda: (
        machine(),
        {"policy": qbound.always("keep"), "baseline": qbound.always("replace")},
    ),
    "version-2/estimate-to-horizon": lambda: (
        machine(),
        {"horizon": 3, "terminal_reward": {3: -5}},
    ),
    "version-2/found-states": lambda: (shop(start=0), {"reward_range": (-3, 0)}),
    "version-2/common-numbers": lambda: (
        shop(states=3),
        {"common_random_numbers": True, "checkpoints": [20, 100]},
    ),
    "version-2/own-step": lambda: (machine(), {"method": qbound.AveragedQ(step=own_step)}),
    "version-3/timed-sweeps": lambda: (timed_shop(), {}),
}
OTHERS = {
    "version-1/fit-of-labels": lambda: qbound.fit(machine_log(), gamma=0.9),
    "version-1/evaluation": lambda: qbound.evaluate(
        {3: "replace"}, machine_log(), gamma=0.9, baseline={3: "keep"}
    ),
    "version-2/settled": lambda: qbound.estimate(machine(), until="settled", precision=1),
    "version-2/estimate-of-log": lambda: qbound.estimate(machine_log(), gamma=0.9),
    "version-2/solution-on-average": lambda: qbound.solve(machine(), criterion="average"),
    "version-2/fit-to-horizon": lambda: qbound.fit(
        dated_log(), gamma=1, horizon=2, confounding=1.1, at_most={"cost": 1.5}
    ),
    "version-2/watched": lambda: qbound.evaluate(
        qbound.always(1), dated_log(features="x", date="week"), gamma=1, anytime=True
    ),
    "version-2/dated-rules": lambda: qbound.fit(
        coupons(features=["age", "region"], date="sent"),
        gamma=0,
        holdout_after="2024-02-20",
        baseline=qbound.always("none"),
        allowed=pl.DataFrame({"action": ["coupon", "none"]}),
    ),
    "version-2/untested": lambda: qbound.fit(
        coupons(state=["lower", "upper"], outcomes="cost"), gamma=0, holdout=0
    ),
    "version-2/worse": lambda: qbound.evaluate(
        lambda cases: ["none" if north else "coupon" for north in cases["upper"]],
        coupons(state=["lower", "upper"]),
        gamma=0,
    ),
    "version-2/withheld": lambda: qbound.evaluate(
        qbound.fit(machine_log(), gamma=0.9), machine_log(), gamma=0.9
    ),
    "version-3/effects": lambda: qbound.effects(
        coupons(features=["age", "region"], costs={"coupon": 0.5}), by=["region", "age"]
    ),
    "version-3/effects-on-survival": lambda: qbound.effects(trial(weight="w"), by="age"),
    "version-3/survival": lambda: qbound.fit(trial(follow_up=20)),
    "version-3/durations": lambda: qbound.fit(timed_log(), gamma=0.95),
    "version-3/baseline": lambda: qbound.fit(
        coupons(features=["age", "region"], minimize=True), baseline=qbound.always("none")
    ),
    "version-3/played": lambda: qbound.play(
        machine(), qbound.solve(machine()), baseline=qbound.always("keep"), episodes=100
    ),
    "version-3/played-on-average": lambda: qbound.play(
        machine(), qbound.always("replace"), criterion="average"
    ),
    "version-3/fit-of-simulator": lambda: qbound.fit(timed_shop(), samples=20_000),
}


def swept(name, steps):
    model, keywords = SWEEPS[name]()
    return qbound.estimate(model, steps=steps, **keywords)


def made(name):
    return swept(name, 50) if name in SWEEPS else OTHERS[name]()
