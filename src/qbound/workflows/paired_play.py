"""Playing a policy and any baseline on the same random numbers, until there is enough.

Episodes come in rounds, each sized from the interval so far. The rule that stops them looks at the
interval's width alone, and first after `EPISODES`, by when that is known to a few per cent. So the
interval keeps its level (Chow and Robbins, 1965).

For the average reward there are always as many runs. Those that were too short are thrown away, and
longer ones start afresh, so that the answer rests on other numbers than those that sized it.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from qbound.core.errors import Caveat
from qbound.core.parallel import run_each
from qbound.core.progress import announce
from qbound.core.text import plural
from qbound.scores.interval import interval
from qbound.simulators.players.player import Draws, EpisodePlan, Played, Player
from qbound.simulators.streams import derived_seed
from qbound.workflows.monte_carlo import CLEAR_CORRELATION, MOST_CORRELATION, Mean, PlayScores

EPISODES = 1_000  # by default, and before the first look at the width
GROWTH = 8  # the most by which one round multiplies them
MOST_EPISODES = 20_000_000
MOST_EPISODES_A_TASK = 10_000
MOST_TASKS = 3_000  # so 90 million steps in Python, and 9 billion in a known model
RUNS, BATCHES, FIRST_BATCH = 32, 8, 1_000  # the last in steps
MOST_LENGTHENING = 64  # of runs that have no precision to reach


@dataclass
class PairedPlay:
    """`played` always holds the episodes that are finished, whatever interrupts it."""

    players: Sequence[Player]
    seed: int
    level: float
    executor: Executor | None
    steps: int = 0  # of all the players, in all rounds
    caveats: tuple[Caveat, ...] = ()
    _tasks: list[list[Played]] = field(default_factory=list)

    @property
    def played(self) -> list[Played]:
        """For each player."""
        return [
            Played(
                np.concatenate([part.rewards for part in parts]),
                np.concatenate([part.times for part in parts]),
                sum(part.steps for part in parts),
                any(part.ended for part in parts),
            )
            for parts in zip(*self._tasks, strict=True)
        ]

    @property
    def episodes(self) -> int:
        """Those of each player."""
        return sum(len(task[0].rewards) for task in self._tasks)

    def play_episodes(
        self,
        plan: EpisodePlan,
        episodes: int | None,
        precision: float | None,
        steps: float = math.inf,
    ) -> None:
        """So many `episodes` or, to a `precision`, at most so many.

        A round means to take at most half of the `steps` that are left.
        """
        most = episodes or (MOST_EPISODES if precision else EPISODES)
        if precision and not episodes:
            steps = MOST_TASKS * self.players[0].steps_a_task
        wanted = min(most, EPISODES) if precision else most
        while (done := self.episodes) < most:
            each = self.steps / done if done else math.inf
            room = (steps - self.steps) / each / 2 if done else 2
            if room < 1:
                break
            stop = done + int(min(wanted - done, room, GROWTH * done + 2))
            for task in self._tasks_of(plan, self.seed, range(done, stop), each):
                self._tasks.append(task)
                announce("Playing", done := done + len(task[0].rewards), wanted)
            if precision and stop == wanted:
                if (excess := self._half_width() / precision) <= 1:
                    return
                wanted = min(most, math.ceil(wanted * np.clip(excess**2, 1.1, GROWTH)))
        self._note_shortfall(precision)

    def play_runs(self, runs: int | None, precision: float | None) -> None:
        """Runs that are long enough to forget their start, and to reach any `precision`."""
        length, runs, most = FIRST_BATCH, runs or RUNS, FIRST_BATCH * MOST_LENGTHENING
        if precision:
            most = MOST_TASKS * self.players[0].steps_a_task // (runs * BATCHES * len(self.players))
        mixed = False
        while True:
            self._tasks = list(self._runs(runs, length))
            means, confirming = [Mean.of(each) for each in self.played], mixed
            mixed = all(mean.has_mixed(MOST_CORRELATION) for mean in means)
            sure = confirming or all(mean.has_mixed(CLEAR_CORRELATION) for mean in means)
            excess = self._half_width() / precision if precision else 0
            self.caveats = () if mixed else (_unmixed(length * BATCHES),)
            if (mixed and sure and excess <= 1) or length >= most:
                break
            # Half as much again as the forecast, whose own error is about a quarter.
            length = min(most, int(length * np.clip(1.5 * excess**2, 2 if mixed else 4, 100)))
        if mixed:
            self._note_shortfall(precision)

    def _runs(self, runs: int, length: int) -> Iterator[list[Played]]:
        plan, seed, done = EpisodePlan(1.0, length, BATCHES), derived_seed(self.seed, length), 0
        for task in self._tasks_of(plan, seed, range(runs), length * BATCHES):
            done += len(task[0].rewards)
            announce(f"Playing runs of {length * BATCHES:,} steps", done, runs)
            yield task

    def _tasks_of(
        self, plan: EpisodePlan, seed: int, episodes: range, steps_each: float
    ) -> Iterator[list[Played]]:
        """How the episodes are shared out depends on no worker, and so neither does the result."""
        player = self.players[0]
        size = int(np.clip(player.steps_a_task / steps_each, player.together, MOST_EPISODES_A_TASK))
        parts = (episodes[first : first + size] for first in range(0, len(episodes), size))
        task = partial(_play, self.players, plan, seed)
        for played in (
            map(task, parts) if self.executor is None else run_each(task, parts, self.executor)
        ):
            self.steps += sum(each.steps for each in played)
            yield played

    def _half_width(self) -> float:
        found = interval(PlayScores.of(self.played).headline, self.level)
        return max(found.upper - found.estimate, found.estimate - found.lower)

    def _note_shortfall(self, precision: float | None) -> None:
        if precision and (reached := self._half_width()) > precision:
            message = (
                f"At the cap of {plural(self.steps, 'step')}, the half-width is {reached:.3g}, "
                f"above {precision:g}. Give a larger precision, or more episodes."
            )
            self.caveats += (Caveat("precision-not-reached", message),)


def _play(players: Sequence[Player], plan: EpisodePlan, seed: int, episodes: range) -> list[Played]:
    """One task."""
    draws = Draws.of(plan, seed, episodes)
    return [player.play(plan, draws) for player in players]


def _unmixed(steps: int) -> Caveat:
    return Caveat(
        "not-mixed",
        f"After {steps:,} steps a run's rewards still depend on its past, so the average reward "
        "has no interval. The system may grow without end, or have parts that never lead to each "
        "other. Give a horizon or a gamma below 1 or, for longer runs, a precision.",
    )
