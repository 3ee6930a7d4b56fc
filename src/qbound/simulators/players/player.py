"""What a player is asked to play, and what it hands back.

A discounted return has no last step, and to cut it off would bias it. So once the discount w has
fallen below `LEAST_WEIGHT`, a step is taken only with the chance w / `LEAST_WEIGHT`, and counts
with the weight `LEAST_WEIGHT`. That is Russian roulette, which leaves the mean as it is.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from qbound.core.arrays import Floats, Ints, Keys
from qbound.core.errors import InputError
from qbound.core.scalars import quoted
from qbound.simulators.streams import generator
from qbound.states.observations import label_of

LEAST_WEIGHT = 1e-4  # the noise that it adds to a return is about this share of a value
LONGEST_EPISODE = 1_000_000  # steps, without a horizon


class EpisodePlan(NamedTuple):
    """An episode from the start, or a long run in `batches`, whose episodes follow each other."""

    gamma: float
    steps: int | None  # the horizon, or those of a batch
    batches: int = 1


class Draws(NamedTuple):
    """What is fixed for each episode before it is played, and is the same for every policy."""

    seeds: Keys
    lengths: Ints  # the most steps in each of its batches
    cutoffs: Floats  # it stops once its discount is no more than this

    @classmethod
    def of(cls, plan: EpisodePlan, seed: int, episodes: range) -> "Draws":
        """Runs differ a little in length, so that a periodic chain is met in every phase."""
        rng, count = generator(seed, episodes.start), len(episodes)
        lengths = (plan.steps or LONGEST_EPISODE) + np.array(episodes) * (plan.batches > 1)
        seeds = rng.integers(1, 2**63, count, np.uint64)
        return cls(seeds, lengths, LEAST_WEIGHT * rng.random(count))


class Played(NamedTuple):
    """Some episodes of one policy."""

    rewards: Floats  # episodes × batches: the discounted sums
    times: Floats  # likewise, how long each lasted
    steps: int
    ended: bool  # whether any episode came to an end


class Player(Protocol):
    """One policy in one model. It can be pickled, if the user's own functions can."""

    @property
    def together(self) -> int:
        """How many episodes cost hardly more than one."""

    @property
    def steps_a_task(self) -> int:
        """About a tenth of a second's worth, which is how long Ctrl-C may lose."""

    def play(self, plan: EpisodePlan, draws: Draws) -> Played:
        """An episode for each of the draws."""


def endless(state: Any) -> InputError:
    """The refusal of an episode that has reached `LONGEST_EPISODE`."""
    return InputError(
        f"An episode was stopped after {LONGEST_EPISODE:,} steps, which is the limit, in the state "
        f"{quoted(label_of(state))}. It may never end. Give a horizon or a lower gamma, or ask for "
        "the reward a step with criterion='average'.",
        "criterion='average'",
    )
