"""From random play in two Gymnasium environments to a policy, which is then played.

Run as `python -m studies.environments`. It prints the figures of docs/simulators.md.
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import qbound


def played(name: str, policy: Callable[[Any], Any], episodes: int) -> str:
    """The mean total reward and its standard error. To abstain is to act at random."""
    env, totals = gymnasium.make(name), np.zeros(episodes)
    env.action_space.seed(1)
    for episode in range(episodes):
        (state, _), over = env.reset(seed=1 if episode == 0 else None), False
        while not over:
            action = policy(state)
            state, reward, *ends, _ = env.step(
                env.action_space.sample() if action is None else action
            )
            totals[episode] += reward
            over = any(ends)
    return f"{totals.mean():.3f} ± {totals.std() / np.sqrt(episodes):.3f}"


def main() -> None:
    """Blackjack through `estimate`, and CartPole through `fit`."""
    hands = qbound.estimate(qbound.simulate(gymnasium.make("Blackjack-v1"), rows=300_000), gamma=1)
    print(
        f"Blackjack: estimated {hands.value}, played", played("Blackjack-v1", hands.policy, 100_000)
    )
    pole = qbound.fit(qbound.simulate(gymnasium.make("CartPole-v1"), rows=20_000), gamma=0.95)
    print(f"CartPole: {pole.verdict}, with {pole.policy.rules().height} rules")
    print("  played", played("CartPole-v1", pole.policy, 40), flush=True)
    print("  at random", played("CartPole-v1", lambda _: None, 400))


if __name__ == "__main__":
    main()
