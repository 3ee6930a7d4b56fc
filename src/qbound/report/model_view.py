"""What the report on `estimate` or `solve` shows."""

from functools import cached_property

from qbound.core.interval import Interval
from qbound.core.text import shorten
from qbound.report.chart import Chart
from qbound.report.picture import Picture
from qbound.report.settings import command_of, rows_of
from qbound.results.estimate import Estimate
from qbound.results.estimate_summary import EstimateSummary
from qbound.results.wording import TextTable, label, level_of

STATES_SHOWN = 30
PAIRS_SHOWN = 32


class EstimateView:
    """An `Estimate`, arranged for estimate.html and for its plot."""

    template = "estimate.html"

    def __init__(self, result: Estimate) -> None:
        self.result = result
        self.summary = EstimateSummary(result)
        self.title = self.summary.headline()
        self.subject = shorten(result.settings.get("model", ""))
        self.settings = rows_of(result.settings)
        self.command = command_of(result.settings)
        self.values = result.values()
        self.value = Chart("The best value from the start", [("Value", result.value)])

    @cached_property
    def charts(self) -> list[Chart]:
        """Q* of the first pairs."""
        level = level_of(self.result.value)
        intervals = [
            (f"{label(state, 20)} · {label(action, 20)}", Interval(*ends))
            for state, action, *ends in self.result.table().head(PAIRS_SHOWN).iter_rows()
        ]
        return [Chart(f"Q* by state and action, with {level} intervals", intervals)]

    @cached_property
    def picture(self) -> Picture:
        """The greedy policy, with an outline where another action may be as good."""
        unsettled = self.values.filter(~self.values["settled"])[:, :1]
        return Picture.of({"Best action": self.result.policy}, marked=unsettled, mark="not settled")

    @property
    def states(self) -> TextTable:
        """The first states, each with its best action and its value."""
        digits, rows = self.summary.digits, []
        for state, action, *ends, settled in self.values.head(STATES_SHOWN).iter_rows():
            figures = digits.number(ends[0]), digits.span(Interval(*ends))
            rows.append([label(state), label(action), *figures, "yes" if settled else "no"])
        interval = f"{level_of(self.result.value)} interval"
        return TextTable(["state", "best action", "value", interval, "settled"], rows, labels=2)
