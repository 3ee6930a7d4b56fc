"""What `effects` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from qbound.core.errors import Caveat, InputError
from qbound.results.archive import Contents
from qbound.results.base import Savable, as_json
from qbound.results.folder import EFFECTS, Sheet
from qbound.results.section import Section
from qbound.results.sections import Censoring, Doubts, Facts, Question, Reading, Support

UNSAVED = "row_scores"  # they hold each row's outcome


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Savable, Section):
    """What each action does beside a reference, over all cases and in groups of them.

    Example:
        >>> log = qbound.read_log("mailing.csv", action="offer", reward="spend", features=["age"])
        >>> found = qbound.effects(log, by="age")
        >>> found.table(), found.values(), found.balance()
    """

    kind = "effects"

    reference: str  # the action's text
    effect_table: pl.DataFrame
    value_table: pl.DataFrame
    balance_table: pl.DataFrame
    row_scores: Callable[[], pl.DataFrame] | None = None  # worked out when they are asked for
    question: Question
    settings: Mapping[str, Any]  # the call's keywords as JSON values, to be shown and repeated
    warnings: tuple[Caveat, ...] = ()

    facts: Facts | None = None
    reading: Reading = field(default_factory=Reading)
    doubts: Doubts = field(default_factory=Doubts)
    support: Support = field(default_factory=Support)
    censoring: Censoring | None = None

    def table(self) -> pl.DataFrame:
        """Each action's mean less the reference's, for all cases and for each group.

        `by` and `group`, both null for all cases together; `action`; `effect`, with `lower` and
        `upper`; `rows`; `covered`, the share of the group's cases in which the log has both
        actions, and to which the effect refers; and `p_differs`, the p-value of the test that this
        action's effect is the same in all groups of that `by` column.
        """
        return self.effect_table

    def values(self) -> pl.DataFrame:
        """`action`, `value`, `lower`, `upper`, `covered`: its mean where the log has it."""
        return self.value_table

    def balance(self) -> pl.DataFrame:
        """`column`, `action`, and the standardised difference `before` and `after` weighting.

        The difference is from the reference. A category has a row for each label.
        """
        return self.balance_table

    def scores(self) -> pl.DataFrame:
        """`row`, `action`, `propensity` and the doubly robust `score`, null without evidence."""
        if self.row_scores is None:
            raise InputError(
                "The scores are not saved with a result, since they hold each row's outcome. "
                "Run effects on the log again to get them."
            )
        return self.row_scores()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(
            {
                "reference": self.reference,
                "effects": self.effect_table.to_dicts(),
                "values": self.value_table.to_dicts(),
                "balance": self.balance_table.to_dicts(),
                "censoring": self.censoring,
                "warnings": self.warnings,
                "rows": self.facts and self.facts.rows,
                "episodes": self.facts and self.facts.episodes,
                "settings": self.settings,
            }
        )

    def _sheet(self) -> Sheet:
        return Sheet(EFFECTS, self.effect_table)

    def _contents(self) -> Contents:
        return self.packed(UNSAVED)

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        return cls.unpacked(contents)
