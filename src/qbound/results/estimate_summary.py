"""A result of `estimate` in plain words. The terminal and the report share them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qbound.core.interval import Interval
from qbound.core.text import plural
from qbound.results.states import first_rows
from qbound.results.wording import Digits, label, level_of, paragraph

if TYPE_CHECKING:
    from qbound.results.estimate import Estimate

UNSEEN = "No interval allows for an outcome so rare that it was never sampled."
UNCORRECTED = "This is the uncorrected average, with intervals from random scaling."


@dataclass(frozen=True)
class EstimateSummary:
    """Each method gives one sentence or a few."""

    result: "Estimate"

    @cached_property
    def digits(self) -> Digits:
        """How precisely values are shown."""
        return Digits.of(self.result.value)

    def headline(self) -> str:
        """The optimal value from the start."""
        value = self.result.value
        return (
            f"The best policy is worth {self.digits.number(value.estimate)} from the start "
            f"({level_of(value)} interval: {self.digits.span(value)})."
        )

    def settled(self) -> str:
        """In how many states the best action is known."""
        settled = self.result.values()["settled"]
        if settled.all():
            return "The best action is settled in every state."
        return (
            f"The best action is settled in {settled.sum():,} of {plural(len(settled), 'state')}. "
            "In the others, another action is tied with it or too close to call."
        )

    def basis(self) -> str:
        """What was sampled, and what the intervals claim."""
        result, pairs = self.result, len(self.result.q)
        scope = "all at once" if result.settings["simultaneous"] else "each by itself"
        widest = f"{result._bands.widest:.2g}".replace("inf", "unbounded")
        return (
            f"The estimate rests on {plural(result.steps, 'sweep')} of {plural(pairs, 'pair')} "
            f"({plural(result.steps * pairs, 'sample')}), with gamma {result.settings['gamma']:g}. "
            f"The intervals hold {scope}, and the widest half-width is {widest}."
        )

    def notes(self) -> list[str]:
        """What the figures rest on."""
        return [UNSEEN] if self.result.settings["method"]["correction"] else [UNCORRECTED, UNSEEN]

    def _state(self, state: Any, action: Any, *figures: Any) -> list[str]:
        interval, settled = Interval(*figures[:3]), "yes" if figures[3] else "no"
        value, span = self.digits.number(interval.estimate), self.digits.span(interval)
        return [label(state), label(action), value, span, settled]

    def __str__(self) -> str:
        result = self.result
        header = ["state", "action", "value", f"{level_of(result.value)} interval", "settled"]
        blocks = [
            paragraph(f"{self.headline()} {self.settled()}"),
            first_rows(result.values(), header, self._state),
            paragraph(self.basis()),
            *(paragraph(f"Warning ({w.code}): {w.message}") for w in result.warnings),
            "\n".join(paragraph(note, "- ") for note in self.notes()),
        ]
        return "\n\n".join(blocks)
