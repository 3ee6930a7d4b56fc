"""The settings that `LCBQ` and `VRLCBQ` share, and the way from them to a learner for a stream."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from qbound.core.errors import InputError, check_number, check_range, check_whole
from qbound.core.labels import MAX_PAIRS, Labels
from qbound.core.pairs import Pairs
from qbound.learners.pessimistic_q.online import OnlineLearner
from qbound.learners.pessimistic_q.paper import Constants, PaperRun


@dataclass(frozen=True, kw_only=True)
class PessimisticSettings:
    """`constants` picks the form. `c_b` scales the penalty; each form has its own default."""

    constants: Literal["practical", "paper"] = "practical"
    c_b: float | None = None
    _paper_run: ClassVar[type[PaperRun]]

    def __post_init__(self) -> None:
        if self.constants not in ("practical", "paper"):
            raise InputError(
                f"constants is {self.constants!r}; give 'practical' or 'paper'.", "constants"
            )
        if self.c_b is not None:
            object.__setattr__(self, "c_b", check_number("c_b", self.c_b, 0, math.inf, "[)"))

    def online(
        self,
        *,
        states: int,
        actions: int,
        gamma: float,
        rows: int,
        reward_range: tuple[float, float] = (0, 1),
        level: float = 0.95,
    ) -> OnlineLearner:
        """The paper form as a learner for a stream of `rows` transitions.

        The paper's constants need that length and the range of the rewards beforehand. After the
        last row, `q` is what `fit` learns from the same rows.

        Example:
            >>> paper = qbound.LCBQ(constants="paper")
            >>> learner = paper.online(states=2, actions=2, gamma=0.9, rows=1_000)
            >>> learner.update(0, 1, 0.5, 1)
            >>> learner.update([1, 0], [0, 0], [1.0, 0.0], [0, 0], terminated=[False, True])
            >>> learner.q
        """
        if self.constants != "paper":
            raise InputError(
                "The practical form replays its rows, so it cannot learn from a stream. "
                "Give constants='paper'.",
                "constants='paper'",
            )
        pairs = _all_pairs(check_whole("states", states, 1), check_whole("actions", actions, 1))
        rewards = check_range("reward_range", reward_range)
        constants = Constants.given(
            int(states),
            check_whole("rows", rows, 1),
            check_number("gamma", gamma, 0, 1, "[)"),
            rewards,
            check_number("level", level, 0, 1, "()"),
            self.c_b,
        )
        run = self._paper_run(constants, pairs, np.ones(len(pairs), np.bool_))
        return OnlineLearner(run, int(actions), rewards)


def _all_pairs(states: int, actions: int) -> Pairs:
    if states * actions > MAX_PAIRS:
        raise InputError(
            f"That is {states * actions:,} pairs, and the limit is {MAX_PAIRS:,}. Use fewer states."
        )
    labels = Labels.numbered("state", states), Labels.numbered("action", actions)
    return Pairs(*labels, *np.divmod(np.arange(states * actions), actions))
