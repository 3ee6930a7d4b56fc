"""What to do in each state, or to keep current practice."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, sum_by
from qbound.core.labels import Labels
from qbound.core.log import Edges
from qbound.core.pairs import PairPolicy, Pairs
from qbound.display import Displayed
from qbound.states.bins import binned, range_labels
from qbound.states.encoder import Encoder, Grid


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Displayed):
    """The probability of each action in each state. A state with none keeps current practice."""

    pairs: Pairs  # those with a positive probability; its labels also hold the abstaining states
    probability: Floats
    encoder: Encoder  # from a case to its state
    trained_on: Mapping[int, int] = field(default_factory=dict)  # episode hash -> hash of its rows

    @classmethod
    def over(cls, pairs: Pairs, probability: Floats, encoder: Encoder | None = None) -> "Policy":
        """The policy that takes each of `pairs` with that probability. States default to labels."""
        taken = np.flatnonzero(probability > 0)
        return cls(
            pairs.subset(taken), probability[taken], encoder or Grid(tuple(pairs.states.names))
        )

    def table(self) -> pl.DataFrame:
        """The state column(s), `action` and `probability`."""
        return self.pairs.table(probability=self.probability)

    def on(self, pairs: Pairs) -> PairPolicy:
        """This policy over other pairs."""
        state, action = self.pairs.codes_in(pairs)
        pair = pairs.find(state, action)
        listed, missing = pair >= 0, (pair < 0) & (state >= 0)
        return PairPolicy(
            probability=sum_by(pair[listed], self.probability[listed], len(pairs)),
            elsewhere=sum_by(state[missing], self.probability[missing], len(pairs.states)),
            decided=np.bincount(state[state >= 0], minlength=len(pairs.states)) > 0,
        )

    def __repr__(self) -> str:
        decided = len(np.unique(self.pairs.state))
        return f"Policy(decides in {decided:,} of {len(self.pairs.states):,} states)"


def refined(policy: Policy, edges: Edges) -> Policy:
    """The same decisions in finer bins. `edges` must have all of the policy's own."""
    finer = {n: edges[n] for n, cut in policy.encoder.edges.items() if edges.get(n, cut) != cut}
    if not finer:
        return policy
    own, frame = policy.pairs, policy.pairs.states.frame
    parent = np.arange(len(own.states))
    for name, cut in finer.items():
        parts = pl.DataFrame(
            {
                "whole": binned(np.array([-np.inf, *cut]), policy.encoder.edges[name]).cast(
                    pl.String
                ),
                "part": range_labels(cut),
            }
        )
        found = frame[name].to_frame("whole").with_row_index().join(parts, on="whole")
        frame = frame[found["index"]].with_columns(found["part"].alias(name))
        parent = parent[found["index"].to_numpy()]
    states, code = Labels.of(frame)
    children = pl.DataFrame({"parent": parent, "state": code})
    rows = pl.DataFrame({"parent": own.state.astype(np.int64)}).with_row_index()
    rows = rows.join(children, on="parent").sort("state", "index")
    pair = rows["index"].to_numpy()
    pairs = Pairs(states, own.actions, rows["state"].to_numpy(), own.action[pair])
    return Policy(
        pairs,
        policy.probability[pair],
        Grid(tuple(states.names), {**policy.encoder.edges, **finer}),
    )
