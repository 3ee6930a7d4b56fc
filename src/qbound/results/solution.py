"""What `solve` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from qbound.core.arrays import Floats
from qbound.core.errors import Caveat
from qbound.core.pairs import Pairs
from qbound.core.text import plural
from qbound.policies.policy import Policy
from qbound.results.archive import Contents, pack_pairs, pack_policy, unpack_pairs, unpack_policy
from qbound.results.base import Saved, as_json
from qbound.results.states import first_rows, state_table
from qbound.results.wording import label, paragraph


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Saved):
    """The exact values of a policy in a known model: the optimal one, unless another was given."""

    kind = "solution"

    policy: Policy
    value: float  # the expected discounted return from the start distribution
    q: Floats  # in the order of table()
    settings: Mapping[str, Any]  # "command", "gamma", and "optimal": no policy was given
    _pairs: Pairs
    _probability: Floats  # of each pair, under the policy
    warnings: tuple[Caveat, ...] = ()

    def table(self) -> pl.DataFrame:
        """`state`, `action` and `q`: one row a pair."""
        return self._pairs.table(q=self.q)

    def values(self) -> pl.DataFrame:
        """`state`, the policy's likeliest `action`, and `value`: one row a state with an action."""
        pairs = self._pairs
        values = pairs.total(self._probability * self.q)[pairs.state]
        return state_table(pairs, pairs.best(self._probability), value=values)

    def to_dict(self) -> dict[str, Any]:
        """What `qbound solve --json` prints."""
        pairs = self._pairs
        return as_json(
            {
                "gamma": self.settings["gamma"],
                "states": len(pairs.states),
                "actions": len(pairs.actions),
                "pairs": len(pairs),
                "value": self.value,
                "values": self.values().to_dicts(),
                "table": self.table().to_dicts(),
                "warnings": [],
            }
        )

    def __str__(self) -> str:
        whose = "The optimal policy" if self.settings["optimal"] else "The policy"
        size = f"{plural(len(self._pairs.states), 'state')} and {plural(len(self.q), 'pair')}"
        headline = (
            f"{whose} is worth {self.value:,.6g} from the start. This is exact, for a model of "
            f"{size} with gamma {self.settings['gamma']:g}."
        )
        states = first_rows(
            self.values(),
            ["state", "action", "value"],
            lambda state, action, value: [label(state), label(action), f"{value:z,.6g}"],
        )
        return f"{paragraph(headline)}\n\n{states}"

    def _contents(self) -> Contents:
        fields = {"value": self.value, "settings": self.settings}
        tables = {"values": pl.DataFrame({"q": self.q, "probability": self._probability})}
        return (
            pack_policy(self.policy) | pack_pairs(self._pairs, "model") | Contents(fields, tables)
        )

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        fields, values = contents.fields, contents.tables["values"]
        q, probability = np.array(values["q"]), np.array(values["probability"])
        policy, pairs = unpack_policy(contents), unpack_pairs(contents, "model")
        return cls(policy, fields["value"], q, fields["settings"], pairs, probability)
