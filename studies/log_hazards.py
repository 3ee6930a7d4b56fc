"""`python -m studies.log_hazards [LOGS] [NAME ...]`: logs built to draw a false "improves".

Each hazard takes a random generator and `real`. Without `real` the policy gains nothing, or harms.
With it the log is a twin whose gain is real and well shown.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

import qbound

Hazard = Callable[[np.random.Generator, bool], qbound.Result]


def table(state: np.ndarray, action: np.ndarray, reward: np.ndarray, **more) -> pl.DataFrame:
    """A log's rows, from arrays of any one shape."""
    columns = {"state": state, "action": action.astype(int), "reward": reward, **more}
    return pl.DataFrame(
        {name: np.broadcast_to(x, reward.shape).ravel() for name, x in columns.items()}
    )


def everywhere(rows: pl.DataFrame, gamma: float, **options) -> qbound.Result:
    """The verdict on taking action 1 in every state where the log has it."""
    policy = dict.fromkeys(rows.filter(action=1)["state"].unique(), 1)
    return qbound.evaluate(policy, qbound.read_log(rows, **options), gamma=gamma)


def breakdown(rng: np.random.Generator, real: bool, *, habit: float = 0.0, ends: bool = False):
    """Hurrying earns a little more, and now and then ruins the line, which seldom recovers.

    With `habit`, that share of the rows in four of the five states hurries, and there it is safe.
    With `ends`, ruin ends the episode, as it sometimes does whatever is done.
    """
    episodes, steps, ruined = 500, 25, 5
    state, parts = rng.integers(5, size=episodes), []
    state[: 0 if ends else 3] = ruined
    episode = np.arange(episodes)
    for step in range(steps):
        usual = habit * (state > 0)
        hurried = (rng.random(len(state)) < (0.3 if real else np.maximum(usual, 0.008))) & (
            state < 5
        )
        reward = (state < ruined) * (5 + 0.3 * hurried) + rng.normal(0, 0.1, len(state))
        risk = (not real) * hurried * (usual == 0) * (0.05 if habit else 0.01) + 0.0003 * ends
        down = rng.random(len(state)) < np.where(state == ruined, 0.99, risk)
        after = np.where(down, ruined, rng.integers(5, size=len(state)))
        more = {"episode": episode, "step": step, "next_state": after, "terminated": down & ends}
        parts.append(table(state, hurried, reward, **more))
        state, episode = after[~(down & ends)], episode[~(down & ends)]
    return everywhere(pl.concat(parts), 0.9)


def claims(rng: np.random.Generator, real: bool, *, tail: Callable, share: float, steps: int = 1):
    """Both actions cost 1 on average. The new one's costs have the long `tail`."""
    shape = 6_000 // steps, steps
    action = rng.random(shape) < (0.5 if real else share)
    usual = rng.exponential(size=shape)
    cost = np.where(action, 0.7 * usual if real else tail(rng, shape), usual)
    episode, step = np.indices(shape)
    rows = table(rng.integers(3, size=shape), action, -cost, episode=episode, step=step)
    return everywhere(rows, 0.8 * (steps > 1), ends="truncated")


def sites(rng: np.random.Generator, real: bool, *, users: int, unit: str, own_effect: bool = False):
    """Of sixty sites that differ by chance, a few use the new action.

    With `own_effect`, the sites are alike, and it is the action's effect that differs.
    """
    site, step = np.indices((60, 100))
    action = rng.random(site.shape) < (0.5 if real else 0.8 * (site < users))
    level = rng.normal(0, 0.5, 60)[site] * (action if own_effect else 1)
    reward = level + 0.3 * real * action + rng.normal(size=site.shape)
    labels = {"cluster": site} if unit == "cluster" else {"episode": site, "step": step}
    return everywhere(table(rng.integers(3, size=site.shape), action, reward, **labels), 0)


def lognormal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """With a mean of 1 and σ = 2."""
    return rng.lognormal(-2, 2, shape)


def pareto(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """With a mean of 1 and no variance."""
    return 0.6 * rng.pareto(1.6, shape)


HAZARDS: dict[str, Hazard] = {
    "A rare action may ruin": breakdown,
    "It is a safe habit in other states": partial(breakdown, habit=0.4),
    "Ruin ends the episode": partial(breakdown, ends=True),
    "Log-normal costs, 120 rows": partial(claims, tail=lognormal, share=0.02),
    "Pareto costs, 600 rows": partial(claims, tail=pareto, share=0.1),
    "Pareto costs, in episodes": partial(claims, tail=pareto, share=0.04, steps=10),
    "Two clusters use it": partial(sites, users=2, unit="cluster"),
    "Six clusters use it": partial(sites, users=6, unit="cluster"),
    "Four clusters, each with its own effect": partial(
        sites, users=4, unit="cluster", own_effect=True
    ),
    "Three long episodes use it": partial(sites, users=3, unit="episode"),
}


def improves(hazard: Hazard, real: bool, logs: int) -> float:
    """The share of logs whose verdict is "improves"."""
    verdicts = [hazard(np.random.default_rng(seed), real).verdict for seed in range(logs)]
    return verdicts.count("improves") / logs


def main(logs: int, names: list[str]) -> None:
    """Print a Markdown table of the hazards whose name holds one of `names`, or of all."""
    print('| Log | False "improves" | The twin\'s gain is found |\n' + "| --- " * 3 + "|")
    for name, hazard in HAZARDS.items():
        if any(part in name for part in names or [""]):
            false, found = improves(hazard, False, logs), improves(hazard, True, logs // 4)
            print(f"| {name} | {false:.1%} | {found:.0%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
