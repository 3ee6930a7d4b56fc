"""What to do in each state, or to keep current practice."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints, Mask, sum_by
from qbound.core.display import Displayed
from qbound.core.log import Edges
from qbound.core.pairs import Pairs


@dataclass(frozen=True, eq=False)
class Choice:
    """A policy laid over the pairs of a log or a model."""

    probability: Floats  # for each pair
    elsewhere: Floats  # for each state, the chance of an action that is not among its pairs
    decided: Mask  # for each state; false where the policy abstains


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Displayed):
    """The probability of each action in each state. A state with none keeps current practice."""

    pairs: Pairs  # those with a positive probability; its labels also hold the abstaining states
    probability: Floats
    edges: Edges = field(default_factory=dict)
    trained_on: Mapping[int, int] = field(default_factory=dict)  # episode hash -> hash of its rows

    @classmethod
    def over(cls, pairs: Pairs, probability: Floats) -> "Policy":
        """The policy that takes each of `pairs` with that probability."""
        return cls(pairs.subset(probability > 0), probability[probability > 0])

    def table(self) -> pl.DataFrame:
        """The state column(s), `action` and `probability`."""
        return self.pairs.table(probability=self.probability)

    def codes_in(self, pairs: Pairs) -> tuple[Ints, Ints]:
        """The state and action of each own pair among other labels, matched by their text."""
        own = self.pairs
        frame = own.states.frame
        if set(own.states.names) == set(pairs.states.names):
            frame = frame.select(pairs.states.names)
        return pairs.states.find(frame)[own.state], pairs.actions.find(own.actions.frame)[
            own.action
        ]

    def on(self, pairs: Pairs) -> Choice:
        """This policy over other pairs."""
        state, action = self.codes_in(pairs)
        pair = pairs.find(state, action)
        listed, missing = pair >= 0, (pair < 0) & (state >= 0)
        return Choice(
            probability=sum_by(pair[listed], self.probability[listed], len(pairs)),
            elsewhere=sum_by(state[missing], self.probability[missing], len(pairs.states)),
            decided=np.bincount(state[state >= 0], minlength=len(pairs.states)) > 0,
        )

    def __repr__(self) -> str:
        decided = len(np.unique(self.pairs.state))
        return f"Policy(decides in {decided:,} of {len(self.pairs.states):,} states)"
