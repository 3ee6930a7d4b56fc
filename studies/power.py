"""`python -m studies.power [LOGS]`: how often a detectable gain, or a memory, is found."""

import sys
from collections.abc import Callable, Iterable

import numpy as np

import qbound
from studies.log_hazards import everywhere, table
from studies.log_problems import with_memory

Noise = Callable[[np.random.Generator, np.ndarray], np.ndarray]

NOISES: dict[str, tuple[Noise, float]] = {  # rewards of a given mean, and the discount
    "Normal rewards": (lambda rng, mean: rng.normal(mean), 0),
    "0/1 rewards, mostly 0": (lambda rng, mean: 1.0 * (rng.random(mean.shape) < mean + 0.05), 0),
    "Log-normal rewards": (lambda rng, mean: mean + rng.lognormal(size=mean.shape), 0),
    "Episodes, at γ = 0.8": (lambda rng, mean: rng.normal(mean), 0.8),
}


def share(results: Iterable[qbound.Result], outcome: str) -> str:
    """How often the results have that verdict, or that warning."""
    found = [outcome in (r.verdict, *(warning.code for warning in r.warnings)) for r in results]
    return f"{np.mean(found):.0%}"


def with_gain(name: str, gain: float, seed: int) -> qbound.Result:
    """The verdict on an action with this true gain, which practice takes one time in five."""
    (noise, gamma), rng = NOISES[name], np.random.default_rng(seed)
    episode, step = np.indices((300, 10) if gamma else (3_000, 1))
    action = rng.random(step.shape) < 0.2
    reward = noise(rng, action * gain * (1 - gamma) / 0.8)
    rows = table(rng.integers(4, size=step.shape), action, reward, episode=episode, step=step)
    return everywhere(rows, gamma, ends="truncated")


def at_detectable_gain(name: str, logs: int) -> list[qbound.Result]:
    """Logs whose true gain is the `detectable_gain` of another log, which had none."""
    pilots = [with_gain(name, 0, logs + seed).detectable_gain for seed in range(1 + logs // 10)]
    return [with_gain(name, pilots[seed % len(pilots)], seed) for seed in range(logs)]


def main(logs: int) -> None:
    """Print a Markdown table, and how often a hidden memory is noticed."""
    print("| Log | A gain of `detectable_gain` is proven |\n| --- | --- |")
    for name in NOISES:
        print(f"| {name} | {share(at_detectable_gain(name, logs), 'improves')} |", flush=True)

    remembering = (qbound.read_log(with_memory(seed)) for seed in range(logs))
    noticed = share((qbound.fit(log, gamma=0.9) for log in remembering), "not-markov")
    print(f"\nWhere the reward remembers the last action, `not-markov` is given in {noticed}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000)
